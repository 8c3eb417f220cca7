"""The four cases and the timing table of "Robust and Efficient Federated Learning" (Wu et al.)."""

from simulators.experiments.experiment import Claim, Experiment, mean_validation, pair, percent
from simulators.experiments.runs import CLEAN, Result, Run, sigma_test

TITLE = "REFL: robust and efficient federated learning for machinery fault diagnosis"
DATA = "cwru/ten_classes.csv"
MODELS = ("cnn",)

_EPOCHS, _EPOCH_WINDOWS = 30, 4800
_PLANTS, _BATCH = 5, 32
_SIGMAS = (0.05, 0.1, 0.2, 0.5)  # the last is not the paper's
_LOUD = sigma_test(0.2)
_UNDER_NOISE = {test: percent("accuracy", test) for test in (CLEAN, *map(sigma_test, _SIGMAS))}


def experiments(model: str, quick: bool) -> list[Experiment]:
    epochs, windows = (2, 1600) if quick else (_EPOCHS, _EPOCH_WINDOWS)
    plan = {"model": model, "recipe": "refl", "rounds": epochs * windows // (_PLANTS * _BATCH)}
    plan |= {"batch": _BATCH, "learning_rate": 0.001, "adversarial_share": 0.4, "epsilon": 0.05}
    refl = Run(plan, _PLANTS, "disjoint", test_hop=None if quick else 256, test_sigmas=_SIGMAS)
    efl = refl.but(adversarial_share=0.0)
    pooled = efl.but(method="pooled")
    svm = efl.but(method="svm", svm_windows=windows)
    timed = {"timed": True, "test_sigmas": ()}
    return [
        Experiment(
            "case1",
            "Case 1: ways to train",
            {"REFL": refl, "CL": pooled, "MFL": efl.but(recipe="mfl"), "FL-Adam": efl.but(recipe="fl-adam")},
            {name: percent(name.lower()) for name in ("accuracy", "precision", "recall", "F1")}
            | {"mean of curve": mean_validation},
            [
                Claim("REFL is at most 0.5 points behind CL", *pair("accuracy", "REFL", "CL"), 0.5),
                Claim("REFL is ahead of MFL", *pair("accuracy", "REFL", "MFL")),
                Claim("REFL is ahead of FL-Adam", *pair("accuracy", "REFL", "FL-Adam")),
                Claim("FL-Adam learns sooner than MFL", *pair("mean of curve", "FL-Adam", "MFL")),
            ],
            "CL is pooled training with a batch of 160. The paper's REFL has 99.27 %.",
            curves=True,
        ),
        Experiment(
            "case2",
            "Case 2: Gaussian noise on the test windows",
            methods := {"REFL": refl, "EFL": efl, "CL": pooled, "SVM": svm},
            _UNDER_NOISE | {f"F1 at {_LOUD}": percent("f1", _LOUD)},
            [
                Claim(f"REFL is ahead of {other} at {_LOUD}", *pair(_LOUD, "REFL", other))
                for other in ("EFL", "CL", "SVM")
            ],
            "Accuracy, with noise added to standardised windows. σ = 0.5 goes beyond the paper.",
            confusions=dict.fromkeys(methods, _LOUD),
        ),
        _sweep(3, "ρ", {rho: refl.but(adversarial_share=rho) for rho in (0.2, 0.3, 0.4, 0.5, 0.6)}, 98.93),
        _sweep(4, "ε", {size: refl.but(epsilon=size) for size in (0.05, 0.1, 0.15, 0.2)}, 98.87),
        Experiment(
            "time",
            "Time of training and testing",
            {
                "REFL": refl.but(**timed),
                "REFL, 10 rounds under Paillier": refl.but(
                    **timed, cipher="paillier", rounds=2 if quick else 10
                ),
                "SVM": svm.but(**timed),
            },
            {
                "training, s": lambda result: result.train_s,
                "a round, s": _round_s,
                "testing, s": lambda result: result.test_s,
            },
            [
                Claim("REFL takes longer to train than the SVM", *pair("training, s", "REFL", "SVM")),
                Claim("The SVM takes longer to test than REFL", *pair("testing, s", "SVM", "REFL")),
            ],
            "Wall time, with the five plants taking turns in one process. "
            "The paper tests in about 0.20 s on a GPU.",
        ),
    ]


def _round_s(result: Result) -> float | None:
    """From the first point on, so that making keys is left out."""
    if not result.curve:
        return None
    first, last = result.curve[0], result.curve[-1]
    return (last.seconds - first.seconds) / (last.round - first.round)


def _sweep(case: int, symbol: str, runs: dict[float, Run], paper_last: float) -> Experiment:
    rows = {f"{symbol} = {value:g}": run for value, run in runs.items()}
    least, *_, most = rows
    return Experiment(
        f"case{case}",
        f"Case {case}: FGSM's {symbol}",
        rows,
        _UNDER_NOISE,
        [
            Claim(
                f"{least} is ahead of {most} when clean (99.27 to {paper_last})", *pair(CLEAN, least, most)
            ),
            Claim(f"{most} is ahead of {least} at {_LOUD}", *pair(_LOUD, most, least)),
        ],
        "Accuracy.",
        curves=True,
    )
