"""Appearance embeddings for the boxes in a frame, cut out and resized on the device."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int, UInt8
from numpy.typing import ArrayLike

from cuetrack_jax.errors import InputError
from cuetrack_jax.models.reid.network import ReIDNetwork
from cuetrack_jax.models.reid.weights import open_reid

BATCH_SIZES = (2, 4, 8, 32)  # each compiles once


class Embedder:
    """Call with a frame and its boxes, for one unit vector a box."""

    def __init__(self, network: ReIDNetwork) -> None:
        self.size = network.backbone.channels
        self._crop_size = network.layout.input_height, network.layout.input_width
        graph, self._weights = nnx.split(network)
        # Apart from the cropping, so that a new frame size does not compile the network again.
        self._forward = jax.jit(lambda weights, crops: nnx.merge(graph, weights)(crops))

    def __call__(self, frame: np.ndarray, boxes: ArrayLike) -> np.ndarray:
        """[H, W, 3] RGB bytes and [N, 4] x1, y1, x2, y2 in pixels -> [N, size].

        Boxes are clipped to the frame. One with nothing left, or not finite, gets a row of zeros,
        which the trackers read as no embedding.
        """
        pixels = _whole_pixels(frame, boxes)
        embeddings = np.zeros((len(pixels), self.size), np.float32)
        visible = np.flatnonzero((pixels[:, 2:] > pixels[:, :2]).all(axis=1))
        if len(visible):
            image = jnp.asarray(frame)
            batches = [
                self._forward(self._weights, crop(image, pixels[rows], self._crop_size))
                for rows in _batches(visible)
            ]
            embeddings[visible] = np.concatenate(batches)[: len(visible)]
        return embeddings


def load_embedder(weights: str | Path) -> Embedder:
    """From a run folder of `train.reid`, a FastReID checkpoint, or timm's weights or name."""
    return Embedder(open_reid(weights))


@partial(jax.jit, static_argnames="size")
def crop(
    frame: UInt8[Array, "H W 3"], boxes: Int[Array, "B 4"], size: tuple[int, int]
) -> Float[Array, "B h w 3"]:
    """Boxes inside the frame, each stretched bilinearly to `size` as by `cv2.resize`."""

    def one(box: Array) -> Array:
        above, below, down = _taps(box[1], box[3], size[0])
        left, right, across = _taps(box[0], box[2], size[1])

        def along(rows: Array) -> Array:
            first, second = (frame[rows[:, None], columns[None]] for columns in (left, right))
            return _mix(first, second, across[None, :, None])

        return _mix(along(above), along(below), down[:, None, None])

    return jax.vmap(one)(boxes)


def _taps(start: Array, end: Array, count: int) -> tuple[Array, Array, Array]:
    """For each output pixel, its two source pixels and the share of the second."""
    length = (end - start).astype(jnp.float32)
    centres = (jnp.arange(count, dtype=jnp.float32) + 0.5) * length / count - 0.5
    whole, share = jnp.divmod(centres.clip(0, length - 1), 1)
    first = start + whole.astype(jnp.int32)
    return first, jnp.minimum(first + 1, end - 1), share


def _mix(first: Array, second: Array, share: Array) -> Array:
    return first.astype(jnp.float32) * (1 - share) + second.astype(jnp.float32) * share


def _whole_pixels(frame: np.ndarray, boxes: ArrayLike) -> np.ndarray:
    boxes = np.asarray(boxes, np.float64)
    boxes = boxes if boxes.size else boxes.reshape(0, 4)
    if frame.shape[2:] != (3,) or frame.dtype != np.uint8 or boxes.shape[1:] != (4,):
        raise InputError(
            "expected a frame of [H, W, 3] RGB bytes and boxes [N, 4]; "
            f"got {frame.shape} {frame.dtype} and {boxes.shape}"
        )
    finite = np.where(np.isfinite(boxes).all(axis=1, keepdims=True), boxes, 0)
    return finite.clip(0, np.tile(frame.shape[1::-1], 2)).astype(np.int32)


def _batches(rows: np.ndarray) -> Iterator[np.ndarray]:
    """The rows in order, in batches of the fixed sizes. The last may repeat one row as padding."""
    while len(rows):
        size = max(size for size in BATCH_SIZES if size <= len(rows) + 1)
        yield np.resize(rows, size)
        rows = rows[size:]
