import hashlib
import os

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from protocol import messages as m
from protocol.courier import CHUNK_BYTES, Courier, Sender
from protocol.errors import ProtocolError
from protocol.identity import Identity
from protocol.topics import Topic
from tests.network import Network

PLANT, CLOUD, HASH = Identity("plant"), Identity("aggregator"), bytes(32)


def pair(max_bytes=1 << 24):
    return (
        Courier("f", PLANT, {"aggregator": Sender(CLOUD.party, max_bytes)}.get),
        Courier("f", CLOUD, {"plant": Sender(PLANT.party, max_bytes)}.get),
    )


def take(courier):
    packets, courier.outbox = courier.outbox, []
    return packets


@settings(max_examples=40)
@given(
    size=st.integers(0, 25 * CHUNK_BYTES) | st.integers(CHUNK_BYTES - 100, CHUNK_BYTES),
    repetitive=st.booleans(),
    random=st.randoms(use_true_random=True),
)
def test_any_message_crosses_a_lossy_link_once_in_small_payloads(size, repetitive, random):
    plant, cloud = pair()
    message = m.Checkpoint(HASH, 1, HASH, bytes(size) if repetitive else os.urandom(size))
    wire_bytes, now, got = plant.send("aggregator", message), 0.0, []
    assert size < wire_bytes < 1.001 * size + 300
    got += filter(None, [cloud.receive(*take(plant)[0], now)])
    while not got and now < 100:
        for packet in take(cloud):
            plant.receive(*packet, now)
        packets = [packet for packet in take(plant) for _ in range(random.choice([0, 1, 1, 1, 1, 2]))]
        random.shuffle(packets)
        assert all(len(topic) + len(payload) < 128_000 for topic, payload in packets)
        got += filter(None, [cloud.receive(*packet, now) for packet in packets])
        cloud.tick(now := now + 0.6)
    assert got == [("plant", message)]


def test_oversized_and_endless_chunk_sets_are_refused():
    plant, cloud = pair(max_bytes=1_000_000)
    for offer in (m.Offer(1_000_001, [HASH] * 9), m.Offer(200_000, [HASH] * 2000), m.Offer(0, [])):
        plant.send("aggregator", offer)
        with pytest.raises(ProtocolError, match="at most 1000000"):
            cloud.receive(*take(plant)[0], 0.0)
    chunk = bytes(CHUNK_BYTES)
    for _ in range(200):
        plant.send("aggregator", m.Offer(2 * CHUNK_BYTES, [os.urandom(32), hashlib.sha256(chunk).digest()]))
        topic, payload = take(plant)[0]
        assert cloud.receive(topic, payload, 0.0) is None
        assert cloud.receive(topic, bytes([m.VERSION, 1]) + chunk, 0.0) is None
    assert len(cloud._transfers["plant"]) == 2
    cloud.tick(1000.0)
    assert not cloud._transfers
    with pytest.raises(ProtocolError, match="a payload of"):
        cloud.receive(topic, bytes(2 * CHUNK_BYTES), 0.0)


def test_another_version_gets_a_clear_message():
    plant, cloud = pair()
    plant.send("aggregator", m.Pull([]))
    topic, payload = take(plant)[0]
    with pytest.raises(ProtocolError, match="it speaks protocol 2, and this release 1"):
        cloud.receive(topic, b"\x02" + payload[1:], 0.0)


def test_a_message_cannot_be_moved_to_another_topic():
    plant, cloud = pair()
    cloud.send("other", m.WantJob())
    with pytest.raises(ProtocolError, match="not signed"):
        plant.receive(str(Topic("f", "aggregator", "plant")), take(cloud)[0][1], 0.0)


def mutate(value, random):
    """A copy of a decoded message with one part changed."""
    if isinstance(value, list) and value and random.random() < 0.85:
        index = random.randrange(len(value))
        return [*value[:index], mutate(value[index], random), *value[index + 1 :]]
    if isinstance(value, bytes) and value and random.random() < 0.5:
        return random.choice([value[:-1], bytes(len(value)), random.randbytes(len(value))])
    if isinstance(value, int) and random.random() < 0.7:
        return random.choice([0, 1, value + 1, max(0, value - 1), 2**53 - 1, 2**63])
    return random.choice(
        [None, -1, 0, 1.5, True, "", "plant-1", "\n", b"", HASH, [], [[]], [["plant-0"]], {}]
    )


@settings(max_examples=60)
@given(st.randoms(use_true_random=True), st.sampled_from(["aes", "aes", "aes", "paillier"]))
def test_fuzzed_messages_from_real_members_raise_nothing_but_refusals(random, cipher):
    net = Network(3, steps=3, cipher=cipher)
    signers = {identity.name: identity for identity in (net.parties.aggregator, *net.parties.plants)}
    for _ in range(150):
        if not net.wire:
            net.wait(1.0)
            continue
        name, topic, payload = net.wire.pop(0)
        if random.random() < 0.3:
            body = msgspec.msgpack.encode(mutate(msgspec.msgpack.decode(payload[66:]), random))
            net.deliver(
                name, topic, payload[:2] + signers[Topic.parse(topic).sender].sign(topic, body) + body
            )
            net.deliver(name, topic, payload[: random.randrange(len(payload))])
        net.deliver(name, topic, payload)
    assert net.refusals
    assert all(abs(state).max() < 1.1 for _, _, state, _ in net.states)
