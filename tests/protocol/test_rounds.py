"""What the round machines do about absent, slow, wrong and dishonest parties."""

import numpy as np
import pytest
from msgspec.structs import replace

from protocol import messages as m
from protocol.courier import Courier
from protocol.errors import InputError, ProtocolError
from protocol.identity import Identity, Roster
from protocol.jobs import create_job, open_job, read_job
from protocol.plant_rounds import PlantRounds
from protocol.terms import Terms
from tests.network import Network


def at_step(net, step):
    return lambda: all(plant.step >= step for name, plant in net.plants.items() if name not in net.down)


def inject(net, identity, recipient, message, to=None):
    courier = Courier("test", identity, lambda name: None)
    courier.send(recipient, message)
    net.deliver(to or recipient, *courier.outbox[0])


def assert_identical(net):
    assert len({plant.state.tobytes() for name, plant in net.plants.items() if name not in net.down}) == 1


@pytest.mark.parametrize(("cipher", "plants"), [("paillier", 5), ("aes", 12), ("none", 3)])
def test_plants_reach_the_weighted_mean_bit_identically(cipher, plants):
    net = Network(plants, steps=12, cipher=cipher)
    for name in net.names:
        net.options[name] = {"allow_unencrypted": True}
        net.restart(name)
    assert net.run()
    assert_identical(net)
    learners = net.learners.values()
    mean = np.average([each.target for each in learners], 0, [each.weight for each in learners])
    np.testing.assert_allclose(net.plants["plant-0"].state, mean, atol=0.02)
    assert [len(closed.summed) for closed in net.closed] == [plants] * 12
    assert net.refusals == []


def test_the_aggregator_stores_and_sees_no_secret():
    net = Network(cipher="paillier")
    assert net.run()
    job = net.plants["plant-0"].job
    seen = b"".join([*net.shelf.values(), *(payload for _, _, payload in net.carried)])
    states = [state.tobytes() for _, _, state, _ in net.states]
    assert not any(secret in seen for secret in (job.secret, job.plan, job.factors[0].prime, *states))
    with pytest.raises(ProtocolError, match="no member"):
        open_job(net.start.job, job.public, net.parties.aggregator)


def test_a_straggler_voids_only_its_own_cohort_and_later_catches_up():
    net = Network(10, steps=12)
    assert net.run(until=at_step(net, 1))
    net.down.add("plant-7")
    assert net.run()
    voided = next(closed for closed in net.closed if closed.voided)
    assert (voided.summed, voided.missing) == (net.names[:5], ["plant-7"])
    assert len(net.closed[-1].summed) == 9
    net.restart("plant-7")
    assert net.run()
    assert_identical(net)
    assert len(net.shelf) <= 7


def test_below_the_minimum_training_waits_and_says_why():
    net = Network(3)
    net.down.add("plant-2")
    assert not net.run(30)
    status = net.aggregator.status(net.now)
    assert "a cohort of at least 3" in status.waiting_for
    assert status.members == {"plant-0": "ready", "plant-1": "ready", "plant-2": "not heard from"}
    assert net.messages(m.Upload) == []


def test_a_plant_without_labels_follows_but_never_uploads():
    net = Network(4)
    net.learners["plant-3"].weight = 0
    assert net.run()
    assert_identical(net)
    assert net.messages(m.Upload, "plant-3") == []


def test_fixed_cohorts_wait_for_an_absentee():
    net = Network(4, fixed_cohorts=(("plant-0", "plant-1", "plant-2", "plant-3"),))
    net.down.add("plant-3")
    assert not net.run(30)
    net.restart("plant-3")
    assert net.run()


def test_why_a_plant_cannot_train_goes_to_its_own_log_and_not_to_the_aggregator():
    def prepare(job):
        raise InputError("no class is called cracked_impeller")

    net = Network(4)
    net.plants["plant-3"] = PlantRounds(net.parties.plants[3], net.parties.roster, prepare)
    assert net.run(until=lambda: net.closed)
    assert net.refused("cracked_impeller") == {"plant-3"}
    assert "its log says why" in net.aggregator.status(net.now).members["plant-3"]
    assert not any(b"impeller" in payload for _, _, payload in net.carried)


def test_a_cohort_below_the_plants_own_minimum_is_refused():
    net = Network(3, min_cohort=2)
    net.down.add("plant-2")
    assert not net.run(30)  # an honest aggregator does not even ask
    net.tamper = lambda _, message: (
        replace(message, min_cohort=0) if isinstance(message, m.Hello) else message
    )
    assert not net.run(30)
    assert net.refused("below this plant's minimum") == {"plant-0", "plant-1"}
    assert net.messages(m.Upload) == []


def test_a_plant_joins_three_cohorts_for_one_state_even_across_restarts():
    net = Network(6)
    assert net.run(until=lambda: all(plant.state is not None for plant in net.plants.values()))
    net.down.add("aggregator")
    job = net.plants["plant-0"].job
    for number, third in enumerate(net.names[2:], 10):
        net.restart("plant-0")
        plant = net.plants["plant-0"]
        plant.receive(m.Invitation(net.start.job), net.now)
        plant.receive(m.Checkpoint(job.id, 0, job.public.start_digest, net.start.state), net.now)
        net.turn("plant-0")
        members = ("plant-0", "plant-1", third)
        cohort = m.Cohort(members, [net.messages(m.Hello, name)[-1].mask_key for name in members])
        plant.receive(cohort, net.now)
        plant.receive(m.Round(job.id, number, 0, [cohort.id]), net.now)
        net.turn("plant-0")
    assert [upload.round for upload in net.messages(m.Upload, "plant-0")] == [10, 11, 12]


def test_a_plant_whose_state_differs_is_left_out_and_mended():
    net = Network(4, steps=8)
    assert net.run(until=at_step(net, 2))
    honest = net.learners["plant-1"].step

    def slip(*arguments):
        net.learners["plant-1"].step = honest
        return honest(*arguments) + np.float32(1e-6)

    net.learners["plant-1"].step = slip
    assert net.run()
    assert [closed.step for closed in net.closed if closed.voided] == [3]
    assert len(net.messages(m.Forget)) == 1
    assert_identical(net)


def test_an_update_that_is_not_finite_is_never_sent():
    net = Network(4)
    net.learners["plant-2"].target[0] = np.nan
    assert net.run()
    assert net.messages(m.Upload, "plant-2") == []
    assert np.isfinite(net.plants["plant-2"].state).all()


def test_an_altered_sum_never_reaches_a_model():
    net = Network()

    def alter(_, message):
        if isinstance(message, m.Round) and message.sum and message.step == 2:
            data = bytes([message.sum.data[0] ^ 1]) + message.sum.data[1:]
            return replace(message, sum=replace(message.sum, data=data))
        return message

    net.tamper = alter
    assert net.run(until=lambda: len(net.refused("altered")) == 3)
    assert {plant.step for plant in net.plants.values()} == {1}
    assert net.run()


def test_outsiders_and_removed_members_are_refused():
    net = Network(4)
    assert net.run(until=at_step(net, 2))
    upload = net.messages(m.Upload, "plant-3")[-1]
    inject(net, Identity("stranger"), "aggregator", upload)
    inject(net, Identity("plant-3"), "aggregator", upload)
    assert [reason for _, reason in net.refusals] == ["not from a member", "not signed by plant-3"]
    net.refusals.clear()
    net.parties.roster = replace(net.parties.roster, members=net.parties.roster.members[:3])
    net.start = net.parties.start(serial=2)
    net.down.add("plant-3")
    for name in net.names[:3]:
        net.restart(name)
    assert net.run()
    inject(net, net.parties.plants[3], "aggregator", upload)
    assert net.refusals[-1] == ("aggregator", "not from a member")
    with pytest.raises(ProtocolError, match="no member"):
        net.parties.opened(net.start, plant=3)


def test_replaying_everything_is_harmless():
    net = Network()
    assert net.run()
    net.start = net.parties.start(serial=2)
    net.plants["plant-0"].found(net.start)
    assert net.run(until=lambda: net.aggregator.history.job.serial == 2 and net.plants["plant-2"].step < 5)
    assert net.run()
    digests, uploads = [plant.digest for plant in net.plants.values()], len(net.messages(m.Upload))
    for packet in list(net.carried):
        net.deliver(*packet)
    assert [plant.digest for plant in net.plants.values()] == digests
    assert len(net.messages(m.Upload)) == uploads
    assert net.refused("job 1 is not newer") == {"aggregator", *net.names}
    assert net.refused("is past") == set(net.names)
    assert net.refused("seen before") == net.refused("not open") == {"aggregator"}


def test_repeated_requests_for_the_job_get_one_answer_a_heartbeat():
    net = Network()
    net.down.add("aggregator")
    for _ in range(2):
        net.wait(1.0)
        for _ in range(5):
            inject(net, net.parties.aggregator, "plant-0", m.WantJob())
    assert len(net.messages(m.Start)) == 2


def test_a_restarted_plant_still_refuses_an_older_job():
    net = Network()
    plant = PlantRounds(net.parties.plants[1], net.parties.roster, lambda job: None, oldest_serial=2)
    with pytest.raises(ProtocolError, match="not newer"):
        plant.receive(m.Invitation(net.start.job), 0.0)


def test_only_the_founders_job_for_the_approved_members_is_taken():
    net = Network()
    parties, terms, state = net.parties, Terms(size=8, steps=1, max_weight=1, cipher="aes"), np.zeros(8, "f4")
    with pytest.raises(InputError, match="only the founder"):
        create_job(parties.plants[1], parties.roster, 9, terms, b"", state)
    usurped = replace(parties.roster, members=parties.roster.members[::-1])
    forged = create_job(parties.plants[-1], usurped, 9, terms, b"", state)
    inject(net, parties.plants[-1], "aggregator", forged)
    inject(net, parties.aggregator, "plant-1", m.Invitation(forged.job))
    widened = replace(parties.roster, members=(*parties.roster.members, Identity("spy").party))
    unapproved = create_job(parties.plants[0], widened, 9, terms, b"", state)
    inject(net, parties.aggregator, "plant-1", m.Invitation(unapproved.job))
    inject(net, parties.aggregator, "plant-1", m.Invitation(parties.start(cipher="none").job))
    assert net.aggregator.history is None and net.plants["plant-1"].job is None
    for (_, reason), expected in zip(
        net.refusals,
        ["not for the running job", "not signed by plant-0", widened.fingerprint, "unencrypted"],
        strict=True,
    ):
        assert expected in reason


def test_forged_checkpoints_are_refused_and_the_spare_is_used():
    net = Network(4, steps=7)
    net.down.add("plant-3")
    assert net.run()
    job, history = net.plants["plant-0"].job, net.aggregator.history
    real, bad_state = history.checkpoint(6), np.ones(8, np.float32)
    bad = replace(real, digest=job.digest(6, bad_state), state=job.lock(bad_state))
    own_word = {"plant-0": net.parties.plants[0].state(m.Position(job.id, 6, bad.digest))}
    plant = PlantRounds(net.parties.plants[3], net.parties.roster, lambda job: net.learners["plant-3"])
    plant.receive(m.Invitation(net.start.job), 0.0)
    for forged, reason in [
        (replace(real, state=bytes(len(real.state))), "not made by a member"),
        (replace(real, state=bad.state), "not the state that it claims"),
        (replace(real, step=7), "no whole cohort"),
        (bad, "no whole cohort"),
        (replace(bad, witnesses=own_word), "no whole cohort"),
    ]:
        with pytest.raises(ProtocolError, match=reason):
            plant.receive(forged, 0.0)
    assert plant.state is None
    history.add_checkpoint(replace(real, state=bad.state))
    net.restart("plant-3")
    assert net.run()
    assert_identical(net)


@pytest.mark.parametrize("damage", ["none", "torn sum", "all lost"])
def test_the_aggregator_goes_on_from_what_it_stored(damage):
    net = Network(steps=8)
    assert net.run(until=at_step(net, 4))
    if damage == "torn sum":
        net.shelf["sum-1-3"] = b""
    elif damage == "all lost":
        net.shelf.clear()
    net.wire.clear()
    net.restart("aggregator")
    assert net.aggregator.status(net.now).step == {"none": 4, "torn sum": 3, "all lost": 0}[damage]
    assert net.run()
    assert_identical(net)


def test_the_aggregator_cannot_be_a_member():
    net = Network()
    aggregator = net.parties.aggregator.party
    with pytest.raises(InputError, match="same signing_key"):
        Roster(1, "test", aggregator, (replace(aggregator, name="plant"),))
    assert read_job(net.start.job, net.parties.roster.founder).roster == net.parties.roster


def once(net, sender, kind, change):
    def tamper(by, message):
        if by == sender and isinstance(message, kind) and net.plants[sender].step == 2:
            net.tamper = lambda _, message: message
            return change(message)
        return message

    net.tamper = tamper


@pytest.mark.parametrize(
    ("kind", "change"),
    [
        (m.Upload, lambda upload: replace(upload, data=bytes(len(upload.data)))),
        (m.Upload, lambda upload: replace(upload, position=replace(upload.position, signature=bytes(64)))),
        (m.Hello, lambda hello: replace(hello, round=2**53 - 3)),
    ],
)
def test_one_bad_message_from_a_member_does_not_wedge_the_job(kind, change):
    net = Network(3, steps=4)
    once(net, "plant-1", kind, change)
    assert net.run(until=at_step(net, 2))
    net.wait(1.0)
    assert net.run()
    net.restart("plant-2")
    assert net.run()
    assert_identical(net)


@pytest.mark.parametrize("key", ["sum-1-3", "checkpoint-1-0", "job"])
def test_damage_to_the_stored_history_only_sets_the_job_back(key):
    net = Network(3, steps=8, checkpoint_every=100)
    assert net.run(until=at_step(net, 5))
    net.shelf[key] = net.shelf[key][:-9] + b"damaged.."
    net.shelf["checkpoint-1-0.bak"] = b""
    net.restart("aggregator" if key == "job" else "plant-2")
    assert net.run()
    assert_identical(net)


def test_an_even_split_of_model_states_is_mended():
    net = Network(4, steps=6)
    assert net.run(until=at_step(net, 2))
    for learner in (net.learners["plant-1"], net.learners["plant-2"]):

        def slip(*arguments, learner=learner):
            del learner.step
            return learner.step(*arguments) + np.float32(1e-6)

        learner.step = slip
    assert net.run()
    assert_identical(net)
    assert len(net.closed) < 12


def test_with_fixed_cohorts_no_step_is_made_without_one_of_them():
    names = [f"plant-{number}" for number in range(6)]
    net = Network(6, fixed_cohorts=(tuple(names[:3]), tuple(names[3:])))
    net.tamper = lambda by, message: None if by == "plant-4" and isinstance(message, m.Upload) else message
    assert not net.run(30)
    assert net.sums() == []


def test_plants_hold_the_aggregator_to_the_jobs_minimum():
    net = Network(5, min_cohort=5)
    net.down.add("plant-4")
    assert not net.run(10)
    job = net.aggregator.history.job
    net.aggregator.history.job = replace(job, terms=replace(job.terms, min_cohort=3))
    assert not net.run(30)
    assert net.messages(m.Cohort) and net.messages(m.Upload) == []
