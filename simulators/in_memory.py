"""The real round machines joined in one process, with no broker: for baselines, sweeps and tests."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from protocol.aggregator_rounds import AggregatorRounds, Send
from protocol.cohorts import Joined, home_cohorts
from protocol.errors import InputError
from protocol.identity import Identity, Roster
from protocol.jobs import State, create_job
from protocol.plant_rounds import Advanced, Compute, PlantRounds
from protocol.terms import CipherName, Terms
from protocol.topics import AGGREGATOR, EVERYONE


def terms_for(learners: Mapping[str, Any], cipher: CipherName, **terms: Any) -> Terms:
    """Terms under which every round waits for every plant that has data, so that a run can be repeated."""
    if not (training := {name: learner for name, learner in learners.items() if learner.weight}):
        raise InputError("no plant has a labelled recording that is long enough to train on")
    first = next(iter(training.values()))
    return Terms(
        size=first.size,
        steps=first.plan.rounds,
        max_weight=max(learner.weight for learner in training.values()),
        precision_bits=first.precision_bits,
        cipher=cipher,
        fixed_cohorts=home_cohorts(list(training)),
        **terms,
    )


def train(
    learners: Sequence[Any],
    state: State,
    *,
    cipher: CipherName = "none",
    on_step: Callable[[int, State], None] | None = None,
) -> State:
    """Runs the learners' plan from `state`. `on_step` gets the steps made so far, and the state."""
    identities = [Identity(f"plant-{number}") for number in range(len(learners))]
    by_name = {identity.name: learner for identity, learner in zip(identities, learners, strict=True)}
    roster = Roster(1, "memory", Identity(AGGREGATOR).party, tuple(identity.party for identity in identities))
    steps = learners[0].plan.rounds
    terms = terms_for(by_name, cipher, min_cohort=1, checkpoint_every=steps + 1)
    plants = {
        identity.name: PlantRounds(identity, roster, _always(learner), min_cohort=1, allow_unencrypted=True)
        for identity, learner in zip(identities, learners, strict=True)
    }
    founder = plants[roster.founder.name]
    founder.found(create_job(identities[0], roster, 1, terms, b"", state))
    aggregator = AggregatorRounds(roster, {}, 0.0)
    founder.tick(0.0)
    while aggregator.outbox or any(plant.outbox for plant in plants.values()):
        for name, plant in plants.items():
            while plant.outbox:
                match item := plant.outbox.pop(0):
                    case Compute():
                        plant.submit(item, by_name[name].update(item.state), 0.0)
                    case Advanced() if on_step and plant is founder and item.step:
                        on_step(item.step, item.state)
                    case Advanced() | Joined():
                        pass
                    case _:
                        aggregator.receive(name, item, 0.0)
        aggregator.tick(0.0)
        while aggregator.outbox:
            if isinstance(send := aggregator.outbox.pop(0), Send):
                for plant in plants.values() if send.recipient == EVERYONE else [plants[send.recipient]]:
                    plant.receive(send.message, 0.0)
                    plant.tick(0.0)
    if founder.state is None or founder.step < steps:
        raise InputError(f"training stopped at step {founder.step}: an update was not finite; lower the rate")
    return founder.state


def _always(learner: Any) -> Callable[[object], Any]:
    return lambda _job: learner
