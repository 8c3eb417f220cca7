"""The options that choose what to train, shared by the commands that train."""

import argparse
from typing import Any


def add_training_options(parser: argparse.ArgumentParser) -> None:
    from edge_node.learning.plan import MODELS, RECIPES, Training

    parser.add_argument("--recipe", choices=RECIPES, default="refl", help="default: refl")
    parser.add_argument("--model", choices=MODELS, default="spectral", help="default: spectral")
    parser.add_argument("--rounds", type=int, metavar="N", help="default: the recipe's own, for that model")
    parser.add_argument(
        "--set",
        type=_setting,
        action="append",
        default=[],
        dest="settings",
        metavar="NAME=VALUE",
        help=f"change a training setting: {', '.join(Training.__struct_fields__)}",
    )


def _setting(text: str) -> tuple[str, Any]:
    import msgspec

    from edge_node.learning.plan import Training

    name, _, value = text.partition("=")
    try:
        return name, getattr(msgspec.convert({name: value}, Training, strict=False), name)
    except msgspec.ValidationError as error:
        raise argparse.ArgumentTypeError(str(error).replace("`$.", "`")) from error
