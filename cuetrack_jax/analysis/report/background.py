"""What a command knows of a recording beyond its rows, and the site file that the page writes."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cuetrack_jax.analysis.counter import MARGIN
from cuetrack_jax.analysis.plans import CameraPlan
from cuetrack_jax.errors import printable
from cuetrack_jax.io.observed import Observed
from cuetrack_jax.io.reading import Hints
from cuetrack_jax.io.site import Camera
from cuetrack_jax.table import Table


@dataclasses.dataclass(frozen=True)
class Background:
    about: str = ""  # a line under the title: the tracker, data and split, say
    has_overview: bool = False  # in the folder above, to link back to
    path: Path | None = None  # of the tracks' file, into whose text the page saves edits
    hints: Hints = dataclasses.field(default_factory=Hints)  # with which it was read
    is_size_known: bool = False  # the picture's size was given or stored, not taken from the video
    reading_options: Sequence[str] = ()  # with which `count` reads that file as the report did
    observed: Observed | None = None
    every: int | None = None  # seconds in an interval of the totals
    also_blurred: Sequence[Table] = ()  # with the rows that are not shown
    only_classes: Sequence[str] = ()  # the names of the shown classes, if others were left out
    camera: str = ""  # its name in the site file
    entry: Camera = dataclasses.field(default_factory=Camera)  # for its classes and ignored regions
    # The site's entries by camera, as from `site_entry`, which the page's site file keeps.
    site: Mapping[str, dict[str, Any]] = dataclasses.field(default_factory=dict)


def site_entry(plan: CameraPlan) -> dict[str, Any]:
    """What a site file would say of a camera that is counted so, without the defaults."""
    point, margin, ground = (plan.counting[name] for name in ("point", "margin", "ground"))
    entry = {
        "classes": plan.camera.classes,
        "point": point != "foot" and point,
        "time_zone": plan.camera.time_zone,
        "frame_size": plan.camera.frame_size,
        "ground": ground
        and np.c_[ground.pixels, ground.positions(ground.pixels).round(6) + 0].tolist(),
        "ignore": plan.camera.ignore,
        **{
            f"{kind}s": {
                printable(place.name): place.points.tolist()
                for place in plan.places
                if place.kind == kind
            }
            for kind in ("line", "zone")
        },
    }
    given = {name: value for name, value in entry.items() if value}
    return given if margin == MARGIN else {"margin": margin, **given}


def counting_options(entry: Mapping[str, Any]) -> list[str]:
    """The words that give `count` an entry's point, margin and ground."""
    words = [
        word
        for name in ("point", "margin")
        if name in entry
        for word in (f"--{name}", str(entry[name]))
    ]
    pairs = ["{:.10g},{:.10g}={:.12g},{:.12g}".format(*row) for row in entry.get("ground", ())]
    return [*words, *["--ground"] * bool(pairs), *pairs]
