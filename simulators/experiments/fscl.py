"""The experiments of the paper on federated supervised contrastive learning for gearboxes."""

from typing import Any

from simulators.experiments.experiment import Cell, Claim, Experiment, mean_validation, pair, percent
from simulators.experiments.runs import CLEAN, Point, Result, Run, snr_test

TITLE = "FSCL: federated supervised contrastive learning for gearbox diagnosis"
DATA = "phm2009/spur.csv"
MODELS = ("gaf-small", "spectral")

_PARTITIONS = ("iid", "class", "client", "domain")
_PLANTS = (2, 4, 8)
_SNR_DB = -6.0
_METRICS = {"accuracy": "accuracy", "specificity": "specificity", "sensitivity": "recall"}
_COLUMNS = {title: percent(name) for title, name in (_METRICS | {"AUC": "auc", "F1": "f1"}).items()}
# Sized so that a run takes seconds on one core. Other models train at their own defaults.
_SIZES: dict[str, dict[str, Any]] = {
    "gaf-small": {"rounds": 10, "windows_per_s": 2.0, "test_hop": 250},
    "spectral": {"rounds": 20, "windows_per_s": 3.0, "weight_decay": 0.0, "test_hop": 704},
}


def experiments(model: str, quick: bool) -> list[Experiment]:
    # Windows are drawn as they were recorded, since unequal classes are the subject here.
    plan = {"model": model, "recipe": "fscl", "balanced": False, "max_windows": 8192}
    size = {"rounds": 2, "windows_per_s": 0.2, "local_epochs": 2} if quick else _SIZES.get(model, {})
    fscl = Run(plan, 4, "iid", test_snr_db=(_SNR_DB,)).but(**size)
    methods = {
        "FSCL": fscl,
        "FedAvg": fscl.but(recipe="fedavg"),
        "FedProx": fscl.but(recipe="fedprox"),
        "pooled": fscl.but(recipe="fedavg", method="pooled"),
    }
    # Pooled, the client partition is the same data as iid, so the paper has no such run.
    kinds = {name: [k for k in _PARTITIONS if (name, k) != ("pooled", "client")] for name in methods}
    noisy = snr_test(_SNR_DB)

    def mean_over(partitions: list[str] | tuple[str, ...], name: str) -> Cell:
        return Cell("accuracy", [f"{kind}, {name}" for kind in partitions])

    return [
        Experiment(
            "similarity",
            "Similarity function",
            {"cosine": fscl, "Euclidean": fscl.but(similarity="euclidean")},
            _COLUMNS,
            [Claim("Cosine is ahead of Euclidean", *pair("accuracy", "cosine", "Euclidean"))],
        ),
        Experiment(
            "plants",
            "Number of plants",
            {f"{k}, {n} plants": fscl.but(partition=k, plants=n) for k in _PARTITIONS for n in _PLANTS},
            _COLUMNS,
            [
                Claim(
                    f"2 plants are ahead of 8 ({name})",
                    mean_over(some, "2 plants"),
                    mean_over(some, "8 plants"),
                )
                for name, some in (("iid", _PARTITIONS[:1]), ("other partitions", _PARTITIONS[1:]))
            ],
            "The same data is shared out between more plants.",
        ),
        Experiment(
            "methods",
            "FSCL against other methods",
            {
                f"{kind}, {name}": run.but(partition=kind)
                for kind in _PARTITIONS
                for name, run in methods.items()
                if kind in kinds[name]
            },
            _COLUMNS,
            [
                Claim(
                    f"FSCL is ahead of {name}", mean_over(kinds[name], "FSCL"), mean_over(kinds[name], name)
                )
                for name in ("FedAvg", "FedProx", "pooled")
            ],
            "Claims are judged on the mean over partitions.",
        ),
        Experiment(
            "partitions",
            "FSCL under each partition",
            {kind: fscl.but(partition=kind) for kind in _PARTITIONS},
            {"accuracy": percent("accuracy"), "mean of curve": mean_validation},
            [
                Claim(
                    "iid learns soonest",
                    Cell("mean of curve", ["iid"]),
                    Cell("mean of curve", _PARTITIONS[1:]),
                )
            ],
            curves=True,
            confusions=dict.fromkeys(_PARTITIONS, CLEAN),
        ),
        Experiment(
            "time",
            "Time to converge",
            methods,
            {
                "rounds": lambda result: _converged(result).round,
                "seconds": lambda result: _converged(result).seconds,
                "a round, s": lambda result: result.train_s / result.curve[-1].round,
                "mean of curve": mean_validation,
            },
            [
                Claim(f"FSCL learns sooner than {name}", *pair("mean of curve", "FSCL", name))
                for name in ("FedAvg", "FedProx", "pooled")
            ],
            "iid. A run has converged once it has 95 % of its own best validation accuracy. "
            "Times are wall times, with the plants taking turns in one process.",
            curves=True,
        ),
        Experiment(
            "noise",
            f"White noise at {noisy}",
            {"trained clean": fscl, "trained with noise": fscl.but(train_snr_db=_SNR_DB)},
            {test: percent("accuracy", test) for test in (CLEAN, noisy)}
            | {f"{title} at {noisy}": percent(name, noisy) for title, name in (("AUC", "auc"), ("F1", "f1"))},
            [
                Claim(
                    "Noise costs at most 1.18 points",
                    Cell(noisy, ["trained with noise"]),
                    Cell(CLEAN, ["trained clean"]),
                    1.18,
                )
            ],
            "iid. The paper adds noise to the whole data set, and loses 0.47 and 1.18 points on its two.",
            confusions={"trained with noise": noisy},
        ),
    ]


def _converged(result: Result) -> Point:
    best = max(point.accuracy for point in result.curve)
    return next(point for point in result.curve if point.accuracy >= 0.95 * best)
