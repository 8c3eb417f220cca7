import argparse
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
from scipy.io import savemat

from edge_node.ingest.manifest import read_manifest
from fedvib.commands import dataset
from protocol.errors import InputError
from simulators.datasets import find_rows
from simulators.datasets_cwru import CATALOGUE, TEN_CLASSES

X = np.arange(9.0)[:, None]


def run(name, folder, *options):
    parser = argparse.ArgumentParser()
    dataset.add_arguments(parser)
    dataset.run(parser.parse_args([name, str(folder), *options]))
    return read_manifest(folder / "manifest.csv", labelled=True)


def test_cwru_quirks(tmp_path):
    savemat(tmp_path / "99.mat", {"X098_DE_time": -X, "X098RPM": 1772, "X099_DE_time": X})
    savemat(tmp_path / "174.mat", {"X173_DE_time": X, "X173_FE_time": -X, "X173RPM": 1796})
    savemat(tmp_path / "309.mat", {"X309_DE_time": -X, "X309_FE_time": X})
    rows = run("cwru", tmp_path)
    assert [(row.label, row.rate_hz, row.rpm, row.bearing.balls, row.condition) for row in rows] == [
        ("healthy", 48_000, 1750, 9, "2hp"),
        ("inner_race_014", 48_000, 1796, 9, "0hp"),
        ("outer_race_014", 12_000, 1772, 8, "1hp_at_3"),
    ]
    assert all(row.load().samples[-1] == 8 for row in rows) and len(CATALOGUE) == 161
    with pytest.raises(InputError, match="--overwrite"):
        run("cwru", tmp_path)
    assert run("cwru", tmp_path, "--overwrite", "--fault-types")[1].label == "inner_race"


def test_cwru_agrees_with_a_manifest_made_independently(shared_data):
    found = {row.path: row for row in find_rows("cwru", shared_data / "cwru")[0]}
    for row in read_manifest(shared_data / "cwru" / "ten_classes.csv", labelled=True):
        for name in ("label", "rate_hz", "channel", "bearing", "specimen", "condition"):
            assert getattr(found[row.path], name) == getattr(row, name)
        assert found[row.path].rpm == pytest.approx(row.rpm, rel=0.01)


def test_dds_with_tabs_or_commas(tmp_path):
    heading = ["Title: m_20_0", "Frequency Limit 2000", "Total Data Rows 4194304"]
    heading += ["Legend " + " ".join(f"Channel{n}" for n in range(1, 9)), "Volts/Unit" + " 1" * 8, "Data"]
    text = "\n".join(
        heading + [" ".join(f"0.{row}{column}" for column in range(8)) + " " for row in range(5)]
    )
    (tmp_path / "Chipped_30_2.csv").write_text(text.replace(" ", "\t"))
    (tmp_path / "Health_20_0.csv").write_text(text.replace(" ", ","))
    rows = run("dds", tmp_path)
    assert [(row.label, row.rpm, row.rate_hz) for row in rows[::3]] == [
        ("chipped_tooth", 1800, 5120),
        ("healthy", 1200, 5120),
    ]
    for row, first in zip(rows, [0.05, 0.06, 0.07] * 2, strict=True):
        assert row.load().samples == pytest.approx(first + 0.1 * np.arange(5))


def test_phm_speed_is_measured_from_the_tachometer(tmp_path):
    turns = np.arange(20_000) * 3 / 200_000 * 29.4
    (tmp_path / "spur 1").mkdir()
    columns = [0 * turns + 0.01, 0 * turns + 0.02, 5 * (10 * turns % 1 < 0.5)]
    np.savetxt(tmp_path / "spur 1" / "spur 1_30hz_Low_2.txt", np.column_stack(columns), "%16.7e", "")
    rows = run("phm2009", tmp_path)
    assert [row.load().samples[0] for row in rows] == pytest.approx([1, 2])
    assert (rows[0].label, rows[0].condition, rows[0].rpm) == (
        "healthy",
        "30hz_low",
        pytest.approx(1764, abs=0.3),
    )


def test_a_download_keeps_only_whole_files_and_resumes(tmp_path):
    site, folder = tmp_path / "site", tmp_path / "cwru"
    site.mkdir()
    for number in TEN_CLASSES:
        savemat(site / f"{number}.mat", {f"X{number:03}_DE_time": X})
    whole = (site / "105.mat").read_bytes()
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=site)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        download = partial(
            run, "cwru", folder, "--download", "--source", f"http://127.0.0.1:{server.server_port}"
        )
        (site / "105.mat").write_bytes(whole[:-20])
        with pytest.raises(InputError, match=r"105\.mat is not a whole"):
            download()
        (site / "105.mat").unlink()
        with pytest.raises(InputError, match="404"):
            download()
        assert {path.stem for path in folder.iterdir()} == {"97", "98", "99", "100"}
        (site / "105.mat").write_bytes(whole)
        (site / "97.mat").unlink()
        rows = download()
        server.shutdown()
    assert (len(rows), len({row.label for row in rows})) == (40, 10)


def test_a_renamed_or_repeated_file_is_refused(tmp_path):
    savemat(tmp_path / "97.mat", {"X105_DE_time": X})
    with pytest.raises(InputError, match=r"105\.mat under another name"):
        find_rows("cwru", tmp_path)
    (tmp_path / "97.mat").rename(tmp_path / "105.mat")
    (tmp_path / "again").mkdir()
    savemat(tmp_path / "again" / "105.mat", {"X105_DE_time": X})
    with pytest.raises(InputError, match="repeats"):
        find_rows("cwru", tmp_path)
