"""Mark a past stretch of time with what was found.

Marking it again corrects it. With no stretch, list the labels.
"""

import argparse
import time

from fedvib.gateway_commands import add_config, add_new_class, open_store, print_table
from protocol.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    what = parser.add_mutually_exclusive_group()
    what.add_argument("label", nargs="?", help="such as healthy or outer_race")
    what.add_argument("--remove", action="store_true", help="take the labels off the stretch")
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--point", action="append", help="a point's id; may be repeated")
    where.add_argument("--machine", help="every point of this machine")
    parser.add_argument("--start", metavar="TIME", help="2027-01-31T14:00, or a time ago: 12h, 30d")
    parser.add_argument("--end", metavar="TIME", help="the same, or now")
    parser.add_argument("--note", default="")
    add_new_class(parser)


def run(arguments: argparse.Namespace) -> None:
    from edge_node.store.times import format_time

    (config, store), now_ns = open_store(arguments), time.time_ns()
    points = arguments.point or (config.points_of(arguments.machine) if arguments.machine else [])
    for point in points:
        if point not in config.sensors and not store.waveforms.latest(point):
            raise InputError(f"{arguments.config} has no point {point!r}")
    given = [arguments.label is not None or arguments.remove, arguments.start, arguments.end]
    if not any(given):
        rows = (
            (
                e.point,
                format_time(e.start_ns),
                format_time(e.end_ns),
                e.label or "(removed)",
                e.case_id,
                e.note,
            )
            for e in store.labels.all()
            if not points or e.point in points
        )
        print_table(("point", "start", "end", "label", "case", "note"), rows, "No labels.")
        return
    if not (all(given) and points):
        raise InputError("give a label or --remove, with --point or --machine, --start and --end")
    label = None if arguments.remove else store.class_for(arguments.label, arguments.new_class)
    start_ns, end_ns, count = store.labels.mark_past(
        points, arguments.start, arguments.end, label, arguments.note, now_ns
    )
    outcome = "now without a label" if arguments.remove else f"labelled {label}"
    print(f"{format_time(start_ns)} to {format_time(end_ns)}: {count} stored waveforms {outcome}.")
