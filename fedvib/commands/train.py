"""Train on this gateway's own labels, with no federation. The model then faces the same test as any other."""

import argparse

from fedvib.gateway_commands import add_config, open_store, print_verdict
from fedvib.training_options import add_training_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    add_training_options(parser)
    parser.add_argument("--seed", type=int, default=0, metavar="N")


def run(arguments: argparse.Namespace) -> int:
    from edge_node.diagnosis.acceptance import offer_model
    from edge_node.learning.learner import Learner
    from edge_node.learning.plan import make_plan
    from edge_node.machinery import STANDARD_CLASSES
    from fedvib.progress import stages
    from protocol.errors import InputError
    from simulators.in_memory import train

    _, store = open_store(arguments)
    if not (recordings := store.recordings.training()):
        raise InputError("there are no labelled recordings yet: see `fedvib label` and `fedvib recordings`")
    labels = {recording.label for recording in recordings if recording.label}
    # Synthetic machines teach the standard faults, so a plant keeps them even if it has never had one.
    kept = STANDARD_CLASSES if arguments.model == "spectral" else ()
    classes = list(dict.fromkeys([*kept, *sorted(labels)]))
    plan = make_plan(classes, arguments.recipe, arguments.model, arguments.rounds, **dict(arguments.settings))
    learner = Learner(plan, recordings, abs(arguments.seed))
    with stages() as progress:
        start = learner.start_state(abs(arguments.seed))
        state = train([learner], start, on_step=lambda step, _: progress("Training", step, plan.rounds))
    return print_verdict(offer_model(store, learner.export(state), "trained alone"))
