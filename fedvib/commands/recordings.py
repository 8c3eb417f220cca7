"""List, import, remove and export a gateway's labelled recordings."""

import argparse
from collections import Counter
from functools import partial
from pathlib import Path

from fedvib.gateway_commands import add_actions, open_store, print_table
from protocol.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    summaries = {
        "list": "how much there is of each label",
        "import": "add every row of a manifest; a fifth is held back to test new models",
        "remove": "delete imported recordings",
        "export": "write them all, with a manifest",
    }
    _, importing, removing, exporting = add_actions(parser, **summaries)
    importing.add_argument("manifest", type=Path)
    importing.add_argument("--held-back", action="store_true", help="hold all of it back")
    which = removing.add_mutually_exclusive_group(required=True)
    which.add_argument("--manifest", type=Path, metavar="FILE", help="those that it lists")
    which.add_argument("--label", help="those with this label")
    exporting.add_argument("folder", type=Path, help="new or empty")


def run(arguments: argparse.Namespace) -> None:
    from rich.console import Console
    from rich.progress import Progress

    from edge_node.ingest.manifest import load_rows, read_manifest
    from edge_node.store.exchange import export_recordings

    _, store = open_store(arguments, create=arguments.action == "import")
    console = Console(stderr=True)
    # As a block, so that the bar ends with the command even when a row is bad.
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        progress = partial(bar.track, description=arguments.action)
        if arguments.action == "export":
            count = export_recordings(store, arguments.folder, progress)
        elif arguments.action != "list":
            importing = arguments.action == "import"
            listed = read_manifest(arguments.manifest, labelled=importing) if arguments.manifest else []
            recordings = load_rows(progress(listed))
            if importing:
                store.recordings.add_all(recordings, held_back=arguments.held_back or None)
            elif not store.recordings.remove(recordings, arguments.label):
                raise InputError(
                    "no imported recording matches; see `fedvib label --remove` for captured ones"
                )
    if arguments.action == "export":
        print(f"Wrote {count} recordings and {arguments.folder / 'manifest.csv'}.")
        return
    waveforms, seconds = store.recordings.all(), dict[tuple[str | None, bool], float]()
    for each in waveforms:
        key = each.label, each.held_back
        seconds[key] = seconds.get(key, 0) + each.count / each.rate_hz
    rows = (
        (label, count, *(f"{seconds.get((label, held), 0):.1f}" for held in (False, True)))
        for label, count in Counter(each.label for each in waveforms).items()
    )
    print_table(("label", "recordings", "training s", "held back s"), rows, "No labelled recordings.")
