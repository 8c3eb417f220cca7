"""FL-Adam: each plant takes an Adam step with its own gradient and moments, and the weights are averaged."""

from torch import Tensor

from edge_node.learning.adam import adam_size, adam_step
from edge_node.learning.recipes.base import Recipe
from edge_node.learning.replica import Replica


class FlAdam(Recipe):
    def __init__(self, replica: Replica) -> None:
        super().__init__(replica)
        self._moments = replica.weights.new_zeros(adam_size(len(replica.weights)))

    def update(self, rate: float) -> Tensor:
        local = self.replica.weights.clone()
        adam_step(local, self._moments, self.batch_gradient(), rate, self.settings)
        return local - self.replica.weights


RECIPE = FlAdam
