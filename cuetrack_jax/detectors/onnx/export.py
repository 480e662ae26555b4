"""How one kind of export is fed and read."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from cuetrack_jax.detectors.canvas import Canvas, Size
from cuetrack_jax.detectors.protocol import MIN_SCORE, FrameDetections
from cuetrack_jax.errors import InputError
from cuetrack_jax.models.onnx_model import OnnxModel

Tensors = Mapping[str, np.ndarray]


@dataclasses.dataclass(frozen=True)
class Export:
    class_names: tuple[str, ...]
    input_size: Size  # frames are scaled to fit within it
    canvas: Callable[[Size], Canvas]  # for a frame of this size
    # The candidates in one image's outputs, in the pixels of a canvas of this size.
    decode: Callable[[Tensors, Size], FrameDetections]
    dense: bool = False  # whether it gives many boxes for each object
    oriented: bool = False  # whether boxes are cx, cy, width, height, angle
    antialias: bool = False
    mean: ArrayLike = 0  # the network takes (RGB bytes - mean) / deviation
    deviation: ArrayLike = 255
    other_inputs: Callable[[Canvas], Tensors] = lambda canvas: {}  # for one image
    # For a model with masks or key points: the selected rows' extra columns, from those rows in the
    # frame's pixels, the image's outputs, the canvas and the frame's size.
    extras: Callable[[FrameDetections, Tensors, Canvas, Size], Tensors] | None = None


def image_input(model: OnnxModel) -> str | None:
    """The name of the input that takes [B, 3, H, W] floats."""
    images = (name for name, shape in model.inputs.items() if len(shape) == 4)
    name = next((name for name in images if model.inputs[name][1] in (3, None)), None)
    return name if name and model.input_types[name].startswith("float") else None


def fixed_size(model: OnnxModel, asked: Size | None) -> Size | None:
    """The one size that the model takes, or None if it takes any."""
    height, width = model.inputs[image_input(model) or ""][2:]
    if height is None or width is None:
        return None
    if asked not in (None, (height, width)):
        raise InputError(
            f"{model.path}: takes {width}x{height} only; export it again for another input size"
        )
    return height, width


def run_images(model: OnnxModel, images: Sequence[np.ndarray], others: Tensors) -> list[Tensors]:
    """The outputs for each [3, H, W] image, which keep their batch axis."""
    name = image_input(model) or ""
    count = model.inputs[name][0] or len(images)  # A fixed batch is filled with copies.
    feed = {key: np.broadcast_to(one, (count, *one.shape)) for key, one in others.items()}
    if count == 1:
        return [model.run({name: images[0][None], **feed})]
    outputs = model.run({name: np.resize(images, (count, *images[0].shape)), **feed})
    return [{key: one[row, None] for key, one in outputs.items()} for row in range(len(images))]


def run_blank(model: OnnxModel, size: Size) -> Tensors:
    """Shows the lengths of outputs that the file leaves open."""
    return run_images(model, [np.zeros((3, *size), np.float32)], {})[0]


def corners(centred: np.ndarray, scale: Size = (1, 1)) -> np.ndarray:
    """Centre x, centre y, width and height, as shares of `scale`, to x1, y1, x2, y2."""
    centres, halves = centred[:, :2].astype(np.float32), centred[:, 2:4].astype(np.float32) / 2
    return np.hstack([centres - halves, centres + halves]) * np.array(scale[::-1] * 2, np.float32)


def best_class(
    boxes: np.ndarray, class_scores: np.ndarray, extras: Tensors | None = None
) -> FrameDetections:
    """The candidates that score enough, each with its best class."""
    scores = class_scores.max(axis=1)
    rows = np.flatnonzero(scores >= MIN_SCORE)
    classes = class_scores[rows].argmax(axis=1)
    extras = extras and {name: column[rows] for name, column in extras.items()}
    return FrameDetections(boxes[rows], scores[rows], classes, extras=extras)
