import shutil
import sqlite3
import time
import zipfile

import numpy as np
import psutil
import pytest

from edge_node.ingest.manifest import load_rows, read_manifest
from edge_node.machinery import Bearing, Recording
from edge_node.store import Store, exclusive
from edge_node.store.backup import back_up, restore
from edge_node.store.cases import Finding
from edge_node.store.exchange import export_recordings
from edge_node.store.outbox import CHANGES, INFLUX, MQTT
from edge_node.store.times import format_time, parse_time
from edge_node.store.waveforms import Waveform
from protocol.errors import InputError


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "data")


def capture(store, times, point="de", state="ok", **more):
    with store.database.transaction():
        for at in times:
            row = Waveform(
                machine="Fan", point=point, start_ns=at, state=state, rate_hz=1000, count=900, **more
            )
            store.waveforms.capture(row, np.full(900, at, np.float32))


def finding(name="outer_race", since_ns=10, last_ns=20, value=1.0, point="de"):
    return Finding(point, "model", name, name, value, 0.0, since_ns, last_ns)


def labels(store, point="de"):
    return [waveform.label for waveform in store.waveforms.where("point = ? ORDER BY start_ns", point)]


def test_a_recording_is_split_in_time_and_importing_it_again_corrects_its_facts(store):
    samples = np.arange(10_000, dtype=np.float32)
    store.recordings.add(Recording(samples, 500, 3.0, Bearing.parse("6203"), "ball"))
    store.recordings.add(Recording(samples, 1000, 30.0, Bearing.parse("6205"), "inner_race"))
    (training,), (held,) = store.recordings.training(), store.recordings.held_back()
    assert np.array_equal(training.samples, samples[:8000])
    assert np.array_equal(held.samples, samples[8000:])
    assert (held.label, held.rate_hz, held.shaft_hz, held.bearing) == (
        "inner_race",
        1000,
        30,
        Bearing.parse("6205"),
    )


@pytest.mark.parametrize("turns", [(None, True), (True, None), (False, True), (None, True, None)])
def test_importing_again_never_puts_samples_on_both_sides(store, turns):
    recording = Recording(np.arange(10_000, dtype=np.float32), 1000, label="ball")
    for held_back in turns:
        store.recordings.add(recording, held_back)
    assert store.recordings.training() == []
    assert sum(len(each.samples) for each in store.recordings.held_back()) == 10_000
    assert store.recordings.remove([recording]) > 0
    assert store.recordings.all() == list(store.waveforms.folder.iterdir()) == []


def test_an_import_keeps_its_word_for_healthy_and_people_may_use_any(store):
    store.recordings.add(Recording(np.arange(99, dtype=np.float32), 1000, label="Normal"))
    assert {store.class_for(word) for word in ("normal", "No fault", "false-alarm", "OK")} == {"Normal"}
    store.recordings.remove(label="normal")
    assert {store.class_for(word) for word in ("normal", "No fault", "false-alarm", "OK")} == {"healthy"}
    assert store.class_for("not ok", new_class=True) == "not ok"


def test_recordings_leave_the_disks_reserve_alone(store, monkeypatch):
    recording = Recording(np.arange(1000, dtype=np.float32), 1000, label="ball")
    store.recordings.add(recording)
    usage = shutil.disk_usage(store.folder)._replace(free=200e6 + 3000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    for action in (store.recordings.training, lambda: store.recordings.add(recording)):
        with pytest.raises(OSError, match="nearly full"):
            action()


def test_only_the_latest_model_files_are_kept(store):
    for number in range(30):
        store.models.add(f"{number:02}", b"weights", "test", "refused" if number % 2 else "active", "")
    assert sorted(int(path.stem) for path in store.models.folder.iterdir()) == [8, *range(10, 30)]
    assert [store.models.roll_back() for _ in range(11)] == [*(f"{n:02}" for n in range(26, 7, -2)), None]


def test_every_model_that_waits_can_be_approved(store):
    store.models.add("first", b"weights", "test", "active", "")
    for number in range(25):
        store.models.add(f"{number:02}", b"weights", "test", "waiting", "")
    assert [int(model.version) for model in store.models.waiting()] == [*range(15, 25)]
    assert [model.version for model in store.models.all(2)] == ["first", "23", "24"]
    store.models.approve("15")


def test_every_fifth_short_recording_of_a_label_is_held_back(store):
    for numbers in (range(7), range(7, 20)):
        labelled = ((np.full(500, n, np.float32), ("ball", "cage")[n % 2]) for n in numbers)
        store.recordings.add_all(Recording(samples, 1000, label=label) for samples, label in labelled)
    assert sorted(each.samples[0] for each in store.recordings.held_back()) == [8, 9, 18, 19]
    assert store.recordings.totals() == [("ball", 10, 4, 1), ("cage", 10, 4, 1)]


def test_many_recordings_take_one_descriptor(store):
    capture(store, range(100))
    store.labels.mark(["de"], 0, 100, "healthy")
    before = psutil.Process().num_fds()
    recordings = store.recordings.training()
    assert len(recordings) == 80
    assert psutil.Process().num_fds() <= before + 1


def test_a_later_label_corrects_an_earlier_one_and_reaches_only_running_machines(store):
    capture(store, [1, 2, 3])
    capture(store, [4], state="stopped")
    capture(store, [2], point="nde")
    assert store.labels.mark(["de"], 0, 9, "ball") == 3
    store.labels.mark(["de"], 2, 6, "healthy")
    store.labels.mark(["de"], 3, 3, None)
    capture(store, [5, 8, 10])
    assert labels(store) == ["ball", "healthy", None, None, "healthy", "ball", None]
    assert labels(store, "nde") == [None]


def test_a_label_takes_the_spelling_already_in_use(store):
    capture(store, [1, 2, 3])
    for at, label in enumerate([" Outer race", "Chipped tooth", "chipped-TOOTH"], 1):
        store.labels.mark(["de"], at, at, label)
    assert labels(store) == ["outer_race", "Chipped tooth", "Chipped tooth"]


def test_a_waveform_cut_short_by_a_power_cut_is_left_out(store, tmp_path):
    capture(store, [1, 2, 3])
    store.labels.mark(["de"], 0, 9, "ball")
    store.waveforms.path(1).write_bytes(b"")
    store.waveforms.path(2).write_bytes(store.waveforms.path(2).read_bytes()[:500])
    assert [recording.samples[0] for recording in store.recordings.training()] == [3]
    assert export_recordings(store, tmp_path / "out") == 1
    (exported,) = load_rows(read_manifest(tmp_path / "out" / "manifest.csv", labelled=True))
    assert exported.samples[0] == 3


def test_thinning_keeps_the_cap_spreads_with_age_and_spares_what_matters(store):
    store.recordings.add(Recording(np.ones(10**6, np.float32), 1000, label="ball"), held_back=False)
    capture(store, [1], reference=True)
    capture(store, range(2, 7), evidence=True)
    capture(store, range(7, 12))
    store.labels.mark(["de"], 7, 11, "healthy")
    for start in range(12, 1000, 50):
        capture(store, range(start, start + 50))
        store.waveforms.thin(100 * 4096)
        assert len(list(store.waveforms.folder.iterdir())) <= 101
    times = [waveform.start_ns for waveform in store.waveforms.where("point = 'de' ORDER BY start_ns")]
    assert times[:11] == list(range(1, 12))
    steps = np.diff(times[11:])
    assert times[11] < 150
    assert (np.diff(steps) <= 0).all()
    assert steps[-1] == 1
    assert len(store.recordings.training()) == 5


def test_labelled_waveforms_cannot_crowd_out_all_new_ones(store):
    capture(store, range(100))
    store.labels.mark(["de"], 0, 99, "healthy")
    capture(store, range(100, 200))
    store.waveforms.thin(50 * 4096)
    assert (labels(store).count("healthy"), labels(store).count(None)) == (34, 11)


def test_a_case_from_opening_to_closing(store):
    capture(store, [5, 10, 30, 40])
    store.cases.report("Fan", [finding()], 20)
    assert store.cases.acknowledge(1, 21).status == "acknowledged"
    store.cases.report("Fan", [finding(last_ns=30)], 30)
    assert store.cases.get(1).status == "acknowledged"
    store.cases.report("Fan", [finding("ball", point="nde")], 31)
    assert store.cases.get(1).status == "open"
    store.cases.shelve(1, 50, 32)
    store.cases.unshelve_due(49)
    assert store.cases.get(1).status == "shelved"
    store.cases.unshelve_due(50)
    assert labels(store) == [None] * 4
    with pytest.raises(InputError, match="not motor"):
        store.cases.close(1, "inner_race", 59, points=["motor"])
    case, _ = store.cases.close(1, "inner_race", 60, "bearing changed", ["de"])
    changes = ["opened", "acknowledged", "finding", "shelved", "unshelved", "closed"]
    assert [event.change for event in case.events] == changes
    assert len(store.outbox.peek(CHANGES, 99)) == len(changes)
    assert labels(store) == [None, "inner_race", "inner_race", None]
    assert [label.point for label in store.labels.all()] == ["de"]
    with pytest.raises(InputError, match="closed"):
        store.cases.acknowledge(1, 61)


@pytest.mark.parametrize(
    ("later", "cases"),
    [(finding(last_ns=99), 1), (finding(value=2.0), 2), (finding(since_ns=70), 2), (finding("ball"), 2)],
)
def test_a_closed_case_comes_back_only_for_something_new_or_worse(store, later, cases):
    store.cases.report("Fan", [finding()], 20)
    store.cases.close(1, "healthy", 30)
    store.cases.report("Fan", [later], 99)
    assert len(store.cases.all()) == cases


def test_a_full_queue_loses_its_oldest(store):
    for number in range(5):
        store.outbox.put(INFLUX, bytes([number] * 10))
        store.outbox.put(MQTT, bytes(number))
    assert store.outbox.trim(INFLUX, 25) == 3
    assert [body[0] for _, body in store.outbox.peek(INFLUX, 9)] == [3, 4]
    assert store.outbox.backlog_bytes() == {INFLUX: 20, MQTT: 10}
    store.outbox.remove(MQTT, 99)
    assert store.outbox.backlog_bytes() == {INFLUX: 20}


def test_backup_and_restore(store, tmp_path):
    capture(store, [10, 15])
    store.cases.report("Fan", [finding()], 20)
    store.cases.close(1, "ball", 30)
    store.models.add("abc123", b"weights", "test", "active", "")
    store.status.remember("baseline", {"de": b"{}"})
    back_up(store, tmp_path / "backup.zip")
    capture(store, [40])
    with exclusive(store.folder), pytest.raises(InputError, match="running"):
        restore(tmp_path / "backup.zip", store.folder)
    store.database.close()
    aside = restore(tmp_path / "backup.zip", store.folder)
    restored = Store(store.folder)
    assert [recording.samples[0] for recording in restored.recordings.training()] == [10, 15]
    assert restored.cases.get(1).found == "ball"
    assert restored.models.path(restored.models.active()).read_bytes() == b"weights"
    assert restored.status.recall("baseline") == {"de": b"{}"}
    assert labels(Store(aside)) == ["ball", "ball", None]


def test_a_bad_backup_changes_nothing(store, tmp_path):
    capture(store, [1])
    back_up(store, tmp_path / "cut.zip")
    (tmp_path / "cut.zip").write_bytes((tmp_path / "cut.zip").read_bytes()[:5000])
    with zipfile.ZipFile(tmp_path / "other.zip", "w") as archive:
        archive.writestr("notes.txt", "")
    for name in ("cut.zip", "other.zip"):
        with pytest.raises(InputError, match="not a fedvib backup"):
            restore(tmp_path / name, store.folder)
        before = (tmp_path / name).read_bytes()
        with pytest.raises(InputError, match="not a backup"):
            back_up(store, tmp_path / name)
        assert (tmp_path / name).read_bytes() == before
    assert labels(Store(store.folder)) == [None]


def test_a_newer_store_is_refused(store):
    sqlite3.connect(store.folder / "store.sqlite").execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match="newer"):
        Store(store.folder)


def test_times(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        assert (
            parse_time("2026-07-01 14:00", 0) == parse_time("2026-07-01T12:00Z", 0) == 1_782_907_200 * 10**9
        )
        assert format_time(1_782_907_200 * 10**9) == "2026-07-01T14:00:00+02:00"
        with pytest.raises(InputError, match="clocks change"):
            parse_time("2026-10-25T02:30", 0)
    time.tzset()
    assert parse_time("1.5h", 0) == -parse_time("90m", 0, ahead=True) == -5400 * 10**9
    with pytest.raises(InputError, match="not a time"):
        parse_time("01/02/2026", 0)
