"""As the founder: start, schedule or stop training. Your running gateway hands the job to the aggregator."""

import argparse
import time
from datetime import datetime
from pathlib import Path

from fedvib.training_options import add_training_options
from protocol.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    for action in (start, stop):
        each = actions.add_parser(action.__name__, help=action.__doc__, description=action.__doc__)
        each.set_defaults(action=action)
        each.add_argument(
            "--folder", type=Path, default=Path("federation"), help="your keys; default: federation"
        )
    _add_start_arguments(actions.choices["start"])


def _add_start_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--classes", nargs="+", metavar="LABEL", help="default: healthy inner_race outer_race ball")
    add_training_options(parser)
    add("--cipher", choices=("paillier", "aes"), default="paillier", help="aes suits large models")
    add("--deadline", type=float, default=600, metavar="SECONDS", help="for an upload; default: 600")
    add("--min-cohort", type=int, default=3, metavar="N", help="default: 3")
    add("--wait-for-all", action="store_true", help="fix the cohorts, and wait for absentees")
    add("--fresh", action="store_true", help="do not start from the last model")
    add("--at", type=datetime.fromisoformat, metavar="TIME", help="such as 2027-03-01T02:00")
    add("--every", type=float, metavar="HOURS", help="and again this often")


def run(arguments: argparse.Namespace) -> None:
    from protocol.identity import load_party

    identity, roster = load_party(arguments.folder)
    if identity.party != roster.founder:
        raise InputError(f"only the founder, {roster.founder.name}, can start or stop a job")
    arguments.action(arguments)


def start(arguments: argparse.Namespace) -> None:
    """start a job in place of the running one, now or on a schedule"""
    from edge_node.federation import folder as files
    from edge_node.federation.orders import Order, start_job
    from edge_node.learning.plan import make_plan
    from edge_node.machinery import STANDARD_CLASSES, standard_label

    if not (arguments.min_cohort >= 2 and 1 <= arguments.deadline <= 86_400):
        raise InputError("--min-cohort is at least 2, and --deadline from 1 to 86400")
    if arguments.every is not None and not 0.01 <= arguments.every <= 1e5:
        raise InputError("--every is from 0.01 to 100000 hours")
    names = [name for word in arguments.classes or STANDARD_CLASSES for name in word.split(",") if name]
    classes = sorted(map(standard_label, names))
    plan = make_plan(classes, arguments.recipe, arguments.model, arguments.rounds, **dict(arguments.settings))
    due_s = arguments.at.timestamp() if arguments.at else time.time()
    every_s = arguments.every and 3600 * arguments.every
    terms = arguments.cipher, arguments.deadline, arguments.min_cohort, arguments.wait_for_all
    if not arguments.at:
        print(start_job(arguments.folder, Order(1, plan, *terms, arguments.fresh, due_s, None)))
        due_s += every_s or 0
    if arguments.at or every_s:
        order = Order(1, plan, *terms, arguments.fresh and bool(arguments.at), due_s, every_s)
        files.save(arguments.folder / files.SCHEDULE, order)
        print(
            f"Your gateway will start the next job at {datetime.fromtimestamp(due_s).astimezone():%F %R %Z}."
        )


def stop(arguments: argparse.Namespace) -> None:
    """stop the running job, and cancel the schedule"""
    from edge_node.federation import folder as files
    from edge_node.federation.founding import STOP_NOTICE, stop_job

    (arguments.folder / files.SCHEDULE).unlink(missing_ok=True)
    print(STOP_NOTICE if stop_job(arguments.folder) else "No job has been started.", "Nothing is scheduled.")
