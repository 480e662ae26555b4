"""RGTrack's losses (Eq. 5 to 7). Boxes here are centre x, centre y, width, height, in pixels.

Axes: B images, N padded boxes, A anchors of a level, 3 candidate cells.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jaxtyping import Array, Bool, Float, Int

from cuetrack_jax.models.rgtrack.network import OBJECTNESS, STRIDES, decode_boxes

MAX_ANCHOR_RATIO = 4.0
LEVEL_WEIGHTS = (4.0, 1.0, 0.4)  # of objectness
EPSILON = 1e-7


class Targets(NamedTuple):
    boxes: Float[Array, "B N 4"]
    classes: Int[Array, "B N"]
    identities: Int[Array, "B N"]  # -1 for none
    valid: Bool[Array, "B N"]


class DetectionLosses(NamedTuple):
    box: Array
    objectness: Array
    classes: Array


def siou(a: Float[Array, "*shape 4"], b: Float[Array, "*#shape 4"]) -> Float[Array, " *shape"]:
    """IoU less half the sum of an angle-weighted distance cost and a shape cost."""
    size_a, size_b = a[..., 2:], b[..., 2:]
    offset = a[..., :2] - b[..., :2]
    reach = (size_a + size_b) / 2
    smaller, larger = jnp.minimum(size_a, size_b), jnp.maximum(size_a, size_b) + EPSILON
    shared = _product(jnp.minimum(reach - jnp.abs(offset), smaller).clip(0))
    iou = shared / (_product(size_a) + _product(size_b) - shared + EPSILON)
    enclosing = jnp.maximum(reach + jnp.abs(offset), larger)
    angle = 2 * jnp.abs(_product(offset)) / (jnp.square(offset).sum(axis=-1) + EPSILON)
    distance = 1 - jnp.exp((angle[..., None] - 2) * jnp.square(offset / enclosing))
    shape = (1 - jnp.exp(-jnp.abs(size_a - size_b) / larger)) ** 4
    return iou - (distance + shape).sum(axis=-1) / 2


def _product(pair: Array) -> Array:
    return pair[..., 0] * pair[..., 1]


def assign(
    targets: Targets, anchors: Float[Array, "A 2"], stride: int, rows: int, columns: int
) -> tuple[Int[Array, "B N 3 2"], Bool[Array, "B N 3 A"]]:
    """Each box's candidate cells (column, row) at one level, and which anchors there learn it.

    The candidates are the cell of the centre and its nearer neighbour on each axis. An anchor
    takes part if it is within a factor of four of the box in both width and height.
    """
    position = targets.boxes[..., :2] / stride
    own = jnp.floor(position).astype(jnp.int32)
    nearer = jnp.where(position - own < 0.5, -1, 1)
    cells = own[:, :, None] + nearer[:, :, None] * jnp.array([[[[0, 0], [1, 0], [0, 1]]]])
    last = jnp.array([[[[columns - 1, rows - 1]]]])
    inside = ((cells >= 0) & (cells <= last)).all(axis=-1)
    ratio = targets.boxes[:, :, None, 2:] / anchors[None, None]
    fits = ((ratio < MAX_ANCHOR_RATIO) & (ratio > 1 / MAX_ANCHOR_RATIO)).all(axis=-1)
    return cells.clip(0, last), targets.valid[..., None, None] & inside[..., None] & fits[
        :, :, None
    ]


def detection_losses(
    logits: Sequence[Float[Array, "B H W A outputs"]],
    targets: Targets,
    anchors: Float[np.ndarray, "levels A 2"],
) -> DetectionLosses:
    """Each is a sum over the levels of a mean within the level."""
    levels = [
        _level_losses(logits[level], targets, jnp.asarray(anchors[level]), stride, weight)
        for level, (stride, weight) in enumerate(zip(STRIDES, LEVEL_WEIGHTS, strict=True))
    ]
    return jax.tree.map(lambda *terms: sum(terms), *levels)


def _level_losses(
    logits: Float[Array, "B H W A outputs"],
    targets: Targets,
    anchors: Float[Array, "A 2"],
    stride: int,
    objectness_weight: float,
) -> DetectionLosses:
    batch, rows, columns, _, outputs = logits.shape
    cells, positive = assign(targets, anchors, stride, rows, columns)
    at = (jnp.arange(batch)[:, None, None], cells[..., 1], cells[..., 0])
    chosen = logits[at]  # [B, N, 3, A, outputs]
    boxes = decode_boxes(chosen[..., :4], cells[..., None, :], anchors[None, None, None], stride)
    quality = siou(boxes, targets.boxes[:, :, None, None])
    # Where two boxes claim one anchor, the better fit sets its target.
    earned = jnp.where(positive, jax.lax.stop_gradient(quality), 0)
    wanted = jnp.zeros(logits.shape[:4]).at[at].max(earned)
    objectness = optax.sigmoid_binary_cross_entropy(logits[..., OBJECTNESS], wanted).mean()
    class_loss = jnp.zeros(())
    if (classes := outputs - OBJECTNESS - 1) > 1:
        labels = jax.nn.one_hot(targets.classes, classes)[:, :, None, None]
        errors = optax.sigmoid_binary_cross_entropy(chosen[..., OBJECTNESS + 1 :], labels)
        class_loss = _mean(errors.mean(axis=-1), positive)
    return DetectionLosses(_mean(1 - quality, positive), objectness_weight * objectness, class_loss)


def _mean(values: Array, counted: Array) -> Array:
    return jnp.where(counted, values, 0).sum() / jnp.maximum(counted.sum(), 1)


class IdentityLoss(nnx.Module):
    """Cross-entropy of a linear classifier over all training identities (Eq. 6)."""

    def __init__(
        self, embedding_size: int, identities: int, smoothing: float, *, rngs: nnx.Rngs
    ) -> None:
        self.classifier = nnx.Linear(embedding_size, max(identities, 1), use_bias=False, rngs=rngs)
        # JDE's sqrt(2) ln(nID - 1), where nID is one more than the number of identities.
        self.scale = math.sqrt(2) * math.log(max(identities, 2))
        self.smoothing = smoothing

    def __call__(self, embeddings: Float[Array, "B N E"], identities: Int[Array, "B N"]) -> Array:
        logits = self.classifier(self.scale * embeddings)
        labels = optax.smooth_labels(jax.nn.one_hot(identities, logits.shape[-1]), self.smoothing)
        return _mean(optax.softmax_cross_entropy(logits, labels), identities >= 0)


class UncertaintyWeights(nnx.Module):
    """Eq. 7 as the sum of (exp(-s) loss + s) / 2 over detection and identity, with s learned."""

    def __init__(self) -> None:
        # Near the losses' usual logarithms, and in CSTrack's fixed ratio of 50 to 1.
        self.log_variances = nnx.Param(jnp.array([-2.5, -2.5 + math.log(50)]))

    def __call__(self, losses: Float[Array, " 2"], present: Bool[Array, " 2"]) -> Array:
        """A task that is not `present` in the batch is left out, or its s would only fall."""
        s = self.log_variances[...]
        return jnp.where(present, jnp.exp(-s) * losses + s, 0).sum() / 2
