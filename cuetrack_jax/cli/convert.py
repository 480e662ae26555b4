"""`cuetrack convert`: from a file of tracks to another format, or to a data set."""

import dataclasses
from pathlib import Path

import numpy as np
import tyro

from cuetrack_jax.cli.arguments import parse
from cuetrack_jax.cli.file_options import TableOptions
from cuetrack_jax.cli.frame_progress import frame_progress
from cuetrack_jax.errors import InputError, printable
from cuetrack_jax.export.datasets import DatasetFormat, write_dataset
from cuetrack_jax.export.files import convert_tracks
from cuetrack_jax.export.selection import Selection
from cuetrack_jax.table import Table


@dataclasses.dataclass(frozen=True)
class Options(TableOptions, Selection):
    """Write tracks in another format, with the IDs as they are; or with their video, a data set."""

    tracks: tyro.conf.Positional[Path]
    """MOT or KITTI text, CSV, JSON, Parquet, COCO, CVAT's XML or ZIP, or a folder of labels."""
    out: Path
    """.txt (MOT), .csv, .jsonl, .parquet, .xml (CVAT) or .json (COCO); with --format, a folder."""
    video: Path | None = None
    """The footage: a video, a folder of images or a sequence folder."""
    format: DatasetFormat | None = None
    """Write a new folder with pictures from --video: a sequence, a data set, or crops."""
    every: int = 1
    """Take only every Nth frame for coco, yolo or crops."""
    fps: float | None = None
    """Frames a second of a MOT sequence, in place of the video's own."""


def main(argv: list[str], prog: str) -> None:
    options = parse(Options, argv, prog)
    chosen = {field.name: getattr(options, field.name) for field in dataclasses.fields(Selection)}
    if options.format is None:
        if options.every != 1:
            raise InputError("--every is for a data set; give --format and --video")
        table = convert_tracks(
            options.tracks, options.out, options.video, hints=options.hints, **chosen
        )
        return print(printable(f"Wrote {_summary(table)} to {options.out}"))
    if options.video is None:
        raise InputError(f"--format {options.format} needs the pictures; give --video")
    with frame_progress(f"writing {options.format}", None) as advance:
        images, table, left_out = write_dataset(
            options.tracks,
            options.video,
            options.out,
            options.format,
            every=options.every,
            fps=options.fps,
            point_size=options.point_size,
            hints=options.hints,
            advance=advance,
            **chosen,
        )
    print(printable(f"Wrote {images:,} images with {_summary(table)} to {options.out}"))
    if left_out:
        how = "" if options.format == "crops" else ", and their objects painted grey"
        print(f"{left_out:,} rows are left out{how}.")
    return None


def _summary(table: Table) -> str:
    return f"{len(table):,} rows of {len(np.unique(table.ids[table.ids >= 0])):,} tracks"
