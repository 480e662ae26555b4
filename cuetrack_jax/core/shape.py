"""What is tracked. A shape says how its rows are split, filtered, bounded and compared."""

from typing import Any, ClassVar, Protocol

from jax import Array
from jaxtyping import Float

from cuetrack_jax.core.corners import Corners


class Geometry(Protocol):
    """Any number of objects, as a NamedTuple with one array for each number of a row."""

    @property
    def is_proper(self) -> Array:
        """False for what is empty, inverted or not finite."""

    @property
    def bounds(self) -> Corners:
        """The extent along the first two axes: objects whose bounds are apart do not overlap."""

    def stack(self) -> Float[Array, "... K"]:
        """As rows."""


class Shape(Protocol):
    """A frozen dataclass. A row has K numbers, and a track's filter C components."""

    name: ClassVar[str]

    @property
    def columns(self) -> int:
        """K."""

    @property
    def components(self) -> int:
        """C."""

    def split(self, rows: Float[Array, "... K"]) -> Any:
        """The rows' `Geometry`."""

    def geometry(self, mean: Float[Array, "C ..."]) -> Any:
        """The `Geometry` that a filter's components stand for."""

    def overlap(self, a: Any, b: Any) -> Array:
        """Of two geometries, element by element, in 0..1."""
