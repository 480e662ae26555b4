"""The options that say what a file of boxes leaves open."""

import dataclasses

from cuetrack_jax.io.reading import BoxFormat, Hints, make_hints


@dataclasses.dataclass(frozen=True, kw_only=True)
class FileOptions:
    box_format: BoxFormat | None = None
    """What a box's four numbers are in a file whose headings do not say. Default: xywh."""
    frame_size: str | None = None
    """WIDTHxHEIGHT in pixels, for files without frames whose boxes are shares of the picture."""

    @property
    def hints(self) -> Hints:
        return make_hints(self.box_format, self.frame_size)
