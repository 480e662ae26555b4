"""Similarity matrices between two sets of boxes, which are x1, y1, x2, y2 unless said otherwise.

Those for upright boxes also take the boxes of a stage's `Pairs`, already laid out side by side.
"""

import functools
from typing import Any

import chex
import jax
from jax import Array
from jax.typing import ArrayLike

from cuetrack_jax.core import overlap
from cuetrack_jax.core.corners import Corners
from cuetrack_jax.core.precision import in_common
from cuetrack_jax.core.shape import Shape
from cuetrack_jax.core.shapes.boxes import BOXES
from cuetrack_jax.core.shapes.boxes3d import Boxes3D
from cuetrack_jax.core.shapes.oriented import OrientedBoxes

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


def rotated_iou(a: ArrayLike, b: ArrayLike) -> Array:
    """IoU of rows of cx, cy, width, height, angle in radians. [N, 5], [M, 5] -> [N, M]."""
    return _overlaps(OrientedBoxes(), *in_common(a, b))


def iou_3d(a: ArrayLike, b: ArrayLike) -> Array:
    """IoU of the volumes of x, y, z, length, width, height, yaw. [N, 7], [M, 7] -> [N, M]."""
    return _overlaps(Boxes3D(), *in_common(a, b))


def _every_pair(a: BoxSet, b: BoxSet) -> tuple[Corners, Corners]:
    if isinstance(a, Corners) and isinstance(b, Corners):
        return a, b
    return _split(BOXES, a, b)


def _split(shape: Shape, a: Any, b: Any) -> tuple[Any, Any]:
    first, second = in_common(a, b)
    chex.assert_shape([first, second], (None, shape.columns))
    return shape.split(first[:, None]), shape.split(second[None])


@functools.partial(jax.jit, static_argnums=0)
def _overlaps(shape: Shape, a: Array, b: Array) -> Array:
    return shape.overlap(*_split(shape, a, b))
