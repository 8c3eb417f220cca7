"""The lines that benchmarks print, each figure beside its peer's."""

import argparse

NOT_RUN = "NOT RUN: "


def parser_for(description: str | None) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)


def figure(
    what: str,
    value: float,
    unit: str,
    peer: tuple[str, float] | None = None,
    note: str = "",
    more_is_better: bool = False,
) -> None:
    """`peer` is its name and its figure in the same unit. A ratio above 1 is in our favour."""
    line = f"{what:<50} {_short(value):>8} {unit:<9}"
    if peer:
        name, theirs = peer
        ratio = value / theirs if more_is_better else theirs / value
        line += f" {name} {_short(theirs)}, ratio {_short(ratio)}{';' * bool(note)}"
    print(f"{line} {note}".rstrip(), flush=True)


def not_run(what: str, reason: str) -> None:
    print(f"{NOT_RUN}{what}: {reason}", flush=True)


def _short(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 or isinstance(value, int) else f"{value:.3g}"
