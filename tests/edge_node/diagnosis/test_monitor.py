from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import femto, month
from benchmarks.offline_gateway import START_NS, OfflineGateway
from edge_node.diagnosis.intake import Stretch
from edge_node.diagnosis.machines import ZONE_LIMITS, Alarms, Facts, Machine, Point
from edge_node.diagnosis.model import Model
from edge_node.diagnosis.shedding import Shedder
from edge_node.diagnosis.verdict import judge
from edge_node.diagnosis.watch import Watch
from edge_node.ingest.block import Block
from edge_node.ingest.sensors import Sensor
from edge_node.signal.indicators import Indicators, Measurement
from tests.constant_model import constant_model

FACTS = Facts("Fan", "de", 25.0)
RATED = replace(FACTS, zone_limits=ZONE_LIMITS[2, "rigid"])
DAY_S = 86_400


class Rig(OfflineGateway):
    def __init__(self, folder, facts=FACTS, says="healthy", **alarms):
        super().__init__(folder, [facts], Alarms(**alarms))
        self.rng = np.random.default_rng(0)
        self.says(says)

    def says(self, label, **more):
        self.monitor.model = Model(constant_model(label, **more))

    def send(self, seconds, rms_g=0.1, count=8192, rate_hz=12_000, snapshot=True, tone_g=0, **block):
        samples = rms_g * self.rng.standard_normal(count, np.float32)
        samples += tone_g * np.sin(2 * np.pi * 120 * np.arange(count) / rate_hz)
        return self.feed({"de": Block(samples, rate_hz, snapshot=snapshot, **block)}, seconds)

    def run(self, start_s, end_s, every_s=60, **block):
        return [each.verdict for at in range(start_s, end_s, every_s) for each in self.send(at, **block)]

    def status(self, seconds):
        return self.monitor.statuses(seconds)[0]


def test_the_last_four_states_never_show_as_healthy_or_as_a_named_fault(tmp_path):
    for label in ("healthy", "inner_race"):
        rig = Rig(tmp_path / label, says=label)
        assert rig.status(0).state == "no_data"
        assert rig.send(0)[0].verdict.label == rig.status(1).label == label
        shown = [rig.send(1, rms_g=0.001)[0].verdict, rig.send(2, rms_g=0.03, shaft_hz=0.0)[0].verdict]
        shown += [rig.feed({"de": Block(np.full(8192, 0.4, np.float32), 12_000)}, 3)[0].verdict]
        rig.says(label, strangeness=1.0)
        shown += [rig.send(4)[0].verdict, rig.status(35)]
        assert [each.state for each in shown] == ["stopped", "stopped", "sensor_fault", "unknown", "no_data"]
        assert {(each.label, each.confidence) for each in shown} == {(None, None)}


@pytest.mark.parametrize(
    ("block", "state"),
    [
        ({"shaft_hz": 0.0, "tone_g": 2}, "fault"),
        ({"shaft_hz": 0.0}, "unknown"),
        ({"shaft_hz": 0.0, "rms_g": 0.005, "tone_g": 0.03}, "stopped"),
        ({"shaft_hz": 24.7, "rms_g": 0.002}, "sensor_fault"),
        ({"shaft_hz": 24.7, "rms_g": 0.015}, "sensor_fault"),
        ({"shaft_hz": 2.0, "rms_g": 0.002}, "unknown"),
        ({"rms_g": 0.015, "tone_g": 0.01}, "ok"),
        ({"rms_g": 0.012, "rate_hz": 50, "count": 512, "shaft_hz": 49.5}, "unknown"),
        ({"rms_g": 0.002, "rate_hz": 50, "count": 512}, "unknown"),
    ],
)
def test_speed_and_vibration_must_agree_and_the_sensor_must_see_the_shaft(tmp_path, block, state):
    assert Rig(tmp_path, RATED).send(0, **block)[0].verdict.state == state


def test_a_speed_written_in_the_mapping_does_not_say_that_the_machine_runs(tmp_path):
    point = Point(id="de", sensor=Sensor(rpm=1480.0))
    rig = Rig(tmp_path, Facts.of(Machine(name="Fan", points=[point]), point))
    assert rig.send(0, rms_g=0.002, shaft_hz=1480 / 60)[0].verdict.state == "stopped"


@pytest.mark.parametrize(("rate_hz", "count"), [(800, 512), (1600, 2048), (25_600, 17_500)])
def test_a_noisy_sensor_on_a_standing_machine_is_stopped(tmp_path, rate_hz, count):
    rig = Rig(tmp_path)
    rig.run(0, 6000, rms_g=0.015, rate_hz=rate_hz, count=count)
    assert (rig.states, rig.status(0).baseline_learnt) == ({"stopped": 100}, 0)


@pytest.mark.parametrize("neighbour_g", [0, 0.02])
def test_commissioning_at_a_weekend_opens_no_case_and_learns_real_running(tmp_path, neighbour_g):
    rig = Rig(tmp_path, RATED)
    for seconds in range(0, 21 * DAY_S, 3600):
        running = (seconds / DAY_S + 4.75) % 7 < 4.75 and seconds
        levels = {"rms_g": 0.1, "tone_g": 0.1} if running else {"rms_g": 0.015, "tone_g": neighbour_g}
        rig.send(seconds, rate_hz=3200, count=2048, **levels)
    assert (rig.store.cases.all(), rig.status(0).baseline_learnt) == ([], 1)
    assert rig.send(21 * DAY_S, rate_hz=3200, count=2048, rms_g=0.3)[0].verdict.state == "fault"


def test_an_outage_does_not_pass_for_the_sensors_habit(tmp_path):
    rig = Rig(tmp_path)
    rig.run(0, 3 * DAY_S + 1, 3 * DAY_S)
    assert rig.status(5 * DAY_S).state == "no_data"


def test_a_sensor_that_stays_faulty_or_silent_opens_a_case_that_labels_nothing(tmp_path):
    rig = Rig(tmp_path)
    rig.run(0, 7201, 3600)
    rig.run(3 * 3600, 6 * 3600, 3600, rms_g=0)
    rig.run(6 * 3600, 8 * 3600, 3600)
    for hour in range(8, 72):  # a weekend without power
        rig.feed({}, hour * 3600)
    assert rig.store.cases.all() == []
    rig.run(72 * 3600, 78 * 3600, 3600, rms_g=0)
    assert rig.store.cases.get(1).summary == "de: check the sensor: the sensor repeats its samples"
    for day in range(4, 9):
        rig.feed({}, day * DAY_S)
    case, _ = rig.store.cases.close(1, "ball", 0)
    assert [finding.name for finding in case.findings] == ["sensor_fault", "no_data"]
    assert rig.store.labels.all() == []


@pytest.mark.parametrize("error_h", [2, -5, -72, 0.5])
def test_a_wrong_clock_is_shown_and_replaced_whether_it_starts_so_or_jumps(tmp_path, error_h):
    rig = Rig(tmp_path)
    for seconds, wrong in ((0, True), (60, True), (120, False), (180, True)):
        start_ns = START_NS + round((seconds + 3600 * error_h * wrong) * 1e9)
        stretch = rig.send(seconds, start_ns=start_ns)[0].stretch
        assert abs(stretch.start_ns - START_NS - seconds * 1e9) < 1e9
        assert (f"clock is {abs(error_h):.1f} h" in " ".join(rig.status(seconds).checks_off)) == wrong


def test_a_backlog_keeps_its_own_times(tmp_path):
    rig = Rig(tmp_path)
    for hour in range(6):
        start_ns = START_NS + hour * 3600 * 10**9
        assert rig.send(hour and 5 * 3600 + hour, start_ns=start_ns)[0].stretch.start_ns == start_ns


def test_closing_a_case_labels_its_episodes_and_not_the_time_between(tmp_path):
    rig = Rig(tmp_path)
    for hour, label in enumerate(["inner_race", "healthy", "inner_race", "healthy"]):
        rig.says(label)
        rig.run(3600 * hour, 3600 * (hour + 1), 300)
    assert rig.store.cases.close(1, "inner_race", 0)[1] == 24
    assert {each.state for each in rig.store.recordings.all()} == {"fault"}


def test_a_renamed_machine_keeps_its_case(tmp_path):
    Rig(tmp_path, says="inner_race").run(0, 1200)
    rig = Rig(tmp_path, replace(FACTS, machine="Fan 2"), says="outer_race")
    rig.run(1200, 2400)
    assert [(case.machine, len(case.findings)) for case in rig.store.cases.all()] == [("Fan 2", 2)]


def test_an_hourly_sensor_is_silent_only_after_missing_its_turns(tmp_path):
    rig = Rig(tmp_path)
    rig.run(0, 7201, 3600)
    assert (rig.status(7200 + 3700).state, rig.status(7200 + 4 * 3600).state) == ("ok", "no_data")


def test_the_same_samples_under_a_new_time_are_a_sensor_fault(tmp_path):
    rig = Rig(tmp_path)
    block = Block(rig.rng.standard_normal(8192, np.float32) / 10, 12_000, START_NS, snapshot=True)
    assert rig.feed({"de": block}, 0)[0].verdict.state == "ok"
    assert rig.feed({"de": replace(block, start_ns=START_NS + 10**9)}, 2)[0].verdict.state == "sensor_fault"


def test_uneven_arrival_and_a_pause_are_no_gap_and_no_fault(tmp_path):
    rig = Rig(tmp_path)
    arrivals = np.cumsum(rig.rng.uniform(0.002, 0.2, 300)) + 600 * (np.arange(300) > 150)
    for number, seconds in enumerate(arrivals.tolist()):
        rig.send(seconds, count=1200, snapshot=False, first_sample=1200 * number)
    assert rig.states == {"ok": 300 * 1200 // 8192}


def test_a_sensor_that_does_not_suit_the_model_says_so_and_keeps_the_other_checks(tmp_path):
    rig = Rig(tmp_path, replace(FACTS, zone_limits=ZONE_LIMITS[1, "flexible"]))
    for block, note in (({"count": 1200}, "too short"), ({"rate_hz": 800, "snapshot": False}, "too slow")):
        result = rig.send(0, rms_g=0.055, **block)[0]
        assert (result.diagnosis, result.verdict.state, result.verdict.label) == (None, "ok", None)
        assert note in " ".join(rig.status(0).checks_off)
    assert "no `bearing`, so no bearing lines" in rig.status(0).checks_off
    assert Rig(tmp_path / "bare").send(0, count=1200)[0].verdict.state == "unknown"


def test_a_sensor_whose_clock_was_never_set_gets_the_gateways_time(tmp_path):
    assert Rig(tmp_path).send(100, start_ns=5)[0].stretch.end_ns == START_NS + 100 * 10**9


def test_an_iso_zone_works_from_the_first_window_and_opens_one_case_after_the_on_delay(tmp_path):
    rig = Rig(tmp_path, RATED)
    verdicts = rig.run(0, 590, 10, rms_g=1.5)
    assert {(verdict.state, verdict.label) for verdict in verdicts} == {("fault", None)}
    assert (rig.status(590).trend.zone, rig.store.cases.all()) == ("D", [])
    rig.run(590, 1500, 10, rms_g=1.5)
    (case,) = rig.store.cases.all()
    assert [(finding.name, finding.since_ns < START_NS) for finding in case.findings] == [
        ("D", True),
        ("C", True),
    ]


def test_false_windows_and_jumps_of_the_clock_open_no_case(tmp_path):
    rig, models = Rig(tmp_path), [Model(constant_model(label)) for label in ("healthy", "inner_race")]
    for number in range(300):
        rig.monitor.model = models[number % 20 < 3]
        rig.send(10 * number + (-1) ** (number // 7) * 400 * DAY_S)
    assert rig.states["fault"] == 45
    assert rig.store.cases.all() == []
    assert rig.status(0).baseline_learnt == 1


@given(st.lists(st.tuples(st.booleans(), st.sampled_from([10, 10, 10, 0, -(10**6), 10**6])), max_size=30))
def test_a_finding_lasts_only_when_present_in_four_periods_whatever_the_clock_does(periods):
    watch, seconds, present = Watch(RATED, Alarms(on_delay_s=0)), 0, 0
    for number, (high, step_s) in enumerate(periods):
        seconds += step_s
        stretch = Stretch("de", np.zeros(9), 1e3, None, START_NS + seconds * 10**9, None, 0, None, last=True)
        measured = Measurement(Indicators(3.0 if high else 1.0, *[1.0] * 8), None, False)
        verdict = judge(RATED, Alarms(), watch.baseline, stretch, measured, None)
        summary = watch.observe(stretch, measured.indicators, None, verdict, number)
        present += high
        assert verdict.state == ("fault" if high else "ok")
        if number >= 3 and periods[number - 3 : number + 1] == [(True, 10)] * 4:
            assert summary.lasting
        elif present < 4:
            assert not (summary and summary.lasting)


def test_a_fault_that_the_model_is_unsure_of_is_shown_but_opens_no_case(tmp_path):
    rig = Rig(tmp_path)
    rig.says("inner_race", confidence=0.6)
    assert {verdict.label for verdict in rig.run(0, 1200)} == {"inner_race"}
    assert rig.store.cases.all() == []


def test_the_baseline_does_not_follow_a_slow_rise_and_outlasts_a_restart(tmp_path):
    Rig(tmp_path, baseline_hours=1).run(0, 3700)
    rig = Rig(tmp_path, baseline_hours=1)
    for step in range(100):
        rig.send(3700 + 3600 * step, rms_g=0.1 * 1.01**step)
    assert rig.status(0).trend.baseline["acceleration_g"] == pytest.approx(0.1, rel=0.02)
    (case,) = rig.store.cases.all()
    assert 60 < (case.events[0].time_ns - START_NS) / 3600e9 < 80  # 1.01⁷⁰ = 2
    assert rig.store.waveforms.healthy("de").start_ns < START_NS + 1800e9


def test_each_speed_has_its_own_baseline(tmp_path):
    rig = Rig(tmp_path, baseline_hours=1)
    rig.run(0, 1800, rms_g=0.4, shaft_hz=50.0)
    rig.run(1800, 3700, rms_g=0.1, shaft_hz=25.0)
    states = [
        rig.send(4000, rms_g=g, shaft_hz=hz)[0].verdict.state for g, hz in ((0.4, 50), (0.4, 25), (0.9, 75))
    ]
    assert states == ["ok", "fault", "ok"]


def test_a_finding_entered_30_days_late_becomes_training_data(tmp_path):
    rig = Rig(tmp_path)
    rig._keeper._cap_bytes = 150 * 36_864
    rig.run(0, DAY_S, 3600)
    rig.says("inner_race")
    rig.run(DAY_S, 2 * DAY_S, 3600, rms_g=0.15)
    rig.says("healthy")
    rig.run(2 * DAY_S, 32 * DAY_S, 3600)
    assert len(rig.store.waveforms.where("1")) <= 150
    assert rig.store.recordings.all() == []
    rig.store.cases.close(1, "outer_race", START_NS + 32 * DAY_S * 10**9)
    training, held_back = rig.store.recordings.training(), rig.store.recordings.held_back()
    assert len(training) >= 16
    assert len(held_back) >= 4
    shown = {
        (each.label, each.shaft_hz, round(float(each.samples.std()), 2)) for each in training + held_back
    }
    assert shown == {("outer_race", 25, 0.15)}


@pytest.mark.parametrize(("name", "earliest", "latest"), [("Bearing1_1", 0.4, 0.7), ("Bearing2_2", 0.2, 0.5)])
def test_a_bearing_run_to_failure_opens_one_case_in_time(tmp_path, shared_data, name, earliest, latest):
    ((share, _),) = femto.run_to_failure(shared_data / "femto" / f"{name}.npz", tmp_path)
    assert earliest <= share <= latest


def test_of_machines_that_start_stop_and_change_speed_only_a_failing_one_opens_a_case(tmp_path):
    drives = [month.Drive(number, 0, floor_g=0.015) for number in range(3)] + [
        month.Drive(3, 0, fails_at_s=20 * DAY_S)
    ]
    gateway = month.simulate(tmp_path, drives, 30, 7200)
    (case,) = gateway.store.cases.all()
    assert case.machine == drives[3].facts.machine
    assert case.events[0].time_ns > START_NS + 20 * DAY_S * 10**9
    assert gateway.states["stopped"] > 200


def test_load_is_shed_evenly_and_only_while_the_gateway_is_behind():
    shedder, admitted = Shedder(), {}
    for phase, start, backlog in (
        ("fine", 0, False),
        ("behind", 10, True),
        ("after", 20, False),
        ("later", 40, False),
    ):
        admitted[phase] = []
        for tick in range(200 if phase == "after" else 100):
            shedder.turn(0.1, backlog, now_s := start + tick / 10)
            admitted[phase] += [point for point in "ab" if shedder.admit(point, 1, now_s)]
    assert len(admitted["fine"]) == len(admitted["later"]) == 200
    assert 0 < admitted["behind"].count("a") == admitted["behind"].count("b") < 15 + 10  # a burst, then few
    assert shedder.shed == 1000 - sum(map(len, admitted.values()))


@pytest.mark.parametrize(("every_ticks", "sheds"), [(200, False), (11, True)])
def test_a_second_of_backlog_is_worked_off_unless_it_keeps_coming(every_ticks, sheds):
    shedder = Shedder()
    for tick in range(400):
        shedder.turn(0.1, tick % every_ticks < 10, tick / 10)
        shedder.admit("a", 1, tick / 10)
    assert bool(shedder.shed) == sheds
