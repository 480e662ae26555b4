"""Detection files: MOT text, or DeepSORT's `.npy` with an embedding after each row."""

import logging
from pathlib import Path

import numpy as np

from cuetrack_jax.errors import InputError
from cuetrack_jax.io.mot import check_frames, read_mot_table
from cuetrack_jax.io.mot_arrays import COLUMNS, ID, SCORE, from_mot
from cuetrack_jax.io.number_rows import NumberRows
from cuetrack_jax.limits import SCORE_TOLERANCE
from cuetrack_jax.table import Table

logger = logging.getLogger(__name__)

_MOSTLY = 0.95
_LOWEST_RANKED_SCORE = 0.4  # with the default thresholds, the better half can start tracks


def read_detections(path: Path) -> Table:
    """With scores in 0..1. Frames keep the file's numbers."""
    table = _read_npy(path) if path.suffix.lower() == ".npy" else read_mot_table(path, SCORE + 1)
    rows = table.values
    scored = np.isfinite(rows[:, SCORE])
    probable = ~scored | (np.abs(rows[:, SCORE] - 0.5) <= 0.5 + SCORE_TOLERANCE)
    if probable.sum() > _MOSTLY * len(rows):
        table.require(probable, "the score is outside 0..1, unlike nearly all the others")
    rows[scored, SCORE] = _as_probabilities(rows[scored, SCORE], path)
    return from_mot(rows).replace(ids=-1)


def read_tracks(path: Path) -> Table:
    """Ground truth or a tracker's results."""
    table = read_mot_table(path, min_columns=SCORE)
    rows = table.values
    table.require_whole(ID, "ID")
    table.require(rows[:, ID] >= 0, "the ID is negative; are these detections, not tracks?")
    table.require(np.isfinite(rows[:, 2:6]).all(axis=1), "the box is not finite")
    order = np.lexsort((rows[:, ID], rows[:, 0]))
    repeated = np.zeros(len(rows), bool)
    repeated[order[1:]] = (np.diff(rows[order, :2], axis=0) == 0).all(axis=1)
    table.require(~repeated, "this ID appears twice in its frame")
    return from_mot(rows)


def _read_npy(path: Path) -> NumberRows:
    try:
        with path.open("rb") as file:
            rows = np.lib.format.read_array(file, allow_pickle=False).astype(np.float64)
    except (ValueError, TypeError) as error:
        raise InputError(f"{path}: not a NumPy array of numbers: {error}") from error
    if rows.size == 0:
        rows = np.empty((0, COLUMNS))
    if rows.ndim != 2 or rows.shape[1] < COLUMNS:
        raise InputError(
            f"{path}: has shape {rows.shape}; expected ten MOT columns and then the embedding"
        )
    table = NumberRows(path, rows, lines=np.arange(1, len(rows) + 1))
    check_frames(table)
    return table


def _as_probabilities(scores: np.ndarray, path: Path) -> np.ndarray:
    if np.all((scores >= -SCORE_TOLERANCE) & (scores <= 1 + SCORE_TOLERANCE)):
        return scores.clip(0, 1)
    if scores.min() == scores.max():
        logger.warning("%s: every score is %g, so all count as 1", path, scores[0])
        return np.ones_like(scores)
    logger.warning(
        "%s: scores run from %g to %g, so they are spread by rank over %g..1",
        *(path, scores.min(), scores.max(), _LOWEST_RANKED_SCORE),
    )
    ordered = np.sort(scores)
    below, up_to = ordered.searchsorted(scores), ordered.searchsorted(scores, "right")
    rank = (below + up_to) / (2 * len(scores))
    return _LOWEST_RANKED_SCORE + (1 - _LOWEST_RANKED_SCORE) * rank
