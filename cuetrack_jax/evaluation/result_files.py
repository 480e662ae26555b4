"""Pairing result files with their ground truth."""

from collections.abc import Sequence
from pathlib import Path

from cuetrack_jax.errors import InputError
from cuetrack_jax.evaluation.protocol import Case
from cuetrack_jax.io.compression import plain_path
from cuetrack_jax.io.kitti import has_kitti_classes
from cuetrack_jax.io.reading import Hints
from cuetrack_jax.io.tables import find_table, is_table, open_tracks, table_name
from cuetrack_jax.table import Table


def truth_files(path: Path, name: str) -> dict[str, Path]:
    """One file goes by `name`; a folder, such as KITTI's `label_02`, has one for each sequence."""
    if not path.is_dir() or is_table(path):
        return {name: path}
    if not (
        files := {table_name(file): file for file in sorted(path.glob("[!.]*")) if is_table(file)}
    ):
        raise InputError(f"{path}: holds no files of ground truth")
    return files


def result_files(results: Path, names: Sequence[str]) -> list[Path]:
    """`results` is a folder with a file for each name or, for a single name, perhaps that file."""
    if len(names) == 1 and (not results.is_dir() or is_table(results)):
        return [results]
    found = [find_table(results, name) for name in names]
    if missing := [name for name, path in zip(names, found, strict=True) if path is None]:
        raise InputError(f"{results}: has no results for {', '.join(missing)}; see `sequences`")
    return list(filter(None, found))


def read_case(truth: Table, path: Path, hints: Hints, length: int | None = None) -> Case:
    """MOT text counts frames from 1, but other formats, and KITTI's users, often from 0.

    `length` is the sequence's, if known. Where the ground truth has a frame 0, nothing is shifted.
    """
    file = open_tracks(path, hints)
    is_mot = plain_path(path).suffix.lower() == ".txt" and not has_kitti_classes(truth)
    if (not is_mot or hints.first_frame == 0) and truth.frames.min(initial=1) > 0:
        file = file.from_frame_1(length or int(truth.frames.max(initial=0)))
    return Case(truth, file.table[file.table.ids >= 0])
