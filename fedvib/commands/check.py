"""Test a gateway's config, store, model, brokers and InfluxDB, then say what each sensor sends."""

import argparse
import logging

from fedvib.gateway_commands import add_config, load_config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    parser.add_argument(
        "--seconds", type=float, default=30, help="the longest to wait for sensors (default: 30)"
    )


def run(arguments: argparse.Namespace) -> int:
    from edge_node.service.check import check

    logging.getLogger("protocol.link").setLevel(logging.CRITICAL)
    failed = False
    for outcome in check(load_config(arguments), arguments.seconds):
        failed |= not outcome.passed
        head = f"{'ok  ' if outcome.passed else 'FAIL'}  {outcome.subject}: {outcome.text}"
        print(head, *outcome.notes, sep="\n      - ", flush=True)
    return int(failed)
