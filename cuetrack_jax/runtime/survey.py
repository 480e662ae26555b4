"""Checking and counting a table of detections, a block at a time so that memory stays flat."""

from typing import NamedTuple

import numpy as np

from cuetrack_jax.errors import InputError
from cuetrack_jax.io.mot_arrays import MotRows
from cuetrack_jax.limits import MAX_CLASS, MAX_FRAMES, SCORE_TOLERANCE, check_detection_count
from cuetrack_jax.runtime.frames import odd_scores_error
from cuetrack_jax.table import Table

_BLOCK_ROWS = 32_768


class Survey(NamedTuple):
    first_frame: int  # 1, or 0 if the table has a frame 0
    # For each frame and one past the last, how many rows come before it.
    rows_before: np.ndarray
    strong_before: np.ndarray
    most_strong: int  # in one frame
    best_score: float
    is_sorted: bool


def is_strong(scores: np.ndarray, low_score: float) -> np.ndarray:
    """The step would ignore the other rows, so they need no room. NaN stays, to be counted."""
    return ~(scores.astype(np.float32, copy=False) < np.float32(low_score))


def survey(table: Table | MotRows, low_score: float) -> Survey:
    if isinstance(table, Table) and table.classes.max(initial=0) > MAX_CLASS:
        raise InputError(f"has class {table.classes.max()}, and the limit is {MAX_CLASS:,}")
    column = table.frames
    highest = column.max(initial=0)
    last = int(highest) if highest <= MAX_FRAMES else MAX_FRAMES  # NaN too is refused below
    rows, weak = np.zeros((2, last + 2), np.int64)  # frame f is counted at f + 1
    best, is_sorted = -np.inf, True
    for start in range(0, len(table), _BLOCK_ROWS):
        block = slice(start, start + _BLOCK_ROWS)
        frames, scores = _frames(column[block], start), table.scores[block].astype(np.float32)
        least, highest = span = scores.min(), scores.max()
        if not np.isfinite(span).all():
            finite = scores[np.isfinite(scores)]
            least, highest = finite.min(initial=0), finite.max(initial=-np.inf)
        best = max(best, float(highest))
        if best > 1 + SCORE_TOLERANCE or least < -SCORE_TOLERANCE:
            raise odd_scores_error(table.scores)
        is_sorted &= bool(
            column[max(start - 1, 0)] <= frames[0] and (frames[:-1] <= frames[1:]).all()
        )
        np.add.at(rows[1:], frames, 1)
        if not span[0] >= np.float32(low_score):
            np.add.at(weak[1:], frames[~is_strong(scores, low_score)], 1)
    strong = rows - weak
    most, first = int(strong.max()), 0 if rows[1] else 1
    check_detection_count(most, f"frame {strong.argmax() - 1}")
    return Survey(first, rows.cumsum()[first:], strong.cumsum()[first:], most, best, is_sorted)


def _frames(column: np.ndarray, start: int) -> np.ndarray:
    given = np.ascontiguousarray(column)
    if given.min() >= 0 and given.max() <= MAX_FRAMES:
        frames = given.astype(np.int64)
        if (frames == given).all():
            return frames
    row = np.argmin((given >= 0) & (given <= MAX_FRAMES) & (given == np.floor(given)))
    raise InputError(
        f"row {start + row} has frame {given[row]:.12g}; "
        f"frames are whole numbers from 0 to the limit of {MAX_FRAMES:,}"
    )
