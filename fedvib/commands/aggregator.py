"""Run the cloud aggregator, which adds the plants' ciphertexts and broadcasts a sum that it cannot read."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", type=Path, required=True, metavar="FILE")


def run(arguments: argparse.Namespace) -> None:
    import contextlib

    from cloud_aggregator.config import AggregatorConfig
    from cloud_aggregator.service import serve
    from protocol.files import load_settings
    from protocol.logs import log_to_stderr

    log_to_stderr()
    with contextlib.suppress(KeyboardInterrupt):
        serve(load_settings(arguments.config, AggregatorConfig))
