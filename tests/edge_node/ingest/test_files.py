import re
from dataclasses import replace

import h5py
import numpy as np
import pytest
import pyuff
import soundfile
from nptdms import ChannelObject, TdmsWriter
from scipy.io import savemat

from edge_node.ingest import files, manifest, variables
from edge_node.ingest.channel import PIECE
from edge_node.ingest.manifest import Row, load_rows
from protocol.errors import InputError

X = np.sin(np.arange(600) / 7) / 2
PAIR = np.column_stack([-X, X])


def mat_7_3(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["rig/x"], file["rig/fs"], file["note"] = X[None], [[8000.0]], np.ones((9, 1), "u2")
        file["note"].attrs["MATLAB_class"] = np.bytes_("char")


def tdms(path):
    with TdmsWriter(path) as writer:
        for part in np.split(X * 9.80665, 3):
            facts = {"wf_increment": 1 / 8000, "unit_string": "m/s^2"}
            writer.write_segment(
                [ChannelObject("rig", "other", -part), ChannelObject("rig", "x", part, facts)]
            )


def uff(path, binary=0, even=1):
    function = {
        "type": 58,
        "binary": binary,
        "func_type": 1,
        "data": X,
        "x": np.arange(600) / 8000,
        "abscissa_spacing": even,
        "id1": "x",
    }
    function |= {"rsp_node": 1, "rsp_dir": 1, "ref_node": 1, "ref_dir": 1, "abscissa_spec_data_type": 17}
    pyuff.UFF(str(path)).write_sets(
        function | {"ordinate_spec_data_type": 12, "orddenom_spec_data_type": 0}, "add"
    )


FILES = [
    ("a.mat", lambda path: savemat(path, {"x": X, "Fs": 8000, "t": np.arange(600)}), None, None),
    ("a.mat", lambda path: savemat(path, {"rig": {"x": X, "y": -X, "sr": 8000, "rate": 25}}), "rig.x", None),
    (
        "a.mat",
        lambda path: savemat(path, {"a": {"b": {"x": X}}, "y": -X}, do_compression=True),
        "a.b.x",
        8000,
    ),
    ("a.mat", lambda path: savemat(path, {"data": PAIR}, format="4"), "1", 8000),
    ("a.mat", lambda path: savemat(path, {"data": PAIR.T, "y": -X}), "data.1", 8000),
    ("a.mat", mat_7_3, None, None),
    ("a.npy", lambda path: np.save(path, X), "0", 8000),
    ("a.npy", lambda path: np.save(path, PAIR.astype(">f4")), "1", 8000),
    ("a.npy", lambda path: np.save(path, PAIR.T), "1", 8000),
    ("a.npy", lambda path: np.save(path, np.rec.fromarrays([-X, X], names="y,x")), "x", 8000),
    ("a.npz", lambda path: np.savez(path, x=X, rate_hz=8000), None, None),
    ("a.npz", lambda path: np.savez_compressed(path, a=PAIR, y=-X), "a.1", 8000),
    ("a.npz", lambda path: np.savez(path, a=PAIR.T), "1", 8000),
    ("a.npz", lambda path: np.savez(path, a=PAIR.T.copy()), "1", 8000),
    ("a.npz", lambda path: np.savez(path, a=np.rec.fromarrays([-X, X], names="y,x")), "x", 8000),
    ("a.flac", lambda path: soundfile.write(path, PAIR, 8000), "1", None),
    ("a.WAV", lambda path: soundfile.write(path, PAIR, 8000, "PCM_16", format="WAV"), "1", None),
    ("a.wav", lambda path: soundfile.write(path, X, 44_100, "FLOAT"), None, 8000),
    ("a.tdms", tdms, "x", None),
    ("a.uff", uff, None, None),
    ("a.uff", lambda path: uff(path, binary=1), None, None),
    ("a.unv", lambda path: uff(path, even=0), "x", None),
]


@pytest.mark.parametrize(("name", "write", "channel", "rate_hz"), FILES)
def test_each_kind_of_file_gives_the_same_recording(tmp_path, name, write, channel, rate_hz):
    write(tmp_path / name)
    recording = Row(0, tmp_path / name, channel=channel, rate_hz=rate_hz).load()
    assert recording.rate_hz == 8000 and recording.samples.dtype == np.float32
    np.testing.assert_allclose(recording.samples, X, atol=1e-4)


@pytest.mark.parametrize(("name", "write", "channel", "rate_hz"), FILES)
def test_each_kind_of_file_gives_the_same_stretch(tmp_path, monkeypatch, name, write, channel, rate_hz):
    monkeypatch.setattr(files, "PIECE", 70)
    monkeypatch.setattr(variables, "_WHOLE_BYTES", 1000)
    write(tmp_path / name)
    row = Row(0, tmp_path / name, channel=channel, rate_hz=rate_hz, start_s=0.02, end_s=0.06)
    rows = [row, replace(row, start_s=0.05, end_s=None), replace(row, start_s=None)]
    for recording, stretch in zip(load_rows(rows), (X[160:480], X[400:], X[:480]), strict=True):
        np.testing.assert_allclose(recording.samples, stretch, atol=1e-4)
    with pytest.raises(InputError, match=r"ends at 0\.075 s"):
        replace(row, start_s=1, end_s=2).load()


@pytest.mark.parametrize(
    "name", ["a.mat", "a.npy", "a.npz", "a.wav", "a.tdms", "a.uff", "a.csv", "missing.wav"]
)
def test_a_damaged_or_missing_file_is_named(tmp_path, name):
    if name != "missing.wav":
        (tmp_path / name).write_bytes(np.random.default_rng(0).bytes(2000))
    with pytest.raises(InputError, match=name):
        Row(0, tmp_path / name, rate_hz=8000).load()


@pytest.mark.parametrize(
    ("array", "named"),
    [
        (PAIR, "several channels"),
        (X + 1j, "complex"),
        (np.ones((4, 5, 6)), "shape"),
        (np.array([{}]), "Python objects"),
    ],
)
def test_an_array_that_is_not_one_signal_is_refused(tmp_path, array, named):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(InputError, match=named):
        Row(0, tmp_path / "a.npy", rate_hz=8000).load()


@pytest.mark.parametrize("binary", [0, 1])
def test_a_uff_function_is_chosen_among_several_and_must_be_whole(tmp_path, binary):
    uff(tmp_path / "a.uff", binary)
    whole = (tmp_path / "a.uff").read_bytes()
    (tmp_path / "a.uff").write_bytes(b"    -1\n   151\nmodel\n    -1\n" + whole + whole[:-800])
    np.testing.assert_allclose(Row(0, tmp_path / "a.uff", channel="0").load().samples, X, atol=1e-6)
    with pytest.raises(InputError, match=r"cut short|cannot be read"):
        Row(0, tmp_path / "a.uff", channel="1").load()


def test_uff_numbers_as_fortran_writes_them_are_read(tmp_path):
    uff(tmp_path / "a.uff")
    text = (tmp_path / "a.uff").read_text()
    (tmp_path / "a.uff").write_text(re.sub(r" (\d\.\d{11})e", r"+\1D", text))
    assert "+4.9" in (tmp_path / "a.uff").read_text()
    np.testing.assert_allclose(Row(0, tmp_path / "a.uff").load().samples, X, atol=1e-6)


def test_a_stretch_across_pieces_is_exact_and_a_long_one_is_mapped(tmp_path, monkeypatch):
    monkeypatch.setattr(manifest, "_IN_MEMORY_BYTES", 1000)
    np.save(tmp_path / "a.npy", np.arange(3 * PIECE))
    row = Row(0, tmp_path / "a.npy", rate_hz=1000, start_s=1.5, end_s=1100, g_per_unit=2)
    samples = row.load().samples
    assert isinstance(samples, np.memmap)
    np.testing.assert_array_equal(samples, 2 * np.arange(1500, 1_100_000))
    with pytest.raises(InputError, match=r"ends at 1572\.86 s"):
        Row(0, tmp_path / "a.npy", rate_hz=1000, start_s=2000).load()


@pytest.mark.parametrize(
    ("name", "channel", "count", "rate_hz", "first", "last"),
    [
        ("Sample_UFF58b_bin.uff", None, 79_292, 65_536, -0.01475526, -0.004314689),
        ("time-history-not-all-columns-filled.uff", None, 13, 20_000, -3.81956 / 9.80665, -5.84096 / 9.80665),
        ("raw1.tdms", "Second Chan", 2000, 50_000, 1.03030488, 0.8291879),
        ("test-8000Hz-le-3ch-5S-24bit.wav", "0", 5, 8000, -1, 1 - 2**-23),
        ("testhdf5_7.4_GLNX86.mat", None, 9, None, 0, 2 * np.pi),
        ("femto_commas.csv", "4", 2560, None, 0.552, -0.134),
        ("femto_semicolons.csv", "5", 2560, None, -0.058, 0.265),
        ("phm2009_head.txt", "0", 5000, None, 0.018463, 0.023193),
        ("seu_Miss_20_0_head.csv", "Channel8", 5, None, -0.008709, -0.00026),
    ],
)
def test_files_from_real_instruments(shared_data, name, channel, count, rate_hz, first, last):
    recording = Row(0, shared_data / "files" / name, channel=channel, rate_hz=None if rate_hz else 1).load()
    assert (len(recording.samples), recording.rate_hz) == (count, rate_hz or 1)
    assert recording.samples[[0, -1]] == pytest.approx([first, last], rel=1e-5)


def test_a_spectrum_is_refused_as_such(shared_data):
    with pytest.raises(InputError, match=r"spectrum.*not a time signal"):
        Row(0, shared_data / "files" / "sample_dataset58_psd.uff").load()
