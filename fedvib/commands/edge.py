"""Run a plant's gateway until it is interrupted: sensors in; diagnoses, cases and trends out."""

import argparse
import logging

from fedvib.gateway_commands import add_config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)


def run(arguments: argparse.Namespace) -> None:
    from edge_node.service import serve

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    serve(arguments.config)
