"""The site file: each camera's lines, zones, ground points, classes and regions to ignore."""

import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pydantic
import shapely

from cuetrack_jax.errors import InputError, reject_unknown
from cuetrack_jax.io.files import read_toml
from cuetrack_jax.io.observed import find_zone, first_complaint

VERSION = 1
ANY_CAMERA = "*"

_Number = Annotated[float, pydantic.Field(strict=True, allow_inf_nan=False)]
_Point = tuple[_Number, _Number]
_Polygon = Annotated[tuple[_Point, ...], pydantic.Field(min_length=3)]


@dataclasses.dataclass(frozen=True)
class Camera:
    """What is counted in one camera's picture. Points are pixels."""

    lines: dict[str, tuple[_Point, _Point]] = dataclasses.field(default_factory=dict)
    zones: dict[str, _Polygon] = dataclasses.field(default_factory=dict)
    ground: tuple[tuple[_Number, _Number, _Number, _Number], ...] = ()  # x, y, then metres
    classes: tuple[str | pydantic.NonNegativeInt, ...] = ()  # by name or number; none means all
    ignore: tuple[_Polygon, ...] = ()
    point: Literal["foot", "centre"] | None = None
    margin: Annotated[_Number, pydantic.Field(ge=0)] | None = None
    time_zone: str | None = None
    frame_size: tuple[pydantic.PositiveInt, pydantic.PositiveInt] | None = None  # of those pixels

    def at_size(self, size: tuple[int, int] | None) -> "Camera":
        """For the same view at another width and height, if both sizes are known."""
        if not (size and self.frame_size) or size == self.frame_size:
            return self
        factors = np.r_[np.divide(size, self.frame_size), 1, 1]  # Metres stay.

        def scaled(points: Any) -> Any:
            return tuple(tuple((point * factors[: len(point)]).tolist()) for point in points)

        return dataclasses.replace(
            self,
            lines={name: scaled(points) for name, points in self.lines.items()},
            zones={name: scaled(points) for name, points in self.zones.items()},
            ground=scaled(self.ground),
            ignore=tuple(map(scaled, self.ignore)),
            frame_size=size,
        )

    def ignores(self, points: np.ndarray) -> np.ndarray:
        """[N]: whether each of the points [N, 2] lies in a region to ignore."""
        ignored = np.zeros(len(points), bool)
        for corners in self.ignore:
            ignored |= shapely.intersects_xy(shapely.Polygon(corners), points)
        return ignored


@dataclasses.dataclass(frozen=True)
class Site:
    path: Path
    cameras: Mapping[str, Camera]

    def find(self, *names: str, alone: bool = False) -> Camera | None:
        """The entry of the first of `names` that has one, or else that of any camera, `"*"`.

        A camera's name depends on the folder that a command was given, so `north/a` also finds
        the entry `a`, and `a` the entry `north/a` if no other ends so. A camera that is `alone`
        in its run takes a site's only entry, whatever that is called.
        """
        for name in names:
            if name in self.cameras:
                return self.cameras[name]
        for name in names:
            alike = [
                camera
                for key, camera in self.cameras.items()
                if key.endswith(f"/{name}") or name.endswith(f"/{key}")
            ]
            if len(alike) == 1:
                return alike[0]
        if alone and len(self.cameras) == 1:
            return next(iter(self.cameras.values()))
        return self.cameras.get(ANY_CAMERA)

    def camera(self, *names: str, alone: bool = False) -> Camera:
        """As `find`, for a camera that must have an entry."""
        if (camera := self.find(*names, alone=alone)) is None:
            known = ", ".join(map(repr, self.cameras))
            raise InputError(f"{self.path}: has no camera {names[-1]!r}; it has {known}")
        return camera


def read_site(path: str | os.PathLike) -> Site:
    path = Path(path)
    content = read_toml(path)
    try:
        if (version := content.pop("version", VERSION)) != VERSION:
            raise InputError(f"has version {version!r}; this release reads the number {VERSION}")
        reject_unknown(content, ["cameras", "time_zone"], "the key")
        if not isinstance(entries := content.pop("cameras", None), dict) or not entries:
            raise InputError("has no camera; begin each with a line such as [cameras.north]")
        return Site(path, {name: _camera(name, own, content) for name, own in entries.items()})
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _camera(name: str, entry: Any, shared: dict[str, Any]) -> Camera:
    try:
        if not isinstance(entry, dict):
            raise InputError(f"is not a table; begin it with the line [cameras.{name}]")
        reject_unknown(entry, [field.name for field in dataclasses.fields(Camera)], "the key")
        camera = _CAMERA.validate_python(shared | entry)
        if camera.time_zone:
            find_zone(camera.time_zone)
        if not all(shapely.Polygon(corners).is_valid for corners in camera.ignore):
            raise InputError("a region to ignore has no area, or edges that cross")
    except pydantic.ValidationError as error:
        form = "; write points as [[x, y], [x, y]]" * (error.errors()[0]["loc"][0] in _DRAWN)
        raise InputError(f"camera {name!r}: {first_complaint(error)}{form}") from None
    except InputError as error:
        raise InputError(f"camera {name!r}: {error}") from None
    return camera


_CAMERA = pydantic.TypeAdapter(Camera)
_DRAWN = ("lines", "zones")
