"""Names and numbers as the page shows them."""

from decimal import Decimal

from edge_node.store.times import format_time

INDICATORS = {
    "velocity_mm_s": ("Velocity", "mm/s"),
    "acceleration_g": ("Acceleration", "g"),
    "high_band_g": ("High band", "g"),
    "peak_g": ("Peak", "g"),
    "crest_factor": ("Crest factor", ""),
    "kurtosis": ("Kurtosis", ""),
    "order_1_mm_s": ("1×", "mm/s"),
    "order_2_mm_s": ("2×", "mm/s"),
    "gear_mesh_g": ("Gear mesh", "g"),
}


def age(seconds: float | None) -> str:
    if seconds is None:
        return "never"
    for unit, size in (("d", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size:.0f} {unit} ago"
    return f"{seconds:.0f} s ago" if seconds >= 5 else "just now"


def figure(value: float | None) -> str:
    """Three significant digits, and never an exponent."""
    return "–" if value is None else format(Decimal(f"{value:.2e}"), "f")


FILTERS = {
    "age": age,
    "figure": figure,
    "indicator": lambda name: INDICATORS.get(name, (name, "")),
    "iso_time": format_time,
    "moment": lambda time_ns: format_time(time_ns)[:19].replace("T", " "),
    "percent": lambda share: f"{100 * share:.0f} %",
    "sentence": lambda text: text[:1].upper() + text[1:],
    "title_of": lambda name: "OK" if name == "ok" else name.replace("_", " ").capitalize(),
}
