"""The options that say what to count, for every command that counts."""

import collections
import dataclasses
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import tyro

from cuetrack_jax.analysis.counter import MARGIN
from cuetrack_jax.analysis.counts import Counts, describe
from cuetrack_jax.analysis.ground import Ground
from cuetrack_jax.analysis.intervals import parse_every
from cuetrack_jax.analysis.paths import PointName
from cuetrack_jax.analysis.places import Place, parse_places
from cuetrack_jax.analysis.plans import Plan
from cuetrack_jax.errors import printable
from cuetrack_jax.io.site import read_site

_Texts = tyro.conf.UseAppendAction[tuple[tuple[str, ...], ...]]


def _shown_as(form: str) -> Any:
    return tyro.conf.arg(metavar=f"{form} [...]", help_behavior_hint="(repeatable)")


@dataclasses.dataclass(frozen=True, kw_only=True)
class PlaceOptions:
    line: Annotated[_Texts, _shown_as("NAME=x1,y1,x2,y2")] = ()
    """Count crossings. Forward is from your left to your right as you walk along the points."""
    zone: Annotated[_Texts, _shown_as("NAME=x1,y1,x2,y2,x3,y3,...")] = ()
    """Count a polygon's entries and exits, and the time spent in it."""
    point: PointName | None = None
    """The point that counts: foot, the middle of a box's lower edge (default), or its centre."""
    margin: float | None = None
    """How far past a line or out of a zone the point must get, in box sizes. Default: 0.25."""
    ground: Annotated[_Texts, _shown_as("x,y=X,Y")] = ()
    """Four or more pixels with their places on the ground, for positions and speeds in metres."""

    @property
    def places(self) -> list[Place]:
        return parse_places(itertools.chain(*self.line), itertools.chain(*self.zone))

    @property
    def counting(self) -> dict[str, Any]:
        """The keywords of `Counter`."""
        ground = Ground.parse(itertools.chain(*self.ground)) if self.ground else None
        margin = MARGIN if self.margin is None else self.margin
        return {"point": self.point or "foot", "margin": margin, "ground": ground}


@dataclasses.dataclass(frozen=True, kw_only=True)
class SiteOptions(PlaceOptions):
    site: Path | None = None
    """A TOML file with each camera's lines, zones, ground points, classes and ignored regions."""
    every: str | None = None
    """The length of the intervals, which are aligned to the clock: 30s, 15min, 1h, 1d."""

    @property
    def plan(self) -> Plan:
        site = read_site(self.site) if self.site else None
        return Plan(site, tuple(self.places), self.point, self.margin, self.counting["ground"])

    @property
    def interval(self) -> int | None:
        """`every` in seconds."""
        return None if self.every is None else parse_every(self.every)


def print_counts(*recordings: Counts, indent: str = "") -> None:
    """A line for each place, with one for each class under it if there are several."""
    for place in recordings[0].places:
        print(printable(f"{indent}{place.name}: {_figures(recordings, place)}"))
        classes = collections.defaultdict(list)
        for counts in recordings:
            for name, own in counts.by_class(place.name).items():
                classes[name or ""].append(own)
        for name in sorted(classes) if len(classes) > 1 else ():
            print(printable(f"{indent}  {name or 'no class'}: {_figures(classes[name], place)}"))


def _figures(recordings: Sequence[Counts], place: Place) -> str:
    return ", ".join(f"{name} {text}" for name, text in describe(recordings, place.name).items())
