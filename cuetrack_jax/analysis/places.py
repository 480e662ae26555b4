"""Named lines and zones in the picture, and where paths cross them."""

import collections
from collections.abc import Iterable, Sequence

import numpy as np
import shapely
from numpy.typing import ArrayLike

from cuetrack_jax.analysis.paths import Paths
from cuetrack_jax.errors import InputError


class Place:
    """`points` are pixels, as pairs or as one flat list."""

    kind: str
    events: tuple[str, str]  # for a crossing of +1 and of -1
    _form: str
    _geometry: shapely.Geometry

    def __init__(self, name: str, points: ArrayLike) -> None:
        self.name = name
        try:
            self.points = np.array(points, np.float64).reshape(-1, 2)
        except (TypeError, ValueError):
            raise self._error(f"write it as {self._form}") from None
        if not np.isfinite(self.points).all():
            raise self._error("has a coordinate that is not finite")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r}, {self.points.tolist()})"

    @classmethod
    def parse(cls, text: str) -> "Place":
        name, _, numbers = text.rpartition("=")
        if not name.strip():
            raise InputError(f"`{cls.kind}` {text!r} has no name; write it as {cls._form}")
        return cls(name, numbers.split(","))

    def crossings(self, paths: Paths) -> np.ndarray:
        """For each point, +1 or -1 if the step to it crossed, and otherwise 0."""
        raise NotImplementedError

    def are_clear(self, points: np.ndarray, margins: np.ndarray) -> np.ndarray:
        """Whether each point is past doubt, so that the crossings before it stand."""
        raise NotImplementedError

    def _are_near(self, points: np.ndarray, margins: np.ndarray, among: np.ndarray) -> np.ndarray:
        # Shapely makes an object of each point, so it is asked only about the likely ones.
        outside = np.maximum(self.points.min(axis=0) - points, points - self.points.max(axis=0))
        near = among & (outside[:, 0] < margins) & (outside[:, 1] < margins)
        near[near] = shapely.dwithin(self._geometry, shapely.points(points[near]), margins[near])
        return near

    def _error(self, complaint: str) -> InputError:
        return InputError(f"{self.kind} {self.name!r}: {complaint}")


class Line(Place):
    """Forward is from the left to the right of somebody walking from its first point to its
    second, as seen in the picture."""

    kind, events, _form = "line", ("forward", "backward"), "NAME=x1,y1,x2,y2"

    def __init__(self, name: str, points: ArrayLike) -> None:
        super().__init__(name, points)
        if len(self.points) != 2:
            raise self._error(f"needs two points; write it as {self._form}")
        self._geometry = shapely.LineString(self.points)
        if not self._geometry.length:
            raise self._error("has no length; its two points are the same")

    @property
    def forward(self) -> np.ndarray:
        """The unit vector across it. The picture's y points down."""
        x, y = self.points[1] - self.points[0]
        return np.array([-y, x]) / self._geometry.length

    def crossings(self, paths: Paths) -> np.ndarray:
        on_the_right = (self._distances(paths.points) > 0).astype(np.int8)
        crossings = np.where(paths.starts, 0, np.diff(on_the_right, prepend=0))
        rows = np.flatnonzero(crossings)
        steps = shapely.linestrings(np.stack([paths.points[rows - 1], paths.points[rows]], axis=1))
        # With a tolerance, for a step that ends exactly on a slanted line.
        crossings[rows] *= shapely.dwithin(self._geometry, steps, 1e-6)
        return crossings

    def are_clear(self, points: np.ndarray, margins: np.ndarray) -> np.ndarray:
        return ~self._are_near(points, margins, np.abs(self._distances(points)) < margins)

    def lies_ahead(self, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Whether each straight way, which stays on one side, would cross if it went on as far."""
        one_side = (self._distances(starts) > 0) == (self._distances(ends) > 0)
        onward = shapely.linestrings(np.stack([ends, 2 * ends - starts], axis=1))
        return one_side & shapely.intersects(self._geometry, onward)

    def _distances(self, points: np.ndarray) -> np.ndarray:
        """From the line without its ends; positive to its right."""
        return ((points - self.points[0]) * self.forward).sum(axis=1)


class Zone(Place):
    """A polygon, with its edge."""

    kind, events, _form = "zone", ("enter", "exit"), "NAME=x1,y1,x2,y2,x3,y3,..."

    def __init__(self, name: str, points: ArrayLike) -> None:
        super().__init__(name, points)
        if len(self.points) < 3:
            raise self._error(f"has no area; give three corners or more, as {self._form}")
        self._geometry = shapely.Polygon(self.points)
        if self._geometry.convex_hull.area <= 1e-9 * self._geometry.length**2:
            raise self._error("has no area; its corners lie on one line")
        if not self._geometry.is_valid:
            raise self._error("its edges cross; give the corners in order around it")
        shapely.prepare(self._geometry)

    def contains(self, points: np.ndarray) -> np.ndarray:
        return shapely.intersects_xy(self._geometry, points)

    def crossings(self, paths: Paths) -> np.ndarray:
        """A path that begins inside has entered."""
        inside = self.contains(paths.points).astype(np.int8)
        return np.where(paths.starts, inside, np.diff(inside, prepend=0))

    def are_clear(self, points: np.ndarray, margins: np.ndarray) -> np.ndarray:
        """The margin lies only outside, or nobody could enter a narrow zone."""
        return ~self._are_near(points, margins, ~self.contains(points))


def parse_places(lines: Iterable[str], zones: Iterable[str]) -> list[Place]:
    return [*map(Line.parse, lines), *map(Zone.parse, zones)]


def check_places(places: Sequence[Place], frame_size: tuple[int, int] | None) -> None:
    """Without the picture's size, only its left and upper edges are known."""
    for name, uses in collections.Counter(place.name for place in places).items():
        if uses > 1:
            raise InputError(f"{uses} lines or zones are called {name!r}; give each its own name")
    for place in places:
        check_in_picture(place.points, frame_size, f"{place.kind} {place.name!r}")
        if place.points.max() <= 1:
            raise place._error("its coordinates look like shares of the picture; give pixels")


def check_in_picture(points: np.ndarray, frame_size: tuple[int, int] | None, what: str) -> None:
    for x, y in points[((points < 0) | (points > (frame_size or np.inf))).any(axis=1)]:
        extent = "is {} x {} pixels".format(*frame_size) if frame_size else "begins at 0,0"
        raise InputError(f"{what}: the point {x:g},{y:g} is outside the picture, which {extent}")
