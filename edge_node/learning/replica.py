"""A plant's copy of the network with its examples, on the GPU when there is one. Recipes work on this."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from edge_node.learning.dataset import CHUNK, Dataset
from edge_node.learning.models.base import Drawn, Network
from edge_node.learning.plan import Plan, find_architecture
from edge_node.learning.values import Values
from edge_node.machinery import Recording, Samples
from edge_node.signal.features import feature_set


def build_network(plan: Plan, seed: int = 0, device: torch.device | str = "cpu") -> tuple[Network, Values]:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        network = find_architecture(plan.model).build(plan.classes).to(device)
    return network, Values(network, device)


class Replica:
    def __init__(self, plan: Plan, recordings: Sequence[Recording], seed: int, device: str | None) -> None:
        architecture = find_architecture(plan.model)
        self.plan = plan
        self.device = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        self.features = feature_set(architecture.features)
        self.dataset = Dataset(recordings, plan.classes, self.features)
        self.generator = np.random.default_rng(seed)
        self.network, self.values = build_network(plan, device=self.device)
        self.weights, self._parameters = self.values.weights, list(self.network.parameters())
        self._examples = architecture.examples(plan.classes) if architecture.examples else self.plain

    def load(self, values: Samples) -> None:
        self.values.set(torch.tensor(values))

    def plain(self, drawn: Drawn, _: object = None) -> tuple[Samples, NDArray[Any]]:
        """Features and labels, as diagnosis would see them."""
        return self.features(drawn.windows, drawn.shaft_hz, drawn.orders), drawn.labels

    def draw(self, windows: int) -> tuple[Tensor, Tensor]:
        """Examples made of fresh windows, in random order."""
        counts = [min(CHUNK, windows - done) for done in range(0, windows, CHUNK)]
        drawn = (self.dataset.draw(n, self.generator, self.plan.settings.balanced) for n in counts)
        made = [self._examples(chunk, self.generator) for chunk in drawn]
        x, y = (torch.from_numpy(np.concatenate(part)).to(self.device) for part in zip(*made, strict=True))
        order = self.shuffled(len(x))
        return x[order], y[order]

    def shuffled(self, count: int) -> Tensor:
        return torch.from_numpy(self.generator.permutation(count)).to(self.device)

    def gradient(self, x: Tensor, y: Tensor, penalty: Callable[[Tensor], Tensor] | None = None) -> Tensor:
        """Of the loss on a shuffled batch after FGSM, plus `penalty(v)` on its representation v."""
        x = self.attack(x, y)
        v = self.network.represent(x)
        loss = self.network.loss(x, y, v) + (penalty(v) if penalty else 0)
        parts = torch.autograd.grad(loss, self._parameters, materialize_grads=True)
        return torch.cat([part.flatten() for part in parts])

    def attack(self, x: Tensor, y: Tensor) -> Tensor:
        """FGSM: replace the first share ρ of the batch with x + ε·sign(∇ₓ loss)."""
        settings = self.plan.settings
        count = round(settings.adversarial_share * len(x))
        if not count:
            return x
        chosen = x[:count].clone().requires_grad_()
        with self._evaluating():
            loss = self.network.loss(chosen, y[:count], self.network.represent(chosen))
        (slope,) = torch.autograd.grad(loss, chosen)
        return torch.cat([x[:count] + settings.epsilon * slope.sign(), x[count:]])

    def frozen(self, function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        """Apply one of the network's methods without training anything."""
        with torch.no_grad(), self._evaluating():
            return torch.cat([function(part.to(self.device)) for part in x.split(32)])

    @contextmanager
    def _evaluating(self) -> Iterator[None]:
        self.network.eval()  # so that batch-norm statistics see each training batch once, and nothing else
        try:
            yield
        finally:
            self.network.train()
