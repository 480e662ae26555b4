"""The options that say what a file of detections or tracks leaves open."""

import dataclasses
from typing import Literal

from cuetrack_jax.io.reading import BoxFormat, Hints, make_hints
from cuetrack_jax.io.shapes import ShapeName


@dataclasses.dataclass(frozen=True, kw_only=True)
class TableOptions:
    box_format: BoxFormat | None = None
    """What a box's four numbers are in a file whose headings do not say. Default: xywh."""
    frame_size: str | None = None
    """WIDTHxHEIGHT of the pictures in which a file's boxes were found, if nothing else tells."""
    shape: ShapeName | None = None
    """What a row is in a file whose headings do not say: frame, id, this shape's numbers, score."""
    point_size: float | None = None
    """For points: the size of an object, such as a fish's length, in the points' own unit."""
    first_frame: Literal[0, 1] | None = None
    """What a file of detections or tracks calls the first frame. Default: 1, unless it shows 0."""

    @property
    def hints(self) -> Hints:
        return make_hints(self.box_format, self.frame_size, self.shape, self.first_frame)
