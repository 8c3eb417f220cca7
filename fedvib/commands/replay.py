"""Publish a manifest's recordings side by side, as live sensors in fedvib's binary form.

Row N goes to fedvib/sensors/row-N, unless --point names it. A row that cannot be read is named and left out.
"""

import argparse
import os
import sys
from pathlib import Path

from protocol.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("manifest", type=Path, metavar="MANIFEST")
    parser.add_argument(
        "--broker", required=True, metavar="URL", help="mqtt://host:port or mqtts://host:port"
    )
    parser.add_argument(
        "--row", type=int, action="append", metavar="N", help="only this row, from 0; may be repeated"
    )
    parser.add_argument(
        "--point", action="append", metavar="ID", help="a measuring point's id, once for each row"
    )
    parser.add_argument("--speed", type=float, default=1.0, help="times real time (default: 1)")
    parser.add_argument("--duration", type=float, metavar="SECONDS", help="stop after this long")
    parser.add_argument("--loop", action="store_true", help="start each recording again at its end")
    parser.add_argument("--username")
    for name in ("password", "ca", "cert", "key"):
        parser.add_argument(f"--{name}-file", type=Path, metavar="FILE")


def run(arguments: argparse.Namespace) -> int:
    from edge_node.ingest.block import default_topic
    from edge_node.ingest.manifest import in_turn, read_manifest
    from fedvib.progress import stages
    from protocol.broker import Broker
    from protocol.link import Link
    from simulators.replay import replay

    access = ("username", "password_file", "ca_file", "cert_file", "key_file")
    broker = Broker(arguments.broker, **{name: getattr(arguments, name) for name in access})
    rows = read_manifest(arguments.manifest, labelled=False)
    if any(number not in range(len(rows)) for number in arguments.row or ()):
        raise InputError(f"{arguments.manifest} has only rows 0 to {len(rows) - 1}")
    rows = [rows[number] for number in arguments.row] if arguments.row else rows
    points = arguments.point or [f"row-{row.number}" for row in rows]
    if not len(points) == len(set(points)) == len(rows):
        raise InputError(
            f"give a different --point for each of the {len(rows)} rows, or choose rows with --row"
        )
    if any(not point or set(point) & set("/+#") for point in points):
        raise InputError("a point's id must not be empty, or hold /, + or #")

    streams = {}
    for point, (row, cursors) in zip(points, in_turn(rows), strict=True):
        try:
            streams[point] = recording = row.load(cursors)
            print(
                f"{default_topic(point)}  {recording.seconds:.1f} s at {recording.rate_hz:g} Hz  {row.path}"
            )
        except InputError as error:
            print(f"fedvib: row {row.number}: {error}", file=sys.stderr)
    if not streams:
        return 2
    sys.stdout.flush()
    total_s = max(recording.seconds for recording in streams.values())
    with (
        Link(broker, f"fedvib-replay-{os.urandom(4).hex()}") as link,
        stages() as show,
    ):
        sent = replay(
            streams,
            link,
            speed=arguments.speed,
            duration_s=arguments.duration,
            loop=arguments.loop,
            on_progress=lambda done_s: show("Replaying", int(done_s % (total_s + 1e-6)), int(total_s), "s"),
        )
    print(f"Published {sent} blocks.")
    return int(len(streams) < len(rows))
