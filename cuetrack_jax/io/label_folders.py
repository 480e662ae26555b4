"""Folders with a text file for each frame: Ultralytics' `save_txt`, and KITTI's object labels."""

import dataclasses
import re
from pathlib import Path

import numpy as np

from cuetrack_jax.errors import InputError
from cuetrack_jax.io.files import read_text
from cuetrack_jax.io.kitti import kitti_table
from cuetrack_jax.io.number_rows import COMMENT, is_number
from cuetrack_jax.io.reading import (
    Hints,
    Origin,
    are_shares,
    frames_of_files,
)
from cuetrack_jax.io.yolo_rows import LONGEST_BOX_ROW, yolo_table
from cuetrack_jax.table import Table

_NAMES_FILE = "classes.txt"  # as labelling tools write it: a name on each line


def is_label_folder(folder: Path) -> bool:
    """By its first row, since a folder with a MOT file for each sequence is text files too."""
    rows = (row for path in _label_files(folder) for row in _rows(path))
    row: list[str] = next(rows, [])
    return _is_kitti(row) or _is_ultralytics(row)


def read_label_folder(folder: Path, hints: Hints) -> tuple[Table, Origin]:
    paths = _label_files(folder)
    pattern = re.compile(rf"{re.escape(hints.name or '')}_\d+")
    paths = [path for path in paths if pattern.fullmatch(path.stem)] or paths
    if not paths:
        raise InputError(f"{folder}: holds no .txt files of labels; name a file in it")
    files = [_rows(path) for path in paths]
    rows, counts = [row for file in files for row in file], list(map(len, files))
    origin = Origin(str(folder), np.repeat([path.name for path in paths], counts), "file")
    numbers = frames_of_files([path.name for path in paths], hints, str(folder))
    origin = dataclasses.replace(origin, has_frame_0=bool(numbers.min() == 0))
    frames = np.repeat(numbers, counts)
    if rows and _is_kitti(rows[0]):
        return kitti_table([["0", "-1", *row] for row in rows], origin).replace(
            frames=frames
        ), origin
    return yolo_table(rows, origin, hints).replace(
        frames=frames, class_names=_names(paths[0].parent)
    ), origin


def _label_files(folder: Path) -> list[Path]:
    """Ultralytics puts them in `labels/` of its run's folder."""
    paths = (folder / "labels" if (folder / "labels").is_dir() else folder).glob("[!.]*.txt")
    return sorted(path for path in paths if path.name != _NAMES_FILE)


def _rows(path: Path) -> list[list[str]]:
    return list(filter(None, map(str.split, COMMENT.sub("", read_text(path)).split("\n"))))


def _names(folder: Path) -> list[str]:
    path = folder / _NAMES_FILE
    return [name.strip() for name in read_text(path).strip().split("\n")] if path.exists() else []


def _is_kitti(row: list[str]) -> bool:
    return len(row) in (15, 16) and not is_number(row[0]) and all(map(is_number, row[1:]))


def _is_ultralytics(row: list[str]) -> bool:
    if len(row) < 5 or not all(map(is_number, row)):
        return False
    if len(row) > LONGEST_BOX_ROW:  # a corner may lie on or past the picture's edge
        return are_shares(np.array(row[1:7], float))
    return min(map(float, row[1:5])) > 0 and are_shares(np.array(row[1:5], float))
