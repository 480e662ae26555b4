"""An OSNet checkpoint as an ONNX graph.

On a CPU, ONNX Runtime embeds a crop in half of Flax's time, and starts at once. `osnet.py` is the
same network for training and for JAX's accelerators.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from cuetrack_jax.models.onnx_graph import serialised

_NORM = ("weight", "bias", "running_mean", "running_var")
_STREAMS = (
    ["conv2a"],
    ["conv2b.0", "conv2b.1"],
    ["conv2c.0", "conv2c.1", "conv2c.2"],
    ["conv2d.0", "conv2d.1", "conv2d.2", "conv2d.3"],
)


def osnet_graph(tensors: Mapping[str, np.ndarray]) -> bytes | None:
    """It takes standardised crops [B, 3, 256, 128]. None if the tensors are no plain OSNet's."""
    graph = _Graph(tensors)
    try:
        embeddings = graph.network("images")
    except KeyError:
        return None
    unused = (key for key in tensors if key not in graph.stored)
    if not all(key.startswith("classifier.") or "num_batches" in key for key in unused):
        return None
    return serialised(graph.nodes, list(graph.stored.values()), ["B", 3, 256, 128], [embeddings])


class _Graph:
    """Each method adds nodes, and returns the name of their result. `name` is the layer's in the
    checkpoint."""

    def __init__(self, tensors: Mapping[str, np.ndarray]) -> None:
        self._tensors = tensors
        self.nodes: list[NodeProto] = []
        self.stored: dict[str, TensorProto] = {}

    def network(self, x: str) -> str:
        x = self._add("Relu", self._unit(x, "conv1", stride=2))
        x = self._add("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        for stage in ("conv2", "conv3"):
            x = self._block(self._block(x, f"{stage}.0"), f"{stage}.1")
            x = self._add("Relu", self._unit(x, f"{stage}.2.0"))
            x = self._add("AveragePool", x, kernel_shape=[2, 2], strides=[2, 2])
        x = self._block(self._block(x, "conv4.0"), "conv4.1")
        x = self._add("GlobalAveragePool", self._add("Relu", self._unit(x, "conv5")))
        dense = self._store("fc.0.weight"), self._store("fc.0.bias")
        x = self._add("Gemm", self._add("Flatten", x), *dense, transB=1)
        return self._add("Relu", self._norm(x, "fc.1"))

    def _block(self, x: str, name: str) -> str:
        narrow, mixed = self._add("Relu", self._unit(x, f"{name}.conv1")), None
        for layers in _STREAMS:
            y = narrow
            for layer in layers:
                y = self._light_conv(y, f"{name}.{layer}")
            y = self._gate(y, f"{name}.gate")
            mixed = self._add("Add", mixed, y) if mixed else y
        assert mixed
        if f"{name}.downsample.conv.weight" in self._tensors:
            x = self._unit(x, f"{name}.downsample")
        return self._add("Relu", self._add("Add", self._unit(mixed, f"{name}.conv3"), x))

    def _light_conv(self, x: str, name: str) -> str:
        channels = len(self._tensors[f"{name}.conv2.weight"])
        x = self._conv(self._conv(x, f"{name}.conv1"), f"{name}.conv2", group=channels)
        return self._add("Relu", self._norm(x, f"{name}.bn"))

    def _gate(self, x: str, name: str) -> str:
        hidden = self._add("Relu", self._conv(self._add("GlobalAveragePool", x), f"{name}.fc1"))
        return self._add("Mul", x, self._add("Sigmoid", self._conv(hidden, f"{name}.fc2")))

    def _unit(self, x: str, name: str, stride: int = 1) -> str:
        return self._norm(self._conv(x, f"{name}.conv", strides=[stride] * 2), f"{name}.bn")

    def _conv(self, x: str, name: str, **attributes: Any) -> str:
        weights = [f"{name}.weight", *({f"{name}.bias"} & self._tensors.keys())]
        pads = [self._tensors[weights[0]].shape[-1] // 2] * 4
        return self._add("Conv", x, *map(self._store, weights), pads=pads, **attributes)

    def _norm(self, x: str, name: str) -> str:
        return self._add("BatchNormalization", x, *(self._store(f"{name}.{n}") for n in _NORM))

    def _store(self, key: str) -> str:
        self.stored[key] = numpy_helper.from_array(self._tensors[key].astype(np.float32), key)
        return key

    def _add(self, operator: str, *inputs: str, **attributes: Any) -> str:
        result = f"value{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [result], **attributes))
        return result
