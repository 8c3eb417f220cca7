import numpy as np
import pytest

from edge_node.ingest import text
from edge_node.ingest.manifest import Row, in_turn, load_rows
from protocol.errors import InputError

VALUES = [0.5, -1.25, 0.0625, 1420.5, -0.75, 2.0, 0.125, -3.5, 0.25, 1.5]
ROWS = [f"{k / 8000:.6f},{value},{k % 3}" for k, value in enumerate(VALUES)]
BODY = "\n".join(ROWS) + "\n"
CLEAN = "time,accel,other\n" + BODY
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(content, channel=None, rate_hz=None):
        (tmp_path / "a.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return Row(0, tmp_path / "a.csv", channel=channel, rate_hz=rate_hz).load()

    return read


def quoted(content, mark):
    return "\n".join(",".join(f'"{cell}"' for cell in line.split(mark)) for line in content.splitlines())


FORMS = {
    "clean": CLEAN,
    "preamble": "Logger 7, firmware 2.1\nDate,2026-01-02\nChannels,2,3\n\n" + CLEAN,
    "preamble in a code page": "Prüfstand 3, 20 °C\n".encode("cp1252") + CLEAN.encode(),
    "commented heading": "# made by a logger\n# " + CLEAN,
    "an empty last column": "time,accel,other,notes\n" + BODY.replace("\n", ",\n"),
    "units row": "time,accel,other\ns,g,-\n" + BODY,
    "units in the heading": "Time [s],Accel (g),other\n" + BODY,
    "semicolons and decimal commas": EUROPEAN,
    "tabs and decimal commas": EUROPEAN.replace(";", "\t"),
    "blanks and decimal commas": EUROPEAN.replace(";", "  "),
    "quoted decimal commas": quoted(EUROPEAN, ";"),
    "byte-order mark": "\ufeff" + CLEAN,
    "quotes": quoted(CLEAN, ","),
    "another letter case": CLEAN.upper(),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "empty rows": CLEAN.replace("\n", "\n\n,,\n"),
    "padding": CLEAN.replace(",", " , "),
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "Excel's separator line": "sep=;\n" + EUROPEAN,
    "plus signs and no leading zeros": CLEAN.replace(",0.", ",+."),
    "typeset minus": CLEAN.replace("-", "−"),
    "thousands": CLEAN.replace("1420.5", '"1,420.5"'),
    "European thousands": EUROPEAN.replace("1420,5", "1.420,5"),
    "footer": CLEAN + "Total,1420.4,9\nEnd of data\n",
    "repeated heading": "\n".join(["time,accel,other", *ROWS[:5], "time,accel,other", *ROWS[5:]]),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_way_of_saving_gives_the_same_recording(read, form):
    for channel in ("accel", "1"):
        recording = read(FORMS[form], channel)
        assert (recording.samples.tolist(), recording.rate_hz) == (VALUES, 8000)


@pytest.mark.parametrize(
    "content",
    [
        "\n".join(map(str, VALUES)),
        "\n".join(map(str, VALUES)).replace(".", ","),
        "Sample rate: 8 kHz\naccel\n-\n" + "\n".join(map(str, VALUES)),
        "\n".join(f"{k},{value}" for k, value in enumerate(VALUES)),
        ",0\n" + "\n".join(f"{k},{value}" for k, value in enumerate(VALUES)),
        "when,who,x\n" + "\n".join(f"2026-01-02 10:00:0{k},pump 1,{value}" for k, value in enumerate(VALUES)),
    ],
)
def test_a_lone_signal_needs_no_channel(read, content):
    assert read(content, rate_hz=8000).samples.tolist() == VALUES


def test_a_stated_rate_and_unit_are_used(read):
    recording = read("Sampling frequency (Hz);25600\nx\nm/s²\n9,80665\n-19,6133\n0,0\n")
    assert recording.rate_hz == 25_600 and recording.samples.tolist() == pytest.approx([1, -2, 0])


def test_rounded_times_still_give_the_rate(read):
    rows = "\n".join(f"{k / 25.6:.1f},{k % 7}" for k in range(20_000))
    assert read("time (ms),x\n" + rows).rate_hz == pytest.approx(25_600, rel=1e-5)


@pytest.mark.parametrize("cell", ["", "n/a", "NaN", "#DIV/0!"])
@pytest.mark.parametrize("row", [0, 5])
def test_a_missing_sample_keeps_its_place(read, cell, row):
    samples = read(CLEAN.replace(f",{VALUES[row]},", f",{cell},"), "accel").samples
    assert np.flatnonzero(samples != VALUES).tolist() == [row] and np.isnan(samples[row])


@pytest.mark.parametrize(
    ("content", "channel", "named"),
    [
        (CLEAN, None, r"several channels.*1 \(accel\), 2 \(other\)"),
        (CLEAN, "acel", "no channel 'acel'"),
        (CLEAN.replace(",0.5,", ",about 0.5,"), "accel", "line 2 .*about"),
        (CLEAN.replace(",2.0,", ",overload,"), "accel", "line 7 .*overload"),
        (CLEAN.replace("0.001125", "7.0"), "accel", "time jumps from 0.001 to 7"),
        (CLEAN.replace("accel", "v (mm/s)"), "1", "not acceleration"),
        (CLEAN.encode("utf-16"), "accel", "UTF-8"),
        (BODY, "1", "sample rate"),
        ("12,5\n13,25\n11,75\n", None, "one number or two"),
        ('x\n"1,420"\n530\n"2,001"\n', None, "two ways"),
        (",".join(["0.123"] * 9000), None, "one sample a line"),
        ("Notes of 3 tests\nwith 2 rigs, at 25 Hz.\n", None, "no table"),
        ("path,label,rpm\na.mat,ball,1797\n", None, "--manifest"),
        ("", None, "empty"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_what_is_wrong_or_ambiguous_is_named(read, content, channel, named):
    with pytest.raises(InputError, match=r"a\.csv: .*" + named):
        read(content, channel)


def test_pieces_join_without_losing_a_row_or_its_line_number(read, monkeypatch):
    monkeypatch.setattr(text, "HEAD_CHARACTERS", 200)
    monkeypatch.setattr(text, "PIECE_CHARACTERS", 100)
    lines = ["x,y", *(f"{k % 9},{k}.5" for k in range(500))]
    assert read("\n".join(lines), "y", 100).samples.tolist() == [k + 0.5 for k in range(500)]
    lines[400] = "3,oops"
    with pytest.raises(InputError, match="line 401 "):
        read("\n".join(lines), "y", 100)


@pytest.fixture
def seconds(tmp_path, monkeypatch):
    """A row for each second of each channel of one file, in which second 3 is damaged."""
    monkeypatch.setattr(text, "HEAD_CHARACTERS", 200)
    monkeypatch.setattr(text, "PIECE_CHARACTERS", 100)
    lines = [f"{k}.5,{-k}" if k != 350 else "oops,oops" for k in range(500)]
    (path := tmp_path / "a.csv").write_text("\n".join(["x,y", *lines]))
    return [Row(0, path, rate_hz=100, channel=c, start_s=k, end_s=k + 1) for k in range(5) for c in "xy"]


def test_rows_that_go_forward_through_a_file_open_it_only_once(seconds):
    recordings = load_rows(seconds[:6])
    first = [next(recordings), next(recordings)]
    seconds[0].path.unlink()
    assert [each.samples[0] for each in (*first, *recordings)] == [0.5, 0, 100.5, -100, 200.5, -200]


def test_each_row_after_a_damaged_line_names_it(seconds):
    for row, cursors in in_turn(seconds[6:]):
        with pytest.raises(InputError, match=r"line 352 .*oops"):
            row.load(cursors)


LONG = [f"{k % 9},{k}.5,fine" for k in range(3000)]


@pytest.mark.parametrize(
    "rows",
    [
        ["#7,99.5,left out", LONG[1500]],
        ['6,1500.5,"3 inch'],
        ["6,1500.5"],
        [",1500.5,fine"],
        ["", ",,", "x,y,note", LONG[1500]],
    ],
)
def test_an_untidy_line_among_many_tidy_ones_neither_adds_nor_loses_a_sample(read, rows):
    content = "\n".join(["x,y,note", *LONG[:1500], *rows, *LONG[1501:]])
    assert read(content, "y", 100).samples.tolist() == [k + 0.5 for k in range(3000)]


def test_a_row_of_totals_among_many_tidy_ones_is_named(read):
    with pytest.raises(InputError, match=r"line 1502 .*Subtotal"):
        read("\n".join(["x,y,note", *LONG[:1500], "Subtotal,99.5,", *LONG[1500:]]), "y", 100)


def test_padding_does_not_shift_columns_that_blanks_part(read):
    content = "\n".join(f"{k % 9}  7 {k}.5" for k in range(100))
    assert read(content, "2", 100).samples.tolist() == [k + 0.5 for k in range(100)]
