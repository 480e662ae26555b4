"""What is counted in each camera's picture, from a site file and from options."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from cuetrack_jax.analysis.counter import MARGIN
from cuetrack_jax.analysis.counts import Counts
from cuetrack_jax.analysis.ground import Ground
from cuetrack_jax.analysis.paths import PointName, points_of
from cuetrack_jax.analysis.places import Line, Place, Zone, check_places
from cuetrack_jax.errors import InputError
from cuetrack_jax.io.site import Camera, Site
from cuetrack_jax.table import Table


class CameraPlan(NamedTuple):
    places: tuple[Place, ...]
    counting: dict[str, Any]  # the keywords `point`, `margin` and `ground` of `Counter`
    camera: Camera  # the site's entry, for its classes, regions to ignore and time zone

    def without_ignored(self, tracks: Table) -> Table:
        """Leaves out the rows whose centre lies in a region to ignore."""
        if not self.camera.ignore:
            return tracks
        return tracks[~self.camera.ignores(points_of(tracks, "centre"))]

    def of_its_classes(self, counts: Counts) -> Counts:
        """Events are chosen, not rows, since a track's class is its last."""
        if not (wanted := set(map(class_key, self.camera.classes))):
            return counts
        return dataclasses.replace(
            counts,
            events=[one for one in counts.events if class_key(one.class_name) in wanted],
            movements=[one for one in counts.movements if class_key(one.class_name) in wanted],
        )


def class_key(name: object) -> str:
    """A class's name or number, as a site's classes are compared."""
    return str(name).casefold()


@dataclasses.dataclass(frozen=True)
class Plan:
    """`places` are counted in every camera, beside its own. The other settings replace its own."""

    site: Site | None = None
    places: tuple[Place, ...] = ()
    point: PointName | None = None
    margin: float | None = None
    ground: Ground | None = None

    def __post_init__(self) -> None:
        """Finds a mistake in any camera's entry before the first file is read."""
        check_places(self.places, None)
        if self.site is None:
            return
        for name in self.site.cameras:
            try:
                check_places(self.for_camera(name).places, None)
            except InputError as error:
                cause = str(error).replace("`ground`", "its ground")
                raise InputError(f"{self.site.path}: camera {name!r}: {cause}") from None

    def for_camera(
        self, *names: str, alone: bool = False, size: tuple[int, int] | None = None
    ) -> CameraPlan:
        """For pictures of this `size`. See `Site.find` for the other arguments."""
        if self.site and not self.places:
            camera = self.site.camera(*names, alone=alone)
        else:
            camera = (self.site and self.site.find(*names, alone=alone)) or Camera()
        camera = camera.at_size(size)
        places = (
            *(Line(name, points) for name, points in camera.lines.items()),
            *(Zone(name, points) for name, points in camera.zones.items()),
            *self.places,
        )
        ground = self.ground
        if camera.ground and not ground:
            ground = Ground(*np.hsplit(np.array(camera.ground), 2))
        margin = next(one for one in (self.margin, camera.margin, MARGIN) if one is not None)
        point = self.point or camera.point or "foot"
        return CameraPlan(places, {"point": point, "margin": margin, "ground": ground}, camera)
