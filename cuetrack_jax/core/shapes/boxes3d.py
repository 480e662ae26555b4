"""Boxes in space that turn about the upright axis, as lidar detectors give them."""

import dataclasses
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
from jax import Array

from cuetrack_jax.core.corners import Corners, is_length, is_position, ratio, shared_length
from cuetrack_jax.core.shape import Component, Shape
from cuetrack_jax.core.shapes.oriented import Rectangles, shared_area


class Cuboids(NamedTuple):
    x: Array
    y: Array
    z: Array
    length: Array
    width: Array
    height: Array
    yaw: Array

    def stack(self) -> Array:
        return jnp.stack(self, axis=-1)

    @property
    def footprint(self) -> Rectangles:
        return Rectangles(self.x, self.y, self.length, self.width, self.yaw)

    @property
    def is_proper(self) -> Array:
        return self.footprint.is_proper & is_position(self.z) & is_length(self.height)


@dataclasses.dataclass(frozen=True)
class Boxes3D(Shape):
    """Rows are x, y, z of the centre, length, width, height and yaw. z is up.

    Yaw is the length's direction, in radians from x towards y. A half turn gives the same box.

    >>> Boxes3D().extent(Cuboids(0, 0, 0, 4, 2, 1.5, 0))
    (3.0, 3.0, 1.5)
    """

    name: ClassVar[str] = "boxes_3d"
    column_axes = (0, 1, 2, None, None, None, None)
    components = (
        *(Component("centre", axis) for axis in range(3)),
        *(Component("size", axis) for axis in range(3)),
        Component("angle"),
    )

    def split(self, rows: Any) -> Cuboids:
        return Cuboids(*(rows[..., column] for column in range(7)))

    def measure(self, box: Cuboids) -> tuple[Array, ...]:
        return box

    def geometry(self, components: Array) -> Cuboids:
        return Cuboids(*components)

    def extent(self, box: Cuboids) -> tuple[Array, ...]:
        side = (box.length + box.width) / 2
        return side, side, box.height

    def bounds(self, box: Cuboids) -> Corners:
        return box.footprint.bounds

    def overlap(self, a: Cuboids, b: Cuboids) -> Array:
        """Shared volume over joint volume."""
        up = a.z - b.z
        height = shared_length(up - a.height / 2, up + a.height / 2, -b.height / 2, b.height / 2)
        shared = shared_area(a.footprint, b.footprint) * height
        return ratio(shared, a.footprint.area * a.height + b.footprint.area * b.height - shared)

    def align(self, box: Cuboids, other: Cuboids) -> Cuboids:
        _, _, length, width, yaw = box.footprint.aligned_with(other.footprint)
        return box._replace(length=length, width=width, yaw=yaw)
