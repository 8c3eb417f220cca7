"""FedProx (Li et al.): FedAvg with (μ / 2)·‖w − w_global‖² added to each local loss."""

from torch import Tensor

from edge_node.learning.recipes.fedavg import FedAvg, Gradient


class FedProx(FedAvg):
    def objective(self, x: Tensor, y: Tensor) -> Gradient:
        gradient, mu = super().objective(x, y), self.settings.proximal_weight
        w, w_global = self.replica.weights, self.replica.weights.clone()
        return lambda rows: gradient(rows) + mu * (w - w_global)


RECIPE = FedProx
