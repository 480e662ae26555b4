"""Tracks and detections written as they come, in the format that the file's suffix names."""

import array
import contextlib
import csv
import dataclasses
import functools
import json
import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol, TextIO

import numpy as np

from cuetrack_jax.errors import InputError
from cuetrack_jax.io.coco import format_coco
from cuetrack_jax.io.cvat import format_cvat
from cuetrack_jax.io.extras import to_cells, to_csv_cell
from cuetrack_jax.io.files import claim_partial, destination, replacing
from cuetrack_jax.io.headings import LEADING_FIELDS, OWN_FIELDS, own_shape
from cuetrack_jax.io.mot import digits, format_rows, plain_header
from cuetrack_jax.io.mot_arrays import COLUMNS, to_mot
from cuetrack_jax.io.oriented import is_oriented, upright
from cuetrack_jax.io.shapes import SHAPE_FIELDS, shape_name
from cuetrack_jax.io.sidecars import sidecars, write_class_names, write_seen_frames
from cuetrack_jax.io.spreadsheets import guarded
from cuetrack_jax.recording import Recording
from cuetrack_jax.table import Table

TRACK_SUFFIXES = (".txt", ".csv", ".jsonl", ".parquet", ".xml", ".json")
DETECTION_SUFFIXES = (".txt", ".npy", ".csv", ".jsonl", ".parquet")

WriteTable = Callable[[Table], None]  # takes the rows of the next frame, or of several
Columns = dict[str, np.ndarray]  # by heading


@dataclasses.dataclass
class Extent:
    """What CVAT's and COCO's files say of the footage. It may be filled in while rows come."""

    size: tuple[int, int] | None = None  # width, height
    frames: int = 0


class WriteDetections(Protocol):
    def __call__(self, table: Table, seen: Iterable[int] = (), cuts: Iterable[int] = ()) -> None:
        """Takes the next rows, the frames that the detector saw for them, and any cuts."""


def write_table(path: str | os.PathLike, table: Table, *, keep_angles: bool = False) -> None:
    """Writes tracks, or detections if no row has an ID, in the format that the suffix names.

    Both can be `.txt`, `.csv`, `.jsonl` or `.parquet`; tracks also `.xml` (CVAT's) or `.json`
    (COCO's), and detections `.npy`, which like Parquet keeps their embeddings. All but `.txt` and
    `.npy` keep the table's extra columns. In `.txt`, an oriented box is the MOT row of the upright
    one around it, unless `keep_angles`.
    """
    path, has_ids = Path(path), (table.ids >= 0).any()
    suffixes = TRACK_SUFFIXES if has_ids else DETECTION_SUFFIXES
    if path.suffix.lower() not in suffixes + (TRACK_SUFFIXES if not len(table) else ()):
        raise InputError(f"{path}: this output's name must end in {' or '.join(suffixes)}")
    writing = (
        writing_tracks if has_ids or path.suffix.lower() not in suffixes else writing_detections
    )
    with writing(path, keep_angles=keep_angles) as write:
        write(table)


def write_recording(path: Path, recording: Recording) -> None:
    """Its detections, with the frames that the detector saw and the cuts."""
    with writing_detections(path, keep_angles=True) as write:
        write(
            recording.detections, () if recording.seen is None else recording.seen, recording.cuts
        )


@contextlib.contextmanager
def writing_tracks(
    path: Path, *, live: bool = False, keep_angles: bool = False, extent: Extent | None = None
) -> Iterator[WriteTable]:
    with _writing(path, live, keep_angles, class_ids=False, extent=extent) as write:
        yield write
    for stale in sidecars(destination(path)):
        stale.unlink(missing_ok=True)


@contextlib.contextmanager
def writing_detections(
    path: Path, *, live: bool = False, keep_angles: bool = False
) -> Iterator[WriteDetections]:
    """Classes keep their numbers as well as their names, so that a replay gives the same files."""
    names: Sequence[str] = ()
    count, all_seen, all_cuts = 0, array.array("q"), array.array("q")

    def write(table: Table, seen: Iterable[int] = (), cuts: Iterable[int] = ()) -> None:
        nonlocal names, count
        write_rows(table)
        names, count = table.class_names or names, count + len(table)
        all_seen.extend(seen)
        all_cuts.extend(cuts)

    with _writing(path, live, keep_angles, class_ids=True) as write_rows:
        yield write
    path = destination(path)
    write_class_names(path, names if path.suffix.lower() in (".txt", ".npy") else ())
    write_seen_frames(path, count, all_seen, all_cuts)


@contextlib.contextmanager
def _writing(
    path: Path, live: bool, keep_angles: bool, class_ids: bool, extent: Extent | None = None
) -> Iterator[WriteTable]:
    """`live` rows cannot be made again, so they are kept as they come under a visible name."""
    suffix = path.suffix.lower()
    writer = _WRITERS.get(suffix, _text)
    if suffix in (".xml", ".json"):
        writer = functools.partial(_annotations, extent=extent or Extent())
    # The other formats can be read only once they are complete.
    needs_journal = live and writer not in (_text, _csv, _json_lines)

    def write(table: Table) -> None:
        _check_fits(table, path)
        if needs_journal:
            note(table)
        loses_angles = suffix == ".npy" or (writer is _text and not keep_angles)
        write_rows(upright(table) if loses_angles and is_oriented(table) else table)

    with replacing(path, keep=live and not needs_journal) as scratch:
        journal = claim_partial(path.with_suffix(".csv")) if needs_journal else None
        with (
            writer(scratch, class_ids) as write_rows,
            _csv(journal, class_ids) if journal else contextlib.nullcontext(write_rows) as note,
        ):
            yield write
    if journal:
        journal.unlink()


def _check_fits(table: Table, path: Path) -> None:
    shape, suffix = shape_name(table), path.suffix.lower()
    if shape not in SHAPE_FIELDS:
        raise InputError(
            f"{path}: a file holds {', '.join(SHAPE_FIELDS)}; save other rows with NumPy"
        )
    if suffix in (".npy", ".xml", ".json") and shape not in ("boxes", "oriented_boxes"):
        raise InputError(f"{path}: cannot hold {shape}; name a .csv, .parquet or .txt file")
    if table.extras and suffix in (".csv", ".jsonl", ".parquet"):
        upright_fields = SHAPE_FIELDS["boxes"] * is_oriented(table)
        own = [*OWN_FIELDS, *upright_fields, *SHAPE_FIELDS[shape]]
        for count, name in enumerate(table.extras, start=1):
            headings = [*own, *list(table.extras)[:count]]
            is_plain = name and name == name.strip() and name.isprintable()
            if name in own or own_shape(headings) != shape or not is_plain:
                raise InputError(f"{path}: an extra column cannot be called {name!r}; rename it")


def _columns(table: Table, class_ids: bool) -> Columns:
    """A class goes by its name, or by its number if it has none.

    The version is the lowest that holds the table, so that earlier releases read what they can.
    """
    labels, places = np.unique(table.classes, return_inverse=True)
    names = np.array([table.class_name(label) for label in labels.tolist()], object)[places]
    leading = (table.frames, table.times, table.ids, names, table.scores)
    numbers = dict(zip(SHAPE_FIELDS[shape_name(table)], table.boxes.T, strict=True))
    later: Columns = {"class_id": table.classes} if class_ids else {}
    if is_oriented(table):  # it is written after the upright box around it
        later |= numbers
        numbers = dict(zip(SHAPE_FIELDS["boxes"], upright(table).boxes.T, strict=True))
    further = dict(table.extras)
    if (table.scored != (table.scores != 0)).any() and not table.scored.all():
        further["flag"] = table.scored.astype(int)
    if not np.isnan(table.visibility).all():
        further["visibility"] = table.visibility
    version = 2 if further or "x1" not in numbers else 1
    columns = dict(zip(LEADING_FIELDS, leading, strict=True)) | numbers
    return columns | {"version": np.full(len(table), version)} | later | further


def _cells(table: Table, class_ids: bool) -> dict[str, list[Any]]:
    """The columns as plain values for text, without digits that mean nothing."""
    measures = {*SHAPE_FIELDS[shape_name(table)], *SHAPE_FIELDS["boxes"]} - set(table.extras)
    places = dict.fromkeys(measures, digits(table)) | {"score": 7}
    cells: dict[str, list[Any]] = {}
    for name, values in _columns(table, class_ids).items():
        if name in places:
            cells[name] = [float(f"{value:.{places[name]}g}") for value in values.tolist()]
        elif name == "time":
            cells[name] = [None if math.isnan(time) else round(time, 6) for time in values.tolist()]
        else:
            cells[name] = to_cells(values)
    return cells


@contextlib.contextmanager
def _text(path: Path, class_ids: bool) -> Iterator[WriteTable]:
    def write(table: Table) -> None:
        if table.shape != "boxes" and not file.tell():
            file.write(plain_header(table))
        file.write(format_rows(table))
        file.flush()

    with path.open("w", encoding="utf-8", newline="") as file:
        yield write


@contextlib.contextmanager
def _json_lines(path: Path, class_ids: bool) -> Iterator[WriteTable]:
    def write(table: Table) -> None:
        cells = _cells(table, class_ids)
        rows = zip(*cells.values(), strict=True)
        file.writelines(json.dumps(dict(zip(cells, row, strict=True))) + "\n" for row in rows)
        file.flush()

    with path.open("w", encoding="utf-8", newline="") as file:
        yield write


@contextlib.contextmanager
def _csv(path: Path, class_ids: bool) -> Iterator[WriteTable]:
    """The headings are written at once, and again whenever a table brings other columns."""
    plain = list(_columns(Table(), class_ids))
    headings: list[str] = []
    has_rows = False

    def write(table: Table) -> None:
        nonlocal headings, has_rows
        cells = _cells(table, class_ids)
        if len(table) or not (has_rows or (headings and list(cells) == plain)):
            wanted = list(dict.fromkeys([*headings, *cells])) if has_rows else list(cells)
            if wanted != headings:
                _replace_headings(file, headings := wanted)
        cells["class"] = [name and guarded(name) for name in cells["class"]]
        cells |= {name: list(map(to_csv_cell, cells[name])) for name in table.extras}
        columns = (cells.get(name, [None] * len(table)) for name in headings)
        csv.writer(file, lineterminator="\n").writerows(zip(*columns, strict=True))
        has_rows |= len(table) > 0
        file.flush()

    with path.open("w+", encoding="utf-8", newline="") as file:
        write(Table())
        yield write


def _replace_headings(file: TextIO, headings: list[str]) -> None:
    """Rows that were written before keep their place, with empty cells under the new headings."""
    file.seek(0)
    earlier = list(csv.reader(file))[1:]
    file.seek(0)
    sheet = csv.writer(file, lineterminator="\n")
    sheet.writerow(map(guarded, headings))
    sheet.writerows(row + [""] * (len(headings) - len(row)) for row in earlier)
    file.truncate()


@contextlib.contextmanager
def _npy(path: Path, class_ids: bool) -> Iterator[WriteTable]:
    shape = [0, COLUMNS]

    def write_header() -> None:
        # NumPy pads the header, so that the final shape fits in the place of the first.
        file.seek(0)
        header = {"descr": "<f4", "fortran_order": False, "shape": tuple(shape)}
        np.lib.format.write_array_header_1_0(file, header)

    def write(table: Table) -> None:
        rows = to_mot(table, embeddings=True)
        shape[:] = shape[0] + len(rows), max(shape[1], rows.shape[1])
        file.write(rows.astype("<f4").tobytes())

    with path.open("wb") as file:
        write_header()
        yield write
        write_header()


@contextlib.contextmanager
def _parquet(path: Path, class_ids: bool) -> Iterator[WriteTable]:
    import pandas as pd

    parts: list[Table] = []
    yield parts.append
    table = Table.concatenate(parts)
    columns: dict[str, Any] = {
        name: values if values.ndim == 1 and values.dtype.kind in "fiub" else to_cells(values)
        for name, values in _columns(table, class_ids).items()
    }
    if table.embedding_size:
        columns["embedding"] = list(table.embeddings)
    # As bytes, because Arrow opens only names that are UTF-8.
    path.write_bytes(pd.DataFrame(columns).to_parquet(index=False))


@contextlib.contextmanager
def _annotations(path: Path, class_ids: bool, extent: Extent) -> Iterator[WriteTable]:
    parts: list[Table] = []
    yield parts.append
    table, frames = Table.concatenate(parts), max(extent.frames, len(parts))
    is_cvat = path.suffix.lower() == ".xml"
    text = format_cvat(table, frames, extent.size) if is_cvat else format_coco(table, extent.size)
    path.write_text(text, encoding="utf-8", newline="\n")


_WRITERS: dict[str, Callable] = {
    ".csv": _csv,
    ".jsonl": _json_lines,
    ".npy": _npy,
    ".parquet": _parquet,
}
