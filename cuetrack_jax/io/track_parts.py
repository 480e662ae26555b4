"""A file of tracks in parts, with only the columns that counting needs.

`open_tracks` holds a file's text and several copies of its cells at once. Here Arrow reads a block
at a time, and `open_tracks` gets each block, so that ten million rows fit in memory.
"""

import csv
import dataclasses
from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from cuetrack_jax.errors import InputError
from cuetrack_jax.io.headings import are_enough, find_roles, own_shape, video_column
from cuetrack_jax.io.number_rows import is_number
from cuetrack_jax.io.observed import to_stamp
from cuetrack_jax.io.reading import Hints
from cuetrack_jax.io.sidecars import read_class_names
from cuetrack_jax.io.tables import TableFile, open_tracks
from cuetrack_jax.table import HINDSIGHT_COLUMNS, Table

LARGE_BYTES = 2**24  # a smaller file of another program's is read whole
BLOCK_BYTES = 2**22
_BLOCK_ROWS = 2**17
_TEXT_ROLES = ("class", "class name", "video")


class ClockRun(NamedTuple):
    """Rows over which the `clock` column keeps pace with `time`, and keeps its UTC offset."""

    start: datetime
    first_time: float
    last_time: float
    first_frame: int
    last_frame: int

    def keeps_pace_with(self, other: "ClockRun") -> bool:
        leads = [to_stamp(run.start) - run.first_time for run in (self, other)]
        return abs(leads[0] - leads[1]) < 0.01


class Part(NamedTuple):
    file: TableFile
    clock: list[ClockRun]


def read_parts(path: Path, hints: Hints, *, clock: bool = False) -> list[Part]:
    """The `clock` column is read only if it is asked for. Of other extras, `filled` is kept."""
    try:
        if parts := list(_read_blocks(path, hints, clock)):
            return parts
    except (pa.ArrowException, InputError, UnicodeError, csv.Error):
        pass  # The whole reader knows more layouts, and names the line of a fault.
    file = open_tracks(path, hints)
    table, extras = file.table, {name.casefold(): own for name, own in file.table.extras.items()}
    texts = extras.get("clock") if clock else None
    runs = [] if texts is None else _clock_runs(table.frames, table.times, texts.item, path)
    return [Part(_slim(file), runs)]


def _read_blocks(path: Path, hints: Hints, clock: bool) -> Iterator[Part]:
    """Nothing, unless it is plain comma-separated text or Parquet, with numbered frames and IDs."""
    suffix = path.suffix.lower()
    if not path.is_file() or suffix not in (".csv", ".txt", ".parquet"):
        return
    is_large = path.stat().st_size > LARGE_BYTES
    if suffix == ".parquet":
        header = pyarrow.parquet.read_schema(path).names
    else:
        with path.open(encoding="utf-8-sig", newline="") as text:
            header = next(csv.reader([text.readline(2**16)]), [])
    if is_large and suffix != ".parquet" and len(header) > 6 and all(map(is_number, header)):
        yield from _read_mot_blocks(path, len(header), hints)
        return
    roles = find_roles(header)
    is_ours = own_shape(header) is not None
    is_plain = are_enough(header, hints.shape) and "id" in roles and video_column(header) is None
    if suffix == ".txt" or not (is_ours or (is_large and is_plain)):
        return
    types = {
        header[at]: pa.string() if role in _TEXT_ROLES else pa.float64()
        for role, at in roles.items()
        if role != "embedding"
    }
    types |= {name: pa.bool_() for name in ["filled"] if set(HINDSIGHT_COLUMNS) <= set(header)}
    clocks = [name for name in header if name.casefold() == "clock" and clock and is_ours][:1]
    types |= dict.fromkeys(clocks, pa.string())
    for block in _parquet_blocks(path, types) if suffix == ".parquet" else _csv_blocks(path, types):
        sheet = block.select([name for name in types if name not in clocks]).to_pandas()
        if "filled" in sheet:
            sheet["doubt"] = 0.0  # only beside it is `filled` taken for hindsight's
        runs = []
        if clocks:
            frames, times = (sheet[header[roles[role]]].to_numpy() for role in ("frame", "time"))
            texts = block[clocks[0]]
            runs = _clock_runs(frames, times, lambda row, of=texts: of[row].as_py(), path)  # type: ignore[misc]
        yield Part(dataclasses.replace(_slim(open_tracks(sheet, hints)), name=str(path)), runs)


def _csv_blocks(
    path: Path, types: dict, names: list[str] | None = None
) -> Iterator[pa.RecordBatch]:
    with path.open("rb") as file:
        yield from pyarrow.csv.open_csv(
            file,
            pyarrow.csv.ReadOptions(block_size=BLOCK_BYTES, use_threads=False, column_names=names),
            pyarrow.csv.ParseOptions(newlines_in_values=True),
            pyarrow.csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )


def _parquet_blocks(path: Path, types: dict) -> Iterator[pa.RecordBatch]:
    with pyarrow.parquet.ParquetFile(path) as file:
        for block in file.iter_batches(_BLOCK_ROWS, columns=list(types), use_threads=False):
            yield block.select(list(types)).cast(pa.schema(types))


def _read_mot_blocks(path: Path, width: int, hints: Hints) -> Iterator[Part]:
    names, class_names = list(map(str, range(width))), read_class_names(path)
    for block in _csv_blocks(path, dict.fromkeys(names, pa.float64()), names):
        file = _slim(open_tracks(block.to_pandas().to_numpy(), hints))
        table = file.table.replace(class_names=class_names)
        yield Part(dataclasses.replace(file, name=str(path), table=table), [])


def _slim(file: TableFile) -> TableFile:
    """Columns are copied, since a view would keep its whole block alive."""
    table = file.table
    slim = Table(
        table.boxes.copy(),
        frames=table.frames.copy(),
        times=np.nan if np.isnan(table.times).all() else table.times.copy(),
        ids=table.ids.copy(),
        classes=table.classes.copy(),
        scored=table.scored,
        class_names=table.class_names,
        shape=table.shape,
        extras={name: own for name, own in table.extras.items() if name == "filled"},
    )
    return dataclasses.replace(file, table=slim)


def _clock_runs(
    frames: np.ndarray, times: np.ndarray, text_at: Callable[[int], object], path: Path
) -> list[ClockRun]:
    """Found by halving, so that only a few of the cells are parsed."""
    rows = np.flatnonzero(np.isfinite(times))
    rows = rows[np.unique(times[rows], return_index=True)[1]].tolist()

    def run(first: int, last: int) -> ClockRun:
        text, ends = text_at(rows[first]), [rows[first], rows[last]]
        try:
            start = datetime.fromisoformat(str(text))
        except ValueError:
            where = f"{path}: the clock {text!r} of frame {frames[ends[0]]:.0f}"
            raise InputError(f"{where} is not a date and time in ISO 8601") from None
        return ClockRun(start, *times[ends].tolist(), *frames[ends].astype(int).tolist())

    def runs(first: int, last: int) -> list[ClockRun]:
        whole, end = run(first, last), run(last, last)
        if whole.keeps_pace_with(end) and whole.start.utcoffset() == end.start.utcoffset():
            return [whole]
        return runs(first, (first + last) // 2) + runs((first + last) // 2 + 1, last)

    return runs(0, len(rows) - 1) if rows and text_at(rows[0]) else []
