"""A network's trained values as flat vectors, which is how recipes and the secure sum see them."""

import numpy as np
import torch
from torch import Tensor, nn


class Values:
    """Makes the network's parameters views of `weights`, and its trained buffers views of `buffers`.

    The two are apart in memory, as cuDNN crashes on batch-norm statistics that start at an odd address.
    """

    def __init__(self, network: nn.Module, device: torch.device | str) -> None:
        stored = network.state_dict()  # which leaves constants out
        trained = {name: b for name, b in network.named_buffers() if name in stored and b.is_floating_point()}
        self.weights = _flatten(list(network.parameters()), device)
        self.buffers = _flatten(list(trained.values()), device)
        # The least that each value of the buffers may be.
        self.floors = np.repeat(
            [0 if name.endswith("var") else -np.inf for name in trained],
            np.array([buffer.numel() for buffer in trained.values()], int),
        )

    def get(self) -> Tensor:
        """A copy of the weights, then the buffers."""
        return torch.cat([self.weights, self.buffers])

    def set(self, values: Tensor) -> None:
        self.weights.copy_(values[: len(self.weights)])
        self.buffers.copy_(values[len(self.weights) :])


def _flatten(tensors: list[Tensor], device: torch.device | str) -> Tensor:
    flat = torch.cat([torch.empty(0, device=device), *(tensor.detach().flatten() for tensor in tensors)])
    for tensor, part in zip(
        tensors, flat.split([t.numel() for t in tensors]) if tensors else (), strict=True
    ):
        tensor.data = part.view(tensor.shape)
    return flat
