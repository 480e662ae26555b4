"""Reading detections, tracks and ground truth, in whichever format they come.

pandas is imported only for the formats that need it.
"""

import logging
import os
from pathlib import Path
from typing import Any, get_args

import numpy as np

from cuetrack_jax.errors import InputError, reject_unknown
from cuetrack_jax.io.class_lists import read_class_names
from cuetrack_jax.io.delimited import find_header, read_delimited
from cuetrack_jax.io.files import read_text
from cuetrack_jax.io.headings import are_enough, check_fits_mot, find_roles, require_enough
from cuetrack_jax.io.kitti import is_kitti, read_kitti
from cuetrack_jax.io.label_folders import is_label_folder, read_label_folder
from cuetrack_jax.io.mot import from_mot_file, read_mot_text, read_npy
from cuetrack_jax.io.mot_arrays import MotRows, as_mot_array, from_mot, to_mot
from cuetrack_jax.io.oriented import upright
from cuetrack_jax.io.reading import BoxFormat, Hints, Origin, UnclearBoxesError
from cuetrack_jax.io.scores import as_probabilities
from cuetrack_jax.limits import MAX_CLASS, MAX_FRAMES, check_detection_count
from cuetrack_jax.table import Table

logger = logging.getLogger(__name__)

# In the order in which they are looked for.
TABLE_SUFFIXES = (".txt", ".npy", ".csv", ".tsv", ".jsonl", ".json", ".parquet")
_NO_HINTS = Hints()


def read_table(
    source: Any,
    *,
    tracks: bool = False,
    box_format: BoxFormat | None = None,
    frame_size: tuple[int, int] | None = None,
) -> Table:
    """Reads detections, with their scores brought into 0..1, or else tracks or ground truth.

    Args:
        source: A DataFrame, an array of MOT rows, or a path: MOT or KITTI text, CSV, Parquet, JSON
            Lines, COCO JSON, DeepSORT's `.npy`, or a folder of Ultralytics' labels.
        tracks: Whether the rows have IDs, which are then kept and checked.
        box_format: What a box's four numbers are, where no heading says so. Default: "xywh".
        frame_size: The width and height in pixels, for boxes given as shares of the picture.
    """
    reject_unknown(filter(None, [box_format]), get_args(BoxFormat), "box_format")
    return (read_tracks if tracks else read_detections)(source, Hints(box_format, frame_size))


def read_detections(source: Any, hints: Hints = _NO_HINTS) -> Table:
    """With scores in 0..1. Frames keep the file's numbers."""
    table, origin = _read(source, hints, tracks=False)
    return table.replace(ids=-1, scores=as_probabilities(table.scores, origin), scored=True)


def read_tracks(source: Any, hints: Hints = _NO_HINTS) -> Table:
    """Ground truth or a tracker's results. Only rows that are not scored may lack an ID."""
    table, origin = _read(source, hints, tracks=True)
    tracked = table.ids >= 0
    if table.scored.any() and not tracked.any():
        raise origin.error(0, "no row has an ID; are these detections, not tracks?")
    origin.require(np.isfinite(table.boxes).all(axis=1), "the box is not finite")
    order = np.lexsort((table.ids, table.frames))
    order = order[(tracked & (table.scored | (table.classes != 0)))[order]]  # 0: VisDrone's regions
    repeated = np.zeros(len(table), bool)
    repeated[order[1:]] = (np.diff(table.frames[order]) == 0) & (np.diff(table.ids[order]) == 0)
    origin.require(~repeated, "this ID appears twice in its frame")
    if untracked := np.count_nonzero(table.scored & ~tracked):
        logger.warning("%s: %d rows without an ID are left out", origin.name, untracked)
    return upright(table[tracked | ~table.scored])  # as counting and scoring need them


def read_truth(path: Path, hints: Hints) -> Table:
    """The box format is that of the files to be scored, and counts here only in case of doubt."""
    try:
        return read_tracks(path, hints._replace(box_format=None))
    except UnclearBoxesError:
        return read_tracks(path, hints)


def is_table(path: Path) -> bool:
    return is_label_folder(path) if path.is_dir() else path.suffix.lower() in TABLE_SUFFIXES


def find_table(folder: Path, name: str, suffixes: tuple[str, ...] = TABLE_SUFFIXES) -> Path | None:
    """The file or folder of labels that is called `name`, with or without its suffix."""
    for path in (folder / f"{name}{suffix}" for suffix in (*suffixes, "")):
        if path.is_file() or is_label_folder(path):
            return path
    return None


def find_detections(folder: Path, name: str) -> Path | None:
    """Those of the video `name`. Saved embeddings go first."""
    if is_label_folder(folder):
        return folder
    return find_table(folder, name, (".npy", *TABLE_SUFFIXES))


def as_rows(given: Any) -> Table | MotRows:
    """What a caller passed as detections. Anything but a table stands for MOT rows."""
    if isinstance(given, Table | MotRows):
        return given
    if _has_headings(given):
        return MotRows(to_mot(upright(read_detections(given)), embeddings=True))
    return MotRows(as_mot_array(given))


def as_table(given: Any, *, tracks: bool = False) -> Table:
    if isinstance(given, Table):
        return given
    return (
        read_table(given, tracks=tracks) if _has_headings(given) else from_mot(as_mot_array(given))
    )


def _has_headings(given: Any) -> bool:
    return hasattr(given, "columns")


def _read(source: Any, hints: Hints, *, tracks: bool) -> tuple[Table, Origin]:
    if isinstance(source, str | os.PathLike):
        table, origin = _read_path(Path(source), hints, tracks)
    else:
        table, origin = _read_memory(source, hints, tracks)
    origin.require(table.frames >= 0, "the frame number is negative")
    origin.require(
        table.frames <= MAX_FRAMES, f"the frame number is past the limit of {MAX_FRAMES:,}"
    )
    origin.require(
        (table.classes >= -1) & (table.classes <= MAX_CLASS), "the class is out of range"
    )
    if len(table):
        numbers, counts = np.unique(table.frames, return_counts=True)
        check_detection_count(counts.max(), f"{origin.name}: frame {numbers[counts.argmax()]}")
    return table, origin


def _read_path(path: Path, hints: Hints, tracks: bool) -> tuple[Table, Origin]:
    suffix = path.suffix.lower()
    if path.is_dir():
        return read_label_folder(path, hints)
    if suffix in (".json", ".jsonl"):
        from cuetrack_jax.io.json_tables import read_json, read_json_lines

        return (read_json if suffix == ".json" else read_json_lines)(path, hints)
    if suffix == ".parquet":
        from cuetrack_jax.io.columns import read_parquet

        return _read_memory(read_parquet(path), hints, tracks, str(path))
    if suffix == ".npy":
        table, origin = read_npy(path, hints, tracks=tracks)
    elif is_kitti(text := read_text(path)):
        return read_kitti(text, path)
    elif header := find_header(text, path):
        from cuetrack_jax.io.columns import from_columns

        return from_columns(*read_delimited(text, header, path), hints)
    else:
        table, origin = read_mot_text(text, path, hints, tracks=tracks)
    return table.replace(class_names=read_class_names(path)), origin


def _read_memory(
    source: Any, hints: Hints, tracks: bool, name: str = "the table"
) -> tuple[Table, Origin]:
    origin = Origin(name, np.arange(1, len(source) + 1), "row")
    if _has_headings(source):
        from cuetrack_jax.io.columns import as_pandas, from_columns

        source = as_pandas(source)
        header = list(source.columns)
        if are_enough(find_roles(header)):
            return from_columns(source, origin, hints)
        check_fits_mot(header, name)
        if len(header) < 7 or source.to_numpy().dtype == object:
            require_enough(header, name)
    try:
        rows = as_mot_array(source).astype(np.float64)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    return from_mot_file(rows, origin, hints, tracks=tracks)
