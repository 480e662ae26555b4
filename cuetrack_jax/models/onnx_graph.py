"""ONNX graphs that are put together here, for ONNX Runtime."""

from collections.abc import Sequence

import onnx
from onnx import helper

_OPSET, _IR_VERSION = 17, 9


def serialised(
    nodes: Sequence[onnx.NodeProto],
    stored: Sequence[onnx.TensorProto],
    input_shape: Sequence[int | str],
    outputs: Sequence[str],
    element: int = onnx.TensorProto.FLOAT,
) -> bytes:
    """A model with the one input `images`. A name in its shape leaves that length open."""
    images = helper.make_tensor_value_info("images", element, input_shape)
    results = [helper.make_tensor_value_info(name, element, None) for name in outputs]
    graph = helper.make_graph(nodes, "network", [images], results, stored)
    opsets = [helper.make_opsetid("", _OPSET)]
    return helper.make_model(
        graph, ir_version=_IR_VERSION, opset_imports=opsets
    ).SerializeToString()
