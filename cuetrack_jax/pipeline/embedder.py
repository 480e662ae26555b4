"""Embeddings of the appearance of the boxes in a frame."""

import dataclasses
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import jax
import numpy as np
from numpy.typing import ArrayLike

from cuetrack_jax.errors import InputError
from cuetrack_jax.models.downloads import fetch_onnx, is_hub_name
from cuetrack_jax.models.reid.files import is_ours, locate, read_published
from cuetrack_jax.models.reid.onnx_network import OnnxReID
from cuetrack_jax.models.reid.osnet_graph import osnet_graph

if TYPE_CHECKING:
    from cuetrack_jax.models.reid.network import ReIDNetwork

# Each size compiles once. A tracker mostly asks for a few crops: a CPU pays for every row of
# padding, an accelerator for every call.
CPU_BATCH_SIZES, ACCELERATOR_BATCH_SIZES = (1, 8), (8, 32)


@dataclasses.dataclass(frozen=True)
class Embedder:
    """Call with a frame and its boxes, for one unit vector a box."""

    network: Callable[[np.ndarray], ArrayLike]  # [B, h, w, 3] RGB bytes -> [B, size] unit rows
    crop_size: tuple[int, int]  # h, w
    size: int
    batch_sizes: tuple[int, ...]  # each B that the network is given
    device: str  # where the network runs, in words

    @classmethod
    def of(cls, network: "ReIDNetwork") -> "Embedder":
        from cuetrack_jax.models.inference import compile_with_weights, jax_device
        from cuetrack_jax.models.reid.osnet import STEM_WIDTHS

        layout, on_cpu = network.layout, jax.default_backend() == "cpu"
        sizes: tuple[int, ...] = CPU_BATCH_SIZES if on_cpu else ACCELERATOR_BATCH_SIZES
        if on_cpu and layout.backbone in STEM_WIDTHS:
            sizes = (1,)  # OSNet has so few weights that a batch saves nothing.
        forward = compile_with_weights(network, type(network).__call__)
        crop_size = layout.input_height, layout.input_width
        return cls(forward, crop_size, network.embedding_size, sizes, jax_device())

    @classmethod
    def of_onnx(cls, network: OnnxReID) -> "Embedder":
        sizes, device = network.batch_sizes, network.model.device
        return cls(network, network.crop_size, network.embedding_size, sizes, device)

    def __call__(self, frame: np.ndarray, boxes: ArrayLike) -> np.ndarray:
        """[H, W, 3] RGB bytes and [N, 4] x1, y1, x2, y2 in pixels -> [N, size].

        Boxes are clipped to the frame. One with nothing left, or not finite, gets a row of zeros,
        which the trackers read as no embedding.
        """
        frame = np.asarray(frame)
        pixels = _whole_pixels(frame, boxes)
        embeddings = np.zeros((len(pixels), self.size), np.float32)
        visible = np.flatnonzero((pixels[:, 2:] > pixels[:, :2]).all(axis=1))
        batches = [
            self.network(np.stack([self._crop(frame, box) for box in pixels[rows]]))
            for rows in self._batches(visible)
        ]
        if batches:
            embeddings[visible] = np.concatenate([*map(np.asarray, batches)])[: len(visible)]
        return embeddings

    def _crop(self, frame: np.ndarray, box: np.ndarray) -> np.ndarray:
        left, top, right, bottom = box
        return cv2.resize(frame[top:bottom, left:right], self.crop_size[::-1])

    def _batches(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        """The rows in order, in batches of the fixed sizes. The last may repeat rows as padding."""
        while len(rows):
            fitting = [size for size in self.batch_sizes if size <= len(rows)]
            size = max(fitting, default=min(self.batch_sizes))
            yield np.resize(rows, size)
            rows = rows[size:]


def load_embedder(weights: str | Path) -> Embedder:
    """From `osnet`, an ONNX file or its `hf://` name, a checkpoint of OSNet or FastReID, a run
    folder of `train.reid`, or timm's weights or name.

    Raises `DownloadError`, an `InputError`, where the weights of a name cannot be had.
    """
    path = fetch_onnx(weights) if is_hub_name(weights) else locate(str(weights))
    if path.suffix.lower() == ".onnx" and path.is_file():
        return Embedder.of_onnx(OnnxReID(path))
    if not is_ours(path) and (graph := osnet_graph(read_published(path))):
        network = OnnxReID(path, graph)
        if network.model.is_fastest:
            return Embedder.of_onnx(network)
    # Imported late, because Flax takes half a second to load.
    from cuetrack_jax.models.reid.weights import open_reid

    return Embedder.of(open_reid(path))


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
