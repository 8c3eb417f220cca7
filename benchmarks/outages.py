"""Kills InfluxDB, then the broker, then the gateway, under load, and counts results lost or doubled.

A result is stored once it has been written to the gateway's disk, about half a second after it was
published. InfluxDB is down again when the gateway is killed, so that stored results are waiting.
"""

import time
from collections import Counter

from benchmarks.live import plant
from benchmarks.report import figure, parser_for


def kill_each(gateway, broker, influx, seconds, speed=1.0):
    def load():
        gateway.stream(seconds, speed=speed)

    load()
    influx.kill()
    load()
    influx.start()
    load()
    broker.kill()
    load()
    broker.start()
    gateway.wait_until_listening()
    influx.kill()
    load()
    # A report follows the storing of all that came before it.
    asked_ns = time.time_ns()
    while gateway.status["time_ns"] < asked_ns + 1e9:
        gateway.stream(0.2, speed=speed)
    stored = {
        (each["point"], each["start_ns"]) for each in gateway.diagnoses if each["received_ns"] < asked_ns
    }
    gateway.child.kill()
    gateway.start()
    load()
    influx.start()
    last = gateway.diagnoses[-1]

    # They are sent in order, so the last one comes last.
    query = f"SELECT state FROM diagnosis WHERE point = '{last['point']}' AND time = {last['start_ns']}"
    gateway.wait(lambda: influx.query(query))
    gateway.child.stop()
    published = Counter((each["point"], each["start_ns"]) for each in gateway.diagnoses)
    kept = Counter((row["point"], row["time"]) for row in influx.query("SELECT state, point FROM diagnosis"))
    return {
        "published": len(published),
        "stored before the gateway was killed": len(stored),
        "of those, lost": len(stored - kept.keys()),
        "published in its last moments, and not stored": len(published.keys() - kept.keys() - stored),
        "doubled": sum(count > 1 for counts in (published, kept) for count in counts.values()),
    }


if __name__ == "__main__":
    parser = parser_for(__doc__)
    parser.add_argument("--channels", type=int, default=100)
    parser.add_argument("--seconds", type=float, default=5, help="of each stage")
    given = parser.parse_args()
    with plant(given.channels) as parts:
        for what, count in kill_each(*parts, given.seconds).items():
            figure(what, count, "results")
