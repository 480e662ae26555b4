"""Tables to and from MOT rows: `frame, id, left, top, width, height, score, class, -1, -1`.

Any further columns are an appearance embedding, as in DeepSORT's files.
"""

from typing import Any

import numpy as np

from cuetrack_jax.errors import InputError
from cuetrack_jax.limits import MAX_CLASS
from cuetrack_jax.table import Table

FRAME, ID, SCORE, CLASS = 0, 1, 6, 7
VISIBILITY = 8  # in MOT16, MOT17 and MOT20 ground truth
COLUMNS = 10
LEAST_EMBEDDING = 8  # under headings, fewer columns of numbers are more likely notes

_BLOCK_ROWS = 32_768
_FEW = 0.05  # of the rows


class MotRows:
    """MOT rows under a table's column names, each converted when read, so that none is stored."""

    def __init__(self, rows: np.ndarray, whole: "MotRows | None" = None) -> None:
        self.array, self._whole = rows, whole
        self._classed: bool | None = None
        self.frames, self.scores = rows[:, FRAME], rows[:, SCORE]
        self.embeddings = rows[:, COLUMNS:]
        self.embedding_size = self.embeddings.shape[1]

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, rows: slice | np.ndarray) -> "MotRows":
        # `take` is the quicker, but would first copy all of an array that is not contiguous.
        takes = isinstance(rows, np.ndarray) and rows.dtype != bool and self.array.flags.contiguous
        chosen = self.array.take(rows, axis=0) if takes else self.array[rows]  # type: ignore[arg-type]
        return MotRows(chosen, self if self._whole is None else self._whole)

    @property
    def boxes(self) -> np.ndarray:
        rows = self.array
        boxes = np.empty((4, len(rows)), np.float32 if rows.dtype == np.float32 else np.float64)
        with np.errstate(invalid="ignore", over="ignore"):  # such rows are passed over later
            for axis in range(2):  # NumPy is slow over an innermost axis of two
                boxes[axis] = rows[:, 2 + axis]
                np.add(boxes[axis], rows[:, 4 + axis], out=boxes[2 + axis])
        return boxes.T

    @property
    def classes(self) -> np.ndarray | int:
        return np.fmax(self.array[:, CLASS], -1.0) if self.has_classes else -1  # NaN is none

    @property
    def has_classes(self) -> bool:
        """Whether column 8 is class numbers or NaN: MOT15 keeps a world coordinate there."""
        if self._whole is not None:
            return self._whole.has_classes
        if self._classed is None:
            self._classed = self.array.shape[1] > CLASS and self._holds_classes()
        return self._classed

    def _holds_classes(self) -> bool:
        column = self.array[:, CLASS]
        blocks = (column[at : at + _BLOCK_ROWS] for at in range(0, len(self), _BLOCK_ROWS))
        if not any(_are_strays(np.ascontiguousarray(block)).any() for block in blocks):
            return True
        if (row := stray_class(column)) is not None:
            raise InputError(f"row {row}: {not_a_class(column[row])}")
        return False


def as_mot_array(given: Any) -> np.ndarray:
    rows = np.asarray(given)
    if rows.size == 0:
        return empty_rows(0)
    if rows.ndim != 2 or rows.shape[1] <= SCORE or rows.dtype.kind not in "iuf":
        raise InputError(
            f"is {rows.dtype} {rows.shape}; expected a list of tables, each with rows of "
            "frame, id, left, top, width, height, score"
        )
    return rows


def from_mot(rows: np.ndarray) -> Table:
    """Of seven columns or more. As in ground truth, a score of 0 marks a row as not scored."""
    view = MotRows(rows)
    seen = rows[:, VISIBILITY] if view.has_classes and rows.shape[1] > VISIBILITY else np.array(-1)
    return Table(
        view.boxes,
        frames=view.frames,
        ids=np.where(np.abs(rows[:, ID]) <= 2**53, rows[:, ID], -1).astype(np.int64),
        scores=view.scores,
        classes=view.classes,
        embeddings=view.embeddings,
        scored=view.scores != 0,
        visibility=np.where((seen >= 0) & (seen <= 1), seen, np.nan),
    )


def to_mot(table: Table, *, embeddings: bool = False) -> np.ndarray:
    """[N, 10] rows, or [N, 10 + E] with `embeddings`."""
    rows, scores = np.full((len(table), COLUMNS), -1.0), np.where(table.scored, table.scores, 0)
    fill_rows(rows, table.frames, table.ids, table.boxes, scores, table.classes)
    rows[:, VISIBILITY] = np.nan_to_num(table.visibility, nan=-1)
    return np.hstack([rows, table.embeddings]) if embeddings else rows


def empty_rows(count: int) -> np.ndarray:
    return np.empty((count, COLUMNS))


def fill_rows(
    rows: np.ndarray,
    frames: np.ndarray,
    ids: np.ndarray,
    boxes: np.ndarray,
    scores: np.ndarray,
    classes: np.ndarray,
) -> None:
    """Writes a table's columns into the first eight of [N, 10] rows."""
    rows[:, FRAME], rows[:, ID], rows[:, SCORE], rows[:, CLASS] = frames, ids, scores, classes
    for axis in range(2):
        rows[:, 2 + axis] = boxes[:, axis]
        rows[:, 4 + axis] = boxes[:, 2 + axis] - boxes[:, axis]


def stray_class(column: np.ndarray) -> int | None:
    """The first row that spoils a column of classes. None if none does, or if these are no classes.

    They are classes if the strays are few, or if all that is wrong is that some are too large.
    """
    strays = _are_strays(column)
    classes, count = np.count_nonzero(~strays & (column >= 0)), np.count_nonzero(strays)
    too_large = (column[strays] > MAX_CLASS).all()
    are_few = count <= _FEW * classes or (count == 1 and classes >= 5)
    if count and classes and (too_large or are_few):
        return int(strays.argmax())
    return None


def not_a_class(value: float) -> str:
    return f"the class is {value:.12g}, not a whole number from -1 to {MAX_CLASS:,}"


def _are_strays(column: np.ndarray) -> np.ndarray:
    return (column < -1) | (column > MAX_CLASS) | (column > np.floor(column))
