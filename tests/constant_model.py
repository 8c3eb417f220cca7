"""Real ONNX files whose answer is known beforehand."""

import json

from onnx import TensorProto, helper

from edge_node.signal.features import feature_set

CLASSES = ["healthy", "inner_race", "outer_race"]


def constant_model(label, confidence=0.9, strangeness=-1.0, features="spectral-1"):
    """One that gives every window the same label."""
    wanted = feature_set(features)
    chances = [confidence if name == label else (1 - confidence) / 2 for name in CLASSES]
    nodes = [
        helper.make_node("Shape", ["features"], ["n"], end=1),
        helper.make_node("Concat", ["n", "classes"], ["table"], axis=0),
        helper.make_node("Expand", ["chances", "table"], ["probabilities"]),
        helper.make_node("Expand", ["strange", "n"], ["strangeness"]),
    ]
    constants = [
        helper.make_tensor("classes", TensorProto.INT64, [1], [len(CLASSES)]),
        helper.make_tensor("chances", TensorProto.FLOAT, [len(CLASSES)], chances),
        helper.make_tensor("strange", TensorProto.FLOAT, [1], [strangeness]),
    ]
    shapes = {"features": ["n", *wanted.shape], "probabilities": ["n", len(CLASSES)], "strangeness": ["n"]}
    source, *results = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, s) for name, s in shapes.items()
    )
    graph = helper.make_graph(nodes, "constant", [source], results, constants)
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 18)])
    about = {"format": 1, "model": "constant", "features": features, "classes": CLASSES}
    helper.set_model_props(
        model, {"fedvib": json.dumps(about | {"rate_hz": wanted.rate_hz, "window": wanted.window})}
    )
    return model.SerializeToString()
