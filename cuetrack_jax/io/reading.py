"""What all readers of tables share: hints about a file, and messages that name its rows."""

import dataclasses
import re
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from cuetrack_jax.errors import InputError, reject_unknown
from cuetrack_jax.io.shapes import shape_name
from cuetrack_jax.limits import MAX_FRAMES

BoxFormat = Literal["xywh", "xyxy", "cxcywh"]

_LARGEST_SHARE = 1.5  # of the picture; a box may reach a little outside
_NUMBERED = re.compile(r"(.*?)(\d+)")


class UnclearBoxesError(InputError):
    """A file's boxes may be corners or sizes."""


class Hints(NamedTuple):
    """What a file may leave unsaid."""

    box_format: BoxFormat | None = None
    frame_size: tuple[int, int] | None = None  # width and height, for boxes given as shares
    name: str | None = None  # of the video, to choose among several
    images: tuple[str, ...] = ()  # the stem of each frame's image
    shape: str | None = None  # a `ShapeName`
    first_frame: int | None = None  # 0 or 1: what the file calls the footage's first frame


def make_hints(
    box_format: BoxFormat | None,
    frame_size: tuple[int, int] | str | None,
    shape: Any = None,
    first_frame: int | None = None,
) -> Hints:
    """From a user's options. The size may be written as 1920x1080, and the shape be a `Shape`."""
    reject_unknown(filter(None, [box_format]), get_args(BoxFormat), "`box_format`")
    if first_frame not in (None, 0, 1):
        raise InputError(f"`first_frame` is {first_frame!r}; frames count from 0 or 1")
    if isinstance(frame_size, str):
        if not (match := re.fullmatch(r"([1-9]\d*)x([1-9]\d*)", frame_size.lower())):
            raise InputError(f"`frame_size` is {frame_size!r}; write it as 1920x1080")
        frame_size = int(match[1]), int(match[2])
    name = None if shape is None else shape_name(shape_name(shape))
    return Hints(box_format, frame_size, shape=name, first_frame=first_frame)


@dataclasses.dataclass(frozen=True)
class Origin:
    """Where each of N rows came from, and what their source shows of how it counts frames."""

    name: str
    places: np.ndarray  # [N] numbers from 1, or files
    unit: str
    has_frame_0: bool = False  # though perhaps without a row
    suggests_0: bool = False  # a heading calls the frames indices

    def require(self, holds: np.ndarray, complaint: str) -> None:
        """Raises for the first row where `holds` [N] is false."""
        if not holds.all():
            raise self.error(int(np.argmin(holds)), complaint)

    def error(self, row: int, complaint: str) -> InputError:
        return InputError(f"{self.name}, {self.unit} {self.places[row]}: {complaint}")

    def whole(self, values: np.ndarray, what: str) -> np.ndarray:
        whole = (np.abs(values) <= 2**53) & (values == np.floor(values))
        self.require(whole, f"the {what} is not a whole number")
        return values.astype(np.int64)

    def of(self, rows: np.ndarray) -> "Origin":
        return dataclasses.replace(self, places=self.places[rows])


def to_corners(numbers: np.ndarray, box_format: BoxFormat | None, where: str) -> np.ndarray:
    """[N, 4] numbers as x1, y1, x2, y2. Without a format they are xywh, unless evidently not."""
    first, second = numbers[:, :2], numbers[:, 2:]
    if box_format is None and _look_like_corners(numbers):
        raise UnclearBoxesError(
            f"{where}: the boxes look like x1, y1, x2, y2, not left, top, width, height; "
            "say which they are with `box_format` xyxy or xywh"
        )
    if box_format == "xyxy":
        return numbers
    if box_format == "cxcywh":
        return np.hstack([first - second / 2, first + second / 2])
    return np.hstack([first, first + second])


def _look_like_corners(numbers: np.ndarray) -> bool:
    """A far corner lies beyond the near one and moves with it. A size does neither."""
    numbers = numbers[np.isfinite(numbers).all(axis=1)]
    near, far = numbers[:, :2], numbers[:, 2:]
    if len(numbers) < 5 or (far >= near).all(axis=1).mean() < 0.98:
        return False
    near, far = near - near[0], far - far[0]  # so that a constant has no spread at all
    covariance = ((near - near.mean(axis=0)) * far).mean(axis=0)
    return bool((covariance > 0.4 * near.std(axis=0) * far.std(axis=0)).any())


def are_shares(boxes: np.ndarray) -> bool:
    """Whether coordinates are shares of the picture rather than pixels."""
    return bool(0 < np.nanmax(np.abs(boxes), initial=0) <= _LARGEST_SHARE)


def in_pixels(boxes: np.ndarray, hints: Hints) -> np.ndarray:
    """Of upright boxes, or points in a plane."""
    if not (hints.frame_size and are_shares(boxes)):
        return boxes
    return boxes * np.tile(hints.frame_size, boxes.shape[1] // 2)


def frames_of_files(files: Sequence[str], hints: Hints, where: str) -> np.ndarray:
    """For distinct file names: each one's place among the images, its number, or else its rank."""
    from natsort import index_natsorted

    paths = [PurePosixPath(file.replace("\\", "/")) for file in files]
    paths = [p.with_suffix("") if re.fullmatch(r"\.[A-Za-z]{3,4}", p.suffix) else p for p in paths]
    places = {stem: place for place, stem in enumerate(hints.images, start=1)}
    if len({path.name for path in paths} & places.keys()) == len(paths):
        return np.array([places[path.name] for path in paths], np.int64)
    numbered = [match for path in paths if (match := _NUMBERED.fullmatch(str(path)))]
    prefixes = sorted({match[1] for match in numbered})
    numbers = [int(match[2]) for match in numbered]
    if len(numbered) == len(paths) and len(prefixes) == 1 and max(numbers) <= MAX_FRAMES:
        return np.array(numbers, np.int64)
    if len(numbered) == len(paths) >= 2 * len(prefixes) > 2 and min(numbers) <= 1 < max(numbers):
        raise several_videos_error(where, prefixes)
    return np.argsort(index_natsorted(paths)) + 1


def not_a_number(cell: object, place: str) -> str:
    grouped = re.fullmatch(r"\s*-?\d{1,3}(?:[,.'\s]\d{3})+(?:[,.]\d+)?\s*", str(cell))
    hint = " (save the file without thousands separators)" if grouped else ""
    return f"{str(cell)[:40]!r} {place} is not a number{hint}"


def several_videos_error(where: str, videos: Sequence[object]) -> InputError:
    named = ", ".join(repr(str(video)) for video in videos[:2])
    return InputError(f"{where}: holds {len(videos)} videos, such as {named}; give each its own")
