"""Training as the round machines see it: flat arrays in, flat arrays out.

A state is [weights, buffers, the recipe's shared memory, count of weights and buffers, steps taken].
An update is [the recipe's update of the weights, change of the buffers].
"""

import logging
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from edge_node.learning.dataset import Dataset
from edge_node.learning.export import export_onnx
from edge_node.learning.plan import Plan, find_recipe
from edge_node.learning.replica import Replica, build_network
from edge_node.machinery import Recording
from protocol.errors import InputError

State = NDArray[np.float32]
Labelled = tuple[NDArray[np.float32], NDArray[np.int64]]

log = logging.getLogger(__name__)


class Learner:
    """`seed` picks this plant's windows. `left_out` counts, by reason, the recordings that it cannot use."""

    def __init__(
        self, plan: Plan, recordings: Sequence[Recording], seed: int, device: str | None = None
    ) -> None:
        self.plan = plan
        self._replica = replica = Replica(plan, recordings, seed, device)
        self._recipe = find_recipe(plan.recipe)(replica)
        self.size = len(replica.weights) + len(replica.values.buffers)
        self.parameters = len(replica.weights)
        self.weight = self._recipe.weight() if replica.dataset.seconds else 0
        self.max_weight = self._recipe.max_weight()
        self.precision_bits = 17 if self._recipe.sends_gradient else 22
        self.left_out = replica.dataset.left_out
        for reason, count in self.left_out.items():
            log.warning("%d of %d recordings are left out of training: %s", count, len(recordings), reason)

    def start_state(self, seed: int, weights_from: State | None = None) -> State:
        """`weights_from` is a state of any recipe, with the same model and classes."""
        if weights_from is None:
            values = build_network(self.plan, seed)[1].get().numpy()
        elif weights_from[-2] == np.float32(self.size):
            values = weights_from[: self.size]
        else:
            raise InputError("the starting weights are of another model, or of another number of classes")
        memory = np.zeros(self._recipe.memory_size(), np.float32)
        return np.concatenate([values, memory, [self.size, 0]], dtype=np.float32)

    def update(self, state: State) -> NDArray[np.float32]:
        replica, count = self._replica, self.parameters
        replica.load(state[: self.size])
        update = self._recipe.update(self.plan.rate_at(int(state[-1])))
        buffers = replica.values.buffers.cpu().numpy()
        return np.concatenate([update.cpu().numpy(), buffers - state[count : self.size]])

    def scale(self, state: State) -> float | NDArray[np.float32]:
        """The unit in which each value of an update is quantised."""
        scale = np.maximum(1, np.abs(state[: self.size]))
        if self._recipe.sends_gradient:
            scale[: self.parameters] = 1
        return scale

    def step(self, state: State, mean: NDArray[np.float64], step: int) -> State:
        new, count = state.astype(np.float64), self.parameters
        self._recipe.step(new[:count], new[self.size : -2], mean[:count], self.plan.rate_at(step))
        new[count : self.size] = np.maximum(
            new[count : self.size] + mean[count:], self._replica.values.floors
        )
        new[-1] = step + 1
        return new.astype(np.float32)

    def features_of(self, recordings: Sequence[Recording], hop: int | None = None) -> Labelled:
        """Features and true classes of every usable window, for scoring many states with `predict`."""
        replica = self._replica
        chunks = map(replica.plain, Dataset(recordings, self.plan.classes, replica.features).in_order(hop))
        nothing = np.empty((0, *replica.features.shape), np.float32), np.empty(0, np.int64)
        features, truth = zip(nothing, *chunks, strict=True)
        return np.concatenate(features), np.concatenate(truth)

    def predict(self, state: State, features: NDArray[np.float32]) -> NDArray[np.float32]:
        replica = self._replica
        if not len(features):
            return np.empty((0, len(self.plan.classes)), np.float32)
        replica.load(state[: self.size])
        return replica.frozen(lambda x: replica.network.serve(x)[0], torch.from_numpy(features)).cpu().numpy()

    def probabilities(self, state: State, recordings: Sequence[Recording]) -> Labelled:
        features, truth = self.features_of(recordings)
        return self.predict(state, features), truth

    def export(self, state: State) -> bytes:
        # A new network on the CPU, so that the same state gives the same file at every plant.
        network, values = build_network(self.plan)
        values.set(torch.tensor(state[: self.size]))
        return export_onnx(network, self.plan, self._replica.features)
