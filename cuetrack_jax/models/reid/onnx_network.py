"""Any ONNX model that turns a crop into one vector."""

from pathlib import Path

import numpy as np
import onnx
from numpy.typing import ArrayLike

from cuetrack_jax.errors import InputError
from cuetrack_jax.models.imagenet import PIXEL_MEAN, PIXEL_STD
from cuetrack_jax.models.onnx_model import OnnxModel

_USUAL_SIZE = (256, 128)
_OPEN_BATCH_SIZES = (1, 2, 4, 8, 16)

Scaling = tuple[ArrayLike, ArrayLike]  # the network takes (RGB bytes - first) / second


class OnnxReID:
    """The model in a file, or a `graph` made from that file, which takes ImageNet's scale."""

    def __init__(self, path: Path, graph: bytes | None = None) -> None:
        self.model = model = OnnxModel(path, graph)
        refusal = InputError(f"{path}: does not turn a crop into one vector: {model.interface()}")
        if [len(shape) for shape in model.inputs.values()] != [4]:
            raise refusal
        ((self._input, (batch, *lengths)),) = model.inputs.items()
        self._channels_last = lengths[2] == 3
        height, width = lengths[:2] if self._channels_last else lengths[1:]
        self.crop_size = height or _USUAL_SIZE[0], width or _USUAL_SIZE[1]
        # On a CPU, the maps of a batch only overflow the caches.
        self.batch_sizes = (batch or 1,) if batch or model.on_cpu else _OPEN_BATCH_SIZES
        scaling = (PIXEL_MEAN, PIXEL_STD) if graph else _scaling(model, self._input)
        self._mean, self._deviation = (np.reshape(one, (-1, 1, 1)) for one in scaling)
        count = self.batch_sizes[0]
        sample = self._run(np.zeros((count, *self.crop_size, 3), np.uint8))
        vectors = [
            key for key, one in sample.items() if one.shape[:2] == (count, one.size // count)
        ]
        if not vectors:
            raise refusal
        self._output, self.embedding_size = vectors[0], sample[vectors[0]].shape[1]

    def __call__(self, crops: np.ndarray) -> np.ndarray:
        """[B, H, W, 3] RGB bytes to embeddings of unit length."""
        rows = self._run(crops)[self._output].reshape(len(crops), -1).astype(np.float32)
        return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)

    def _run(self, crops: np.ndarray) -> dict[str, np.ndarray]:
        pixels = crops.transpose(0, 3, 1, 2).astype(np.float32, order="C")
        pixels -= self._mean
        pixels /= self._deviation
        pixels = pixels.transpose(0, 2, 3, 1) if self._channels_last else pixels
        return self.model.run({self._input: pixels})


def _scaling(model: OnnxModel, name: str) -> Scaling:
    """ImageNet's, unless the model scales its own input, as FastReID's exports do."""
    operator, constant = _first_operation(model.path, name)
    takes_bytes = (operator in ("Sub", "Div") and constant > 1) or (
        operator == "Mul" and 0 < constant < 0.1
    )
    if takes_bytes or model.input_types[name] == "uint8":
        return 0, 1
    if operator == "Sub" or model.metadata.get("author") == "Ultralytics":
        return 0, 255
    return PIXEL_MEAN, PIXEL_STD


def _first_operation(path: Path, name: str) -> tuple[str, float]:
    """The first arithmetic on the input, and the largest of the constants that it takes."""
    graph = onnx.load(path, "protobuf", load_external_data=False).graph
    stored = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            stored[node.output[0]] = node.attribute[0].t
        elif name in node.input and node.op_type in ("Cast", "Identity", "Transpose"):
            name = node.output[0]
        elif name in node.input and node.op_type != "Shape":
            is_scaling = node.op_type in ("Sub", "Div", "Mul")
            tensors = [stored[key] for key in node.input if is_scaling and key in stored]
            values = [onnx.numpy_helper.to_array(one, str(path.parent)).max() for one in tensors]
            return node.op_type, float(max(values, default=0))
    return "", 0
