"""Real round machines and couriers, joined by a network and a clock that the test controls."""

import numpy as np

from protocol import messages as m
from protocol.aggregator_rounds import AggregatorRounds, Closed
from protocol.cohorts import Joined
from protocol.courier import Courier, Sender
from protocol.errors import ProtocolError
from protocol.plant_rounds import Advanced, Compute, PlantRounds
from protocol.topics import Topic
from tests.toy import Parties, ToyLearner


class Network:
    def __init__(self, plants=3, size=8, seed=0, **terms):
        self.parties, self.now, self.shelf = Parties(plants), 0.0, {}
        self.random = np.random.default_rng(seed)
        self.names = [plant.name for plant in self.parties.plants]
        self.learners = {
            name: ToyLearner(self.random.uniform(-1, 1, size), weight=number + 1)
            for number, name in enumerate(self.names)
        }
        self.start = self.parties.start(size=size, **{"deadline_s": 5.0, "checkpoint_every": 2} | terms)
        self.plants, self.couriers, self.options = {}, {}, {name: {} for name in self.names}
        self.wire, self.carried, self.sent, self.refusals, self.closed, self.states = [], [], [], [], [], []
        self.joined = {name: [] for name in self.names}
        self.updates, self.down = {}, set()
        self.tamper = lambda sender, message: message
        for name in ("aggregator", *self.names):
            self.restart(name)

    def restart(self, name):
        self.down.discard(name)
        roster = self.parties.roster
        if name == "aggregator":
            self.aggregator = AggregatorRounds(roster, self.shelf, self.now)
            self.couriers[name] = Courier("test", self.parties.aggregator, self.aggregator.sender)
            return
        identity = self.parties.plants[self.names.index(name)]
        self.plants[name] = PlantRounds(
            identity, roster, lambda job: self.learners[name], joined=self.joined[name], **self.options[name]
        )
        senders = {"aggregator": Sender(roster.aggregator, m.MAX_MESSAGE_BYTES)}
        self.couriers[name] = Courier("test", identity, senders.get)
        if name == roster.founder.name:
            self.plants[name].found(self.start)

    def deliver(self, name, topic, payload):
        if name in self.down:
            return
        try:
            if opened := self.couriers[name].receive(topic, payload, self.now):
                if name == "aggregator":
                    self.aggregator.receive(*opened, self.now)
                else:
                    self.plants[name].receive(opened[1], self.now)
        except ProtocolError as error:
            self.refusals.append((name, str(error)))
        self.turn(name)

    def turn(self, name):
        courier = self.couriers[name]
        courier.tick(self.now)
        if name == "aggregator":
            self.aggregator.tick(self.now)
            while self.aggregator.outbox:
                item = self.aggregator.outbox.pop(0)
                self.closed.append(item) if isinstance(item, Closed) else self.send(name, *item)
        else:
            self.plants[name].tick(self.now, courier.busy)
            self.drain(name, self.plants[name])
        for topic, payload in courier.outbox:
            recipient = Topic.parse(topic).recipient
            packets = [(to, topic, payload) for to in (self.names if recipient == "all" else [recipient])]
            self.wire += packets
            self.carried += packets
        courier.outbox.clear()

    def drain(self, name, plant):
        while plant.outbox:
            item = plant.outbox.pop(0)
            if isinstance(item, Compute):
                noise = self.random.normal(0, 0.01, len(item.state))  # a fresh batch
                update = self.learners[name].update(item.state) + noise
                plant.submit(item, update, self.now)
            elif isinstance(item, Joined):
                self.joined[name].append(item)
            elif isinstance(item, Advanced):
                self.states.append((name, item.step, item.state, item.job.digest(item.step, item.state)))
            else:
                self.send(name, "aggregator", item)
            if isinstance(item, Joined):
                upload = plant.outbox[0]
                self.updates.setdefault((upload.round, upload.digest, upload.cohort), {})[name] = update

    def send(self, sender, recipient, message):
        if (message := self.tamper(sender, message)) is not None:
            self.sent.append((sender, message))
            self.couriers[sender].send(recipient, message)

    def wait(self, seconds):
        self.now += seconds
        for name in [name for name in self.couriers if name not in self.down]:
            self.turn(name)

    def run(self, seconds=60, until=None):
        """With no faults, until every running plant has finished. True if that came about in time."""
        until, end = until or self.finished, self.now + seconds
        while not until() and self.now < end:
            self.deliver(*self.wire.pop(0)) if self.wire else self.wait(1.0)
        return until()

    def finished(self):
        running = [plant for name, plant in self.plants.items() if name not in self.down]
        steps = self.aggregator.history and self.aggregator.history.job.terms.steps
        return (
            all(p.job and p.step == self.aggregator.history.step == steps for p in running)
            if steps
            else False
        )

    def messages(self, kind, sender=None):
        return [message for by, message in self.sent if isinstance(message, kind) and sender in (None, by)]

    def sums(self):
        return [opening.sum for opening in self.messages(m.Round) if opening.sum]

    def refused(self, text):
        return {name for name, reason in self.refusals if text in reason}
