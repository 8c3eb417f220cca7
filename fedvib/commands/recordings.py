"""List, import, remove and export a gateway's labelled recordings."""

import argparse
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
    from edge_node.ingest.manifest import load_rows, read_manifest
    from edge_node.store.exchange import export_recordings
    from fedvib.progress import stages

    _, store = open_store(arguments, create=arguments.action == "import")
    with stages() as show:
        track = partial(show.track, arguments.action.capitalize())
        match arguments.action:
            case "export":
                count = export_recordings(store, arguments.folder, track)
            case "import":
                listed = read_manifest(arguments.manifest, labelled=True)
                store.recordings.add_all(load_rows(track(listed)), held_back=arguments.held_back or None)
            case "remove":
                listed = read_manifest(arguments.manifest, labelled=False) if arguments.manifest else []
                if not store.recordings.remove(load_rows(track(listed)), arguments.label):
                    raise InputError(
                        "no imported recording matches; see `fedvib label --remove` for captured ones"
                    )
    if arguments.action == "export":
        print(f"Wrote {count} recordings and {arguments.folder / 'manifest.csv'}.")
        return
    rows = (
        (label, n, f"{training_s:.1f}", f"{held_s:.1f}")
        for label, n, training_s, held_s in store.recordings.totals()
    )
    print_table(("label", "recordings", "training s", "held back s"), rows, "No labelled recordings.")
