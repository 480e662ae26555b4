"""From a network's candidates to one box an object."""

from functools import partial

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from cuetrack_jax.core.similarity import iou, rotated_iou
from cuetrack_jax.detectors.protocol import MIN_SCORE, FrameDetections
from cuetrack_jax.models.nms import non_maximum_suppression, vote

MAX_BOXES = 1000  # a frame; MOT20's densest have about 350
# YOLOX's demo has this; the 0.65 of its evaluation leaves doubles to be tracked.
DENSE_OVERLAP = 0.45
# Across classes: a van seen as both car and truck is one object, but a rider and a horse are two.
ONE_OBJECT_OVERLAP = 0.75


def select_boxes(
    boxes: Float[Array, "N K"],
    scores: Float[Array, " N"],
    classes: Int[Array, " N"],
    *,
    max_overlap: float,
    voting: bool,
) -> Float[Array, "MAX_BOXES K+2"]:
    """Rows of the box, upright or oriented, its score and its class, best first. Padding scores 0.

    A box is suppressed by a better one of its class above an IoU of `max_overlap`. With `voting`,
    an upright box is averaged into that one.
    """
    overlap = iou if boxes.shape[1] == 4 else rotated_iou
    suppress = partial(
        non_maximum_suppression, overlap=overlap, min_score=MIN_SCORE, max_boxes=MAX_BOXES
    )
    kept, real = suppress(boxes, scores, classes, max_overlap=max_overlap)
    distinct, real = suppress(boxes[kept], scores[kept] * real, max_overlap=ONE_OBJECT_OVERLAP)
    kept = kept[distinct]
    best = boxes[kept]
    if voting and overlap is iou:
        weights = jnp.where(scores >= MIN_SCORE, scores, 0)
        best = vote(best, real, boxes, weights, overlap=iou, min_overlap=max_overlap)
    return jnp.column_stack([best, scores[kept] * real, classes[kept].astype(best.dtype)])


def without_padding(rows: np.ndarray) -> FrameDetections:
    """The result of `select_boxes` as columns."""
    rows = rows[rows[:, -2] > 0]
    return FrameDetections(rows[:, :-2], rows[:, -2], rows[:, -1].astype(np.int32))
