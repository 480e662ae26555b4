"""Objects of which only the position is detected: particles, key points, radar returns."""

import dataclasses
import functools
import math
import numbers
import operator
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
from jax import Array

from cuetrack_jax.core.corners import Corners, is_position
from cuetrack_jax.core.shape import Component, Shape
from cuetrack_jax.errors import InputError


class Positions(NamedTuple):
    coordinates: tuple[Array, ...]

    def stack(self) -> Array:
        return jnp.stack(self.coordinates, axis=-1)

    @property
    def is_proper(self) -> Array:
        return functools.reduce(operator.and_, map(is_position, self.coordinates))


@dataclasses.dataclass(frozen=True)
class Points(Shape):
    """Rows are x, y, or x, y, z.

    Attributes:
        dimensions: 2 or 3.
        size: An object's extent, in the rows' units. Noise and speed are judged against it.

    >>> Points(3, size=0.5).columns
    3
    """

    name: ClassVar[str] = "points"

    dimensions: int = 2
    size: float = dataclasses.field(kw_only=True)

    def __post_init__(self) -> None:
        if self.dimensions not in (2, 3):
            raise InputError(f"dimensions is {self.dimensions!r}; points have 2 or 3")
        if not (isinstance(self.size, numbers.Real) and 0 < float(self.size) < math.inf):
            raise InputError(f"size is {self.size!r}; it must be an object's extent, above 0")
        vars(self).update(dimensions=int(self.dimensions), size=float(self.size))  # not NumPy's

    @property
    def column_axes(self) -> range:
        return range(self.dimensions)

    @property
    def components(self) -> list[Component]:
        return [Component("centre", axis) for axis in self.column_axes]

    def split(self, rows: Any) -> Positions:
        return Positions(tuple(rows[..., axis] for axis in self.column_axes))

    def measure(self, points: Positions) -> tuple[Array, ...]:
        return points.coordinates

    def geometry(self, components: Array) -> Positions:
        return Positions(tuple(components))

    def extent(self, points: Positions) -> list[Array]:
        return [0 * coordinate + self.size for coordinate in points.coordinates]

    def bounds(self, points: Positions) -> Corners:
        return Corners.around(*points.coordinates[:2], *self.extent(points)[:2])

    def overlap(self, a: Positions, b: Positions) -> Array:
        """The IoU of two segments of this size, laid along the line through both points."""
        pairs = zip(a.coordinates, b.coordinates, strict=True)
        squared = sum(((here - there) / self.size) ** 2 for here, there in pairs)
        apart = jnp.sqrt(jnp.clip(squared, 1e-14, 1))  # sqrt has no gradient at 0
        return (1 - apart) / (1 + apart)
