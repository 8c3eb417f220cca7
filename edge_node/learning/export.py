"""A trained network as the ONNX file that diagnosis loads."""

import io
import json
import warnings

import onnx
import torch
from torch import Tensor, nn

from edge_node.learning.models.base import Network
from edge_node.learning.plan import Plan
from edge_node.signal.features import FeatureSet

# Pinned, so that a gateway with an older ONNX Runtime loads what a newer torch wrote.
OPSET, IR_VERSION = 17, 8


class _Served(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        return self.network.serve(features)


def export_onnx(network: Network, plan: Plan, features: FeatureSet) -> bytes:
    file = io.BytesIO()
    with warnings.catch_warnings():
        # The tracing exporter is deprecated, but its successor takes seconds just to import.
        warnings.simplefilter("ignore", DeprecationWarning)
        torch.onnx.export(
            _Served(network).eval(),
            (torch.zeros(2, *features.shape),),
            file,  # type: ignore[arg-type]
            input_names=["features"],
            output_names=["probabilities", "strangeness"],
            dynamic_axes={name: {0: "windows"} for name in ("features", "probabilities", "strangeness")},
            opset_version=OPSET,
            dynamo=False,
        )
    model = onnx.load_from_string(file.getvalue())
    model.ir_version = IR_VERSION
    model.producer_name, model.producer_version = "fedvib", ""
    metadata = {
        "format": 1,
        "model": plan.model,
        "features": features.name,
        "rate_hz": features.rate_hz,
        "window": features.window,
        "classes": plan.classes,
    }
    model.metadata_props.add(key="fedvib", value=json.dumps(metadata))
    return model.SerializeToString()
