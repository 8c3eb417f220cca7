"""Train a whole federation on this machine: a real broker, the aggregator, and a gateway for each plant.

Writes model.onnx, report.json and report.html.
"""

import argparse
from pathlib import Path

from fedvib.training_options import add_training_options
from protocol.terms import CIPHERS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data", type=Path, required=True, metavar="MANIFEST", help="labelled recordings")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument("--plants", type=int, default=5, metavar="N", help="default: 5")
    parser.add_argument(
        "--partition",
        metavar="P",
        help="iid, class, client, domain or disjoint; default: disjoint, or iid if classes are too few",
    )
    add_training_options(parser)
    parser.add_argument("--cipher", choices=CIPHERS, default="paillier", help="default: paillier")
    parser.add_argument(
        "--seed", type=int, default=0, metavar="N", help="for data and weights, never for keys"
    )
    parser.add_argument("--broker", metavar="URL", help="default: start Mosquitto, or else amqtt")
    parser.add_argument("--skip-alone", action="store_true", help="do not train each plant alone, to compare")


def run(arguments: argparse.Namespace) -> None:
    from fedvib.progress import stages
    from simulators.simulation import Options, Simulation

    named = "data", "out", "plants", "partition", "recipe", "model", "cipher", "rounds", "seed", "broker"
    options = Options(
        **{name: getattr(arguments, name) for name in named},
        alone=not arguments.skip_alone,
        settings=dict(arguments.settings),
    )
    with stages() as progress:
        simulation = Simulation(options, progress)
        with simulation.fleet() as fleet:
            report = simulation.train(fleet)
    print(report.summary(options.out))
