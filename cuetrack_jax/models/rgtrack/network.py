"""RGTrack's network: a YOLOv5 v6.0 body that gives boxes and embeddings in one pass.

Axes: B images, H x W cells, A anchors of a level, N boxes, E embedding size.
"""

import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.typing import DTypeLike
from jaxtyping import Array, Float, UInt8
from pydantic import Field, PositiveFloat, PositiveInt

from cuetrack_jax.models import layers
from cuetrack_jax.models.config import ConfigTable
from cuetrack_jax.models.layers import C3, SPPF, Conv, ConvBlock, FeatureMap, Neck
from cuetrack_jax.models.rgtrack.blocks import CrossCorrelation, GlobalContext, RepConv
from cuetrack_jax.models.rgtrack.embedder import ScaleAwareEmbedder
from cuetrack_jax.models.saved_weights import load_weights, save_weights

STRIDES = (8, 16, 32)
ANCHORS_PER_LEVEL = 3
OBJECTNESS = 4  # an anchor's outputs are x, y, width, height, objectness, then the classes
PAD_VALUE = 128
DEPTH_AND_WIDTH = {
    "n": (0.33, 0.25),
    "s": (0.33, 0.5),
    "m": (0.67, 0.75),
    "l": (1.0, 1.0),
    "x": (1.33, 1.25),
}
PAPER_LONG_SIDE = 1088
PAPER_ANCHORS = (
    *((8, 24), (11, 34), (16, 48)),
    *((32, 96), (45, 135), (64, 192)),
    *((128, 384), (180, 540), (256, 640)),
)

Side = Annotated[int, Field(gt=0, le=8192, multiple_of=STRIDES[-1])]
Anchors = Annotated[
    tuple[tuple[PositiveFloat, PositiveFloat], ...], Field(min_length=9, max_length=9)
]


class RGTrackLayout(ConfigTable, frozen=True):
    size: Literal["n", "s", "m", "l", "x"] = "n"
    input_width: Side = 640  # pixels; frames are scaled to fit
    input_height: Side = 384
    classes: Annotated[tuple[str, ...], Field(min_length=1)] = ("person",)
    embedding_size: PositiveInt = 512
    global_context: bool = True
    repconv: bool = True
    cross_correlation: bool = True
    anchors: Anchors | None = None  # width, height in pixels; by default the paper's, scaled
    voting_overlap: Annotated[float, Field(gt=0, lt=1)] | None = None  # an IoU; see `voted`

    def anchor_sizes(self) -> Float[np.ndarray, "levels A 2"]:
        scale = max(self.input_width, self.input_height) / PAPER_LONG_SIDE
        sizes = self.anchors or np.multiply(PAPER_ANCHORS, scale)
        return np.asarray(sizes, np.float32).reshape(len(STRIDES), ANCHORS_PER_LEVEL, 2)


class LevelOutputs(NamedTuple):
    """One entry for each of the three levels."""

    logits: list[Float[Array, "B H W A outputs"]]
    identity_maps: list[FeatureMap]  # the input of `RGTrackNetwork.embedder`


class Backbone(nnx.Module):
    """`layers` are YOLOv5's layers 0 to 9. The global context block sits before the last."""

    def __init__(
        self, layout: RGTrackLayout, *, dtype: DTypeLike = jnp.float32, rngs: nnx.Rngs
    ) -> None:
        depth, width = DEPTH_AND_WIDTH[layout.size]
        self.channels = tuple(round(base * width) for base in (64, 128, 256, 512, 1024))
        block = partial(ConvBlock, dtype=dtype, rngs=rngs)
        self.layers: nnx.List = nnx.List([block(3, self.channels[0], 6, 2)])
        for stage, repeats in enumerate((3, 6, 9, 3)):
            before, after = self.channels[stage : stage + 2]
            self.layers.append(block(before, after, 3, 2))
            self.layers.append(C3(after, after, round(repeats * depth), dtype=dtype, rngs=rngs))
        self.layers.append(SPPF(after, dtype=dtype, rngs=rngs))
        self.context = nnx.data(
            GlobalContext(after, dtype=dtype, rngs=rngs) if layout.global_context else None
        )

    def __call__(self, x: FeatureMap) -> tuple[FeatureMap, FeatureMap, FeatureMap]:
        *stages, pooling = self.layers
        maps = []
        for layer in stages:
            x = layer(x)
            maps.append(x)
        return maps[4], maps[6], pooling(x if self.context is None else self.context(x))


class RGTrackNetwork(nnx.Module):
    def __init__(
        self, layout: RGTrackLayout, *, dtype: DTypeLike = jnp.float32, rngs: nnx.Rngs
    ) -> None:
        self.layout = layout
        self.backbone = Backbone(layout, dtype=dtype, rngs=rngs)
        channels = self.backbone.channels[2:]
        self.neck = Neck(
            channels,
            round(3 * DEPTH_AND_WIDTH[layout.size][0]),
            downsampling_block=RepConv if layout.repconv else ConvBlock,
            dtype=dtype,
            rngs=rngs,
        )
        self.splitters = nnx.List(
            CrossCorrelation(width, dtype=dtype, rngs=rngs)
            for width in channels
            if layout.cross_correlation
        )
        self.heads = nnx.List(
            _detection_head(width, stride, len(layout.classes), rngs)
            for width, stride in zip(channels, STRIDES, strict=True)
        )
        self.embedder = ScaleAwareEmbedder(channels, layout.embedding_size, dtype=dtype, rngs=rngs)

    def __call__(self, images: UInt8[Array, "B H W 3"]) -> LevelOutputs:
        """`images` are RGB, with sides that are multiples of 32."""
        outputs = LevelOutputs([], [])
        for level, x in enumerate(self.neck(self.backbone(images.astype(jnp.float32) / 255))):
            for_detection, for_identity = self.splitters[level](x) if self.splitters else (x, x)
            logits = self.heads[level](for_detection)
            outputs.logits.append(logits.reshape(*logits.shape[:3], ANCHORS_PER_LEVEL, -1))
            outputs.identity_maps.append(for_identity)
        return outputs

    def fuse(self) -> "RGTrackNetwork":
        """Folds the batch norms and RepConv's branches in place, for inference."""
        for block in [m for _, m in nnx.iter_modules(self) if isinstance(m, RepConv)]:
            block.fuse()
        layers.fold_batch_norms(self)
        return self


def _detection_head(channels: int, stride: int, classes: int, rngs: nnx.Rngs) -> Conv:
    """Always float32: bfloat16 would round the boxes by whole pixels."""
    head = Conv(channels, ANCHORS_PER_LEVEL * (OBJECTNESS + 1 + classes), rngs=rngs)
    # Priors of 8 objects in a 640x640 image, and of evenly likely classes.
    bias = [0.0] * 4 + [math.log(8 / (640 / stride) ** 2)]
    bias += [math.log(0.6 / (classes - 0.99))] * classes
    head.bias = nnx.Param(jnp.array(bias * ANCHORS_PER_LEVEL))
    return head


def decode_boxes(
    logits: Float[Array, "*shape 4"],
    cells: Float[Array, "*#shape 2"],
    anchors: Float[Array, "*#shape 2"],
    stride: int,
) -> Float[Array, "*shape 4"]:
    """Centre x, centre y, width and height in pixels. `cells` are column, row."""
    doubled = 2 * jax.nn.sigmoid(logits)
    centres = (doubled[..., :2] - 0.5 + cells) * stride
    return jnp.concatenate([centres, jnp.square(doubled[..., 2:]) * anchors], axis=-1)


def decode(
    logits: Sequence[Float[Array, "B H W A outputs"]], layout: RGTrackLayout
) -> tuple[Float[Array, "B N 4"], Float[Array, "B N classes"]]:
    """Every anchor's box as x1, y1, x2, y2, and its score for each class."""
    decoded = []
    for level, anchors, stride in zip(logits, layout.anchor_sizes(), STRIDES, strict=True):
        rows, columns = jnp.indices(level.shape[1:3], jnp.float32)
        cells = jnp.stack([columns, rows], axis=-1)[None, :, :, None]
        boxes = decode_boxes(level[..., :4], cells, anchors[None, None, None], stride)
        both = jnp.concatenate([boxes, jax.nn.sigmoid(level[..., OBJECTNESS:])], axis=-1)
        decoded.append(both.reshape(len(level), -1, level.shape[-1]))
    centres, sizes, scores, classes = jnp.split(jnp.concatenate(decoded, axis=1), (2, 4, 5), -1)
    if len(layout.classes) > 1:  # a single class has no loss, so its output means nothing
        scores = scores * classes
    return jnp.concatenate([centres - sizes / 2, centres + sizes / 2], axis=-1), scores


def save_rgtrack(path: Path, network: RGTrackNetwork) -> None:
    """Writes a fused copy of `network`."""
    fused = nnx.jit(RGTrackNetwork.fuse)(nnx.clone(network))
    save_weights(path, fused, "rgtrack", network.layout)


def load_rgtrack(path: Path, dtype: DTypeLike = jnp.float32) -> RGTrackNetwork:
    """The fused network of a run folder or of its weights file."""

    def build(layout: RGTrackLayout, rngs: nnx.Rngs) -> RGTrackNetwork:
        return RGTrackNetwork(layout, dtype=dtype, rngs=rngs).fuse()

    return load_weights(path, "rgtrack", RGTrackLayout, build)
