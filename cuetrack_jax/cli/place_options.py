"""The options that say what to count, for every command that counts."""

import dataclasses
import itertools
from typing import Annotated, Any

import tyro

from cuetrack_jax.analysis.counter import MARGIN
from cuetrack_jax.analysis.counts import Counts
from cuetrack_jax.analysis.ground import Ground
from cuetrack_jax.analysis.paths import PointName
from cuetrack_jax.analysis.places import Place, parse_places
from cuetrack_jax.errors import printable

_Texts = tyro.conf.UseAppendAction[tuple[tuple[str, ...], ...]]


def _shown_as(form: str) -> Any:
    return tyro.conf.arg(metavar=f"{form} [...]", help_behavior_hint="(repeatable)")


@dataclasses.dataclass(frozen=True, kw_only=True)
class PlaceOptions:
    line: Annotated[_Texts, _shown_as("NAME=x1,y1,x2,y2")] = ()
    """Count crossings. Forward is from left to right, walking from the first point to the next."""
    zone: Annotated[_Texts, _shown_as("NAME=x1,y1,x2,y2,x3,y3,...")] = ()
    """Count a polygon's entries and exits, and the time spent in it."""
    point: PointName = "foot"
    """The point that counts: the middle of a box's lower edge, or its centre."""
    margin: float = MARGIN
    """How far past a line or out of a zone the point must get, as a share of its box's size."""
    ground: Annotated[_Texts, _shown_as("x,y=X,Y")] = ()
    """Four or more pixels with their places on the ground, for positions and speeds in metres."""

    @property
    def places(self) -> list[Place]:
        return parse_places(itertools.chain(*self.line), itertools.chain(*self.zone))

    @property
    def counting(self) -> dict[str, Any]:
        """The keywords of `Counter`."""
        ground = Ground.parse(itertools.chain(*self.ground)) if self.ground else None
        return {"point": self.point, "margin": self.margin, "ground": ground}


def print_counts(counts: Counts) -> None:
    """A line for each place, with one for each class under it if there are several."""
    for place in counts.places:
        classes = counts.by_class(place.name)
        print(printable(f"{place.name}: {_figures(counts, place)}"))
        for name, own in classes.items() if len(classes) > 1 else ():
            print(printable(f"  {name or 'no class'}: {_figures(own, place)}"))


def _figures(counts: Counts, place: Place) -> str:
    return ", ".join(f"{name} {text}" for name, text in counts.describe(place.name).items())
