"""Overlap measures between boxes, element by element. None depends on the boxes' unit."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from cuetrack_jax.core.corners import Corners

_TINY = 1e-18  # a quotient's gradient divides by the square, which float32 must hold


def iou(a: Corners, b: Corners) -> Array:
    shared = _shared_area(a, b)
    return ratio(shared, a.area + b.area - shared)


def giou(a: Corners, b: Corners) -> Array:
    hull = a.hull(b).area
    return iou(a, b) - ratio(hull - (a.area + b.area - _shared_area(a, b)), hull)


def diou(a: Corners, b: Corners) -> Array:
    hull = a.hull(b)
    dx, dy = (a.x1 - b.x1 + a.x2 - b.x2) / 2, (a.y1 - b.y1 + a.y2 - b.y2) / 2
    return iou(a, b) - ratio(dx**2 + dy**2, hull.width**2 + hull.height**2)


def hmsiou(
    a: Corners, b: Corners, alpha: ArrayLike = 0.5, *, height: bool = True, scale: bool = True
) -> Array:
    """Cue-Tracker's Eq. 1-4."""
    similarity = iou(a, b)
    if scale:
        area_ratio = ratio(jnp.minimum(a.area, b.area), jnp.maximum(a.area, b.area))
        similarity *= jnp.exp((jnp.maximum(area_ratio, 0) - 1) * alpha)
    if height:
        similarity *= ratio(shared_length(a.y1, a.y2, b.y1, b.y2), a.hull(b).height)
    return similarity


def shared_length(a1: Array, a2: Array, b1: Array, b2: Array) -> Array:
    return jnp.maximum(jnp.minimum(a2, b2) - jnp.maximum(a1, b1), 0)


def _shared_area(a: Corners, b: Corners) -> Array:
    return shared_length(a.x1, a.x2, b.x1, b.x2) * shared_length(a.y1, a.y2, b.y1, b.y2)


def ratio(part: Array, whole: Array) -> Array:
    """0 where there is no whole. Dividing there, even unread, would make gradients NaN."""
    return part / jnp.where(whole > _TINY, whole, jnp.inf)
