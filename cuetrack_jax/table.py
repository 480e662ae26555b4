"""Detections, tracks and ground truth as named columns."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cuetrack_jax.errors import InputError


@dataclasses.dataclass(frozen=True, init=False, eq=False, repr=False)
class Table:
    """N rows, each one object in one frame. A single value stands for its whole column.

    Tables share arrays, so change a column with `replace`, not in place.
    """

    boxes: np.ndarray  # [N, K] x1, y1, x2, y2, or another shape's numbers
    frames: np.ndarray
    times: np.ndarray  # seconds, or NaN
    ids: np.ndarray  # or -1
    scores: np.ndarray
    classes: np.ndarray  # or -1
    embeddings: np.ndarray  # [N, E]; E may be 0, and a row of zeros has none
    detection_rows: np.ndarray  # of tracks: the row in the detections' table, or -1
    scored: np.ndarray  # of ground truth: false where evaluation asks for no track
    visibility: np.ndarray  # of ground truth: the share of the object in view, or NaN
    class_names: tuple[str, ...]  # by class; a class past their end goes by its number

    def __init__(
        self,
        boxes: ArrayLike = (),
        *,
        frames: ArrayLike = 1,
        times: ArrayLike = np.nan,
        ids: ArrayLike = -1,
        scores: ArrayLike = 1.0,
        classes: ArrayLike = -1,
        embeddings: ArrayLike | None = None,
        detection_rows: ArrayLike = -1,
        scored: ArrayLike = True,
        visibility: ArrayLike = np.nan,
        class_names: Iterable[str] = (),
    ) -> None:
        boxes = _floats(boxes)
        count = len(boxes) if boxes.ndim else -1
        embeddings = np.empty((max(count, 0), 0)) if embeddings is None else embeddings
        vars(self).update(
            boxes=_matrix("boxes", boxes, count, usual_width=4),
            frames=_column("frames", _whole("frames", frames), count),
            times=_column("times", np.asarray(times, np.float64), count),
            ids=_column("ids", _whole("ids", ids), count),
            scores=_column("scores", _floats(scores), count),
            classes=_column("classes", _whole("classes", classes), count),
            embeddings=_matrix("embeddings", np.asarray(embeddings, np.float32), count, 0),
            detection_rows=_column("detection_rows", _whole("rows", detection_rows), count),
            scored=_column("scored", np.asarray(scored, bool), count),
            visibility=_column("visibility", _floats(visibility), count),
            class_names=tuple(class_names),
        )

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, rows: slice | np.ndarray | list[int]) -> "Table":
        """The rows that a slice, a mask or a list of row numbers chooses."""
        if isinstance(rows, int | np.integer):
            raise TypeError("choose rows by a slice, a mask or a list, or read a column by name")
        if isinstance(rows, np.ndarray) and rows.dtype == bool and rows.shape == (len(self),):
            rows = np.flatnonzero(rows)  # once, not for each column
        chosen = object.__new__(Table)  # the columns are already checked
        vars(chosen).update({name: vars(self)[name][rows] for name in _COLUMNS})
        vars(chosen).update(class_names=self.class_names)
        return chosen

    def __repr__(self) -> str:
        span = f" in frames {self.frames.min()}-{self.frames.max()}" if len(self) else ""
        return f"<Table of {len(self)} rows{span}>"

    def replace(self, **columns: Any) -> "Table":
        return dataclasses.replace(self, **columns)

    @property
    def embedding_size(self) -> int:
        return self.embeddings.shape[1]

    def class_name(self, label: int) -> str | None:
        if label < 0:
            return None
        return self.class_names[label] if label < len(self.class_names) else str(label)

    def in_frame_order(self) -> "Table":
        """Rows of one frame keep their order."""
        return self[np.argsort(self.frames, kind="stable")]

    def by_frame(self, frames: ArrayLike) -> list["Table"]:
        """The rows of each of `frames`, in their original order."""
        table, frames = self.in_frame_order(), np.asarray(frames)
        starts, ends = (table.frames.searchsorted(frames, side) for side in ("left", "right"))
        return [table[start:end] for start, end in zip(starts, ends, strict=True)]

    def renumber_classes(self, class_names: Sequence[str]) -> "Table":
        """The same classes by name, numbered as in `class_names`; other names are appended."""
        labels, places = np.unique(self.classes, return_inverse=True)
        own = [self.class_name(label) for label in labels.tolist()]
        names = [*class_names, *(n for n in own if n is not None and n not in class_names)]
        numbers = np.array([-1 if name is None else names.index(name) for name in own], np.int64)
        return self.replace(classes=numbers[places], class_names=names)

    @staticmethod
    def concatenate(tables: Iterable["Table"]) -> "Table":
        """Classes are matched by name. `detection_rows` are kept as they are."""
        tables = list(tables) or [Table()]
        names = max((table.class_names for table in tables), key=len)
        size = max(table.embedding_size for table in tables)
        parts = []
        for table in [table for table in tables if len(table)] or tables[:1]:
            if table.class_names != names[: len(table.class_names)]:
                table = table.renumber_classes(names)
                names = table.class_names
            if size and not table.embedding_size:
                table = table.replace(embeddings=np.zeros((len(table), size), np.float32))
            parts.append(table)
        columns = {name: np.concatenate([vars(part)[name] for part in parts]) for name in _COLUMNS}
        return Table(**columns, class_names=names)


_COLUMNS = [field.name for field in dataclasses.fields(Table) if field.name != "class_names"]


def _floats(values: ArrayLike) -> np.ndarray:
    values = np.asarray(values)
    return values if values.dtype == np.float32 else values.astype(np.float64, copy=False)


def _whole(name: str, values: ArrayLike) -> np.ndarray:
    values = np.asarray(values)
    if values.dtype.kind not in "iub" and not (
        values.dtype.kind == "f" and (np.isfinite(values) & (values == np.floor(values))).all()
    ):
        raise InputError(f"a table's {name} must be whole numbers")
    return values.astype(np.int64, copy=False)


def _column(name: str, values: np.ndarray, count: int) -> np.ndarray:
    if values.ndim == 0:  # repeated by a stride of 0, so that it takes no memory
        return np.ndarray((count,), values.dtype, values.tobytes(), strides=(0,))
    if values.shape != (count,):
        raise InputError(f"a table of {count} boxes cannot have {name} of shape {values.shape}")
    return values


def _matrix(name: str, values: np.ndarray, count: int, usual_width: int) -> np.ndarray:
    if values.shape == (0,):
        values = values.reshape(0, usual_width)
    if values.ndim != 2 or len(values) != count:
        raise InputError(f"a table's {name} need a row for each box; got shape {values.shape}")
    return values
