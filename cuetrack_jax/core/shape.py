"""What is tracked. A shape says how its rows are split, measured, bounded and compared."""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal, NamedTuple, Protocol

from jax import Array
from jaxtyping import Float

from cuetrack_jax.core.corners import Corners


class Component(NamedTuple):
    """One number that a filter follows, and the axis along which it is measured.

    An angle is in radians, and turns the first axis towards the second.
    """

    kind: Literal["centre", "size", "edge", "angle"]
    axis: int = 0


class Geometry(Protocol):
    """Any number of objects, as a NamedTuple with one array for each number of a row."""

    @property
    def is_proper(self) -> Array:
        """False for what is empty, inverted or not finite."""

    def stack(self) -> Float[Array, "... K"]:
        """As rows."""


class Shape(Protocol):
    """A frozen dataclass. A row has K numbers, a filter C components, and space A axes.

    `split`, `measure` and `extent` are also given NumPy's arrays, and should keep them so.
    """

    name: ClassVar[str]

    @property
    def column_axes(self) -> Sequence[int | None]:
        """For each of a row's numbers, the axis on which it is a position, or None."""

    @property
    def components(self) -> Sequence[Component]:
        """The A of the centre come first."""

    @property
    def columns(self) -> int:
        """K."""
        return len(self.column_axes)

    def split(self, rows: Any) -> Any:
        """The `Geometry` of [..., K] rows."""

    def measure(self, geometry: Any) -> Sequence[Array]:
        """Its C components."""

    def geometry(self, components: Array) -> Any:
        """The reverse of `measure`, from a [C, ...] array."""

    def extent(self, geometry: Any) -> Sequence[Array]:
        """Its length along each of the A axes, which is the unit for all motion along it."""

    def bounds(self, geometry: Any) -> Corners:
        """Along the first two axes: objects whose bounds are apart do not overlap."""

    def overlap(self, a: Any, b: Any) -> Array:
        """Of two geometries, element by element, in 0..1."""

    def align(self, geometry: Any, other: Any) -> Any:
        """Where several rows mean the same object, the one that is most like `other`."""
        return geometry
