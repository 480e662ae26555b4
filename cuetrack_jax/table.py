"""Detections, tracks and ground truth as named columns."""

import dataclasses
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cuetrack_jax.errors import InputError

HINDSIGHT_COLUMNS = ("doubt", "filled")  # the extra columns of refined tracks

# The shape of a table that was not told one, by the numbers in a row.
_USUAL_SHAPES = {2: "points", 3: "points", 4: "boxes", 5: "oriented_boxes", 7: "boxes_3d"}
_WIDTHS = {"points": 2, "boxes": 4, "oriented_boxes": 5, "boxes_3d": 7}
_MISSING = {"f": np.nan, "i": -1, "u": 0, "b": False, "U": ""}  # in an extra column, by its kind


@dataclasses.dataclass(frozen=True, init=False, eq=False, repr=False)
class Table:
    """N rows, each one object in one frame. A single value stands for its whole column.

    Tables share arrays, so change a column with `replace`, not in place.

    >>> table = Table([[0, 0, 10, 20], [5, 5, 15, 25]], extras={"speed": [1.5, 2.0]})
    >>> table.shape, table[[1]].extras["speed"].tolist()
    ('boxes', [2.0])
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
    shape: str  # what a row is: a shape's name, such as "boxes" or "points"
    extras: Mapping[str, np.ndarray]  # further columns by name, each [N, ...]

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
        shape: Any = None,
        extras: Mapping[str, ArrayLike] | None = None,
    ) -> None:
        """`shape` is a `Shape` or its name. By default it is the usual one for the rows' width."""
        boxes = _floats(boxes)
        count = len(boxes) if boxes.ndim else -1
        name = getattr(shape, "name", shape)
        boxes = _matrix("boxes", boxes, count, getattr(shape, "columns", _WIDTHS.get(name, 4)))
        usual = _USUAL_SHAPES.get(boxes.shape[1], "unknown")
        if name in _WIDTHS and name != usual:
            raise InputError(f"rows of {boxes.shape[1]} numbers cannot have the shape {name}")
        embeddings = np.empty((max(count, 0), 0)) if embeddings is None else embeddings
        vars(self).update(
            boxes=boxes,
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
            shape=name or usual,
            extras={name: _extra(name, values, count) for name, values in (extras or {}).items()},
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
        extras = {name: values[rows] for name, values in self.extras.items()}
        vars(chosen).update(class_names=self.class_names, shape=self.shape, extras=extras)
        return chosen

    def __repr__(self) -> str:
        span = f" in frames {self.frames.min()}-{self.frames.max()}" if len(self) else ""
        return f"<Table of {len(self)} rows{span}>"

    def replace(self, **columns: Any) -> "Table":
        """A copy with these columns changed. Boxes of another width get their usual shape."""
        if "boxes" in columns and np.shape(columns["boxes"])[1:] not in ((), self.boxes.shape[1:]):
            columns.setdefault("shape", None)
        return dataclasses.replace(self, **columns)

    def with_extras(self, **columns: ArrayLike) -> "Table":
        """A copy with these extra columns added or changed."""
        return self.replace(extras={**self.extras, **columns})

    def with_empty_extras(self) -> "Table":
        """A copy whose extra columns hold NaN, -1, False, "" or None."""
        return self.replace(
            extras={name: _empty(own, len(self)) for name, own in self.extras.items()}
        )

    def as_detections(self) -> "Table":
        """Without what tracking added: IDs, `doubt`, and the rows that hindsight `filled` in.

        >>> tracks = Table([[0, 0, 9, 9]] * 2, ids=7, extras={"filled": [False, True]})
        >>> len(tracks.as_detections()), tracks.as_detections().extras
        (1, {})
        """
        filled = self.extras.get("filled", np.empty((0, 0)))
        is_mask = filled.ndim == 1 and filled.dtype.kind in "biu"
        table = self[filled == 0] if is_mask else self
        extras = {name: own for name, own in table.extras.items() if name not in HINDSIGHT_COLUMNS}
        return table.replace(ids=-1, detection_rows=-1, scored=True, extras=extras)

    def between(self, first: int, last: float = math.inf) -> "Table":
        """The rows of frames `first` to `last`, with those frames numbered from 1."""
        table = self[(self.frames >= first) & (self.frames <= last)]
        return table.replace(frames=table.frames - first + 1)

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
        """Classes are matched by name. `detection_rows` are kept as they are.

        Where a table lacks an extra column, its rows get NaN, -1, False, "" or None.
        """
        tables = list(tables) or [Table()]
        names = max((table.class_names for table in tables), key=len)
        size = max(table.embedding_size for table in tables)
        parts = []
        telling = max(tables, key=lambda table: (table.shape != "boxes", len(table.extras)))
        for table in [table for table in tables if len(table)] or [telling]:
            if table.class_names != names[: len(table.class_names)]:
                table = table.renumber_classes(names)
                names = table.class_names
            if size and not table.embedding_size:
                table = table.replace(embeddings=np.zeros((len(table), size), np.float32))
            parts.append(table)
        if len(shapes := {(part.shape, part.boxes.shape[1]) for part in parts}) > 1:
            named = " and ".join(f"{shape} ({width} numbers)" for shape, width in sorted(shapes))
            raise InputError(f"tables of {named} cannot be joined")
        columns = {name: np.concatenate([vars(part)[name] for part in parts]) for name in _COLUMNS}
        return Table(
            **columns, class_names=names, shape=parts[0].shape, extras=_joined_extras(parts)
        )


_COLUMNS = [field.name for field in dataclasses.fields(Table) if field.type is np.ndarray]


def _joined_extras(tables: list[Table]) -> dict[str, np.ndarray]:
    examples = {name: values for table in tables for name, values in table.extras.items()}

    def column(table: Table, name: str) -> np.ndarray:
        return table.extras[name] if name in table.extras else _empty(examples[name], len(table))

    def joined(name: str) -> np.ndarray:
        parts = [column(table, name) for table in tables]
        if len({part.shape[1:] for part in parts}) > 1:
            raise InputError(f"tables whose {name} differ in shape cannot be joined")
        return np.concatenate(parts)

    return {name: joined(name) for name in examples}


def _empty(like: np.ndarray, count: int) -> np.ndarray:
    return np.full((count, *like.shape[1:]), _MISSING.get(like.dtype.kind), like.dtype)


def _extra(name: str, values: ArrayLike, count: int) -> np.ndarray:
    if not isinstance(name, str):
        raise InputError(f"an extra column's name must be text; got {name!r}")
    values = np.asarray(values)
    if values.ndim == 0:
        return np.broadcast_to(values, (count,))
    if len(values) != count:
        raise InputError(f"a table of {count} boxes cannot have {name} of shape {values.shape}")
    return values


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
