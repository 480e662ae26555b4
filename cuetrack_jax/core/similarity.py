"""Similarity matrices between two sets of x1, y1, x2, y2 boxes.

They also take the boxes of a stage's `Pairs`, which are already laid out side by side.
"""

import chex
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from cuetrack_jax.core import overlap
from cuetrack_jax.core.corners import Corners

BoxSet = ArrayLike | Corners


def iou(a: BoxSet, b: BoxSet) -> Array:
    """Intersection over union, in 0..1. [N, 4], [M, 4] -> [N, M]."""
    return overlap.iou(*_every_pair(a, b))


def giou(a: BoxSet, b: BoxSet) -> Array:
    """IoU less the empty share of the enclosing box, in -1..1. [N, 4], [M, 4] -> [N, M]."""
    return overlap.giou(*_every_pair(a, b))


def diou(a: BoxSet, b: BoxSet) -> Array:
    """IoU less (centre distance / enclosing diagonal)^2, in -1..1. [N, 4], [M, 4] -> [N, M]."""
    return overlap.diou(*_every_pair(a, b))


def hmsiou(
    a: BoxSet, b: BoxSet, alpha: ArrayLike = 0.5, *, height: bool = True, scale: bool = True
) -> Array:
    """Cue-Tracker's height-modulated, scale-adaptive IoU, in 0..1. [N, 4], [M, 4] -> [N, M].

        HMSIoU = IoU * exp(-alpha * (1 - smaller area / larger area)) * shared height / total height

    `scale=False` drops the second factor and `height=False` the third.
    """
    return overlap.hmsiou(*_every_pair(a, b), alpha, height=height, scale=scale)


def _every_pair(a: BoxSet, b: BoxSet) -> tuple[Corners, Corners]:
    if isinstance(a, Corners) and isinstance(b, Corners):
        return a, b
    first, second = jnp.asarray(a), jnp.asarray(b)
    chex.assert_shape([first, second], (None, 4))
    return Corners.of(first[:, None]), Corners.of(second[None])
