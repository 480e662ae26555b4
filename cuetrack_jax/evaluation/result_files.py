"""Pairing result files with their ground truth."""

import logging
from collections.abc import Sequence
from pathlib import Path

from cuetrack_jax.errors import InputError
from cuetrack_jax.evaluation.protocol import Case
from cuetrack_jax.io.kitti import has_kitti_classes
from cuetrack_jax.io.reading import Hints
from cuetrack_jax.io.tables import find_table, is_table, read_tracks
from cuetrack_jax.table import Table

logger = logging.getLogger(__name__)


def truth_files(path: Path, name: str) -> dict[str, Path]:
    """One file goes by `name`; a folder, such as KITTI's `label_02`, has one for each sequence."""
    if not path.is_dir() or is_table(path):
        return {name: path}
    if not (files := {file.stem: file for file in sorted(path.glob("[!.]*")) if is_table(file)}):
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


def read_case(truth: Table, path: Path, hints: Hints) -> Case:
    """MOT text counts frames from 1, but other formats, and KITTI's users, often from 0."""
    results = read_tracks(path, hints)
    results = results[results.ids >= 0]
    may_count_from_0 = path.suffix.lower() != ".txt" or has_kitti_classes(truth)
    if may_count_from_0 and results.frames.min(initial=1) == 0 < truth.frames.min(initial=1):
        logger.warning("%s: counts frames from 0, so its frame 0 is read as frame 1", path)
        results = results.replace(frames=results.frames + 1)
    return Case(truth, results)
