"""Checks a table of detections and counts its rows by frame, in blocks so that memory is flat."""

from typing import NamedTuple

import numpy as np

from cuetrack_jax.errors import InputError
from cuetrack_jax.limits import (
    MAX_CLASS,
    MAX_FRAMES,
    SCORE_TOLERANCE,
    check_detection_count,
    odd_scores_error,
)
from cuetrack_jax.table import Table

_BLOCK_ROWS = 32_768


class FrameIndex(NamedTuple):
    first_frame: int  # 1, or 0 if the table has a frame 0
    # For each frame and one past the last, how many rows come before it in frame order.
    rows_before: np.ndarray
    kept_before: np.ndarray  # the same, of the rows that are `above_low_score`
    most_kept: int  # in one frame
    best_score: float
    is_sorted: bool


def above_low_score(scores: np.ndarray, low_score: float) -> np.ndarray:
    """The rows that a tracker reads. NaN counts as above, so that it is reported as invalid."""
    return ~(scores.astype(np.float32, copy=False) < np.float32(low_score))


def index_frames(table: Table, low_score: float) -> FrameIndex:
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
            np.add.at(weak[1:], frames[~above_low_score(scores, low_score)], 1)
    kept = rows - weak
    most, first = int(kept.max()), 0 if rows[1] else 1
    check_detection_count(most, f"frame {kept.argmax() - 1}")
    return FrameIndex(first, rows.cumsum()[first:], kept.cumsum()[first:], most, best, is_sorted)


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
