"""What a job trains and how. Every member holds the same plan, signed by the founder."""

import importlib
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec
from msgspec import Meta

from protocol.errors import InputError

if TYPE_CHECKING:
    from edge_node.learning.models.base import Architecture
    from edge_node.learning.recipes.base import Recipe

RECIPES = ("refl", "mfl", "fl-adam", "fedavg", "fedprox", "fscl")
MODELS = ("spectral", "spectral-lines", "cnn", "gaf-small", "gaf-densenet121")

_Share = Annotated[float, Meta(ge=0, le=1)]
_Decay = Annotated[float, Meta(ge=0, le=0.99999)]
_Amount = Annotated[float, Meta(ge=0, le=1000)]
_Positive = Annotated[float, Meta(gt=0, le=1000)]


class Training(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Recipes and models have defaults of their own. Every value is sent, so a plan keeps its meaning."""

    batch: Annotated[int, Meta(ge=1, le=4096)] = 32  # b
    learning_rate: _Positive = 0.001  # η
    schedule: Literal["constant", "linear"] = "constant"  # linear falls to 0 over the rounds
    beta1: _Decay = 0.9  # also MFL's momentum
    beta2: _Decay = 0.999
    weight_decay: _Share = 0.0  # decoupled, as in AdamW
    adversarial_share: _Share = 0.0  # FGSM's ρ
    epsilon: _Amount = 0.05  # FGSM's ε
    balanced: bool = True  # draw a plant's classes equally often, however long each was recorded
    local_epochs: Annotated[int, Meta(ge=1, le=100)] = 5
    windows_per_s: _Positive = 5.0  # a plant's sample count n_k, for each second that it has recorded
    max_windows: Annotated[int, Meta(ge=1, le=65536)] = 512  # the cap on n_k
    proximal_weight: _Amount = 0.01  # FedProx's μ
    contrastive_weight: _Amount = 1.0  # FSCL's μ
    temperature: _Positive = 0.5  # τ
    similarity: Literal["cosine", "euclidean"] = "cosine"


class Plan(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    recipe: str
    model: str
    classes: Annotated[tuple[Annotated[str, Meta(min_length=1)], ...], Meta(min_length=2, max_length=1000)]
    rounds: Annotated[int, Meta(ge=1, le=1_000_000)]
    settings: Training
    format: Literal[1] = 1

    def __post_init__(self) -> None:
        _check_names(self.recipe, self.model)
        if len(set(self.classes)) < len(self.classes):
            raise InputError(f"a class is named twice in {', '.join(self.classes)}")

    def rate_at(self, step: int) -> float:
        left = max(self.rounds - step, 1) / self.rounds if self.settings.schedule == "linear" else 1
        return self.settings.learning_rate * left

    def sample_count(self, seconds: float) -> int:
        return min(math.ceil(seconds * self.settings.windows_per_s), self.settings.max_windows)


def _check_names(recipe: str, model: str) -> None:
    for kind, name, names in (("recipe", recipe, RECIPES), ("model", model, MODELS)):
        if name not in names:
            raise InputError(f"no {kind} is called {name!r}: choose from {', '.join(names)}")


# The next two import torch, which holding a plan does not need.
def find_recipe(name: str) -> type["Recipe"]:
    return importlib.import_module(f"edge_node.learning.recipes.{name.replace('-', '_')}").RECIPE


def find_architecture(name: str) -> "Architecture":
    return importlib.import_module(f"edge_node.learning.models.{name.replace('-', '_')}").ARCHITECTURE


def make_plan(
    classes: Sequence[str],
    recipe: str = "refl",
    model: str = "spectral",
    rounds: int | None = None,
    **settings: Any,
) -> Plan:
    """The defaults of this recipe with this model, except where `settings` names a field of `Training`."""
    _check_names(recipe, model)
    if len(classes) < 2:
        raise InputError(f"training needs at least two classes, and has {', '.join(classes) or 'none'}")
    chosen = find_recipe(recipe).defaults(find_architecture(model)) | settings
    usual_rounds = chosen.pop("rounds")
    fields = {"recipe": recipe, "model": model, "classes": list(classes), "settings": chosen}
    try:
        return msgspec.convert(fields | {"rounds": usual_rounds if rounds is None else rounds}, Plan)
    except msgspec.ValidationError as error:
        raise InputError(f"training plan: {str(error).replace('`$.', '`')}") from error
