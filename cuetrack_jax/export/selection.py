"""Which rows of a file of tracks are passed on."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from cuetrack_jax.errors import InputError, reject_unknown
from cuetrack_jax.io.cvat import NO_CLASS
from cuetrack_jax.table import Table


@dataclasses.dataclass(frozen=True, kw_only=True)
class Selection:
    classes: tuple[str, ...] = ()
    """Keep only these, by name or number. A data set numbers its classes in this order."""
    frames: tuple[int, int] | None = None
    """Keep only the frames FIRST to LAST, and number them from 1."""
    no_filled: bool = False
    """Leave out the rows that hindsight filled in without a detection."""
    max_doubt: float | None = None
    """Leave out the rows whose doubt is above this, such as 0.5."""

    def __post_init__(self) -> None:
        if self.frames and not 1 <= self.frames[0] <= self.frames[1]:
            raise InputError(f"`frames` is {self.frames}; give the first and the last, from 1")
        if self.max_doubt is not None and not 0 <= self.max_doubt <= 1:
            raise InputError(f"`max_doubt` is {self.max_doubt}; it must be from 0 to 1")

    def of_interest(self, table: Table) -> Table:
        """The rows of these frames and classes. Ignored regions count for every class."""
        if self.classes:
            is_region = ~table.scored & (table.ids < 0)
            table = table[np.isin(table.classes, self.class_numbers(table)) | is_region]
        return table.between(*self.frames) if self.frames else table

    def class_numbers(self, table: Table) -> list[int]:
        """Those asked for, or else all that a scored row has."""
        if not self.classes:
            return np.unique(table.classes[table.scored]).tolist()
        own = np.unique(table.classes).tolist()
        known = {str(number): number for number in own}
        known |= {name: number for number, name in enumerate(table.class_names)}
        known |= {class_name(table, number): number for number in own}
        reject_unknown(self.classes, known, "the class")
        return list(dict.fromkeys(known[name] for name in self.classes))

    def left_out(self, table: Table, where: object) -> np.ndarray:
        """[N] whether a row is filled in or doubtful, as far as those are not wanted."""
        rows = np.zeros(len(table), bool)
        if self.no_filled:
            rows |= _hindsight_column(table, "filled", "no_filled", where) > 0
        if self.max_doubt is not None:
            rows |= _hindsight_column(table, "doubt", "max_doubt", where) > self.max_doubt
        return rows


def class_name(table: Table, number: int) -> str:
    return table.class_name(number) or NO_CLASS


def class_places(table: Table, numbers: Sequence[int]) -> np.ndarray:
    """[N] each row's class as a place in `numbers`, or -1."""
    places = {number: place for place, number in enumerate(numbers)}
    return np.array([places.get(number, -1) for number in table.classes.tolist()], int)


def _hindsight_column(table: Table, name: str, option: str, where: object) -> np.ndarray:
    column = table.extras.get(name, np.full(len(table), "") if len(table) else np.empty(0))
    if column.ndim != 1 or column.dtype.kind not in "biuf":
        raise InputError(
            f"{where}: has no column {name}, which `{option}` needs; "
            "track with hindsight into a .csv or .parquet file"
        )
    return column
