"""Pictures with their labels, from which nothing wrong can be learnt.

A trainer takes whatever has no label for background. So an object whose row is left out is painted
over, apart from where it overlaps one that is kept.
"""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from cuetrack_jax.errors import InputError
from cuetrack_jax.export.files import Footage
from cuetrack_jax.io.oriented import upright
from cuetrack_jax.table import Table

GREY = 114  # what detectors pad their input with
_MARGIN = 0.1  # of a left-out box's size, on each side: such boxes are the least exact
_QUALITY = 95


@dataclasses.dataclass(frozen=True)
class Labels:
    """What a data set is written from. Classes are numbered from 0, as in the `class_names`."""

    footage: Footage
    kept: Table
    left_out: Table
    ignored: Table  # ground truth's rows that are not scored
    every: int  # only each Nth frame is wanted
    advance: Callable[[int], None]  # is told of the frames that were read

    def frames_of(self, table: Table) -> list[int]:
        return np.unique(table.frames[(table.frames - 1) % self.every == 0]).tolist()

    def images(self, frames: Sequence[int] | None) -> Iterator[tuple[int, np.ndarray]]:
        """The RGB bytes of these frames, or of all."""
        wanted, last = set(frames or ()), 0
        with contextlib.closing(self.footage.pictures.read()) as pictures:
            for picture in pictures:
                last = picture.number
                if frames is None or last in wanted:
                    if picture.size != self.footage.size:
                        raise self._error(f"changes its size in frame {last}; export each part")
                    yield last, picture.image
                self.advance(1)
                if frames and last >= frames[-1]:
                    return
        if last < (needed := frames[-1] if frames else self.kept.frames.max()):
            raise self._error(f"ends with frame {last}, but the tracks reach {needed}")

    def painted(
        self, frames: Sequence[int] | None, hidden: Table
    ) -> Iterator[tuple[int, np.ndarray]]:
        """The same images, with the `hidden` objects grey."""
        hiding = np.unique(hidden.frames)
        rows = zip(hidden.by_frame(hiding), self.kept.by_frame(hiding), strict=True)
        by_frame = dict(zip(hiding.tolist(), rows, strict=True))
        for frame, image in self.images(frames):
            yield frame, _paint_over(image, *by_frame[frame]) if frame in by_frame else image

    def _error(self, complaint: str) -> InputError:
        return InputError(f"{self.footage.pictures.name}: {complaint}")


def clipped(table: Table, size: tuple[int, int]) -> np.ndarray:
    """[N, 4] the upright boxes, cut to the picture."""
    return upright(table).boxes.clip(0, np.tile(size, 2))


def window(box: np.ndarray) -> tuple[slice, slice]:
    """The rows and columns of the pixels that a box touches."""
    (left, top), (right, bottom) = np.floor(box[:2].clip(0)), np.ceil(box[2:].clip(0))
    return slice(int(top), int(bottom)), slice(int(left), int(right))


def save_image(path: Path, image: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(image).save(path, quality=_QUALITY)


def _paint_over(image: np.ndarray, hidden: Table, kept: Table) -> np.ndarray:
    painted, boxes = image.copy(), upright(hidden).boxes
    margins = _MARGIN * (boxes[:, 2:] - boxes[:, :2])
    for box in boxes + np.c_[-margins, margins]:
        painted[window(box)] = GREY
    for box in upright(kept).boxes:
        painted[window(box)] = image[window(box)]
    return painted
