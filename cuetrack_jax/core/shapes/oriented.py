"""Boxes at any angle, as in aerial pictures."""

import dataclasses
from typing import Any, ClassVar

from jax import Array

from cuetrack_jax.core import turned
from cuetrack_jax.core.corners import Corners
from cuetrack_jax.core.shape import Component, Shape
from cuetrack_jax.core.turned import Turned


@dataclasses.dataclass(frozen=True)
class OrientedBoxes(Shape):
    """Rows are cx, cy, width, height, and the angle in radians from the x axis towards y.

    A half turn gives the same box, and so does a quarter turn that swaps width and height.
    """

    name: ClassVar[str] = "oriented_boxes"
    column_axes = (0, 1, None, None, None)
    components = (
        *(Component("centre", axis) for axis in range(2)),
        *(Component("size", axis) for axis in range(2)),
        Component("angle"),
    )

    def split(self, rows: Any) -> Turned:
        return Turned(*(rows[..., column] for column in range(5)))

    def measure(self, box: Turned) -> tuple[Array, ...]:
        return box

    def geometry(self, components: Array) -> Turned:
        return Turned(*components)

    def extent(self, box: Turned) -> tuple[Array, ...]:
        """The same in all directions, so that turning the whole scene changes little."""
        return ((box.width + box.height) / 2,) * 2

    def bounds(self, box: Turned) -> Corners:
        return box.bounds

    def overlap(self, a: Turned, b: Turned) -> Array:
        return turned.iou(a, b)

    def align(self, box: Turned, other: Turned) -> Turned:
        return box.like(other)
