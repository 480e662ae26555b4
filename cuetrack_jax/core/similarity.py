"""Overlap measures between two sets of boxes. None depends on the boxes' unit.

Upright boxes are x1, y1, x2, y2. Their measures turn [N, 4] and [M, 4] arrays into an [N, M]
matrix, and compare two `Corners`, such as those in a stage's `Pairs`, element by element.
"""

import functools
from typing import Any

import chex
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from cuetrack_jax.core.corners import Corners, ratio, shared_length
from cuetrack_jax.core.precision import in_common
from cuetrack_jax.core.shape import Shape
from cuetrack_jax.core.shapes.boxes import BOXES
from cuetrack_jax.core.shapes.boxes3d import Boxes3D
from cuetrack_jax.core.shapes.oriented import OrientedBoxes

BoxSet = ArrayLike | Corners


def iou(a: BoxSet, b: BoxSet) -> Array:
    """Intersection over union, in 0..1.

    >>> print(iou([[0, 0, 4, 4]], [[0, 0, 4, 2], [4, 0, 8, 4]]))
    [[0.5 0. ]]
    """
    return BOXES.overlap(*_every_pair(a, b))


def giou(a: BoxSet, b: BoxSet) -> Array:
    """IoU minus the empty share of the enclosing box, in -1..1.

    >>> print(giou([[0, 0, 4, 4]], [[0, 0, 4, 2], [12, 0, 16, 4]]))
    [[ 0.5 -0.5]]
    """
    a, b = _every_pair(a, b)
    hull = a.hull(b).area
    return iou(a, b) - ratio(hull - (a.area + b.area - a.shared_area(b)), hull)


def diou(a: BoxSet, b: BoxSet) -> Array:
    """IoU minus (distance of the centres / diagonal of the enclosing box)^2, in -1..1.

    >>> print(diou([[0, 0, 4, 4]], [[0, 0, 4, 4], [4, 4, 8, 8]]))
    [[ 1.   -0.25]]
    """
    a, b = _every_pair(a, b)
    hull = a.hull(b)
    dx, dy = (a.x1 - b.x1 + a.x2 - b.x2) / 2, (a.y1 - b.y1 + a.y2 - b.y2) / 2
    return iou(a, b) - ratio(dx**2 + dy**2, hull.width**2 + hull.height**2)


def hmsiou(
    a: BoxSet, b: BoxSet, alpha: ArrayLike = 0.5, *, height: bool = True, scale: bool = True
) -> Array:
    """Cue-Tracker's height-modulated, scale-adaptive IoU (its Eq. 1-4), in 0..1.

        HMSIoU = IoU * exp(-alpha * (1 - smaller area / larger area)) * shared height / total height

    `scale=False` drops the second factor and `height=False` the third.

    >>> print(hmsiou([[0, 0, 4, 4]], [[0, 0, 4, 2], [0, 0, 2, 4]], scale=False))
    [[0.25 0.5 ]]
    """
    a, b = _every_pair(a, b)
    similarity = iou(a, b)
    if scale:
        area_ratio = ratio(jnp.minimum(a.area, b.area), jnp.maximum(a.area, b.area))
        similarity *= jnp.exp((jnp.maximum(area_ratio, 0) - 1) * alpha)
    if height:
        similarity *= ratio(shared_length(a.y1, a.y2, b.y1, b.y2), a.hull(b).height)
    return similarity


def rotated_iou(a: ArrayLike, b: ArrayLike) -> Array:
    """IoU of rows of cx, cy, width, height, angle in radians. [N, 5], [M, 5] -> [N, M].

    >>> print(rotated_iou([[0, 0, 4, 4, 0]], [[0, 0, 4, 2, jnp.pi / 2]]).round(3))
    [[0.5]]
    """
    return _overlaps(OrientedBoxes(), *in_common(a, b))


def iou_3d(a: ArrayLike, b: ArrayLike) -> Array:
    """IoU of the volumes of x, y, z, length, width, height, yaw. [N, 7], [M, 7] -> [N, M].

    >>> print(iou_3d([[0, 0, 0, 4, 2, 2, 0]], [[0, 0, 0, 4, 2, 1, 0]]).round(3))
    [[0.5]]
    """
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
