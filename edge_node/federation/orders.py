"""What the founder asks to have trained: now, at a time, or again and again."""

import logging
import math
import secrets
import time
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from edge_node.federation import folder as files
from edge_node.federation.founding import found_job
from edge_node.learning.learner import Learner
from edge_node.learning.plan import Plan
from protocol.cohorts import home_cohorts
from protocol.errors import InputError
from protocol.identity import load_party
from protocol.terms import CipherName, Terms, heartbeat_for

log = logging.getLogger(__name__)


class Order(msgspec.Struct, frozen=True):
    format: Literal[1]
    plan: Plan
    cipher: CipherName
    deadline_s: float
    min_cohort: int
    wait_for_all: bool
    fresh: bool
    due_s: float
    """Seconds since 1970."""
    every_s: Annotated[float, msgspec.Meta(gt=0)] | None


def start_job(folder: Path, order: Order) -> str:
    """From the last finished model, if it is of the same kind. Returns a sentence for the user."""
    plan, names = order.plan, list(load_party(folder)[1].by_name)
    if len(names) < order.min_cohort:
        raise InputError(f"a cohort needs {order.min_cohort} plants, and the member list has {len(names)}")
    learner, weights = Learner(plan, [], 0), None
    if not order.fresh and (last := files.load(folder / files.LAST_MODEL, files.Trained)):
        before = msgspec.json.decode(last.plan, type=Plan)
        if (before.model, before.classes) == (plan.model, plan.classes):
            weights = last.state
    terms = Terms(
        size=learner.size,
        steps=plan.rounds,
        max_weight=learner.max_weight,
        precision_bits=learner.precision_bits,
        cipher=order.cipher,
        min_cohort=order.min_cohort,
        fixed_cohorts=home_cohorts(names, order.min_cohort) if order.wait_for_all else None,
        deadline_s=order.deadline_s,
        heartbeat_s=heartbeat_for(len(names)),
    )
    state = learner.start_state(secrets.randbits(31), weights)
    serial = found_job(folder, terms, msgspec.json.encode(plan), state)
    origin = "fresh weights" if weights is None else "the last model"
    return f"Job {serial}: {plan.rounds} rounds of {plan.recipe} on {plan.model}, from {origin}."


def keep_schedule(folder: Path) -> None:
    """Start the scheduled job whenever it is due. Runs for ever, in the founder's training process."""
    while True:
        try:
            start_if_due(folder, time.time())
        except (InputError, OSError) as error:
            log.error("the scheduled job: %s", error)
            time.sleep(60)
        time.sleep(1)


def start_if_due(folder: Path, now_s: float) -> None:
    path = folder / files.SCHEDULE
    if (order := files.load(path, Order)) and order.due_s <= now_s:
        log.info("%s", start_job(folder, order))
        if files.load(path, Order) != order:  # cancelled or replaced while the job was being made
            return
        if order.every_s:
            # Turns that were missed while the gateway was off are not made up for.
            due_s = order.due_s + order.every_s * (1 + math.floor((now_s - order.due_s) / order.every_s))
            files.save(path, msgspec.structs.replace(order, due_s=due_s, fresh=False))
        else:
            path.unlink()
