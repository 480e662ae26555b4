"""A live frame's result, and what a program's summary tells the caller about the input."""

import logging
import math
from typing import NamedTuple

import numpy as np

from cuetrack_jax.core.shape import Shape
from cuetrack_jax.core.shapes.boxes import Boxes
from cuetrack_jax.errors import InputError
from cuetrack_jax.limits import MAX_CLASS, odd_scores_error
from cuetrack_jax.runtime.buffer_layout import Summary
from cuetrack_jax.trackers.tracker import Tracker

logger = logging.getLogger(__name__)

NO_IDS = np.frombuffer(b"", np.int32)
_PATIENCE = 45  # frames that went badly, less those that went well
_LEAST_TRACKED = 0.3  # of the rows above `low_score`
_SLOWEST = 200  # times the time that the frame rate gives a frame


class Result(NamedTuple):
    """`ids`, `boxes` and `classes` have one entry for each input row, in input order."""

    ids: np.ndarray  # [N] -1 where the row belongs to no confirmed track
    boxes: np.ndarray  # [N, K] the track's filtered box, or the row's own where the ID is -1
    classes: np.ndarray  # [N] the track's majority class, likewise
    invalid: int  # rows passed over for an empty, inverted or non-finite box or score
    began: np.ndarray = NO_IDS  # the IDs that were given out in this frame
    ended: np.ndarray = NO_IDS  # those that were given up, and will not come again
    error: InputError | None = None  # from a `StreamBatch`: why this camera's frame was refused


def check_form(summary: Summary, shape: Shape, boxes: np.ndarray, scores: np.ndarray) -> None:
    """Raises if a program's summary shows that the whole frame was given in the wrong form."""
    if summary.odd_scores:
        raise odd_scores_error(scores)
    if summary.odd_classes:
        raise InputError(f"class numbers must be at most {MAX_CLASS:,}")
    # One inverted box is a glitch, even on its own; a majority of several is a wrong format.
    if 2 * summary.invalid > len(boxes) and isinstance(shape, Boxes):
        inverted = (boxes[:, 2:] < boxes[:, :2]).any(axis=1) & np.isfinite(boxes).all(axis=1)
        if inverted.sum() > max(len(boxes) / 2, 1):
            raise InputError(
                f"{inverted.sum()} of {len(boxes)} boxes have x2 < x1 or y2 < y1; "
                "are they x,y,w,h? Pass x1,y1,x2,y2"
            )


class Watch:
    """Warns once if most of a stream's boxes have long gone without an ID, and says why."""

    def __init__(self, tracker: Tracker, fps: float, name: str = "") -> None:
        self._tracker, self._longest_step, self._name = tracker, _SLOWEST / fps, name
        self._bad_frames, self._best_score, self._has_warned = 0, -math.inf, False

    def note(self, summary: Summary, dt: float) -> None:
        if summary.tracked > _LEAST_TRACKED * summary.above_low_score and dt < self._longest_step:
            self._bad_frames -= self._bad_frames > 0
        elif summary.rows and not self._has_warned:
            best = summary.best_score / 1e6
            self._best_score = max(self._best_score, best) if self._bad_frames else best
            self._bad_frames += 1
            if self._bad_frames >= _PATIENCE:
                self._has_warned = True
                logger.warning("%s%s", self._name, self._diagnosis(summary, dt))

    def _diagnosis(self, summary: Summary, dt: float) -> str:
        if dt >= self._longest_step:
            return (
                f"frames are {dt:.3g} seconds apart, which loses IDs; are the timestamps in "
                "milliseconds? Pass seconds, or the true fps"
            )
        if 2 * summary.invalid > summary.rows:
            cause = "they are empty or inverted; are they x,y,w,h? Pass x1,y1,x2,y2"
        else:
            cause = why_no_tracks(self._tracker, self._best_score)
        return f"most boxes have long gone without an ID, because {cause}"


def why_no_tracks(tracker: Tracker, best_score: float) -> str:
    """`best_score` is the highest of any detection, or -inf if there was none."""
    if best_score == -math.inf:
        return "there are no detections"
    return tracker.life.why_no_tracks(round(best_score, 6))  # it may have been through float32
