"""YOLOX's ONNX exports, read by their wiring alone.

Exports of one network differ in their tensors' names and may list their nodes in another order.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper

from cuetrack_jax.errors import InputError
from cuetrack_jax.models.onnx_graph import serialised

# Anything else ahead of a convolution (another activation, a norm, quantisation) would change
# what the weights mean.
_KNOWN_OPERATORS = frozenset(
    [
        "Add",
        "Concat",
        "Constant",
        "Conv",
        "Identity",
        "MaxPool",
        "Mul",
        "Resize",
        "Sigmoid",
        "Slice",
    ]
)


class Convolution(NamedTuple):
    name: str
    kernel: np.ndarray  # [out, in, height, width]
    bias: np.ndarray  # [out]
    stride: int


def is_yolox_export(path: Path) -> bool:
    """YOLOX begins with a convolution over 2x2 patches of pixels. So did early YOLOv5, whose
    exports name their classes."""
    model = _read_model(path)
    has_stem = any(tensor.dims[1:] == [12, 3, 3] for tensor in model.graph.initializer)
    has_names = any(entry.key == "names" for entry in model.metadata_props)
    return has_stem and not has_names and len(model.graph.output) == 1


def read_convolutions(path: Path) -> list[Convolution]:
    """Depth first from the graph's outputs, each convolution after those that it reads."""
    graph = _read_graph(path)
    tensors = _stored_tensors(graph)
    return [_convolution(path, node, tensors) for node in _network(path, graph) if _is_conv(node)]


def open_sized_graph(path: Path) -> tuple[bytes, list[Convolution]]:
    """The export's network for any number of images of any size, and its convolutions.

    It takes `images` [B, 3, H, W], with sides that are multiples of 32. For strides 8, 16 and 32 in
    turn it gives maps of the undecoded box [B, 4, h, w], the objectness [B, 1, h, w] and the
    classes [B, C, h, w]. The last two are logits, so that the sigmoid is left for the few points
    that hold an object.
    """
    graph = _read_graph(path)
    nodes, tensors = _network(path, graph), _stored_tensors(graph)
    convolutions = [_convolution(path, node, tensors) for node in nodes if _is_conv(node)]
    read = {name for node in nodes for name in node.input}
    predictions = [node.output[0] for node in nodes if node.output[0] not in read]

    # Exports cut the 2x2 patches with slices that may hold the image's size, column by column.
    stem, kernel = next(filter(_is_conv, nodes)), convolutions[0].kernel
    row_by_row = kernel.reshape(-1, 2, 2, 3, 3, 3).swapaxes(1, 2).reshape(kernel.shape)
    stem.input[:2] = "patches", "stem_kernel"
    focus = helper.make_node("SpaceToDepth", ["images"], ["patches"], blocksize=2)
    for node in nodes:
        if node.op_type == "Resize":  # These may hold a size too.
            inputs = [node.input[0], "", "doubling"]
            modes = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
            node.CopyFrom(helper.make_node("Resize", inputs, node.output, mode="nearest", **modes))
    nodes = _ancestry(predictions, {node.output[0]: node for node in [*nodes, focus]})

    needed = {name for node in nodes for name in node.input}
    stored = [tensor for tensor in graph.initializer if tensor.name in needed]
    stored.append(numpy_helper.from_array(row_by_row, "stem_kernel"))
    stored.append(numpy_helper.from_array(np.array([1, 1, 2, 2], np.float32), "doubling"))
    element = helper.np_dtype_to_tensor_dtype(kernel.dtype)
    return serialised(nodes, stored, ["B", 3, "H", "W"], predictions, element), convolutions


def _is_conv(node: onnx.NodeProto) -> bool:
    return node.op_type == "Conv"


def _read_graph(path: Path) -> onnx.GraphProto:
    model = _read_model(path)
    try:
        onnx.load_external_data_for_model(model, str(path.parent))
    except (onnx.checker.ValidationError, ValueError) as error:
        raise InputError(
            f"{path}: its weights are in a file that cannot be read: {error}"
        ) from error
    return model.graph


def _network(path: Path, graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """The nodes up to the last convolutions, depth first from the graph's outputs."""
    producers = {output: node for node in graph.node for output in node.output}
    everything = _ancestry([output.name for output in graph.output], producers)
    nodes = _ancestry([node.output[0] for node in everything if _is_conv(node)], producers)
    if not nodes:
        raise InputError(f"{path}: not an ONNX model with convolutions")
    for node in nodes:
        if node.op_type not in _KNOWN_OPERATORS:
            raise InputError(f"{path}: not a plain YOLOX export: it uses {node.op_type}")
    return nodes


def _read_model(path: Path) -> onnx.ModelProto:
    try:
        return onnx.load(path, "protobuf", load_external_data=False)
    except DecodeError as error:
        raise InputError(f"{path}: neither an ONNX model nor a PyTorch checkpoint") from error


def _ancestry(values: list[str], producers: dict[str, onnx.NodeProto]) -> list[onnx.NodeProto]:
    """The nodes that the values depend on, in post-order. Graphs are too deep for recursion."""
    ordered, entered = [], set()
    stack = [(value, False) for value in reversed(values)]
    while stack:
        value, inputs_done = stack.pop()
        if inputs_done:
            ordered.append(producers[value])
        elif value in producers and value not in entered:
            entered.add(value)
            stack.append((value, True))
            stack.extend((name, False) for name in reversed(producers[value].input))
    return ordered


def _stored_tensors(graph: onnx.GraphProto) -> dict[str, onnx.TensorProto]:
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        # PyTorch stores equal tensors once and refers to them through Identity nodes.
        if node.op_type == "Identity" and node.input[0] in tensors:
            tensors[node.output[0]] = tensors[node.input[0]]
    return tensors


def _convolution(
    path: Path, node: onnx.NodeProto, tensors: dict[str, onnx.TensorProto]
) -> Convolution:
    name = node.name or node.output[0]
    stored = [tensors[value] for value in node.input[1:] if value in tensors]
    if len(stored) != 2:
        raise InputError(f"{path}: the kernel or bias of convolution {name} is missing")
    kernel, bias = map(numpy_helper.to_array, stored)
    strides = [attribute.ints[0] for attribute in node.attribute if attribute.name == "strides"]
    return Convolution(name, kernel, bias, strides[0] if strides else 1)
