"""The time and memory that `cuetrack count` takes for a generated week at a junction.

    python -m benchmarks.week --folder /tmp/week            # ten million rows in 672 files
    python -m benchmarks.week --folder /tmp/week --files 1

The week has the change from summer time. The movements are checked against the known turns.
"""

import collections
import csv
import dataclasses
import os
import subprocess
import sys
from datetime import datetime
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute
import pyarrow.csv
import pyarrow.parquet
import tyro

from benchmarks import junction
from cuetrack_jax.io.observed import Observed, Span, from_stamp, to_stamp, write_observed
from cuetrack_jax.table import Table

FPS, ZONE = 10, "Europe/Berlin"
START = datetime.fromisoformat("2026-10-19T00:00:00+02:00")
FRAMES, PIECES = 7 * 86400 * FPS, 672


@dataclasses.dataclass(frozen=True)
class Options:
    folder: Path
    """For the tracks, about 1 GB, which are kept for the next run."""
    rows: int = 10_000_000
    files: Literal[1, 7, 168, 672] = 672
    suffix: Literal[".csv", ".txt", ".parquet"] = ".csv"
    sheets: Literal[".csv", ".xlsx"] = ".xlsx"


def columns(tracks: Table, suffix: str) -> pa.Table:
    """As `cuetrack track` writes them, but quickly. The clock is in UTC."""
    corners = dict(zip(("x1", "y1", "x2", "y2"), tracks.boxes.T, strict=True))
    if suffix == ".txt":
        sizes, unused = (
            (tracks.boxes[:, 2:] - tracks.boxes[:, :2]).round(2).T,
            np.full(len(tracks), -1),
        )
        cells = tracks.frames, tracks.ids, *tracks.boxes.T[:2], *sizes, tracks.scores
        return pa.table([*cells, tracks.classes, unused, unused], list("abcdefghij"))
    stamps = ((to_stamp(START) + tracks.times) * 1000).round().astype("datetime64[ms]")
    clock = pyarrow.compute.replace_substring(pa.array(stamps).cast(pa.string()), " ", "T")
    leading = {"frame": tracks.frames, "time": tracks.times, "id": tracks.ids}
    leading |= {"class": np.array(junction.CLASSES)[tracks.classes], "score": tracks.scores}
    clock = pyarrow.compute.binary_join_element_wise(clock, "+00:00", "")
    return pa.table(leading | corners | {"version": np.full(len(tracks), 2), "clock": clock})


def write_week(folder: Path, fleet: junction.Vehicles, files: int, suffix: str) -> None:
    folder.mkdir(parents=True)
    piece, length = FRAMES // PIECES, FRAMES // files
    for index in range(files):
        path, first = folder / f"{index:03}{suffix}", index * length + 1
        schema = columns(junction.tracks(fleet, FPS, 1, piece), suffix).schema
        plain = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
        with path.open("wb") as file:
            if suffix == ".csv":
                file.write(f"{','.join(schema.names)}\n".encode())
            with (
                pyarrow.parquet.ParquetWriter(file, schema)
                if suffix == ".parquet"
                else pyarrow.csv.CSVWriter(file, schema, write_options=plain)
            ) as writer:
                for start in range(first, first + length, piece):
                    rows = junction.tracks(fleet, FPS, start, start + piece - 1)
                    writer.write_table(columns(rows, suffix))
        time = (first - 1) / FPS
        span = Span(
            from_stamp(to_stamp(START) + time, START.tzinfo), time, length / FPS, first, length
        )
        before = f"{index - 1:03}{suffix}" if index else None
        write_observed(path, Observed("junction", ZONE, junction.FRAME_SIZE, (span,), before))


def main(options: Options) -> None:
    fleet = junction.vehicles(options.rows // 100, FRAMES)
    week = options.folder / f"{options.rows}-in-{options.files}-{options.suffix[1:]}"
    if not week.exists():
        write_week(week, fleet, options.files, options.suffix)
    site, turns = options.folder / "site.toml", options.folder / "movements.csv"
    site.write_text(junction.SITE)
    command = [sys.executable, "-c", "from cuetrack_jax.cli.main import main; main()", "count"]
    command += [str(week), "--site", str(site), "--every", "15min", "--movements", str(turns)]
    command += ["--totals", str(options.folder / f"totals{options.sheets}")]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        sys.exit("cuetrack count failed")
    found = collections.Counter[tuple[str, str]]()
    with turns.open() as file:
        for row in csv.DictReader(file):
            found[row["from"], row["to"]] += int(row["count"])
    arms = np.array(junction.ARMS)
    known = collections.Counter(zip(arms[fleet.origins], arms[fleet.destinations], strict=True))
    right, wrong = (found & known).total(), (found - known).total()
    print(f"{fleet.lengths.sum():,} rows in {options.files} {options.suffix} files")
    print(f"{usage.ru_utime + usage.ru_stime:.1f} s of processor time")
    print(f"{usage.ru_maxrss / 1024:.0f} MB at most")
    print(f"{right:,} of {known.total():,} turns right, {wrong} wrong")


if __name__ == "__main__":
    main(tyro.cli(Options))
