"""The options that say what a file of boxes leaves open."""

import dataclasses
import re

from cuetrack_jax.errors import InputError
from cuetrack_jax.io.reading import BoxFormat, Hints


@dataclasses.dataclass(frozen=True, kw_only=True)
class FileOptions:
    box_format: BoxFormat | None = None
    """What a box's four numbers are in a file whose headings do not say. Default: xywh."""
    frame_size: str | None = None
    """WIDTHxHEIGHT in pixels, for files without frames whose boxes are shares of the picture."""

    @property
    def hints(self) -> Hints:
        if self.frame_size is None:
            return Hints(self.box_format)
        if not (match := re.fullmatch(r"([1-9]\d*)x([1-9]\d*)", self.frame_size.lower())):
            raise InputError(f"--frame-size is {self.frame_size!r}; write it as 1920x1080")
        return Hints(self.box_format, (int(match[1]), int(match[2])))
