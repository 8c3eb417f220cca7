from dataclasses import replace

import pytest

from edge_node.ingest.manifest import Row, read_manifest, write_manifest
from edge_node.machinery import Bearing
from protocol.errors import InputError

HEADER = "path,label,rate_hz,rpm,channel,bearing,start_s,end_s\n"
BODY = "runs/a.mat,inner_race,12000,1766.8,0,8/0.3125/1.319,0.5,2\nb.wav,healthy,,900.125,,6205,,\n"
CLEAN = HEADER + BODY


@pytest.fixture
def read(tmp_path):
    def read(content, labelled=True):
        (tmp_path / "m.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_manifest(tmp_path / "m.csv", labelled=labelled)

    return read


FORMS = {
    "clean": CLEAN,
    "preamble": "Recordings, spring 2026\n\n" + CLEAN,
    "units row": HEADER + ",,Hz,rpm,,,s,s\n" + BODY,
    "semicolons": "sep=;\n"
    + CLEAN.replace(",", ";").replace(".", ",").replace(",mat", ".mat").replace(",wav", ".wav"),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark and Windows line ends": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "quotes": "\n".join('"' + line.replace(",", '","') + '"' for line in CLEAN.splitlines()),
    "another letter case": "Path,LABEL,Rate (Hz),RPM,Channel,Bearing,Start s,End s\n"
    + BODY.replace("inner_race", "Inner Race"),
    "padding": CLEAN.replace(",", " , "),
    "trailing separators and empty rows": CLEAN.replace("\n", ",,\n,,,\n\n"),
    "short rows": CLEAN.replace(",,\n", "\n"),
    "comments and a column of the user's": HEADER.replace("\n", ",notes\n") + "# checked\n" + BODY,
    "backslashes": CLEAN.replace("runs/", "runs\\"),
    "saved by pandas": CLEAN.replace(",0,", ",0.0,")
    .replace("6205", "6205.0")
    .replace("healthy,,", "healthy,NaN,"),
    "units and thousands in cells": CLEAN.replace("12000", "12 kHz").replace("1766.8", '"1,766.8 rpm"'),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_way_of_saving_gives_the_same_rows(read, tmp_path, form):
    assert read(FORMS[form]) == [
        Row(
            0,
            tmp_path / "runs/a.mat",
            "inner_race",
            12_000,
            1766.8,
            "0",
            Bearing(8, 0.3125, 1.319),
            start_s=0.5,
            end_s=2,
        ),
        Row(1, tmp_path / "b.wav", "healthy", rpm=900.125, bearing=Bearing.parse("6205")),
    ]


def test_labels_are_not_looked_at_unless_asked_for(read):
    rows = read(CLEAN.replace("inner_race", "\x1b").replace("healthy", ""), labelled=False)
    assert [row.label for row in rows] == [None, None]
    assert read("path\n/data/a.wav", labelled=False)[0].path.as_posix() == "/data/a.wav"


@pytest.mark.parametrize(
    ("content", "named"),
    [
        (CLEAN.replace("healthy", ""), r"row 1 \(line 3\): has no label"),
        (CLEAN.replace("12000", "fast"), "row 0 .*rate_hz 'fast' is not a number"),
        (CLEAN.replace("12000", "-5"), "row 0 .*rate_hz is -5"),
        (CLEAN.replace("1766.8", '"1,766"'), "row 0 .*two ways"),
        (CLEAN.replace("1766.8", "1766,8"), "row 0 .*more cells"),
        (CLEAN.replace("0.5,2", "3,2"), "row 0 .*end_s"),
        (CLEAN.replace("6205", "6299"), "row 1 .*bearing '6299'"),
        (CLEAN.replace("channel", "chanel"), "'chanel'; name it channel"),
        (CLEAN.replace("channel", "RPM"), "two columns named rpm"),
        (CLEAN.replace("path", "file"), "`path` column"),
        (CLEAN.replace("b.wav", "ü.wav").encode("cp1252"), "UTF-8"),
        (HEADER, "no recordings"),
    ],
    ids=lambda value: repr(value)[-20:],
)
def test_a_bad_manifest_is_named_by_file_and_row(read, content, named):
    with pytest.raises(InputError, match=r"m\.csv: .*" + named):
        read(content)


def test_written_rows_come_back_and_hold_no_formula(read, tmp_path):
    first, second = read(CLEAN)
    rows = [
        replace(first, path=tmp_path / "#1.wav", label='=cmd(), "x"', specimen="'-1", rpm=1.797),
        replace(second, path=tmp_path.parent / "elsewhere.wav", plant="@north", g_per_unit=1 / 256),
    ]
    write_manifest(tmp_path / "out.csv", rows)
    assert read_manifest(tmp_path / "out.csv", labelled=True) == rows
    assert "'=cmd" in (text := (tmp_path / "out.csv").read_text()) and str(tmp_path) + "/" not in text
