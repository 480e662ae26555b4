"""Tables to and from MOT rows: `frame, id, left, top, width, height, score, class, -1, -1`.

Any further columns are an appearance embedding, as in DeepSORT's files.
"""

import numpy as np

from cuetrack_jax.limits import MAX_CLASS
from cuetrack_jax.table import Table

FRAME, ID, SCORE, CLASS = 0, 1, 6, 7
VISIBILITY = 8  # in MOT16, MOT17 and MOT20 ground truth
COLUMNS = 10


def from_mot(rows: np.ndarray) -> Table:
    """Of seven columns or more. As in ground truth, a score of 0 marks a row as not scored."""
    classed = has_classes(rows)
    seen = rows[:, VISIBILITY] if classed and rows.shape[1] > VISIBILITY else np.array(-1)
    return Table(
        corners(rows),
        frames=rows[:, FRAME],
        ids=np.nan_to_num(rows[:, ID], nan=-1, posinf=-1, neginf=-1).astype(np.int64),
        scores=rows[:, SCORE],
        classes=rows[:, CLASS] if classed else -1,
        embeddings=rows[:, COLUMNS:],
        scored=rows[:, SCORE] != 0,
        visibility=np.where((seen >= 0) & (seen <= 1), seen, np.nan),
    )


def to_mot(table: Table, *, embeddings: bool = False, out: np.ndarray | None = None) -> np.ndarray:
    """[N, 10] rows, or [N, 10 + E] with `embeddings`."""
    width = COLUMNS + embeddings * table.embedding_size
    rows = np.empty((len(table), width)) if out is None else out
    rows.fill(-1)
    rows[:, FRAME], rows[:, ID], rows[:, CLASS] = table.frames, table.ids, table.classes
    rows[:, SCORE] = table.scores if table.scored.all() else table.scores * table.scored
    for axis in range(2):
        rows[:, 2 + axis] = table.boxes[:, axis]
        rows[:, 4 + axis] = table.boxes[:, 2 + axis] - table.boxes[:, axis]
    if (known := table.visibility >= 0).any():
        rows[known, VISIBILITY] = table.visibility[known]
    if embeddings:
        rows[:, COLUMNS:] = table.embeddings
    return rows


def corners(rows: np.ndarray) -> np.ndarray:
    # A column at a time, because NumPy is slow over an innermost axis of two.
    boxes = np.empty((4, len(rows)), np.float32 if rows.dtype == np.float32 else np.float64)
    for axis in range(2):
        boxes[axis] = rows[:, 2 + axis]
        np.add(boxes[axis], rows[:, 4 + axis], out=boxes[2 + axis])
    return boxes.T


def has_classes(rows: np.ndarray) -> bool:
    """Whether column 8 is whole numbers from -1 up: MOT15 keeps a world coordinate there."""
    if rows.shape[1] <= CLASS:
        return False
    column = np.ascontiguousarray(rows[:, CLASS])
    return bool(((column >= -1) & (column <= MAX_CLASS) & (column == np.floor(column))).all())
