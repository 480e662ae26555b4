"""Tracks and their footage as a MOT sequence, a COCO or YOLO data set, or crops of each track."""

import contextlib
import logging
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from pycocotools import mask as coco_mask

from cuetrack_jax.errors import InputError, printable, reject_unknown
from cuetrack_jax.export.files import open_footage, read_for
from cuetrack_jax.export.labelled import Labels, clipped, save_image, window
from cuetrack_jax.export.selection import Selection, class_name, class_places
from cuetrack_jax.export.yolo import write_yolo
from cuetrack_jax.io.coco import format_coco
from cuetrack_jax.io.masks import masks_of, to_rle
from cuetrack_jax.io.oriented import is_oriented, upright
from cuetrack_jax.io.reading import Hints
from cuetrack_jax.io.shapes import as_boxes
from cuetrack_jax.io.sidecars import write_class_names
from cuetrack_jax.io.track_files import write_table
from cuetrack_jax.recording import check_fps
from cuetrack_jax.table import Table

logger = logging.getLogger(__name__)

DatasetFormat = Literal["mot", "coco", "yolo", "crops"]

_NO_HINTS = Hints()


class Written(NamedTuple):
    images: int
    labels: Table  # the rows that were kept
    left_out: int  # rows


def write_dataset(
    tracks: str | os.PathLike,
    video: str | os.PathLike,
    out: str | os.PathLike,
    format: DatasetFormat,
    *,
    every: int = 1,
    fps: float | None = None,
    point_size: float | None = None,
    hints: Hints = _NO_HINTS,
    advance: Callable[[int], None] = lambda frames: None,
    **selection: Any,
) -> Written:
    """Writes the folder `out`, which must be new or empty, and appears whole or not at all.

    `every` takes only each Nth frame. `fps` is a sequence's rate, in place of the video's. A point
    becomes a square of `point_size`. The other keywords are those of `Selection`.
    """
    reject_unknown([format], get_args(DatasetFormat), "`format`")
    if every < 1 or (every > 1 and format == "mot"):
        raise InputError("`every` must be 1 or more, and a MOT sequence has every frame")
    tracks, out, chosen = Path(tracks), Path(out), Selection(**selection)
    _check_free(out)
    if fps is not None:
        check_fps(fps)
    footage = open_footage(Path(video), fps) if format == "mot" else open_footage(Path(video))
    table = read_for(footage, tracks, hints)
    numbers = chosen.class_numbers(table)
    table = chosen.of_interest(
        table if is_oriented(table) else as_boxes(table, point_size, "a label")
    )
    names = [class_name(table, number) for number in numbers]
    table = table.replace(classes=class_places(table, numbers), class_names=names)
    if chosen.frames:
        first, last = chosen.frames
        last = min(last, footage.pictures.length or last)
        footage = footage._replace(pictures=footage.pictures.between(first, last))

    boxes = clipped(table, footage.size)
    table = table[(boxes[:, 2:] - boxes[:, :2] >= 1).all(axis=1)]
    left_out = chosen.left_out(table, tracks)
    if format in ("coco", "yolo"):
        left_out |= _lacks_mask(table)
    # An ignored row of a class that nobody learns is background anyway.
    ignored = ~table.scored & ((table.classes >= 0) | (table.ids < 0))
    kept, left_out = table.scored & ~left_out, table.scored & left_out
    labels = Labels(footage, table[kept], table[left_out], table[ignored], every, advance)
    if not (frames := labels.frames_of(labels.kept)):
        raise InputError(f"{tracks}: no row is left in the pictures of {video}")
    with _creating(out) as folder:
        images = _WRITERS[format](folder, labels)
    return Written(images, labels.kept[np.isin(labels.kept.frames, frames)], int(left_out.sum()))


def _lacks_mask(table: Table) -> np.ndarray:
    """Trainers take a mask for every label or for none."""
    if (masks := masks_of(table)) is None:
        return np.zeros(len(table), bool)
    lacks = np.array([not (rle and coco_mask.area(rle)) for rle in map(to_rle, masks)])
    if count := np.count_nonzero(lacks & table.scored):
        logger.warning("%d rows have no mask, so they are left out", count)
    return lacks


def _check_free(out: Path) -> None:
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out}: exists and is not an empty folder; choose another, or remove it")


@contextlib.contextmanager
def _creating(out: Path) -> Iterator[Path]:
    """Yields a hidden folder of the same name, which takes its place if the block ends normally."""
    out = out.resolve()
    # A folder that is there stays, since it may be a mount or somebody's working folder.
    home = out if out.exists() else out.parent
    home.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(".partial", ".", home))
    try:
        (folder := scratch / out.name).mkdir()
        yield folder
        if home == out:
            for part in list(folder.iterdir()):
                part.rename(out / part.name)
        else:
            _check_free(out)
            folder.rename(out)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _write_mot(folder: Path, labels: Labels) -> int:
    """Classes count from 1. A row that is left out stays in the file, with a flag of 0."""
    length, (width, height) = 0, labels.footage.size
    for length, image in labels.painted(None, labels.left_out):
        save_image(folder / "img1" / f"{length:06d}.jpg", image)
    flagged = (rows.replace(scored=False) for rows in (labels.left_out, labels.ignored))
    rows = upright(Table.concatenate([labels.kept, *flagged])).in_frame_order()
    rows = rows[rows.frames <= length].replace(extras=None)
    names = labels.kept.class_names
    truth = rows.replace(
        scores=1,
        classes=np.where(rows.classes < 0, -1, rows.classes + 1),
        visibility=np.nan_to_num(rows.visibility, nan=1),
    )
    (folder / "gt").mkdir()
    write_table(folder / "gt" / "gt.txt", truth)
    write_class_names(folder / "gt" / "gt.txt", ["0", *names])
    _write_lines(folder / "gt" / "labels.txt", *map(printable, names))  # for CVAT and Datumaro
    _write_lines(
        folder / "seqinfo.ini",
        *("[Sequence]", f"name={printable(folder.name)}", "imDir=img1"),
        *(f"frameRate={labels.footage.pictures.fps:.8g}", f"seqLength={length}"),
        *(f"imWidth={width}", f"imHeight={height}", "imExt=.jpg"),
    )
    return length


def _write_coco(folder: Path, labels: Labels) -> int:
    frames, size = labels.frames_of(labels.kept), labels.footage.size
    files = {frame: f"{frame:06d}.jpg" for frame in frames}
    for frame, image in labels.painted(
        frames, Table.concatenate([labels.left_out, labels.ignored])
    ):
        save_image(folder / "images" / files[frame], image)
    rows = labels.kept[np.isin(labels.kept.frames, frames)]
    rows = rows if is_oriented(rows) else rows.replace(boxes=clipped(rows, size))
    text = format_coco(rows, size, files, classes=range(len(rows.class_names)))
    (folder / "annotations.json").write_text(text, encoding="utf-8", newline="\n")
    return len(frames)


def _write_crops(folder: Path, labels: Labels) -> int:
    """`<id>/<frame>.jpg`, and the rows in `tracks.csv`."""
    frames = labels.frames_of(labels.kept)
    tables = labels.kept.by_frame(frames)
    for (frame, image), rows in zip(labels.images(frames), tables, strict=True):
        for track_id, box in zip(rows.ids, upright(rows).boxes, strict=True):
            save_image(folder / f"{track_id:04d}" / f"{frame:06d}.jpg", image[window(box)])
    write_table(folder / "tracks.csv", Table.concatenate(tables))
    return sum(map(len, tables))


def _write_lines(path: Path, *lines: str) -> None:
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8", newline="\n")


_WRITERS = {"mot": _write_mot, "coco": _write_coco, "yolo": write_yolo, "crops": _write_crops}
