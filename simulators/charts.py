"""Charts for the HTML reports, each as a `data:` address for an <img>."""

import base64
import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

# Text stays text: a $ in a class name is not mathematics, and the browser's fonts draw any script.
_STYLE: Any = {"text.parse_math": False, "svg.fonttype": "none", "svg.hashsalt": "fedvib", "font.size": 9}
_MOST_COUNTED = 20  # with more classes, the counts would not fit their cells


def curves(series: Mapping[str, tuple[ArrayLike, ArrayLike]], x_label: str, y_label: str) -> str:
    """One line for each name, from its x and y values."""
    with _axes(5.5, 3.4) as axes:
        lines = [axes.plot(x, y, marker="." if np.size(x) < 40 else "")[0] for x, y in series.values()]
        axes.set(xlabel=x_label, ylabel=y_label)
        axes.grid(alpha=0.3)
        axes.legend(lines, [_short(name) for name in series])
        return _address(axes)


def confusion(counts: ArrayLike, classes: Sequence[str], title: str = "") -> str:
    """`counts` is [true class][diagnosed class]. Shading is the share of the true class."""
    table, names = np.asarray(counts), [_short(name) for name in classes]
    shares = table / np.maximum(table.sum(axis=1, keepdims=True), 1)
    side = min(2.2 + 0.3 * len(names), 14)
    with _axes(side, side) as axes:
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="none")
        axes.set_xticks(range(len(names)), names, rotation=45, ha="right")
        axes.set_yticks(range(len(names)), names)
        axes.set(xlabel="diagnosed as", ylabel="true class", title=_short(title))
        for row, column in np.argwhere(table) if len(names) <= _MOST_COUNTED else ():
            colour = "white" if shares[row, column] > 0.5 else "black"
            axes.text(column, row, str(table[row, column]), ha="center", va="center", color=colour, size=7)
        return _address(axes)


@contextmanager
def _axes(width_in: float, height_in: float) -> Iterator[Axes]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield Figure((width_in, height_in)).subplots()


def _short(name: str) -> str:
    printable = "".join(c if c.isprintable() else " " for c in name)
    return printable if len(printable) <= 48 else printable[:47] + "…"


def _address(axes: Axes) -> str:
    file, figure = io.BytesIO(), axes.figure
    assert isinstance(figure, Figure)
    figure.savefig(file, format="svg", bbox_inches="tight", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()
