from edge_node.diagnosis.machines import Facts
from edge_node.outputs.measurements import trend_lines
from edge_node.signal.line import Line
from edge_node.store.status import Trend
from protocol.influx import InfluxWriter


def test_fault_lines_read_back_and_whole_numbers_stay_floats(influx):
    facts, writer = Facts('Pump "7", Süd', "de"), InfluxWriter(influx.settings)
    for time_ns, shaft_hz, db in ((1, 25, 12), (2, 25.5, 12.5)):
        trend = Trend(
            time_ns, shaft_hz, {"peak_g": 1.0}, {}, {}, None, None, {}, (Line("outer_race", 89.6, db),)
        )
        writer.write([*trend_lines("north", facts, trend)])
    rows = influx.query("SELECT * FROM fault_line")
    assert [(row["machine"], row["line"], row["db"]) for row in rows] == [
        (facts.machine, "outer_race", 12),
        (facts.machine, "outer_race", 12.5),
    ]
    assert [row["shaft_hz"] for row in influx.query("SELECT shaft_hz FROM indicators")] == [25, 25.5]
