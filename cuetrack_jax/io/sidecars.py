"""Small JSON files beside a file of detections, for what its rows have no room for.

`<file>.classes.json` has the class names of MOT rows. `<file>.frames.json` has the frames that
the detector saw, which the rows cannot show where it found nothing, and the cuts.
"""

import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cuetrack_jax.errors import InputError
from cuetrack_jax.io.compression import plain_path
from cuetrack_jax.io.files import read_versioned_json, write_text
from cuetrack_jax.limits import MAX_FRAMES

logger = logging.getLogger(__name__)

VERSION = 1
_CLASSES, _FRAMES = ".classes.json", ".frames.json"
OBSERVED = ".observed.json"  # see observed.py


def is_sidecar(path: Path) -> bool:
    return path.name.endswith((_CLASSES, _FRAMES, OBSERVED))


def sidecars(rows: Path) -> list[Path]:
    """The files that go with a table, whether or not they exist."""
    return [_beside(rows, ending) for ending in (_CLASSES, _FRAMES, OBSERVED)]


def write_class_names(rows: Path, names: Sequence[str]) -> None:
    _write(_beside(rows, _CLASSES), {"class_names": names} if names else None)


def read_class_names(rows: Path) -> list[str]:
    path = _beside(rows, _CLASSES)
    if (content := _read(path)) is None:
        return []
    if not isinstance(names := content.get("class_names"), list):
        raise InputError(f"{path}: is not a list of class names")
    return list(map(str, names))


def write_seen_frames(rows: Path, count: int, seen: Sequence[int], cuts: Sequence[int]) -> None:
    """`count` is the table's number of rows, by which a reader knows that the two belong together.

    The seen frames are stored as runs of first and last. None at all means that they are unknown.
    """
    frames = np.unique(np.asarray(seen, np.int64))
    starts = np.diff(frames, prepend=-2) > 1
    runs = np.c_[frames[starts], frames[np.roll(starts, -1)]].tolist()
    content = {"rows": count, "seen": runs or None, "cuts": sorted(set(map(int, cuts)))}
    _write(_beside(rows, _FRAMES), content if runs or len(cuts) else None)


def read_seen_frames(rows: Path, count: int) -> tuple[np.ndarray | None, tuple[int, ...]]:
    """The frames that the detector saw, or None if they are unknown, and the cuts."""
    path = _beside(rows, _FRAMES)
    if (content := _read(path)) is None:
        return None, ()
    try:
        runs, cuts = (np.array(content[key] or [], np.int64) for key in ("seen", "cuts"))
        runs, written_for = runs.reshape(-1, 2), content["rows"]
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{path}: is not a list of frames ({error})") from error
    for numbers in (runs.ravel(), cuts.ravel()):
        if (np.diff(np.r_[0, numbers, MAX_FRAMES]) < 0).any():
            raise InputError(f"{path}: its frames must rise, from 0 to at most {MAX_FRAMES:,}")
    if written_for != count:
        message = "%s: was written for %s rows and %s has %d, so it is not read"
        logger.warning(message, path, written_for, rows.name, count)
        return None, ()
    spans = [np.arange(first, last + 1) for first, last in runs.tolist()]
    return np.unique(np.concatenate(spans)) if spans else None, tuple(cuts.ravel().tolist())


def _beside(rows: Path, ending: str) -> Path:
    return rows.with_name(f"{plain_path(rows).name}{ending}")


def _write(path: Path, content: dict[str, Any] | None) -> None:
    if content:
        write_text(path, json.dumps({"version": VERSION, **content}) + "\n")
    else:  # that of an earlier table of this name would be wrong
        path.unlink(missing_ok=True)


def _read(path: Path) -> dict[str, Any] | None:
    return read_versioned_json(path, VERSION) if path.exists() else None
