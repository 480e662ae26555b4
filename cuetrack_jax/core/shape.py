"""The interface of a shape: how its rows are split, measured, bounded and compared."""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal, NamedTuple, Protocol

from jax import Array
from jaxtyping import Float

from cuetrack_jax.core.corners import Corners


class Component(NamedTuple):
    """One number that a filter follows, and the axis along which it is measured.

    An angle is in radians, and turns the first axis towards the second.

    >>> Component("size", axis=1)  # a height
    Component(kind='size', axis=1)
    """

    kind: Literal["centre", "size", "edge", "angle"]
    axis: int = 0


class Geometry(Protocol):
    """Any number of objects, as a NamedTuple with one array for each number of a row."""

    @property
    def is_proper(self) -> Array:
        """False for what is empty, inverted or not finite."""

    def stack(self) -> Float[Array, "... K"]:
        """The objects as rows."""


class Shape(Protocol):
    """What is tracked: a frozen dataclass with these members. `docs/shapes.md` builds one.

    A row has K numbers, a filter has C components, and space has A axes. `split`, `measure` and
    `extent` may be given NumPy arrays, and should then return NumPy arrays.
    """

    name: ClassVar[str]

    @property
    def column_axes(self) -> Sequence[int | None]:
        """For each of a row's numbers, the axis on which it is a position, or None."""

    @property
    def components(self) -> Sequence[Component]:
        """What the filter follows. The A components of the centre come first."""

    @property
    def columns(self) -> int:
        """K, the numbers in a row."""
        return len(self.column_axes)

    def split(self, rows: Any) -> Any:
        """The `Geometry` of [..., K] rows."""

    def measure(self, geometry: Any) -> Sequence[Array]:
        """A geometry's C components."""

    def geometry(self, components: Array) -> Any:
        """The reverse of `measure`, from a [C, ...] array."""

    def extent(self, geometry: Any) -> Sequence[Array]:
        """A geometry's length along each of the A axes. Motion along an axis is measured in it."""

    def bounds(self, geometry: Any) -> Corners:
        """The enclosing box on the first two axes. Objects overlap only if their bounds do."""

    def overlap(self, a: Any, b: Any) -> Array:
        """The overlap of two geometries, element by element, in 0..1."""

    def align(self, geometry: Any, other: Any) -> Any:
        """Rewrites an object to be most like `other`, such as by a half turn of its angle."""
        return geometry
