"""Plotly figures of a waveform beside a healthy one. Plotly reads tags in text, so none is a user's."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from edge_node.machinery import Recording
from edge_node.page import spectra
from edge_node.page.spectra import Band, Curve

MOST_POINTS = 20_000
_INKS = "#1d4f91", "#3f8569"
_GRID = {"gridcolor": "#edf0f4", "linecolor": "#c5ccd6", "showline": True, "zeroline": False}
# Neighbours differ in height, so that their names do not run into each other.
_BEARING_LINES = {
    "outer_race": ("BPFO", "#d1342f", 0.92),
    "inner_race": ("BPFI", "#c76a00", 1.0),
    "ball": ("2×BSF", "#8a45c2", 0.84),
    "cage": ("FTF", "#0e8a9c", 0.92),
}


class Cursor(NamedTuple):
    name: str
    ink: str
    height: float
    order: float
    harmonics: int
    shown: bool = True


def plots(
    recordings: Sequence[Recording], gear_teeth: int | None, suspect: str | None, band_hz: Band | None
) -> dict[str, Any]:
    """The first recording sets the band and the cursors. `suspect` is the class whose cursors show first."""
    # The waveform shows lost samples as gaps. The spectra take them as zero.
    finite = [replace(r, samples=np.nan_to_num(r.samples, posinf=0, neginf=0)) for r in recordings]
    first = finite[0]
    band_hz = spectra.check_band(band_hz, first.rate_hz) if band_hz else spectra.impulsive_band(first)
    orders = first.bearing.orders._asdict() if first.bearing else {}
    named = next((part for part in orders if (suspect or "").startswith(part)), None)
    bearing = [
        Cursor(*_BEARING_LINES[part], order, 6 if named else 3, part == named if named else part != "cage")
        for part, order in orders.items()
    ]
    bearing = [cursor._replace(height=1.0) if named and cursor.shown else cursor for cursor in bearing]
    shaft = Cursor("1×", "#667085", 1.0, order=1, harmonics=3)
    mesh = [Cursor("GMF", "#8a6d1d", 1.0, order=gear_teeth, harmonics=3)] if gear_teeth else []
    hidden = [cursor._replace(shown=False) for cursor in bearing]
    accelerations = [spectra.spectrum(each.samples.astype(float), each.rate_hz) for each in finite]
    envelopes = [spectra.envelope_spectrum(each, band_hz) for each in finite]
    speeds = [each.shaft_hz for each in recordings]
    envelope = _figure(envelopes, "Hz", "g RMS", [*bearing, shaft], speeds)
    span_hz = (first.shaft_hz or 0) * max(12, 4.5 * orders.get("inner_race", 4)) or 1000
    envelope["layout"]["xaxis"]["range"] = [0, min(span_hz, band_hz[1] - band_hz[0])]
    velocities = [spectra.velocity_spectrum(curve) for curve in accelerations]
    return {
        "band_hz": [round(end) for end in band_hz],
        "figures": {
            "envelope": envelope,
            "spectrum": _figure(accelerations, "Hz", "g RMS", mesh + hidden, speeds),
            "velocity": _figure(velocities, "Hz", "mm/s RMS", [shaft, *mesh, *hidden], speeds),
            "waveform": _figure([Curve(1 / r.rate_hz, r.samples) for r in recordings], "s", "g", [], speeds),
        },
    }


def _figure(
    curves: Sequence[Curve],
    x_unit: str,
    y_unit: str,
    cursors: Sequence[Cursor],
    speeds: Sequence[float | None],
) -> dict[str, Any]:
    """Panels side by side, on the same scales. Each has the cursors of its own speed."""
    layout: dict[str, Any] = {
        "font": {"family": "Inter, system-ui, sans-serif", "size": 11, "color": "#475467"},
        "margin": {"l": 56, "r": 12, "t": 44 if cursors else 8, "b": 26},
        "legend": {"orientation": "h", "x": 0, "y": 1.1, "yanchor": "bottom", "itemdoubleclick": False},
        "showlegend": bool(cursors),
        "hovermode": "closest",
        "yaxis": _GRID | {"title": {"text": y_unit, "standoff": 6}, "exponentformat": "none"},
        "yaxis2": {"overlaying": "y", "range": [0, 1], "visible": False, "fixedrange": True},
    }
    if x_unit == "Hz":
        layout["yaxis"]["rangemode"] = "tozero"
    traces, end = [], curves[0].step * len(curves[0].values)
    for side, (curve, shaft_hz) in enumerate(zip(curves, speeds, strict=True)):
        axis, domain = ("x", "x2")[side], ([0, 0.48], [0.52, 1])[side] if len(curves) > 1 else [0, 1]
        layout[f"xaxis{axis[1:]}"] = (
            _GRID
            | {"domain": domain, "anchor": "y", "ticksuffix": f" {x_unit}", "showticksuffix": "last"}
            | ({"matches": "x"} if side else {"range": [0, 0.995 * end]})
        )
        step, values = thin(curve)
        traces.append(
            {
                "y": {"dtype": "f4", "bdata": values.astype("<f4").tobytes()},
                "x0": 0,
                "dx": step,
                "xaxis": axis,
                "mode": "lines",
                "line": {"color": _INKS[side], "width": 1.2 if x_unit == "Hz" else 0.7},
                "showlegend": False,
                "hovertemplate": f"%{{x:.5~g}} {x_unit}<br>%{{y:.3~g}} {y_unit}<extra></extra>",
            }
        )
        if shaft_hz:
            traces += [
                _cursor(each, shaft_hz, end) | {"xaxis": axis, "showlegend": not side} for each in cursors
            ]
    return {"data": traces, "layout": layout}


def _cursor(cursor: Cursor, shaft_hz: float, end_hz: float) -> dict[str, Any]:
    line_hz = cursor.order * shaft_hz
    harmonics = [k for k in range(1, cursor.harmonics + 1) if k * line_hz <= end_hz]
    return {
        "x": [hz for k in harmonics for hz in (k * line_hz, k * line_hz, None)],
        "y": [0, cursor.height, None] * len(harmonics),
        "text": [text for k in harmonics for text in ("", cursor.name if k == 1 else "", "")],
        "name": f"{cursor.name} {line_hz:.1f} Hz",
        "legendgroup": cursor.name,
        "visible": cursor.shown or "legendonly",
        "yaxis": "y2",
        "mode": "lines+text",
        "cliponaxis": False,
        "textposition": "top center",
        "textfont": {"color": cursor.ink, "size": 10},
        "line": {"color": cursor.ink, "width": 1, "dash": "3px,3px"},
        "hovertemplate": "%{x:.1f} Hz<extra>" + cursor.name + "</extra>",
    }


def thin(curve: Curve) -> Curve:
    """The least and the greatest of each run of values, so that no peak is lost."""
    if len(curve.values) <= MOST_POINTS:
        return curve
    run = -(-2 * len(curve.values) // MOST_POINTS)
    starts = np.arange(0, len(curve.values), run)
    extremes = np.fmin.reduceat(curve.values, starts), np.fmax.reduceat(curve.values, starts)
    return Curve(curve.step * run / 2, np.column_stack(extremes).ravel())
