"""What a federation is compared with: all data in one place, and an SVM.

A plant alone needs nothing here: it is `in_memory.train` with that plant's learner.
"""

from collections.abc import Callable, Sequence

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from edge_node.learning.dataset import Dataset
from edge_node.learning.learner import Learner
from edge_node.learning.plan import Plan, find_architecture, find_recipe
from edge_node.learning.recipes.fedavg import FedAvg
from edge_node.machinery import Recording, Samples
from edge_node.signal.features import feature_set

Held = Sequence[Sequence[Recording]]  # by plant


def pooled_learner(plan: Plan, held: Held, seed: int) -> Learner:
    """One learner that has every plant's recordings, and sees as many windows in a round as they all do."""
    size = "max_windows" if issubclass(find_recipe(plan.recipe), FedAvg) else "batch"
    settings = replace(plan.settings, **{size: getattr(plan.settings, size) * len(held)})
    return Learner(replace(plan, settings=settings), [r for recordings in held for r in recordings], seed)


def train_svm(plan: Plan, held: Held, windows: int, seed: int) -> Callable[[Samples], NDArray[np.float64]]:
    """An RBF SVM on the pooled inputs of the plan's network. Gives scores that rank like probabilities."""
    from sklearn.metrics.pairwise import rbf_kernel
    from sklearn.svm import SVC

    features = feature_set(find_architecture(plan.model).features)
    dataset = Dataset([r for recordings in held for r in recordings], plan.classes, features)
    drawn = dataset.draw(windows, np.random.default_rng(seed), plan.settings.balanced)
    x = features(drawn.windows, drawn.shaft_hz, drawn.orders).reshape(windows, -1)
    # scikit-learn's default kernel, as a matrix product: libsvm's own loop is many times slower.
    gamma = 1 / float(x.shape[1] * x.var())
    svm = SVC(kernel=lambda a, b: rbf_kernel(a, b, gamma=gamma)).fit(x, drawn.labels)

    def predict(inputs: Samples) -> NDArray[np.float64]:
        votes = svm.decision_function(inputs.reshape(len(inputs), -1))
        odds = np.zeros((len(inputs), len(plan.classes)))
        odds[:, svm.classes_] = np.exp(votes if votes.ndim > 1 else np.stack([-votes, votes], axis=1))
        return odds / odds.sum(axis=1, keepdims=True)

    return predict
