"""What is tracked. A shape says how its rows are split, measured, bounded and compared."""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal, NamedTuple, Protocol

from jax import Array
from jaxtyping import Float

from cuetrack_jax.core.corners import Corners


class Component(NamedTuple):
    """One number that a filter follows, and the axis along which it is measured."""

    kind: Literal["centre", "size", "edge"]
    axis: int


class Geometry(Protocol):
    """Any number of objects, as a NamedTuple with one array for each number of a row."""

    @property
    def is_proper(self) -> Array:
        """False for what is empty, inverted or not finite."""

    @property
    def bounds(self) -> Corners:
        """Along the first two axes: objects whose bounds are apart do not overlap."""

    def stack(self) -> Float[Array, "... K"]:
        """As rows."""


class Shape(Protocol):
    """A frozen dataclass. A row has K numbers, a filter C components, and space A axes."""

    name: ClassVar[str]

    @property
    def columns(self) -> int:
        """K."""

    @property
    def components(self) -> Sequence[Component]:
        """The A of the centre come first."""

    def split(self, rows: Float[Array, "... K"]) -> Any:
        """The rows' `Geometry`."""

    def measure(self, geometry: Any) -> Sequence[Array]:
        """Its C components."""

    def geometry(self, components: Float[Array, "C ..."]) -> Any:
        """The reverse of `measure`."""

    def extent(self, geometry: Any) -> Sequence[Array]:
        """Its length along each of the A axes, which is the unit for all motion along it."""

    def overlap(self, a: Any, b: Any) -> Array:
        """Of two geometries, element by element, in 0..1."""
