"""`fedvib diagnose` on a long recording in each format and on a short one, and a live channel's ingest.

python -m benchmarks.diagnose [--seconds 3600] [--formats wav npy ...]

The peer loads the whole file with the usual library, resamples it with SciPy, and runs the same model on
one window at a time. Each side runs in a process of its own, on one core, with the file in the page cache.
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

import numpy as np

RATE_HZ = 25_600
FILES = {
    "wav": "a.wav",
    "npy": "a.npy",
    "mat5": "a5.mat",
    "mat7.3": "a73.mat",
    "tdms": "a.tdms",
    "uff": "a.uff",
    "text": "a.txt",
    "csv": "a.csv",
}
_PIECE_S = 10


def write(kind: str, path: Path, seconds: int) -> None:
    """In pieces, so that ten hours need only disk. MAT 5 must be made whole."""
    piece = np.random.default_rng(0).standard_normal(RATE_HZ * _PIECE_S, np.float32) / 8
    repeats = max(1, seconds // _PIECE_S)
    count = repeats * len(piece)
    if kind == "wav":
        import soundfile

        with soundfile.SoundFile(path, "w", RATE_HZ, 1, "PCM_16") as sound:
            for _ in range(repeats):
                sound.write(piece)
    elif kind == "mat5":
        from scipy.io import savemat

        savemat(path, {"x": np.tile(piece, repeats)})
    elif kind == "mat7.3":
        import h5py

        with h5py.File(path, "w", userblock_size=512) as variables:
            signal = variables.create_dataset("x", (1, count), np.float32)
            for start in range(0, count, len(piece)):
                signal[0, start : start + len(piece)] = piece
    elif kind == "tdms":
        from nptdms import ChannelObject, TdmsWriter

        with TdmsWriter(path) as writer:
            for _ in range(repeats):
                writer.write_segment([ChannelObject("rig", "x", piece)])
    else:
        with path.open("wb") as file:
            body, tail = piece.tobytes(), b""
            if kind == "npy":
                np.lib.format.write_array_header_1_0(
                    file, {"descr": "<f4", "fortran_order": False, "shape": (count,)}
                )
            elif kind == "uff":
                file.write(_uff_header(count).encode())
                tail = b"    -1\n"
            elif kind == "text":
                body = "".join(f"{x:.6f}\n" for x in piece.tolist()).encode()
            else:
                file.write(b"x,y,z\n")
                body = "".join(f"{x:.6f},{-x:.6f},{x / 2:.6f}\n" for x in piece.tolist()).encode()
            file.writelines([*itertools.repeat(body, repeats), tail])


def _uff_header(count: int) -> str:
    axis = "{:10}    0    0    0 NONE                 NONE                ".format
    lines = [
        "    -1",
        f"    58b     1     2          11{4 * count:12}     0     0           0           0",
        *["NONE"] * 5,
        "    1         0    0         0 NONE               0   0 NONE               0   0",
        f"         2{count:10}         1  0.00000E+00{1 / RATE_HZ:13.5E}  0.00000E+00",
        *map(axis, (17, 12, 0, 0)),
    ]
    return "".join(line.ljust(80) + "\n" for line in lines)


def peer(kind: str, path: str) -> None:
    from scipy.signal import resample_poly

    from edge_node.diagnosis.model import Model
    from edge_node.machinery import Bearing

    model, bearing = Model.starter(), Bearing.parse("6205")
    signal = resample_poly(np.ravel(_load_whole(kind, path)).astype(np.float32), 15, 32)
    for start in range(0, len(signal) - model.window + 1, model.window):
        (found,) = model.diagnose(signal[None, start : start + model.window], [25.0], [bearing])
        print(json.dumps({"start_s": start / model.rate_hz, "label": found.label, "state": found.state}))


def _load_whole(kind: str, path: str) -> np.ndarray:
    if kind in ("wav", "mat5"):
        from scipy.io import loadmat, wavfile

        return wavfile.read(path)[1] if kind == "wav" else loadmat(path)["x"]
    if kind == "mat7.3":
        import h5py

        return h5py.File(path)["x"][()]
    if kind == "tdms":
        from nptdms import TdmsFile

        return TdmsFile.read(path)["rig"]["x"][:]
    if kind == "uff":
        import pyuff

        return pyuff.UFF(path).read_sets(0)["data"]
    return (
        np.load(path)
        if kind == "npy"
        else np.loadtxt(path, delimiter=",", usecols=0, skiprows=int(kind == "csv"))
    )


def _measure(*arguments: object) -> tuple[float, float]:
    """Wall seconds and peak MB. A go-between starts it, as a child's peak begins at its parent's size."""
    script = (
        "import resource, subprocess, sys, time; began = time.perf_counter();"
        "subprocess.run([sys.executable, *sys.argv[1:]], stdout=subprocess.DEVNULL, check=True);"
        "print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)"
    )
    seconds, megabytes = subprocess.check_output([sys.executable, "-c", script, *map(str, arguments)]).split()
    return float(seconds), float(megabytes)


def compare_file(kind: str, seconds: int, folder: Path, with_peer: bool) -> None:
    path = folder / FILES[kind]
    write(kind, path, seconds)
    facts = ["--rate-hz", RATE_HZ, "--rpm", 1500, "--bearing", 6205, "--channel", 0]
    ours_s, ours_mb = _measure("-m", "fedvib", "diagnose", path, "--json", *facts)
    line = f"{kind:7} {seconds:6} s: {ours_s:6.2f} s, {seconds / ours_s:5.0f} × real time, {ours_mb:5.0f} MB"
    if with_peer:
        peer_s, peer_mb = _measure(
            "-c", f"from benchmarks.diagnose import peer; peer({kind!r}, {str(path)!r})"
        )
        line += f"; peer {peer_s:6.2f} s, {peer_mb:5.0f} MB; ratio {peer_s / ours_s:.1f}"
    print(line, flush=True)
    path.unlink()


def compare_live(block_s: float, channels: int = 100, seconds: int = 10) -> None:
    """CPU time to decode, window and resample. The peer joins blocks and calls SciPy for each window."""
    from scipy.signal import resample_poly

    from edge_node.ingest.block import Block, default_topic, encode_block
    from edge_node.ingest.sensors import Sensor, Sensors
    from edge_node.signal.windows import Windower, raw_length

    size = round(block_s * RATE_HZ)
    blocks = np.random.default_rng(0).standard_normal((round(seconds / block_s), size), np.float32)
    payloads = [
        encode_block(Block(samples, RATE_HZ, round(k * block_s * 1e9), k * size))
        for k, samples in enumerate(blocks)
    ]
    topics = {default_topic(f"p{n}"): f"p{n}" for n in range(channels)}
    sensors = Sensors({point: Sensor() for point in topics.values()})
    windowers = {point: Windower(12_000, 8192) for point in topics.values()}
    began = time.process_time()
    for payload, topic in itertools.product(payloads, topics):
        for point, block in sensors.decode(topic, payload, 0.0):
            windowers[point].push(block, 0)
    ours_s = time.process_time() - began

    buffers, length = dict.fromkeys(topics, np.empty(0, np.float32)), raw_length(8192, 12_000, RATE_HZ)
    began = time.process_time()
    for payload, topic in itertools.product(payloads, topics):
        buffer = np.concatenate((buffers[topic], np.frombuffer(payload[-4 * size :], np.float32)))
        while len(buffer) >= length:
            resample_poly(buffer[:length], 15, 32)
            buffer = buffer[length:]
        buffers[topic] = buffer
    peer_s = time.process_time() - began
    ours_ms, peer_ms = (1000 * spent_s / channels / seconds for spent_s in (ours_s, peer_s))
    print(
        f"live ingest, blocks of {block_s:g} s: {ours_ms:.3f} ms a channel-second; "
        f"peer {peer_ms:.3f} ms; ratio {peer_ms / ours_ms:.1f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--seconds", type=int, default=3600, help="of signal; 36000 shows whether memory is flat"
    )
    parser.add_argument("--formats", nargs="*", choices=FILES, default=list(FILES))
    parser.add_argument("--no-peer", action="store_true", help="the peer needs about 2 GB an hour")
    arguments = parser.parse_args()
    for block_s in (0.1, 1.0):
        compare_live(block_s)
    with tempfile.TemporaryDirectory() as folder:
        compare_file("mat5", _PIECE_S, Path(folder), not arguments.no_peer)
        for kind in arguments.formats:
            compare_file(kind, arguments.seconds // _PIECE_S * _PIECE_S, Path(folder), not arguments.no_peer)


if __name__ == "__main__":
    main()
