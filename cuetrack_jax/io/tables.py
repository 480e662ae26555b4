"""Reading detections, tracks and ground truth, in whichever format they come.

pandas is imported only for the formats that need it.
"""

import dataclasses
import logging
import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from cuetrack_jax.errors import InputError
from cuetrack_jax.io.compression import COMPRESSIONS, plain_path, read_plain_text
from cuetrack_jax.io.delimited import find_header, read_delimited
from cuetrack_jax.io.headings import are_enough, check_fits_mot, require_enough
from cuetrack_jax.io.kitti import is_kitti, read_kitti
from cuetrack_jax.io.label_folders import is_label_folder, read_label_folder
from cuetrack_jax.io.mot import from_mot_file, from_plain_rows, read_mot_text, read_npy
from cuetrack_jax.io.mot_arrays import MotRows, as_mot_array, from_mot, to_mot
from cuetrack_jax.io.oriented import upright
from cuetrack_jax.io.reading import BoxFormat, Hints, Origin, UnclearBoxesError, make_hints
from cuetrack_jax.io.scores import as_probabilities
from cuetrack_jax.io.sidecars import is_sidecar, read_class_names, read_seen_frames
from cuetrack_jax.limits import MAX_CLASS, MAX_FRAMES, check_detection_count
from cuetrack_jax.table import Table

logger = logging.getLogger(__name__)

# In the order in which they are looked for.
TABLE_SUFFIXES = (".txt", ".npy", ".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".parquet", ".xml")
_NO_HINTS = Hints()
_JSON_START = re.compile(r'\s*(?:{\s*"|\[\s*{)')


@dataclasses.dataclass(frozen=True, eq=False)
class TableFile:
    """A file's rows, with what it tells of their frames."""

    name: str
    table: Table
    first_frame: int | None = None  # 0 or 1: its number for the footage's first frame, if certain
    suggests_0: bool = False  # a heading calls the frames indices
    seen: np.ndarray | None = None  # the frames that the detector saw, if they were stored
    cuts: tuple[int, ...] = ()  # the first frame of each shot after the first

    def counts_from_0(self, length: int | None = None) -> bool:
        """A file that reaches frame `length`, the footage's last, shows that it counts from 1."""
        if self.first_frame is not None:
            return self.first_frame == 0
        return self.suggests_0 and self.table.frames.max(initial=0) < (length or np.inf)

    def from_frame_1(self, length: int | None = None) -> "TableFile":
        """Numbered as pictures and ground truth are. `length` is the footage's, if known."""
        if not (len(self.table) and self.counts_from_0(length)):
            return self
        if self.first_frame is None:
            message = "%s: has frame indices, so frame 0 is read as frame 1; see `first_frame`"
        else:
            message = "%s: counts frames from 0, so its frame 0 is read as frame 1"
        logger.warning(message, self.name)
        return self._shifted(1)

    def between(self, first: int, last: int) -> "TableFile":
        """Frames `first` to `last`, numbered from 1."""
        frames, seen = self.table.frames, self.seen
        return dataclasses.replace(
            self,
            table=self.table[(frames >= first) & (frames <= last)],
            seen=None if seen is None else seen[(seen >= first) & (seen <= last)],
            cuts=tuple(cut for cut in self.cuts if first < cut <= last),
        )._shifted(1 - first)

    def _shifted(self, by: int) -> "TableFile":
        return TableFile(
            self.name,
            self.table.replace(frames=self.table.frames + by),
            first_frame=1,
            seen=None if self.seen is None else self.seen + by,
            cuts=tuple(cut + by for cut in self.cuts),
        )


def read_table(
    source: Any,
    *,
    tracks: bool = False,
    box_format: BoxFormat | None = None,
    frame_size: tuple[int, int] | None = None,
    shape: Any = None,
) -> Table:
    """Reads detections, with their scores brought into 0..1, or else tracks or ground truth.

    Args:
        source: A DataFrame, an array of MOT rows, or a path: MOT or KITTI text, CSV, Parquet, JSON
            Lines, COCO JSON, CVAT's XML, DeepSORT's `.npy`, or a folder of Ultralytics' labels. A
            file may be compressed.
        tracks: Whether the rows have IDs, which are then kept and checked.
        box_format: What a box's four numbers are, where no heading says so. Default: "xywh".
        frame_size: The width and height in pixels, for boxes given as shares of the picture.
        shape: What a row is, where no heading says so: a `Shape`, or "boxes", "points",
            "points_3d", "oriented_boxes" or "boxes_3d".

    >>> read_table(np.array([[1, -1, 30, 40, 0.9]]), shape="points").boxes.tolist()
    [[30.0, 40.0]]
    """
    hints = make_hints(box_format, frame_size, shape)
    return (read_tracks if tracks else read_detections)(source, hints)


def read_detections(source: Any, hints: Hints = _NO_HINTS) -> Table:
    return open_detections(source, hints).table


def read_tracks(source: Any, hints: Hints = _NO_HINTS) -> Table:
    return open_tracks(source, hints).table


def open_detections(source: Any, hints: Hints = _NO_HINTS) -> TableFile:
    """With scores in 0..1. Frames keep the file's numbers."""
    table, origin = _read(source, hints, tracks=False)
    scores = as_probabilities(table.scores, origin)
    detections = table.replace(scores=scores).as_detections()
    file = _as_file(detections, origin, hints)
    if not isinstance(source, str | os.PathLike) or Path(source).is_dir():
        return file
    if _has_tracks(table):
        filled = f", nor its {len(table) - len(detections)} filled rows" * (
            len(detections) < len(table)
        )
        logger.warning("%s: is read as detections, so its IDs are not kept%s", origin.name, filled)
    seen, cuts = read_seen_frames(Path(source), len(table))
    if seen is None:
        return dataclasses.replace(file, cuts=cuts)
    return dataclasses.replace(file, first_frame=min(int(seen[0]), 1), seen=seen, cuts=cuts)


def open_tracks(source: Any, hints: Hints = _NO_HINTS, *, every_row: bool = False) -> TableFile:
    """Ground truth or a tracker's results. A scored row without an ID stays only in `every_row`."""
    table, origin = _read(source, hints, tracks=True)
    tracked = table.ids >= 0
    if table.scored.any() and not tracked.any():
        raise origin.error(0, "no row has an ID; are these detections, not tracks?")
    origin.require(np.isfinite(table.boxes).all(axis=1), "the box is not finite")
    regions = ~table.scored & (table.classes == 0)  # VisDrone's, which share an ID
    origin.require(~_repeats(table, tracked & ~regions), "this ID appears twice in its frame")
    if every_row:
        return _as_file(table, origin, hints)
    if untracked := np.count_nonzero(table.scored & ~tracked):
        logger.warning("%s: %d rows without an ID are left out", origin.name, untracked)
    return _as_file(table[tracked | ~table.scored], origin, hints)


def open_truth(path: Path, hints: Hints) -> TableFile:
    """The hints are for the files to be scored. Their box format counts only in case of doubt."""
    hints = hints._replace(first_frame=None)
    try:
        return open_tracks(path, hints._replace(box_format=None))
    except UnclearBoxesError:
        return open_tracks(path, hints)


def read_truth(path: Path, hints: Hints) -> Table:
    return open_truth(path, hints).table


def count_frames(path: Path, shape: str | None = None) -> int:
    """How many frames a file of detections or tracks spans, from the footage's first."""
    hints = Hints(box_format="xywh", shape=shape)  # only the frames matter here
    file = _as_file(*_read(path, hints, tracks=path.name.startswith("gt.")), hints)
    return int(file.table.frames.max(initial=0)) + (file.first_frame == 0)


def _as_file(table: Table, origin: Origin, hints: Hints) -> TableFile:
    has_frame_0 = origin.has_frame_0 or table.frames.min(initial=1) == 0
    if has_frame_0 and hints.first_frame == 1:
        raise InputError(f"{origin.name}: has a frame 0, but `first_frame` is 1")
    return TableFile(origin.name, table, 0 if has_frame_0 else hints.first_frame, origin.suggests_0)


def _repeats(table: Table, among: np.ndarray) -> np.ndarray:
    """Whether each row has the frame and the ID of an earlier one."""
    order = np.lexsort((table.ids, table.frames))
    order = order[among[order]]
    repeated = np.zeros(len(table), bool)
    repeated[order[1:]] = (np.diff(table.frames[order]) == 0) & (np.diff(table.ids[order]) == 0)
    return repeated


def _has_tracks(table: Table) -> bool:
    """Some detectors fill the column of IDs with a constant, or number their rows in it."""
    tracked = table.ids >= 0
    if len(np.unique(table.ids[tracked])) == tracked.sum() or _repeats(table, tracked).any():
        return False
    ids = table.ids[np.argsort(table.frames, kind="stable")]
    counts = np.unique(table.frames, return_counts=True)[1]
    places = np.arange(len(ids)) - np.repeat(counts.cumsum() - counts, counts)
    # A few tracks can count up in every frame too, but not while objects keep leaving.
    return bool((ids != ids[0] + places).any() or np.count_nonzero(np.diff(counts) < 0) < 3)


def is_table(path: Path) -> bool:
    if path.is_dir():
        return is_label_folder(path)
    return plain_path(path).suffix.lower() in TABLE_SUFFIXES and not is_sidecar(path)


def table_name(path: Path) -> str:
    """What the table's sequence is called: det for det.csv.gz."""
    return path.resolve().name if path.is_dir() else plain_path(path).stem


def find_table(folder: Path, name: str, suffixes: tuple[str, ...] = TABLE_SUFFIXES) -> Path | None:
    """The file or folder of labels that is called `name`, with or without its suffix."""
    endings = [suffix + packed for packed in ("", *COMPRESSIONS) for suffix in (*suffixes, "")]
    for path in (folder / f"{name}{ending}" for ending in endings):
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
    if path.is_dir():
        return read_label_folder(path, hints)
    suffix = plain_path(path).suffix.lower()
    if suffix in (".xml", ".zip"):
        from cuetrack_jax.io.cvat_reader import read_cvat

        return read_cvat(path, hints)
    if suffix == ".parquet":
        from cuetrack_jax.io.columns import read_parquet

        return _read_memory(read_parquet(path), hints, tracks, str(path))
    if suffix == ".npy":
        table, origin = read_npy(path, hints, tracks=tracks)
    elif _JSON_START.match(text := read_plain_text(path)) or "json" in suffix:
        from cuetrack_jax.io.json_tables import read_json

        return read_json(text, path, hints)
    elif is_kitti(text):
        return read_kitti(text, path)
    elif header := find_header(text, path, hints.shape):
        from cuetrack_jax.io.columns import from_columns

        table, origin = from_columns(*read_delimited(text, header, path, hints.shape), hints)
        if suffix != ".txt" or table.class_names:
            return table, origin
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
        if are_enough(header, hints.shape):
            return from_columns(source, origin, hints)
        if hints.shape in (None, "boxes"):
            check_fits_mot(header, name)
            if len(header) < 7 or source.to_numpy().dtype == object:
                require_enough(header, name)
    if hints.shape not in (None, "boxes"):
        return from_plain_rows(np.asarray(source), origin, hints, tracks=tracks)
    try:
        rows = as_mot_array(source).astype(np.float64)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    return from_mot_file(rows, origin, hints, tracks=tracks)
