"""From a network's candidates to one box an object."""

from functools import partial

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from cuetrack_jax.core.similarity import iou
from cuetrack_jax.detectors.protocol import MIN_SCORE, FrameDetections
from cuetrack_jax.models.nms import non_maximum_suppression, vote

MAX_BOXES = 1000  # a frame; MOT20's densest have about 350
# YOLOX's demo has this; the 0.65 of its evaluation leaves doubles to be tracked.
DENSE_OVERLAP = 0.45
# Across classes: a van seen as both car and truck is one object, but a rider and a horse are two.
ONE_OBJECT_OVERLAP = 0.75


def select_boxes(
    boxes: Float[Array, "N 4"],
    scores: Float[Array, " N"],
    classes: Int[Array, " N"],
    *,
    max_overlap: float,
    voting: bool,
) -> Float[Array, "MAX_BOXES 6"]:
    """Rows of x1, y1, x2, y2, score, class, best first. Padding scores 0.

    A box is suppressed by a better one of its class above an IoU of `max_overlap`. With `voting`,
    it is averaged into that one.
    """
    suppress = partial(
        non_maximum_suppression, overlap=iou, min_score=MIN_SCORE, max_boxes=MAX_BOXES
    )
    kept, real = suppress(boxes, scores, classes, max_overlap=max_overlap)
    distinct, real = suppress(boxes[kept], scores[kept] * real, max_overlap=ONE_OBJECT_OVERLAP)
    kept = kept[distinct]
    best = boxes[kept]
    if voting:
        weights = jnp.where(scores >= MIN_SCORE, scores, 0)
        best = vote(best, real, boxes, weights, overlap=iou, min_overlap=max_overlap)
    return jnp.column_stack([best, scores[kept] * real, classes[kept].astype(best.dtype)])


def without_padding(rows: np.ndarray) -> FrameDetections:
    """The result of `select_boxes` as columns."""
    rows = rows[rows[:, 4] > 0]
    return FrameDetections(rows[:, :4], rows[:, 4], rows[:, 5].astype(np.int32))
