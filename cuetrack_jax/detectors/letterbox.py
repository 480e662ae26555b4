"""Fitting frames into a network's input."""

import math

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Real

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


def letterbox(
    frames: Real[Array, "B H W 3"], size: Size, fill: float = PAD_VALUE
) -> Float[Array, "B h w 3"]:
    """Resizes to `size` and pads below and to the right, up to `padded_size(size)`."""
    resized = _interpolate(_interpolate(frames, size[0], axis=1), size[1], axis=2)
    height, width = padded_size(size)
    margins = ((0, 0), (0, height - size[0]), (0, width - size[1]), (0, 0))
    return jnp.pad(resized, margins, constant_values=fill)


def _interpolate(images: Array, length: int, axis: int) -> Array:
    """OpenCV's INTER_LINEAR along one axis. jax.image.resize would multiply by a dense matrix."""
    last = images.shape[axis] - 1
    positions = ((np.arange(length) + 0.5) * (last + 1) / length - 0.5).clip(0, last)
    before = positions.astype(np.int32)
    low, high = (
        jnp.take(images, indices, axis, mode="clip").astype(jnp.float32)
        for indices in (before, before + 1)
    )
    shape = [length if index == axis else 1 for index in range(images.ndim)]
    return low + (high - low) * (positions - before).astype(np.float32).reshape(shape)
