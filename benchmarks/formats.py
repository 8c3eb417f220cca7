"""For each kind of file: how to write a long recording, and how its usual library loads one whole.

Libraries are imported where they are used, so that a peer pays only for its own.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

RATE_HZ = 25_600
PIECE_S = 15  # fills whole lines of UFF text


class Format(NamedTuple):
    ending: str
    write: Callable  # (path, piece, repeats), a piece at a time where the library can
    load: Callable  # (path)
    in_pieces: bool = True


def write(kind, path, seconds):
    piece = np.random.default_rng(0).standard_normal(RATE_HZ * PIECE_S, np.float32) / 8
    FORMATS[kind].write(path, piece, seconds // PIECE_S)


def _write_bytes(path, head, body, repeats, tail=""):
    with path.open("wb") as file:
        file.writelines([head.encode(), *[body] * repeats, tail.encode()])


def _write_sound(path, piece, repeats):
    import soundfile

    with soundfile.SoundFile(path, "w", RATE_HZ, 1, "PCM_16") as sound:
        for _ in range(repeats):
            sound.write(piece)


def _load_wav(path):
    from scipy.io import wavfile

    return wavfile.read(path)[1]


def _load_flac(path):
    import soundfile

    return soundfile.read(path, dtype="float32")[0]


def _write_array(file, piece, repeats):
    header = {"descr": "<f4", "fortran_order": False, "shape": (repeats * len(piece),)}
    np.lib.format.write_array_header_1_0(file, header)
    for _ in range(repeats):
        file.write(piece.data)


def _write_npy(path, piece, repeats):
    with path.open("wb") as file:
        _write_array(file, piece, repeats)


def _write_npz(path, piece, repeats, level=None):
    from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

    with (
        ZipFile(path, "w", ZIP_DEFLATED if level else ZIP_STORED, compresslevel=level) as archive,
        archive.open("x.npy", "w", force_zip64=True) as file,
    ):
        _write_array(file, piece, repeats)


def _load_npz(path):
    return np.load(path)["x"]


def _write_mat(path, piece, repeats, **options):
    from scipy.io import savemat

    savemat(path, {"x": np.tile(piece, repeats)}, **options)


def _load_mat(path):
    from scipy.io import loadmat

    return loadmat(path)["x"]


def _write_hdf5(path, piece, repeats):
    import h5py

    with h5py.File(path, "w", userblock_size=512) as variables:
        signal = variables.create_dataset("x", (1, repeats * len(piece)), np.float32)
        for start in range(0, signal.size, len(piece)):
            signal[0, start : start + len(piece)] = piece


def _load_hdf5(path):
    import h5py

    return h5py.File(path)["x"][()]


def _write_tdms(path, piece, repeats):
    from nptdms import ChannelObject, TdmsWriter

    with TdmsWriter(path) as writer:
        for _ in range(repeats):
            writer.write_segment([ChannelObject("rig", "x", piece)])


def _load_tdms(path):
    from nptdms import TdmsFile

    return TdmsFile.read(path)["rig"]["x"][:]


def _write_uff(path, piece, repeats, binary):
    count, axis = repeats * len(piece), "{:10}    0    0    0 NONE                 NONE".format
    lines = [
        "    -1",
        f"    58b     1     2          11{4 * count:12}     0     0           0           0"
        if binary
        else "    58",
        *["NONE"] * 5,
        "    1         0    0         0 NONE               0   0 NONE               0   0",
        f"         2{count:10}         1  0.00000E+00{1 / RATE_HZ:13.5E}  0.00000E+00",
        *map(axis, (17, 12, 0, 0)),
    ]
    body = piece.tobytes() if binary else _lines("{:13.5E}" * 6, piece.reshape(-1, 6))
    _write_bytes(path, "".join(line.ljust(80) + "\n" for line in lines), body, repeats, "    -1\n")


def _load_uff(path):
    import pyuff

    return pyuff.UFF(path).read_sets(0)["data"]


def _lines(pattern, rows):
    return "".join(pattern.format(*row) + "\n" for row in rows.tolist()).encode()


def _write_text(path, piece, repeats, line, head=""):
    _write_bytes(path, head, _lines(line, np.outer(piece, [1, -1, 0.5])), repeats)


FORMATS = {
    "wav": Format(".wav", _write_sound, _load_wav),
    "flac": Format(".flac", _write_sound, _load_flac),
    "npy": Format(".npy", _write_npy, np.load),
    "npz": Format(".npz", _write_npz, _load_npz),
    "npz-compressed": Format(".npz", partial(_write_npz, level=1), _load_npz),
    "mat4": Format(".mat", partial(_write_mat, format="4"), _load_mat, in_pieces=False),
    "mat5": Format(".mat", _write_mat, _load_mat, in_pieces=False),
    "mat5-compressed": Format(".mat", partial(_write_mat, do_compression=True), _load_mat, in_pieces=False),
    "mat7.3": Format(".mat", _write_hdf5, _load_hdf5),
    "tdms": Format(".tdms", _write_tdms, _load_tdms),
    "uff-binary": Format(".uff", partial(_write_uff, binary=True), _load_uff),
    "uff-text": Format(".uff", partial(_write_uff, binary=False), _load_uff),
    "text": Format(".txt", partial(_write_text, line="{:.6f}"), np.loadtxt),
    "csv": Format(
        ".csv",
        partial(_write_text, line="{:.6f},{:.6f},{:.6f}", head="x,y,z\n"),
        partial(np.loadtxt, delimiter=",", usecols=0, skiprows=1),
    ),
    "text-signed": Format(".txt", partial(_write_text, line="{:+.6f}"), np.loadtxt),
    "text-zeros": Format(".txt", partial(_write_text, line="{:010.6f}"), np.loadtxt),  # a slower path
    "text-aligned": Format(
        ".txt", partial(_write_text, line="{:10.6f}{:10.6f}"), partial(np.loadtxt, usecols=0)
    ),
}
