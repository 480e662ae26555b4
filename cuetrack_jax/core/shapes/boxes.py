"""Upright boxes, the default shape."""

import dataclasses
from typing import Any, ClassVar

from jax import Array

from cuetrack_jax.core.corners import Corners, ratio
from cuetrack_jax.core.shape import Component, Shape


@dataclasses.dataclass(frozen=True)
class Boxes(Shape):
    """Rows are x1, y1, x2, y2.

    >>> Boxes().measure(Corners(0, 0, 10, 20))  # cx, cy, width, height, lower edge
    (5.0, 10.0, 10, 20, 20)
    """

    name: ClassVar[str] = "boxes"
    column_axes = (0, 1, 0, 1)
    components = (
        *(Component("centre", axis) for axis in range(2)),
        *(Component("size", axis) for axis in range(2)),
        Component("edge", 1),  # the lower edge, which stays put when a person bends down
    )

    def split(self, rows: Any) -> Corners:
        return Corners(*(rows[..., column] for column in range(4)))

    def measure(self, box: Corners) -> tuple[Array, ...]:
        return (box.x1 + box.x2) / 2, (box.y1 + box.y2) / 2, box.width, box.height, box.y2

    def geometry(self, components: Array) -> Corners:
        return Corners.around(*components[:4])

    def extent(self, box: Corners) -> tuple[Array, ...]:
        return box.width, box.height

    def bounds(self, box: Corners) -> Corners:
        return box

    def overlap(self, a: Corners, b: Corners) -> Array:
        shared = a.shared_area(b)
        return ratio(shared, a.area + b.area - shared)


BOXES = Boxes()
