"""MOTChallenge text files: ground truth and results."""

import functools
import re
from pathlib import Path

import numpy as np

from cuetrack_jax.errors import InputError
from cuetrack_jax.io.mot_arrays import COLUMNS, FRAME, to_mot
from cuetrack_jax.io.number_rows import NumberRows, read_number_rows
from cuetrack_jax.limits import MAX_FRAMES, check_detection_count
from cuetrack_jax.table import Table

_LAYOUT = "frame, id, left, top, width, height, score and up to three more numbers"
# What headers commonly call each column. Corners and centres belong in none.
_HEADINGS = (
    "frame|frameid|frameindex|framenumber",
    "id|trackid|trackerid|objectid",
    "left|bbleft|x1|xmin",
    "top|bbtop|y1|ymin",
    "width|bbwidth|w",
    "height|bbheight|h",
    "score|conf|confidence",
)
_FOREIGN_HEADINGS = "x2|y2|xmax|ymax|right|bottom|cx|cy|xc|yc|xcenter|ycenter|centerx|centery"


def read_mot_table(path: Path, min_columns: int) -> NumberRows:
    table = read_number_rows(
        path,
        min_columns=min_columns,
        max_columns=COLUMNS,
        layout=_LAYOUT,
        check_header=functools.partial(_check_header, path),
    )
    check_frames(table)
    return table


def check_frames(table: NumberRows) -> None:
    frames = table.values[:, FRAME]
    table.require_whole(FRAME, "frame")
    table.require(frames >= 0, "the frame number is negative")
    table.require(frames <= MAX_FRAMES, f"the frame number is past the limit of {MAX_FRAMES:,}")
    if len(frames):
        numbers, counts = np.unique(frames, return_counts=True)
        check_detection_count(counts.max(), f"{table.path}: frame {numbers[counts.argmax()]:.0f}")


def _check_header(path: Path, header: tuple[str, ...]) -> None:
    for column, heading in enumerate(header[: len(_HEADINGS)]):
        word = re.sub(r"[^a-z0-9]", "", heading.lower())
        elsewhere = [*_HEADINGS[:column], *_HEADINGS[column + 1 :], _FOREIGN_HEADINGS]
        if re.fullmatch("|".join(elsewhere), word):
            raise InputError(
                f"{path}: column {column + 1} is headed {heading!r}; rows must be {_LAYOUT}"
            )


def format_rows(table: Table) -> str:
    """Seven significant digits: all that float32 holds, in pixels or in normalised units."""
    template = "%d,%d," + ",".join(["%.7g"] * 5 + ["%.10g"] * 3) + "\n"
    return "".join(template % tuple(row) for row in to_mot(table).tolist())
