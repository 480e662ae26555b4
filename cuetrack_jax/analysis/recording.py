"""A file of tracks with what is known of its footage: times, size and perhaps pictures."""

import contextlib
import dataclasses
import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cuetrack_jax.analysis.paths import far_corners
from cuetrack_jax.analysis.places import Place, check_places
from cuetrack_jax.analysis.timing import frame_rate, with_times
from cuetrack_jax.errors import InputError
from cuetrack_jax.io.masks import mask_size
from cuetrack_jax.io.pictures import PictureReader
from cuetrack_jax.io.reading import BoxFormat, Hints, are_shares, make_hints
from cuetrack_jax.io.sequences import open_sequence
from cuetrack_jax.io.shapes import shape_name
from cuetrack_jax.io.tables import open_tracks
from cuetrack_jax.pipeline.sources import no_pictures_error, open_source
from cuetrack_jax.recording import check_fps
from cuetrack_jax.table import Table

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class TrackedRecording:
    name: str
    tracks: Table
    fps: float
    frame_size: tuple[int, int] | None = None
    pictures: PictureReader | None = None
    length: int | None = None  # frames of footage, if known

    def check(self, places: Sequence[Place]) -> None:
        check_reach([self.tracks], places, self.frame_size)


def check_reach(
    parts: Sequence[Table], places: Sequence[Place], size: tuple[int, int] | None
) -> None:
    """Where the picture's size is unknown, the tracks' reach gives a hint of it."""
    check_places(places, size)
    if size or not any(map(len, parts)):
        return
    reach = np.max([far_corners(part).max(axis=0) for part in parts if len(part)], axis=0)
    for place in places:
        if (place.points.min(axis=0) > reach).any():
            message = "%s %r lies beyond all boxes, which end at %.0f,%.0f; see `frame_size`"
            logger.warning(message, place.kind, place.name, *reach)


def open_recording(
    path: str | os.PathLike,
    video: str | os.PathLike | None = None,
    *,
    fps: float | None = None,
    box_format: BoxFormat | None = None,
    frame_size: tuple[int, int] | str | None = None,
    shape: Any = None,
    first_frame: int | None = None,
    truth_path: Path | None = None,
) -> TrackedRecording:
    """The rate is `fps`, or else that of the file's own times, its sequence or the video.

    `video` is a video file, a folder of images or a sequence folder. The sequence is the one whose
    `gt/` holds the file, or the file at `truth_path`.
    """
    path, hints = Path(path), make_hints(box_format, frame_size, shape, first_frame)
    if fps is not None:
        check_fps(fps)
    sequence = sequence_of(truth_path or path)
    pictures = _open_pictures(Path(video), fps) if video else None
    size = hints.frame_size or (picture_size(pictures) if pictures else None)
    size = size or (sequence.frame_size if sequence else None)
    length = pictures.length if pictures else sequence.frames if sequence else None
    tracks = read_shown(path, hints._replace(frame_size=size), length)
    size = hints.frame_size or mask_size(tracks) or size
    if fps is None:
        footage = sequence or pictures
        rate = frame_rate(tracks, footage.fps if footage else None, path)
    else:
        rate, tracks = fps, tracks.replace(times=np.nan)
    name = path.resolve().name if path.is_dir() else path.name
    return TrackedRecording(name, with_times(tracks, rate), rate, size, pictures, length)


def sequence_of(path: Path) -> Any:
    """The sequence whose `gt/` holds the file, if there is one."""
    folder = path.absolute().parent
    in_sequence = folder.name == "gt" and (folder.parent / "seqinfo.ini").exists()
    return open_sequence(folder.parent) if in_sequence else None


def read_shown(
    path: Path, hints: Hints, length: int | None = None, *, every_row: bool = False
) -> Table:
    """The tracks to be counted or shown, in pixels. `length` is the footage's, if there is any.

    A row in frame 0 shows how they count. Without one, they are made to count from 1. With
    `every_row`, rows that have no ID or are flagged to be ignored stay.
    """
    file = open_tracks(path, hints, every_row=every_row)
    if file.table.frames.min(initial=1) > 0 and (length or file.first_frame == 0):
        file = file.from_frame_1(length)
    return checked(file.table if every_row else without_ignored(file.table), path)


def checked(tracks: Table, path: Path) -> Table:
    """Refuses rows that are not pixels of a picture."""
    if (shape := shape_name(tracks)) in ("points_3d", "boxes_3d"):
        raise InputError(f"{path}: holds {shape}; only what lies in a picture is counted or shown")
    if are_shares(tracks.boxes):
        raise InputError(f"{path}: its boxes are shares of the picture; give its `frame_size`")
    return tracks


def without_ignored(tracks: Table, scored_ids: np.ndarray | None = None) -> Table:
    """Ground truth flags reflections and the like with a score of 0 throughout.

    If the table is a part of a file, `scored_ids` are those that have a score anywhere in it.
    """
    kept = tracks.ids >= 0
    scored_ids = tracks.ids[kept & tracks.scored] if scored_ids is None else scored_ids
    if len(scored_ids) and not tracks.scored.all():
        kept &= np.isin(tracks.ids, scored_ids)
    return tracks if kept.all() else tracks[kept]


def picture_size(pictures: PictureReader) -> tuple[int, int]:
    with contextlib.closing(pictures.read()) as reading:
        height, width, _ = next(reading).image.shape
    return width, height


def _open_pictures(path: Path, fps: float | None) -> PictureReader:
    path.stat()  # so that no name is taken for a camera or a stream
    pictures = open_source(str(path), fps=fps, camera_motion="off").pictures
    if pictures is None:
        raise no_pictures_error(path, "`video`")
    return pictures
