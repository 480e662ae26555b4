"""One file of tracks into another, with the IDs as they are."""

import dataclasses
import logging
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cuetrack_jax.analysis.picture_size import Size, find_misfit
from cuetrack_jax.analysis.recording import picture_size
from cuetrack_jax.errors import InputError
from cuetrack_jax.export.selection import Selection
from cuetrack_jax.io.files import prepare_outputs
from cuetrack_jax.io.masks import KEYPOINTS, MASK, mask_size
from cuetrack_jax.io.observed import read_observed, write_observed
from cuetrack_jax.io.oriented import upright
from cuetrack_jax.io.pictures import PictureReader
from cuetrack_jax.io.reading import Hints, are_shares
from cuetrack_jax.io.sequences import DEFAULT_FPS
from cuetrack_jax.io.sidecars import write_class_names
from cuetrack_jax.io.tables import open_tracks
from cuetrack_jax.io.track_files import TRACK_SUFFIXES, Extent, writing_tracks
from cuetrack_jax.limits import MAX_FRAMES
from cuetrack_jax.pipeline.sources import no_pictures_error, open_source
from cuetrack_jax.table import Table

logger = logging.getLogger(__name__)

_NO_HINTS = Hints()


class Footage(NamedTuple):
    pictures: PictureReader
    size: tuple[int, int]  # width, height


def open_footage(path: Path, fps: float | None = DEFAULT_FPS) -> Footage:
    """A video, a folder of images or a sequence folder. With an `fps` of None it keeps its rate."""
    path.stat()  # so that no name is taken for a camera or a stream
    if (pictures := open_source(str(path), fps=fps, camera_motion="off").pictures) is None:
        raise no_pictures_error(path, "`video`")
    return Footage(pictures, picture_size(pictures))


def read_for(
    footage: Footage | None, path: Path, hints: Hints, *, keeps_frame_0: bool = False
) -> Table:
    """The tracks, in the footage's pixels and with its first frame as 1."""
    length = footage.pictures.length if footage else None
    observed = read_observed(path) if footage else None
    own_size = hints.frame_size or (observed.frame_size if observed else None)
    if footage:
        files, size = footage.pictures.files, own_size or footage.size
        images = tuple(file.stem for file in files) if len(files) > 1 else ()
        hints = hints._replace(frame_size=size, name=footage.pictures.name, images=images)
    file = open_tracks(path, hints)
    if not (keeps_frame_0 and (file.table.frames == 0).any()):
        file = file.from_frame_1(length)
    last = file.table.frames.max(initial=0)
    if footage and length and last > length + 1:  # Some formats only estimate the length.
        raise InputError(f"{path}: reaches frame {last}, but {footage.pictures.name} has {length}")
    return _fitted(file.table, own_size, footage.size, path) if footage else file.table


def _fitted(table: Table, own: Size | None, size: Size, path: Path) -> Table:
    """From pictures of their `own` size, if that is known, to those of the footage."""
    if (own := mask_size(table) or own) and own != size:
        if table.shape != "boxes" or table.extras.keys() & {MASK, KEYPOINTS}:
            sizes = "{} x {}, and the `video` has {} x {}".format(*own, *size)
            raise InputError(
                f"{path}: was made on pictures of {sizes}; give the video that was tracked"
            )
        return table.replace(boxes=table.boxes * np.tile(np.divide(size, own), 2))
    is_in_picture = table.shape in ("boxes", "oriented_boxes")
    if not own and is_in_picture and (misfit := find_misfit(upright(table[table.scored]), size)):
        message = f"{path}: {misfit.note}; give the `frame_size` at which they were made"
        if misfit.likely_size:
            raise InputError(message)
        logger.warning("%s, if that is another", message)
    return table


def convert_tracks(
    tracks: str | os.PathLike,
    out: str | os.PathLike,
    video: str | os.PathLike | None = None,
    *,
    hints: Hints = _NO_HINTS,
    **selection: Any,
) -> Table:
    """Writes a file of tracks in the format that the suffix of `out` names, and gives its rows.

    `video` tells the picture's size and the last frame. The keywords are those of `Selection`.
    """
    tracks, out, chosen = Path(tracks), Path(out), Selection(**selection)
    if (suffix := out.suffix.lower()) not in TRACK_SUFFIXES:
        raise InputError(
            f"{out}: this output's name must end in {' or '.join(TRACK_SUFFIXES)}; "
            "for a folder, give `format` and `video`"
        )
    footage = open_footage(Path(video)) if video else None
    has_own_frames = suffix in (".csv", ".jsonl", ".parquet") and not chosen.frames
    table = chosen.of_interest(read_for(footage, tracks, hints, keeps_frame_0=has_own_frames))
    table = table[~chosen.left_out(table, tracks)]
    observed = None if chosen.frames else read_observed(tracks)
    if suffix in (".xml", ".json") and are_shares(table.boxes):
        raise InputError(f"{tracks}: its boxes are shares of the picture; give its `frame_size`")
    prepare_outputs([out], [tracks, *(footage.pictures.files if footage else ())])

    extent = Extent(hints.frame_size or (observed.frame_size if observed else None))
    if footage:
        first, last = chosen.frames or (1, MAX_FRAMES)
        extent = Extent(footage.size, min(footage.pictures.length or 0, last) - first + 1)
    with writing_tracks(out, keep_angles=True, extent=extent) as write:
        write(table)
    if suffix == ".txt":
        write_class_names(out, table.class_names)
        if table.extras:
            logger.warning("%s: has no place for %s", out, ", ".join(table.extras))
    if observed:
        write_observed(out, dataclasses.replace(observed, frame_size=extent.size))
    return table
