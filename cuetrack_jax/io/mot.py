"""MOT rows in files: MOTChallenge's text, and DeepSORT's `.npy` with an embedding after each."""

from pathlib import Path

import numpy as np

from cuetrack_jax.errors import InputError
from cuetrack_jax.io.mot_arrays import COLUMNS, FRAME, ID, SCORE, from_mot, to_mot
from cuetrack_jax.io.number_rows import read_number_rows
from cuetrack_jax.io.reading import Hints, Origin, to_corners
from cuetrack_jax.table import Table

_LAYOUT = "frame, id, left, top, width, height, score and up to three more numbers"
_BOX = slice(2, 6)
_MOST_PIXELS = 1e5


def read_mot_text(text: str, path: Path, hints: Hints, *, tracks: bool) -> tuple[Table, Origin]:
    """Only `tracks` may lack the score."""
    rows, origin = read_number_rows(
        text, path, min_columns=SCORE + (not tracks), max_columns=COLUMNS, layout=_LAYOUT
    )
    return from_mot_file(rows, origin, hints, tracks=tracks)


def read_npy(path: Path, hints: Hints, *, tracks: bool) -> tuple[Table, Origin]:
    try:
        with path.open("rb") as file:
            rows = np.lib.format.read_array(file, allow_pickle=False).astype(np.float64)
    except (ValueError, TypeError) as error:
        raise InputError(f"{path}: not a NumPy array of numbers: {error}") from error
    if rows.size == 0:
        rows = np.empty((0, COLUMNS))
    if rows.ndim != 2 or rows.shape[1] < COLUMNS:
        raise InputError(
            f"{path}: has shape {rows.shape}; expected ten MOT columns and then the embedding"
        )
    origin = Origin(str(path), np.arange(1, len(rows) + 1), "row")
    return from_mot_file(rows, origin, hints, tracks=tracks)


def from_mot_file(
    rows: np.ndarray, origin: Origin, hints: Hints, *, tracks: bool
) -> tuple[Table, Origin]:
    origin.whole(rows[:, FRAME], "frame")
    if tracks:
        has_id = (origin.whole(rows[:, ID], "ID") >= 0) | (rows[:, SCORE] == 0)
        origin.require(has_id, "the ID is negative; are these detections, not tracks?")
    widths, heights = rows[:, 4], rows[:, 5]
    if len(rows) and ((heights > 0) & (heights <= 1)).all() and np.median(widths) > 5:
        raise InputError(
            f"{origin.name}: column 6 looks like a score, but rows are {_LAYOUT}; "
            "for another order, name the columns in a header row"
        )
    boxes = to_corners(rows[:, _BOX], hints.box_format, origin.name)
    return from_mot(rows).replace(boxes=boxes), origin


def digits(table: Table) -> int:
    """Significant ones for its boxes: all that float32 holds, and more for places on a map."""
    return 12 if (abs(table.boxes) > _MOST_PIXELS).any() else 7


def format_rows(table: Table) -> str:
    template = "%d,%d," + ",".join([f"%.{digits(table)}g"] * 4 + ["%.7g"] + ["%.10g"] * 3) + "\n"
    return "".join(template % tuple(row) for row in to_mot(table).tolist())
