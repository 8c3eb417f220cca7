"""List, acknowledge, shelve and close the cases that lasting findings have opened."""

import argparse
import time
from typing import TYPE_CHECKING

from fedvib.gateway_commands import add_actions, add_new_class, open_store, print_table

if TYPE_CHECKING:
    from edge_node.store import Store
    from edge_node.store.cases import Case


def add_arguments(parser: argparse.ArgumentParser) -> None:
    listing, show, acknowledge, shelve, close, relearn = add_actions(
        parser,
        list="the cases that are not closed",
        show="a case's evidence and history",
        acknowledge="say that someone has seen it",
        shelve="put it aside until a time",
        close="close it; what was found becomes a label",
        relearn="learn a machine's baselines again, as after an overhaul",
    )
    listing.add_argument("--all", action="store_true", help="closed ones too")
    listing.add_argument("--json", action="store_true", help="one line of JSON a case")
    for each in (show, acknowledge, shelve, close):
        each.add_argument("case", type=int, help="its number")
    for each in (acknowledge, shelve, close):
        each.add_argument("--note", default="", help="such as the action taken")
    shelve.add_argument(
        "--until", required=True, metavar="TIME", help="2027-01-31T14:00, or from now: 12h, 7d"
    )
    outcome = close.add_mutually_exclusive_group(required=True)
    outcome.add_argument("--found", metavar="LABEL", help="such as outer_race; healthy for a false alarm")
    outcome.add_argument(
        "--not-inspected", "--no-label", action="store_true", help="close it without a label"
    )
    close.add_argument(
        "--point", action="append", default=[], help="label only this point (default: each with a finding)"
    )
    add_new_class(close)
    relearn.add_argument("machine", help="its name")


def run(arguments: argparse.Namespace) -> None:
    import msgspec

    from edge_node.store.times import format_time, parse_time

    (config, store), now_ns = open_store(arguments), time.time_ns()
    match arguments.action:
        case "list":
            cases = store.cases.all() if arguments.all else store.cases.unclosed()
            if arguments.json:
                print(msgspec.json.Encoder().encode_lines(cases).decode(), end="")
                return
            rows = (
                (c.id, c.machine, c.status, format_time(c.events[0].time_ns), c.found, c.summary)
                for c in cases
            )
            print_table(("case", "machine", "status", "opened", "found", "findings"), rows, "No cases.")
        case "show":
            _show(store, store.cases.get(arguments.case))
            if url := config.page_url():
                print(f"\n{url}/cases/{arguments.case}")
        case "acknowledge":
            _show(store, store.cases.acknowledge(arguments.case, now_ns, arguments.note))
        case "shelve":
            until_ns = parse_time(arguments.until, now_ns, ahead=True)
            _show(store, store.cases.shelve(arguments.case, until_ns, now_ns, arguments.note))
        case "close":
            found = None if arguments.not_inspected else store.class_for(arguments.found, arguments.new_class)
            case, count = store.cases.close(arguments.case, found, now_ns, arguments.note, arguments.point)
            _show(store, case)
            if found:
                print(f"\n{count} stored waveforms labelled {found}.")
        case "relearn":
            points = config.points_of(arguments.machine)
            store.relearn(arguments.machine)
            print(f"The gateway will learn the baselines of {', '.join(points)} again.")


def _show(store: "Store", case: "Case") -> None:
    from edge_node.store.times import format_time

    until = f" until {format_time(case.shelved_until_ns)}" if case.shelved_until_ns else ""
    print(
        f"Case {case.id}, {case.machine}: {case.status}{until}{f', found {case.found}' if case.found else ''}"
    )
    for finding in case.findings:
        print(f"\n{finding.point}: {finding.text}")
        for start_ns, end_ns in finding.episodes:
            print(f"  seen from {format_time(start_ns)} to {format_time(end_ns)}")
        for line in finding.lines[:3]:
            print(f"  {line.name} at {line.frequency_hz:.1f} Hz, {line.db:.0f} dB above the floor")
        if waveform := store.waveforms.evidence(finding.point, finding.since_ns, finding.last_ns):
            print(f"  waveform at {waveform.rate_hz:g} Hz: {store.waveforms.path(waveform.id)}")
    print()
    print_table(
        ("time", "change", "note"), ((format_time(e.time_ns), e.change, e.note) for e in case.events), ""
    )
