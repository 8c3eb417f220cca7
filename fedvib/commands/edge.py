"""Run a plant's gateway until it is interrupted: sensors in; diagnoses, cases and trends out."""

import argparse

from fedvib.gateway_commands import add_config
from protocol.logs import log_to_stderr


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)


def run(arguments: argparse.Namespace) -> None:
    from edge_node.service.gateway import serve

    log_to_stderr()
    serve(arguments.config)
