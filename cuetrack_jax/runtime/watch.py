"""Noticing that a live stream has long been getting few IDs, and saying why."""

import logging
import math

from cuetrack_jax.runtime.wire import Summary
from cuetrack_jax.trackers.tracker import Tracker

logger = logging.getLogger(__name__)

_PATIENCE = 45  # frames that went badly, less those that went well
_LEAST_TRACKED = 0.3  # of the rows that the tracker heeds
_SLOWEST = 200  # times the time that the frame rate gives a frame


class Watch:
    """Warns once."""

    def __init__(self, tracker: Tracker, fps: float, name: str = "") -> None:
        self._tracker, self._longest_step, self._name = tracker, _SLOWEST / fps, name
        self._bad_frames, self._best_score, self._has_warned = 0, -math.inf, False

    def note(self, summary: Summary, dt: float) -> None:
        if summary.tracked > _LEAST_TRACKED * summary.heeded and dt < self._longest_step:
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
