"""Fitting frames into a network's input."""

import dataclasses
import math

import cv2
import numpy as np
from numpy.typing import ArrayLike

SIZE_STEP = 32  # the networks' coarsest stride
PAD_VALUE = 114

Size = tuple[int, int]  # height, width


def fitted_size(frame: Size, limit: Size) -> Size:
    """The largest size within `limit` that keeps the frame's aspect, truncated as YOLOX does."""
    scale = min(limit[0] / frame[0], limit[1] / frame[1])
    height, width = (max(int(side * scale + 1e-6), 1) for side in frame)
    return height, width


def padded_size(size: Size, step: int = SIZE_STEP) -> Size:
    height, width = (math.ceil(side / step) * step for side in size)
    return height, width


def frame_scale(frame: Size, resized: Size) -> np.ndarray:
    """[1, 4] factors that take boxes from the resized picture's pixels to the frame's."""
    return np.tile(np.divide(frame, resized)[::-1], (1, 2)).astype(np.float32)


@dataclasses.dataclass(frozen=True)
class Canvas:
    """The network's input, and where the frame lies on it."""

    size: Size
    picture: Size
    corner: tuple[int, int] = (0, 0)  # top, left
    fill: tuple[float, ...] = (PAD_VALUE,) * 3  # the padding's RGB

    @classmethod
    def cornered(cls, frame: Size, limit: Size, fill: int = PAD_VALUE) -> "Canvas":
        """Padded below and to the right, as far as the next multiple of `SIZE_STEP`."""
        picture = fitted_size(frame, limit)
        return cls(padded_size(picture), picture, fill=(fill,) * 3)

    @classmethod
    def centred(cls, frame: Size, limit: Size, step: int | None) -> "Canvas":
        """Padded to `limit`, or with a `step` only as far as its next multiple."""
        picture = fitted_size(frame, limit)
        size = padded_size(picture, step) if step else limit
        return cls(size, picture, ((size[0] - picture[0]) // 2, (size[1] - picture[1]) // 2))

    def paint(self, frame: np.ndarray, antialias: bool = False) -> np.ndarray:
        shrinks = self.picture[0] < frame.shape[0] and self.picture[1] < frame.shape[1]
        method = cv2.INTER_AREA if antialias and shrinks else cv2.INTER_LINEAR
        (top, left), (height, width) = self.corner, self.picture
        resized = cv2.resize(frame, (width, height), interpolation=method)
        margins = top, self.size[0] - height - top, left, self.size[1] - width - left
        return cv2.copyMakeBorder(resized, *margins, cv2.BORDER_CONSTANT, value=self.fill)

    def to_frame(self, boxes: np.ndarray, frame: Size) -> np.ndarray:
        (top, left), scale = self.corner, frame_scale(frame, self.picture)
        if boxes.shape[1] == 4:
            return (boxes - np.array([left, top] * 2, np.float32)) * scale
        # Oriented ones. The picture keeps its aspect, so an angle stays.
        return np.c_[(boxes[:, :4] - np.array([left, top, 0, 0], np.float32)) * scale, boxes[:, 4]]


def float_planes(image: np.ndarray, mean: ArrayLike = 0, deviation: ArrayLike = 1) -> np.ndarray:
    """[H, W, 3] bytes to [3, H, W] of (byte - mean) / deviation."""
    planes = np.array(cv2.split(image), np.float32)  # faster than copying a transposed array
    if np.any(mean):
        planes -= np.asarray(mean, np.float32).reshape(-1, 1, 1)
    if np.any(np.not_equal(deviation, 1)):
        planes /= np.asarray(deviation, np.float32).reshape(-1, 1, 1)
    return planes
