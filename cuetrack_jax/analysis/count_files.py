"""Events, occupancy and ground positions as CSV."""

import contextlib
import csv
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from cuetrack_jax.analysis.counts import Counts, Event
from cuetrack_jax.analysis.edges import guess_edges
from cuetrack_jax.analysis.ground import Ground
from cuetrack_jax.analysis.paths import Paths, PointName
from cuetrack_jax.analysis.places import Zone
from cuetrack_jax.errors import InputError, printable
from cuetrack_jax.io.files import replacing
from cuetrack_jax.io.spreadsheets import guarded
from cuetrack_jax.table import Table

VERSION = 1
EVENT_FIELDS = tuple(name.replace("class_name", "class") for name in Event._fields)

WriteRows = Callable[[Iterable[Sequence]], None]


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


def write_events(path: Path, counts: Counts) -> None:
    with writing_rows(path, EVENT_FIELDS) as write:
        write(counts.events)


def write_occupancy(path: Path, counts: Counts) -> None:
    zones = [place.name for place in counts.places if isinstance(place, Zone)]
    rows = [(at, time, zone, n) for zone in zones for at, time, n in counts.occupancy(zone)]
    with writing_rows(path, ("frame", "time", "place", "inside")) as write:
        write(sorted(rows, key=lambda row: row[0]))


def write_positions(
    path: Path,
    tracks: Table,
    ground: Ground,
    point: PointName,
    frame_size: tuple[int, int] | None = None,
) -> None:
    """The tracks need times."""
    paths = Paths.of(tracks, point, edges=frame_size or guess_edges(tracks))
    order = paths.frames.argsort(kind="stable")
    measures, paths = ground.measure(paths)[order], paths[order]
    names = map(tracks.class_name, paths.classes.tolist())
    numbers = (paths.frames.tolist(), paths.times.tolist(), paths.ids.tolist())
    fields = ("frame", "time", "id", "class", "ground_x", "ground_y", "speed")
    with writing_rows(path, fields) as write:
        write(zip(*numbers, names, *measures.T.tolist(), strict=True))


def _cell(value: object) -> object:
    if isinstance(value, float):
        return "" if math.isnan(value) else round(value, 4)
    return guarded(printable(value)) if isinstance(value, str) else value
