"""Boxes at any angle, as in aerial pictures."""

import dataclasses
import math
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
from jax import Array

from cuetrack_jax.core.corners import Corners, is_length, is_position, ratio
from cuetrack_jax.core.shape import Component, Shape

# When aligning, an error of 10% in a side counts as much as one of 0.1 radians in the angle.
_ELONGATION_WEIGHT = 4.0


class Rectangles(NamedTuple):
    x: Array
    y: Array
    width: Array
    height: Array
    angle: Array  # radians, from the x axis towards the y axis, of the side called width

    def stack(self) -> Array:
        return jnp.stack(self, axis=-1)

    @property
    def area(self) -> Array:
        return self.width * self.height

    @property
    def is_proper(self) -> Array:
        sized = is_length(self.width) & is_length(self.height)
        return sized & is_position(self.x) & is_position(self.y) & is_position(self.angle)

    @property
    def bounds(self) -> Corners:
        cos, sin = abs(jnp.cos(self.angle)), abs(jnp.sin(self.angle))
        sides = cos * self.width + sin * self.height, sin * self.width + cos * self.height
        return Corners.around(self.x, self.y, *sides)

    def aligned_with(self, other: "Rectangles") -> "Rectangles":
        """The same rectangle, after the half or quarter turns that make it most like `other`.

        A quarter turn swaps the sides. The angle decides for a square, and the sides for a
        long, thin rectangle.
        """
        turn = self.angle - other.angle
        kept, swapped = wrapped(turn, math.pi), wrapped(turn + math.pi / 2, math.pi)
        agreement = 4 * _ELONGATION_WEIGHT * self._elongation * other._elongation
        swaps = swapped**2 + agreement < kept**2
        return self._replace(
            width=jnp.where(swaps, self.height, self.width),
            height=jnp.where(swaps, self.width, self.height),
            angle=other.angle + jnp.where(swaps, swapped, kept),
        )

    @property
    def _elongation(self) -> Array:
        return ratio(self.width - self.height, self.width + self.height)


@dataclasses.dataclass(frozen=True)
class OrientedBoxes(Shape):
    """Rows are cx, cy, width, height, and the angle in radians from the x axis towards y.

    A half turn gives the same box, and so does a quarter turn that swaps width and height.

    >>> OrientedBoxes().extent(Rectangles(0, 0, 30, 10, 0.5))
    (20.0, 20.0)
    """

    name: ClassVar[str] = "oriented_boxes"
    column_axes = (0, 1, None, None, None)
    components = (
        *(Component("centre", axis) for axis in range(2)),
        *(Component("size", axis) for axis in range(2)),
        Component("angle"),
    )

    def split(self, rows: Any) -> Rectangles:
        return Rectangles(*(rows[..., column] for column in range(5)))

    def measure(self, box: Rectangles) -> tuple[Array, ...]:
        return box

    def geometry(self, components: Array) -> Rectangles:
        return Rectangles(*components)

    def extent(self, box: Rectangles) -> tuple[Array, ...]:
        """The same in all directions, so that turning the whole scene changes little."""
        return ((box.width + box.height) / 2,) * 2

    def bounds(self, box: Rectangles) -> Corners:
        return box.bounds

    def overlap(self, a: Rectangles, b: Rectangles) -> Array:
        shared = shared_area(a, b)
        return ratio(shared, a.area + b.area - shared)

    def align(self, box: Rectangles, other: Rectangles) -> Rectangles:
        return box.aligned_with(other)


def wrapped(angle: Array, period: float) -> Array:
    """The equivalent angle within half a period of 0."""
    return angle - period * jnp.floor(angle / period + 0.5)


def shared_area(a: Rectangles, b: Rectangles) -> Array:
    """The area of the intersection: a's outline is clamped into b, and Green's theorem applied.

    This needs no list of crossings, so nothing is sorted and coinciding edges are no special case.
    """
    cos, sin = jnp.cos(b.angle), jnp.sin(b.angle)
    x, y = cos * (a.x - b.x) + sin * (a.y - b.y), cos * (a.y - b.y) - sin * (a.x - b.x)
    cos, sin = jnp.cos(a.angle - b.angle), jnp.sin(a.angle - b.angle)
    along, across, right, top = a.width / 2, a.height / 2, b.width / 2, b.height / 2
    corners = [
        (x + i * along * cos - j * across * sin, y + i * along * sin + j * across * cos)
        for i, j in ((1, 1), (-1, 1), (-1, -1), (1, -1))
    ]
    area = sum(_swept(*corners[at - 1], *corners[at], right, top) for at in range(4))
    # The four terms of rectangles that are apart cancel only up to rounding.
    touch = abs(x) < right + abs(along * cos) + abs(across * sin)
    touch &= abs(y) < top + abs(along * sin) + abs(across * cos)
    touch &= abs(cos * x + sin * y) < along + abs(right * cos) + abs(top * sin)
    touch &= abs(cos * y - sin * x) < across + abs(right * sin) + abs(top * cos)
    return jnp.where(touch, jnp.clip(area, 0, jnp.minimum(a.area, b.area)), 0)


def _swept(x0: Array, y0: Array, x1: Array, y1: Array, right: Array, top: Array) -> Array:
    """The integral of x dy along an edge, with x clipped to +-right and y to +-top."""
    start, end, rise = y0.clip(-top, top), y1.clip(-top, top), abs(y1 - y0)
    first = x0 + (x1 - x0) * _share(abs(start - y0), rise)
    last = x1 - (x1 - x0) * _share(abs(end - y1), rise)
    low, high = jnp.minimum(first, last), jnp.maximum(first, last)
    before, beyond = _share(-right - low, high - low), _share(high - right, high - low)
    inside = (low.clip(-right, right) + high.clip(-right, right)) / 2
    return (end - start) * ((beyond - before) * right + (1 - before - beyond) * inside)


def _share(part: Array, whole: Array) -> Array:
    return ratio(part.clip(0, whole), whole)
