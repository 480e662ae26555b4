"""MOT rows in files: MOTChallenge's text, and DeepSORT's `.npy` with an embedding after each.

Other shapes have plain rows of the same kind: frame, id, the shape's numbers, score and class.
"""

from pathlib import Path

import numpy as np

from cuetrack_jax.errors import InputError
from cuetrack_jax.io.compression import open_plain
from cuetrack_jax.io.mot_arrays import (
    CLASS,
    COLUMNS,
    FRAME,
    ID,
    SCORE,
    from_mot,
    not_a_class,
    stray_class,
    to_mot,
)
from cuetrack_jax.io.number_rows import read_number_rows
from cuetrack_jax.io.reading import Hints, Origin, to_corners
from cuetrack_jax.io.shapes import SHAPE_FIELDS, shape_name
from cuetrack_jax.table import Table

_LAYOUT = "frame, id, left, top, width, height, score and up to three more numbers"
_OTHER_SHAPES = "for points, oriented or 3D boxes see `shape`"
_BOX = slice(2, 6)
_MOST_PIXELS = 1e5


def read_mot_text(text: str, path: Path, hints: Hints, *, tracks: bool) -> tuple[Table, Origin]:
    """Only `tracks` may lack the score."""
    if fields := _other_shape(hints):
        score = 2 + len(fields)
        rows, origin = read_number_rows(
            text,
            path,
            min_columns=score + (not tracks),
            max_columns=score + 2,
            layout=_plain_layout(fields),
        )
        return from_plain_rows(rows, origin, hints, tracks=tracks)
    layout = f"{_LAYOUT}; {_OTHER_SHAPES}"
    rows, origin = read_number_rows(
        text, path, min_columns=SCORE + (not tracks), max_columns=COLUMNS, layout=layout
    )
    return from_mot_file(rows, origin, hints, tracks=tracks)


def read_npy(path: Path, hints: Hints, *, tracks: bool) -> tuple[Table, Origin]:
    try:
        with open_plain(path) as file:
            rows = np.lib.format.read_array(file, allow_pickle=False).astype(np.float64)
    except InputError:
        raise
    except (ValueError, TypeError) as error:
        raise InputError(f"{path}: not a NumPy array of numbers: {error}") from error
    if _other_shape(hints):
        origin = Origin(str(path), np.arange(1, len(np.atleast_1d(rows)) + 1), "row")
        return from_plain_rows(rows, origin, hints, tracks=tracks)
    if rows.size == 0:
        rows = np.empty((0, COLUMNS))
    if rows.ndim != 2 or rows.shape[1] < COLUMNS:
        raise InputError(
            f"{path}: has shape {rows.shape}; expected ten MOT columns and then the embedding; "
            f"{_OTHER_SHAPES}"
        )
    origin = Origin(str(path), np.arange(1, len(rows) + 1), "row")
    return from_mot_file(rows, origin, hints, tracks=tracks)


def from_plain_rows(
    rows: np.ndarray, origin: Origin, hints: Hints, *, tracks: bool
) -> tuple[Table, Origin]:
    """Rows of the shape that `hints` name. As in MOT rows, a score of 0 means not scored."""
    fields = _other_shape(hints)
    score = 2 + len(fields)
    rows = rows if rows.size else np.empty((0, score + 1))
    if rows.shape[1:] not in ((score + 1,), (score + 2,)) or rows.dtype.kind not in "iuf":
        raise InputError(
            f"{origin.name}: is {rows.dtype} {rows.shape}; rows are {_plain_layout(fields)}"
        )
    classes = rows[:, score + 1] if rows.shape[1] > score + 1 else np.full(len(rows), -1)
    origin.require(
        classes == np.floor(classes),
        f"the class is not a whole number; rows of {hints.shape} are {_plain_layout(fields)}",
    )
    is_id = np.abs(rows[:, ID]) <= 2**53
    table = Table(
        rows[:, 2:score].astype(np.float64),
        frames=origin.whole(rows[:, FRAME], "frame"),
        ids=origin.whole(rows[:, ID], "ID") if tracks else np.where(is_id, rows[:, ID], -1) // 1,
        scores=rows[:, score],
        classes=origin.whole(classes, "class"),
        scored=rows[:, score] != 0,
    )
    return table, origin


def _other_shape(hints: Hints) -> tuple[str, ...]:
    """The names of its numbers, if a shape other than boxes was named."""
    return () if hints.shape in (None, "boxes") else SHAPE_FIELDS[str(hints.shape)]


def _plain_layout(fields: tuple[str, ...]) -> str:
    return f"frame, id, {', '.join(fields)}, score and perhaps a class"


def _evident_shape(rows: np.ndarray) -> str | None:
    """Plain rows of oriented and 3D boxes are as long as MOT's, but end in an angle and a score."""
    for shape in ("oriented_boxes", "boxes_3d"):
        score = 2 + len(SHAPE_FIELDS[shape])
        if rows.shape[1] <= score or not len(rows) or (rows[:, score + 1 :] != -1).any():
            continue
        angles, scores = rows[:, score - 1], rows[:, score]
        if not ((np.abs(angles) <= 2 * np.pi) & (scores > 0) & (scores <= 1)).all():
            continue
        is_score = ((rows[:, SCORE] >= 0) & (rows[:, SCORE] <= 1)).all()
        if not is_score and (rows[:, CLASS] % 1 > 0).any():
            return shape
    return None


def from_mot_file(
    rows: np.ndarray, origin: Origin, hints: Hints, *, tracks: bool
) -> tuple[Table, Origin]:
    origin.whole(rows[:, FRAME], "frame")
    if tracks:
        has_id = (origin.whole(rows[:, ID], "ID") >= 0) | (rows[:, SCORE] == 0)
        origin.require(has_id, "the ID is negative; are these detections, not tracks?")
    if hints.shape is None and (shape := _evident_shape(rows)):
        raise InputError(
            f"{origin.name}: the rows look like {_plain_layout(SHAPE_FIELDS[shape])}; "
            f"say which they are with `shape` {shape} or boxes"
        )
    if rows.shape[1] > CLASS and (row := stray_class(rows[:, CLASS])) is not None:
        raise origin.error(row, not_a_class(rows[row, CLASS]))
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
    """MOT rows for boxes, and plain rows for any other shape."""
    numbers = [f"%.{digits(table)}g"] * table.boxes.shape[1] + ["%.7g"]
    if table.shape == "boxes":
        rows, rest = to_mot(table), ["%.10g"] * 3
    else:
        scores = np.where(table.scored, table.scores, 0)
        rows, rest = np.c_[table.frames, table.ids, table.boxes, scores, table.classes], ["%d"]
    template = ",".join(["%d", "%d", *numbers, *rest]) + "\n"
    return "".join(template % tuple(row) for row in rows.tolist())


def plain_header(table: Table) -> str:
    """A comment above plain rows, by which they are read back without naming their shape."""
    return f"# frame,id,{','.join(SHAPE_FIELDS[shape_name(table)])},score,class\n"
