"""List, offer, approve and roll back a gateway's models. A running gateway follows within a second."""

import argparse
from pathlib import Path

from fedvib.gateway_commands import add_actions, open_store, print_table, print_verdict


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _, offer, approve, _ = add_actions(
        parser,
        list="every model that was offered, with its verdict",
        offer="test a model file on the held-back recordings, and install it if it is no worse",
        approve="install a model that is waiting, or was refused",
        rollback="go back to the model in use before this one",
    )
    offer.add_argument("file", type=Path)
    approve.add_argument("version")


def run(arguments: argparse.Namespace) -> int:
    from edge_node.store.times import format_time

    _, store = open_store(arguments, create=arguments.action == "offer")
    match arguments.action:
        case "list":
            rows = (
                (m.version, m.status, format_time(m.offered_ns), m.origin, m.reason)
                for m in store.models.all()
            )
            print_table(("version", "status", "offered", "origin", "reason"), rows, "No model was offered.")
        case "offer":
            from edge_node.diagnosis.acceptance import offer_model

            return print_verdict(offer_model(store, arguments.file.read_bytes(), arguments.file.name))
        case "approve":
            store.models.approve(arguments.version)
        case "rollback":
            store.models.roll_back()
    print(f"In use: {store.models.active() or 'the starter model'}")
    return 0
