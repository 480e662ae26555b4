"""From images to each one's boxes, scores, classes and embeddings, with fixed shapes."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, UInt8

from cuetrack_jax.core.similarity import iou
from cuetrack_jax.models.nms import non_maximum_suppression
from cuetrack_jax.models.rgtrack.network import RGTrackNetwork, decode

_MOST_VOTERS = 2048  # candidates; an object has about ten


class PaddedDetections(NamedTuple):
    """Best first. Boxes are x1, y1, x2, y2 in the network's pixels."""

    boxes: Float[Array, "B N 4"]
    scores: Float[Array, "B N"]
    classes: Int[Array, "B N"]
    embeddings: Float[Array, "B N E"]
    valid: Bool[Array, "B N"]


def detect(
    network: RGTrackNetwork,
    images: UInt8[Array, "B H W 3"],
    *,
    min_score: float = 0.1,
    max_overlap: float = 0.6,
    max_boxes: int = 300,
) -> PaddedDetections:
    outputs = network(images)
    boxes, scores, classes, valid = select_boxes(
        *decode(outputs.logits, network.layout),
        min_score=min_score,
        max_overlap=max_overlap,
        max_boxes=max_boxes,
        voting_overlap=network.layout.voting_overlap,
    )
    centres = (boxes[..., :2] + boxes[..., 2:]) / 2
    embeddings = network.embedder(outputs.identity_maps, centres, valid)
    return PaddedDetections(boxes, scores, classes, embeddings, valid)


def select_boxes(
    boxes: Float[Array, "B anchors 4"],
    class_scores: Float[Array, "B anchors classes"],
    *,
    min_score: float,
    max_overlap: float,
    max_boxes: int,
    voting_overlap: float | None,
) -> tuple[Float[Array, "B N 4"], Float[Array, "B N"], Int[Array, "B N"], Bool[Array, "B N"]]:
    """The boxes, scores and classes that survive suppression, and which rows are real."""
    scores, classes = class_scores.max(axis=-1), class_scores.argmax(axis=-1)
    suppress = partial(
        non_maximum_suppression,
        overlap=distance_iou,
        max_overlap=max_overlap,
        min_score=min_score,
        max_boxes=max_boxes,
    )
    kept, valid = jax.vmap(suppress)(boxes, scores, classes)
    rows = (jnp.arange(len(boxes))[:, None], kept)
    chosen = boxes[rows]
    if voting_overlap is not None:
        vote = partial(voted, min_score=min_score, min_overlap=voting_overlap)
        chosen = jax.vmap(vote)(chosen, boxes, scores)
    return chosen, scores[rows], classes[rows], valid


def voted(
    kept: Float[Array, "N 4"],
    boxes: Float[Array, "anchors 4"],
    scores: Float[Array, " anchors"],
    *,
    min_score: float,
    min_overlap: float,
) -> Float[Array, "N 4"]:
    """Each kept box as the score-weighted mean of the candidates that overlap it that much.

    Which anchor scores best changes from frame to frame, and their mean is steadier.
    """
    usable = (scores >= min_score) & jnp.isfinite(boxes).all(axis=-1)
    scores, rows = jax.lax.top_k(jnp.where(usable, scores, 0), min(_MOST_VOTERS, len(scores)))
    voters = jnp.where(usable[rows, None], boxes[rows], 0)
    weights = jnp.where(iou(kept, voters) > min_overlap, scores[None], 0)
    total = weights.sum(axis=1, keepdims=True)
    means = jnp.matmul(weights, voters, precision="highest") / total.clip(1e-9)
    return jnp.where(total > 0, means, kept)


def distance_iou(a: Float[Array, "N 4"], b: Float[Array, "M 4"]) -> Float[Array, "N M"]:
    """IoU less a penalty for distant centres, so that people side by side both survive."""
    low_a, high_a, low_b, high_b = a[:, None, :2], a[:, None, 2:], b[None, :, :2], b[None, :, 2:]
    distance = jnp.square(low_a + high_a - low_b - high_b).sum(axis=-1) / 4
    diagonal = jnp.square(jnp.maximum(high_a, high_b) - jnp.minimum(low_a, low_b)).sum(axis=-1)
    return iou(a, b) - (distance / (diagonal + 1e-9)) ** 0.7
