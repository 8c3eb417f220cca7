"""Federated machinery fault diagnosis.

model = fedvib.load_model("model.onnx")
for window in fedvib.diagnose(samples, rate_hz=25_600, rpm=1480, bearing="6205", model=model):
    print(window.start_s, window.state, window.label, window.confidence)
"""

from typing import TYPE_CHECKING, Any

from protocol.errors import InputError

if TYPE_CHECKING:
    from fedvib.api import Model, WindowDiagnosis, diagnose, load_model

__all__ = ["InputError", "Model", "WindowDiagnosis", "diagnose", "load_model"]


def __getattr__(name: str) -> Any:
    """NumPy and ONNX Runtime load on first use, so that the command line starts at once."""
    if name not in __all__:
        raise AttributeError(f"module 'fedvib' has no attribute {name!r}")
    from fedvib import api

    return getattr(api, name)
