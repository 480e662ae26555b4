"""Tracks and detections written as they come, in the format that the file's suffix names."""

import contextlib
import csv
import json
import math
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cuetrack_jax.errors import InputError
from cuetrack_jax.io.class_lists import write_class_names
from cuetrack_jax.io.cvat import format_cvat
from cuetrack_jax.io.files import claim_partial, replacing
from cuetrack_jax.io.headings import FIELDS, VERSION
from cuetrack_jax.io.mot import digits, format_rows
from cuetrack_jax.io.mot_arrays import COLUMNS, to_mot
from cuetrack_jax.io.oriented import ORIENTED_FIELDS, is_oriented, upright
from cuetrack_jax.io.spreadsheets import guarded
from cuetrack_jax.table import Table

TRACK_SUFFIXES = (".txt", ".csv", ".jsonl", ".parquet", ".xml")
DETECTION_SUFFIXES = (".txt", ".npy", ".csv", ".jsonl", ".parquet")

WriteTable = Callable[[Table], None]  # takes the rows of the next frame, or of several


def write_table(path: str | os.PathLike, table: Table) -> None:
    """Writes tracks, or detections if no row has an ID, in the format that the suffix names.

    Both can be `.txt` (MOT text), `.csv`, `.jsonl` or `.parquet`; tracks also `.xml` (for CVAT),
    and detections `.npy`, which like Parquet keeps their embeddings.
    """
    path, has_ids = Path(path), (table.ids >= 0).any()
    if table.boxes.shape[1] != 4 and not is_oriented(table):
        raise InputError(f"{path}: holds upright or oriented boxes; save other rows with NumPy")
    suffixes = TRACK_SUFFIXES if has_ids else DETECTION_SUFFIXES
    if path.suffix.lower() not in suffixes + (TRACK_SUFFIXES if not len(table) else ()):
        raise InputError(f"{path}: this output's name must end in {' or '.join(suffixes)}")
    with (writing_tracks if has_ids or path.suffix == ".xml" else writing_detections)(
        path
    ) as write:
        write(table)


@contextlib.contextmanager
def writing_tracks(path: Path, *, live: bool = False) -> Iterator[WriteTable]:
    with _writing(path, FIELDS[:-1], live) as write:
        yield write


@contextlib.contextmanager
def writing_detections(path: Path, *, live: bool = False) -> Iterator[WriteTable]:
    """Classes keep their numbers as well as their names, so that a replay gives the same files."""
    names: Sequence[str] = ()

    def write(table: Table) -> None:
        nonlocal names
        names = table.class_names or names
        write_rows(table)

    with _writing(path, FIELDS, live) as write_rows:
        yield write
    if path.suffix.lower() in (".txt", ".npy"):
        write_class_names(path, names)


@contextlib.contextmanager
def _writing(path: Path, fields: Sequence[str], live: bool) -> Iterator[WriteTable]:
    """`live` rows cannot be made again, so they are kept as they come under a visible name."""
    suffix = path.suffix.lower()
    writer = {".npy": _npy, ".parquet": _parquet, ".xml": _cvat}.get(suffix, _lines)
    if writer is _lines or not live:
        with replacing(path, keep=live) as scratch, writer(scratch, fields) as write:
            yield write
        return
    with replacing(path) as scratch:  # These formats can be read only once they are complete.
        journal = claim_partial(path.with_suffix(".csv"))
        with writer(scratch, fields) as write, _lines(journal, fields) as note:

            def write_both(table: Table) -> None:
                note(table)
                write(table)

            yield write_both
    journal.unlink()


@contextlib.contextmanager
def _lines(path: Path, fields: Sequence[str]) -> Iterator[WriteTable]:
    suffix = path.suffix.lower()
    with path.open("w", encoding="utf-8", newline="") as file:

        def write(table: Table) -> None:
            if suffix == ".csv":
                sheet = csv.DictWriter(file, _headings(table, fields), lineterminator="\n")
                if not file.tell():
                    sheet.writeheader()
                safe = table.replace(class_names=map(guarded, table.class_names))
                sheet.writerows(_records(safe, fields))
            elif suffix == ".jsonl":
                file.writelines(json.dumps(record) + "\n" for record in _records(table, fields))
            else:
                file.write(format_rows(upright(table)))
            file.flush()

        yield write
        write(Table())  # the headings, if nothing came


@contextlib.contextmanager
def _npy(path: Path, fields: Sequence[str]) -> Iterator[WriteTable]:
    shape = [0, COLUMNS]

    def write_header() -> None:
        # NumPy pads the header, so that the final shape fits in the place of the first.
        file.seek(0)
        header = {"descr": "<f4", "fortran_order": False, "shape": tuple(shape)}
        np.lib.format.write_array_header_1_0(file, header)

    def write(table: Table) -> None:
        rows = to_mot(upright(table), embeddings=True)
        shape[:] = shape[0] + len(rows), max(shape[1], rows.shape[1])
        file.write(rows.astype("<f4").tobytes())

    with path.open("wb") as file:
        write_header()
        yield write
        write_header()


@contextlib.contextmanager
def _parquet(path: Path, fields: Sequence[str]) -> Iterator[WriteTable]:
    from cuetrack_jax.io.columns import to_columns  # imports pandas

    parts: list[Table] = []
    yield parts.append
    table = Table.concatenate(parts)
    sheet = to_columns(upright(table)).assign(version=VERSION)
    if is_oriented(table):
        sheet[list(ORIENTED_FIELDS)] = table.boxes
    # As bytes, because Arrow opens only names that are UTF-8.
    sheet = sheet[[*_headings(table, fields), *sheet.columns.intersection(["embedding"])]]
    path.write_bytes(sheet.to_parquet(index=False))


@contextlib.contextmanager
def _cvat(path: Path, fields: Sequence[str]) -> Iterator[WriteTable]:
    parts: list[Table] = []
    yield parts.append
    text = format_cvat(Table.concatenate(parts), least_frames=len(parts))
    path.write_text(text, encoding="utf-8", newline="\n")


def _headings(table: Table, fields: Sequence[str]) -> Sequence[str]:
    """An oriented box is written after the upright one around it."""
    return (*fields, *ORIENTED_FIELDS) if is_oriented(table) else fields


def _records(table: Table, fields: Sequence[str]) -> Iterator[dict[str, Any]]:
    """A class goes by its name, or by its number if it has none."""
    columns = (table.frames, table.times, table.ids, table.classes, table.scores)
    boxes = np.c_[upright(table).boxes, table.boxes] if is_oriented(table) else table.boxes
    rows, places = zip(*(c.tolist() for c in (*columns, boxes)), strict=True), digits(table)
    for frame, time, track, label, score, box in rows:
        measures = [float(f"{score:.7g}"), *(float(f"{value:.{places}g}") for value in box)]
        time = None if math.isnan(time) else round(time, 6)
        values = (frame, time, track, table.class_name(label), *measures[:5], VERSION, label)
        turned = zip(ORIENTED_FIELDS, measures[5:], strict=False)
        yield dict(zip(fields, values, strict=False)) | dict(turned)
