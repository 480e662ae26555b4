"""How one kind of export is fed and read."""

import dataclasses
from collections.abc import Callable, Mapping

import cv2
import numpy as np
from numpy.typing import ArrayLike

from cuetrack_jax.detectors.letterbox import PAD_VALUE, Size, fitted_size, frame_scale, padded_size
from cuetrack_jax.detectors.protocol import FrameDetections
from cuetrack_jax.errors import InputError
from cuetrack_jax.models.onnx_model import OnnxModel

Tensors = Mapping[str, np.ndarray]


@dataclasses.dataclass(frozen=True)
class Canvas:
    """The network's input, and where the frame lies on it."""

    size: Size
    picture: Size
    corner: tuple[int, int] = (0, 0)  # top, left

    @classmethod
    def centred(cls, frame: Size, limit: Size, step: int | None) -> "Canvas":
        """Padded to `limit`, or with a `step` only as far as its next multiple."""
        picture = fitted_size(frame, limit)
        size = padded_size(picture, step) if step else limit
        return cls(size, picture, ((size[0] - picture[0]) // 2, (size[1] - picture[1]) // 2))

    def paint(self, frame: np.ndarray, antialias: bool) -> np.ndarray:
        shrinks = self.picture[0] < frame.shape[0] and self.picture[1] < frame.shape[1]
        method = cv2.INTER_AREA if antialias and shrinks else cv2.INTER_LINEAR
        (top, left), (height, width) = self.corner, self.picture
        image = np.full((*self.size, 3), PAD_VALUE, np.uint8)
        image[top : top + height, left : left + width] = cv2.resize(
            frame, (width, height), interpolation=method
        )
        return image

    def to_frame(self, boxes: np.ndarray, frame: Size) -> np.ndarray:
        (top, left), scale = self.corner, frame_scale(frame, self.picture)
        if boxes.shape[1] == 4:
            return (boxes - np.array([left, top] * 2, np.float32)) * scale
        # Oriented ones. The picture keeps its aspect, so an angle stays.
        return np.c_[(boxes[:, :4] - np.array([left, top, 0, 0], np.float32)) * scale, boxes[:, 4]]


@dataclasses.dataclass(frozen=True)
class Export:
    class_names: tuple[str, ...]
    canvas: Callable[[Size], Canvas]  # for a frame of this size
    # The candidates in one image's outputs, in the pixels of a canvas of this size.
    decode: Callable[[Tensors, Size], FrameDetections]
    dense: bool = False  # whether it gives many boxes for each object
    oriented: bool = False  # whether boxes are cx, cy, width, height, angle
    antialias: bool = False
    mean: ArrayLike = 0  # the network takes (RGB bytes - mean) / deviation
    deviation: ArrayLike = 255
    other_inputs: Callable[[Size], Tensors] = lambda size: {}  # for one image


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


def run_image(model: OnnxModel, image: np.ndarray, others: Tensors) -> Tensors:
    """The outputs for one [3, H, W] image, which keep their batch axis."""
    name = image_input(model) or ""
    count = model.inputs[name][0] or 1  # A fixed batch is filled with copies.
    feed = {name: image, **others}
    return model.run({key: np.broadcast_to(one, (count, *one.shape)) for key, one in feed.items()})


def corners(centred: np.ndarray, scale: Size = (1, 1)) -> np.ndarray:
    """Centre x, centre y, width and height, as shares of `scale`, to x1, y1, x2, y2."""
    centres, halves = centred[:, :2].astype(np.float32), centred[:, 2:4].astype(np.float32) / 2
    return np.hstack([centres - halves, centres + halves]) * np.array(scale[::-1] * 2, np.float32)


def best_class(boxes: np.ndarray, class_scores: np.ndarray) -> FrameDetections:
    return FrameDetections(boxes, class_scores.max(axis=1), class_scores.argmax(axis=1))
