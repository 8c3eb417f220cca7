"""CUDA graphs. Our batches are small, so a GPU would spend most of a step waiting for Python's launches."""

from collections.abc import Callable, Hashable

import torch
from torch import Tensor


class Graphs:
    """Records a function's kernels once for each shape of its inputs, and from then on replays them.

    The function may change `statistics` in place, and must not copy to or from the CPU.
    """

    def __init__(self, statistics: Tensor) -> None:
        self._statistics = statistics
        self._recorded: dict[Hashable, tuple[torch.cuda.CUDAGraph, list[Tensor], Tensor]] = {}
        self._pool = torch.cuda.graph_pool_handle()  # shared, as each result is copied out at once
        self._stream = torch.cuda.Stream()

    def run(self, name: Hashable, function: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
        """Calls with the same `name` and shapes must compute the same thing."""
        key = name, *(tensor.shape for tensor in tensors)
        if key not in self._recorded:
            self._recorded[key] = self._record(function, [tensor.clone() for tensor in tensors])
        graph, inputs, output = self._recorded[key]
        for place, tensor in zip(inputs, tensors, strict=True):
            place.copy_(tensor)
        graph.replay()
        return output.clone()

    def _record(
        self, function: Callable[..., Tensor], inputs: list[Tensor]
    ) -> tuple[torch.cuda.CUDAGraph, list[Tensor], Tensor]:
        kept, graph = self._statistics.clone(), torch.cuda.CUDAGraph()
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            function(*inputs)  # libraries set themselves up in a first call, which cannot be recorded
        with torch.cuda.graph(graph, self._pool, self._stream):
            output = function(*inputs)
        self._statistics.copy_(kept)  # as they were before that call
        return graph, inputs, output
