"""Tracks and detections written as they come, in the format that the file's suffix names."""

import contextlib
import csv
import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cuetrack_jax.io.files import replacing
from cuetrack_jax.io.mot import format_rows
from cuetrack_jax.io.mot_arrays import COLUMNS, to_mot
from cuetrack_jax.table import Table

VERSION = 1
FIELDS = ("frame", "time", "id", "class", "score", "x1", "y1", "x2", "y2", "version")
TRACK_SUFFIXES = (".txt", ".csv", ".jsonl")
DETECTION_SUFFIXES = (".txt", ".npy")

WriteTable = Callable[[Table], None]


def write_table(path: Path, table: Table) -> None:
    with writing_tracks(path) as write:
        write(table)


@contextlib.contextmanager
def writing_tracks(path: Path) -> Iterator[WriteTable]:
    """In CSV and JSON Lines, a class goes by its name, or by its number if it has none."""
    suffix = path.suffix.lower()
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        sheet = csv.DictWriter(file, FIELDS, lineterminator="\n")
        if suffix == ".csv":
            sheet.writeheader()

        def write(table: Table) -> None:
            records = _records(table)
            if suffix == ".txt":
                file.write(format_rows(table))
            elif suffix == ".csv":
                sheet.writerows(records)
            else:
                file.writelines(json.dumps(record) + "\n" for record in records)

        yield write


@contextlib.contextmanager
def writing_detections(path: Path) -> Iterator[WriteTable]:
    """MOT text, or `.npy`, which also keeps the embedding after each row."""
    if path.suffix.lower() != ".npy":
        with writing_tracks(path) as write_text:
            yield write_text
        return
    with replacing(path) as scratch, scratch.open("wb") as file:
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

        write_header()
        yield write
        write_header()


def class_name(label: int, class_names: Sequence[str]) -> str | None:
    if label < 0:
        return None
    return class_names[label] if label < len(class_names) else str(label)


def _records(table: Table) -> Iterator[dict[str, Any]]:
    columns = (table.frames, table.times, table.ids, table.classes, table.scores, table.boxes)
    for frame, time, track, label, score, box in zip(*(c.tolist() for c in columns), strict=True):
        measures = (float(f"{value:.7g}") for value in (score, *box))
        values = (frame, round(time, 6), track, table.class_name(label), *measures, VERSION)
        yield dict(zip(FIELDS, values, strict=True))
