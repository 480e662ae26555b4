"""Upright boxes as four arrays, and the arithmetic that all shapes share."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from cuetrack_jax.core.precision import as_floats

# Within these bounds, areas and variances neither overflow nor vanish in float32.
_LARGEST_COORDINATE = 1e9
_SMALLEST_SIDE = 1e-9
_TINY = 1e-18  # a quotient's gradient divides by the square, which float32 must hold


class Corners(NamedTuple):
    """Boxes with one array for each edge, so that arithmetic runs along contiguous memory.

    >>> Corners.of([[0, 0, 10, 20]]).area.tolist()
    [200.0]
    """

    x1: Array
    y1: Array
    x2: Array
    y2: Array

    @staticmethod
    def of(boxes: ArrayLike) -> "Corners":
        """From [..., 4] rows of x1, y1, x2, y2."""
        return Corners(*jnp.unstack(as_floats(boxes), axis=-1))

    @staticmethod
    def around(x: Array, y: Array, width: Array, height: Array) -> "Corners":
        return Corners(x - width / 2, y - height / 2, x + width / 2, y + height / 2)

    def touches(self, other: "Corners") -> Array:
        across = (self.x1 <= other.x2) & (other.x1 <= self.x2)
        return across & (self.y1 <= other.y2) & (other.y1 <= self.y2)

    def hull(self, other: "Corners") -> "Corners":
        low, high = map(jnp.minimum, self[:2], other[:2]), map(jnp.maximum, self[2:], other[2:])
        return Corners(*low, *high)

    def shared_area(self, other: "Corners") -> Array:
        width = shared_length(self.x1, self.x2, other.x1, other.x2)
        return width * shared_length(self.y1, self.y2, other.y1, other.y2)

    def stack(self) -> Array:
        return jnp.stack(self, axis=-1)

    @property
    def width(self) -> Array:
        return self.x2 - self.x1

    @property
    def height(self) -> Array:
        return self.y2 - self.y1

    @property
    def area(self) -> Array:
        return self.width * self.height

    @property
    def is_proper(self) -> Array:
        """False for an empty, inverted, infinite or NaN box."""
        sized = (self.width > _SMALLEST_SIDE) & (self.height > _SMALLEST_SIDE)
        low = (self.x1 > -_LARGEST_COORDINATE) & (self.y1 > -_LARGEST_COORDINATE)
        return sized & low & (self.x2 < _LARGEST_COORDINATE) & (self.y2 < _LARGEST_COORDINATE)

    def padded(self, share: ArrayLike) -> "Corners":
        """Grown on every side by `share` of the width or height."""
        dx, dy = self.width * share, self.height * share
        return Corners(self.x1 - dx, self.y1 - dy, self.x2 + dx, self.y2 + dy)


def is_position(values: Array) -> Array:
    return abs(values) < _LARGEST_COORDINATE


def is_length(values: Array) -> Array:
    return (values > _SMALLEST_SIDE) & (values < _LARGEST_COORDINATE)


def shared_length(a1: Array, a2: Array, b1: Array, b2: Array) -> Array:
    return jnp.maximum(jnp.minimum(a2, b2) - jnp.maximum(a1, b1), 0)


def ratio(part: Array, whole: Array) -> Array:
    """`part / whole`, or 0 where `whole` is 0, with a finite gradient there too."""
    return part / jnp.where(whole > _TINY, whole, jnp.inf)
