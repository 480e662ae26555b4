"""The files that counting writes: events, occupancy, positions, totals and movements."""

import contextlib
import csv
import math
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from pathlib import Path

import numpy as np

from cuetrack_jax.analysis.counts import Counts, Event
from cuetrack_jax.analysis.edges import UNKNOWN_EDGES, guess_edges
from cuetrack_jax.analysis.ground import Ground
from cuetrack_jax.analysis.paths import Paths, PointName, is_too_long
from cuetrack_jax.analysis.places import Zone
from cuetrack_jax.errors import InputError, printable
from cuetrack_jax.io.files import replacing
from cuetrack_jax.io.observed import Observed, clock_text
from cuetrack_jax.io.spreadsheets import WriteRows, guarded, writing_sheet
from cuetrack_jax.table import Table

VERSION = 1
_HEADINGS = {"class_name": "class", "origin": "from", "destination": "to"}
EVENT_FIELDS = tuple(_HEADINGS.get(name, name) for name in Event._fields)
OCCUPANCY_FIELDS = ("frame", "time", "place", "inside")
POSITION_FIELDS = ("frame", "time", "id", "class", "ground_x", "ground_y", "speed")
SOURCE_FIELDS = ("source", "clock")  # after any of those, for several files or a known clock


def check_sheet_name(path: Path) -> None:
    if path.suffix.lower() not in (".csv", ".xlsx"):
        raise InputError(f"{path}: this output's name must end in .csv or .xlsx")


def check_csv_name(path: Path) -> None:
    if path.suffix.lower() != ".csv":
        raise InputError(f"{path}: this output's name must end in .csv")


@contextlib.contextmanager
def writing_rows(path: Path, fields: Sequence[str], *, live: bool = False) -> Iterator[WriteRows]:
    """`live` rows cannot be made again, so they are kept as they come under a visible name."""
    check_csv_name(path)
    with (
        replacing(path, keep=live) as scratch,
        scratch.open("w", encoding="utf-8", newline="") as file,
    ):
        sheet = csv.writer(file, lineterminator="\n")
        sheet.writerow([*fields, "version"])

        def write(rows: Iterable[Sequence]) -> None:
            sheet.writerows([*map(_cell, row), VERSION] for row in rows)
            file.flush()

        yield write


@contextlib.contextmanager
def writing_intervals(path: Path, fields: Sequence[str], title: str) -> Iterator[WriteRows]:
    """For rows that begin with an interval's start and end, as CSV or xlsx.

    The start's local date and time of day are added, which a spreadsheet can group by.
    """
    check_sheet_name(path)
    headings = [*(_HEADINGS.get(name, name) for name in fields), "date", "time_of_day"]

    def cells(row: Sequence) -> list:
        start, end, *rest = row
        if not isinstance(start, datetime):
            return [
                *(int(time) if time % 1 == 0 else time for time in (start, end)),
                *rest,
                None,
                None,
            ]
        texts = (clock_text(at) if at.microsecond else at.isoformat() for at in (start, end))
        return [*texts, *rest, start.date(), start.time().replace(microsecond=0, fold=0)]

    if path.suffix.lower() == ".csv":
        with writing_rows(path, headings) as write:
            yield lambda rows: write(map(cells, rows))
    else:
        with writing_sheet(path, [*headings, "version"], title, ["observed"]) as write:
            yield lambda rows: write([*map(_sheet_cell, cells(row)), VERSION] for row in rows)


def with_source(rows: Iterable[Sequence], source: str, observed: Observed) -> Iterator[tuple]:
    """Adds the `SOURCE_FIELDS` to rows whose second cell is a time."""
    return ((*row, source, clock_text(observed.clock(row[1]))) for row in rows)


def occupancy_rows(counts: Counts) -> list[tuple]:
    zones = [place.name for place in counts.places if isinstance(place, Zone)]
    rows = [(at, time, zone, n) for zone in zones for at, time, n in counts.occupancy(zone)]
    return sorted(rows, key=lambda row: row[0])


class Positions:
    """Where on the ground each row of one recording is, for rows that come in order of time."""

    def __init__(self, ground: Ground, point: PointName, size: tuple[int, int] | None) -> None:
        self._ground, self._point, self._edges = ground, point, size or UNKNOWN_EDGES
        self._recent = Paths.of(Table(), point)  # those that later speeds are measured from

    def rows(self, tracks: Table) -> Iterable[tuple]:
        """The `POSITION_FIELDS` of some whole frames. The tracks need times."""
        if not len(tracks):
            return []
        if self._edges == UNKNOWN_EDGES:
            self._edges = guess_edges(tracks)
        paths = Paths.of(tracks, self._point, self._recent, self._edges)
        new = np.flatnonzero(paths.frames >= tracks.frames.min())
        new = new[paths.frames[new].argsort(kind="stable")]
        ages = paths.frames.max() - paths.frames, paths.times.max() - paths.times
        self._recent = paths[~is_too_long(*ages)]
        measures, paths = self._ground.measure(paths)[new], paths[new]
        names = map(tracks.class_name, paths.classes.tolist())
        numbers = (paths.frames.tolist(), paths.times.tolist(), paths.ids.tolist())
        return zip(*numbers, names, *measures.T.tolist(), strict=True)


def _sheet_cell(value: object) -> object:
    if isinstance(value, float):
        return round(value, 4)
    return _shown(value) if isinstance(value, str) else value


def _cell(value: object) -> object:
    if isinstance(value, float):
        return "" if math.isnan(value) else round(value, 4)
    return guarded(_shown(value)) if isinstance(value, str) else value


def _shown(text: str) -> str:
    return text if text.isprintable() else printable(text)
