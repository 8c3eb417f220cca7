"""FSCL: FedAvg with L_mix = L_CE + μ·L_SC, which draws each representation v towards that of the last
global model, and away from that of this plant's last local model."""

from torch import Tensor
from torch.nn import functional

from edge_node.learning.plan import Training
from edge_node.learning.recipes.fedavg import FedAvg, Gradient

_SIMILARITIES = {
    "cosine": lambda a, b: functional.cosine_similarity(a, b, dim=1),  # (4)
    "euclidean": lambda a, b: -(a - b).norm(dim=1),  # (5), negated so that nearer is more similar
}


def contrastive_loss(v: Tensor, v_global: Tensor, v_previous: Tensor, settings: Training) -> Tensor:
    """Equation 1, as −log(eᵃ / (eᵃ + eᵇ)) = log(1 + eᵇ⁻ᵃ)."""
    sim = _SIMILARITIES[settings.similarity]
    return functional.softplus((sim(v, v_previous) - sim(v, v_global)) / settings.temperature).mean()


class Fscl(FedAvg):
    _previous: Tensor | None = None  # the last local model, which never leaves this process

    def objective(self, x: Tensor, y: Tensor) -> Gradient:
        if self._previous is None:
            return super().objective(x, y)
        replica = self.replica
        # Both models are frozen, so one pass over the round's examples serves every epoch.
        global_model = replica.values.get()
        replica.values.set(self._previous)
        v_previous = replica.frozen(replica.network.represent, x)
        replica.values.set(global_model)
        v_global = replica.frozen(replica.network.represent, x)
        return lambda rows: replica.gradient(
            x[rows], y[rows], lambda v: self._penalty(v, v_global[rows], v_previous[rows])
        )

    def _penalty(self, v: Tensor, v_global: Tensor, v_previous: Tensor) -> Tensor:
        return self.settings.contrastive_weight * contrastive_loss(v, v_global, v_previous, self.settings)

    def update(self, rate: float) -> Tensor:
        change = super().update(rate)
        self._previous = self.replica.values.get()
        return change


RECIPE = Fscl
