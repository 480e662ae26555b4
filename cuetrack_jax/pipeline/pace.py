"""How far the detector may jump ahead, judged by how the tracks have behaved.

Hindsight fills the frames that are jumped over along smooth paths. That is as good as detecting
them while things keep their course, the detector is steady, and nothing comes or goes. All boxes
here are upright, and distances are in each object's own size.
"""

import math
from typing import NamedTuple

import numpy as np

from cuetrack_jax.io.oriented import upright
from cuetrack_jax.table import Table

# A jump spans this many seconds or this many frames, whichever is more, within a limit in seconds.
_JUMP_SECONDS, _JUMP_FRAMES, _LONGEST_JUMP = 0.14, 3, 0.35
_WARM_UP = 0.5  # seconds for which every frame of a new shot is detected
_MOST_SCATTER = 0.016  # Rougher boxes need every frame, for hindsight to average.
_MOST_TURNING = 0.11
_PRIOR_VOTES = 10
_MEMORY = 8.0  # seconds over which scatter and turning are averaged

_VELOCITY_SECONDS, _COURSE_SECONDS = 0.2, 1.0  # over which each is averaged
_SLOW = 1.0  # a squared speed, in sizes a second, below which a track says little about turning

_SAME_OBJECT = 0.3  # overlap of an expected box and a found one
_STRONG = 0.7  # of the usual best score: weaker boxes come and go by chance
_MOST_SURPRISE = 0.05  # share of the strong boxes that may come or go within a jump


class _Objects(NamedTuple):
    """The N detections of the last frame that the detector saw."""

    boxes: np.ndarray  # [N, 4]
    scores: np.ndarray  # [N]
    ids: np.ndarray  # [N] of their tracks, or -1
    ages: np.ndarray  # [N] seconds for which each has been seen without a miss
    step: np.ndarray  # [N, 2] velocity of the centre since the frame before, in pixels a second
    velocity: np.ndarray  # [N, 2] the same, averaged
    course: np.ndarray  # [N, 2] the same, averaged for longer


_NO_OBJECTS = _Objects(np.empty((0, 4)), *np.empty((3, 0)), *np.empty((3, 0, 2)))


class Pace:
    """Tell it of each detected frame by `learn`.

    Every `warp` is a [2, 3] map of the camera's motion since the last frame that was learnt from.
    """

    def __init__(self, fps: float) -> None:
        self._longest = min(max(_JUMP_SECONDS, (_JUMP_FRAMES + 0.5) / fps), _LONGEST_JUMP)
        self.reset()

    def reset(self) -> None:
        """For a new shot."""
        self._objects, self._start = _NO_OBJECTS, math.inf
        self._time = self._last_step = -math.inf
        self._best_score = 0.0
        self._rough_votes = self._turns = self._speeds = 0.0

    @property
    def jump(self) -> float:
        """The seconds that may pass between two detected frames; 0 asks for every frame."""
        is_new = self._time - self._start < _WARM_UP
        is_erratic = self._turns > _MOST_TURNING * self._speeds + _PRIOR_TURNS
        return 0 if is_new or is_erratic or self._rough_votes > 0 else self._longest

    def expected(self, time: float, warp: np.ndarray) -> np.ndarray:
        """[N, 4] where the last detections should be by now."""
        objects = self._objects
        if not len(objects.boxes):
            return objects.boxes
        return _moved(objects.boxes + np.tile(objects.velocity, 2) * (time - self._time), warp)

    def tracked(self, time: float, warp: np.ndarray) -> np.ndarray:
        """Those of the `expected` boxes whose tracks have shown how they move."""
        return self.expected(time, warp)[self._objects.ages > 0]

    def is_surprised(self, detections: Table, time: float, warp: np.ndarray) -> bool:
        """Whether too many things have come, gone or strayed for the jump to them to be filled."""
        boxes, scores = _sound(detections)[:2]
        overlaps = _overlaps(self.expected(time, warp), boxes)
        strong = _STRONG * max(
            self._best_score, scores.max(initial=0) if not self._best_score else 0
        )
        kept = overlaps.max(axis=1, initial=0)[self._objects.scores > strong]
        known = overlaps.max(axis=0, initial=0)[scores > strong]
        surprises = np.concatenate([kept, known]) < _SAME_OBJECT
        return surprises.sum() > _MOST_SURPRISE * len(surprises)

    def learn(self, detections: Table, tracks: Table, time: float, warp: np.ndarray) -> None:
        ids = np.full(len(detections), -1)
        ids[tracks.detection_rows] = tracks.ids
        boxes, scores, rows = _sound(detections)
        old, dt, count = self._objects, time - self._time, len(boxes)
        new = _Objects(boxes, scores, ids[rows], np.zeros(count), *np.zeros((3, count, 2)))
        before, now = np.nonzero((old.ids[:, None] == new.ids) & (new.ids > 0) & (dt > 0))
        if len(now):
            start = _centres(_moved(old.boxes[before], warp))
            new.ages[now] = ages = old.ages[before] + dt
            new.step[now] = step = (_centres(boxes[now]) - start) / dt
            for average, last, seconds in (
                (new.velocity, old.velocity[before], _VELOCITY_SECONDS),
                (new.course, old.course[before], _COURSE_SECONDS),
            ):
                rate = np.maximum(dt / ages, -math.expm1(-dt / seconds))
                average[now] = last + rate[:, None] * (step - last)
            seasoned = old.ages[before] > 0
            self._judge(new, now[seasoned], old.step[before[seasoned]], dt)
            best = scores[now].max()
            self._best_score += (0.05 if self._best_score else 1) * (best - self._best_score)
        self._objects, self._time, self._last_step = new, time, dt
        self._start = min(self._start, time)

    def _judge(
        self, objects: _Objects, rows: np.ndarray, last_steps: np.ndarray, dt: float
    ) -> None:
        """Adds the evidence of tracks that have been seen three times running."""
        sizes = objects.boxes[rows, 2:] - objects.boxes[rows, :2]
        # How far the middle box lies off the line between its neighbours. Legs and arms move a box
        # along one axis, but a rough detector shakes it along both.
        off_line = (objects.step[rows] - last_steps) / (1 / dt + 1 / self._last_step)
        scatter = np.abs(off_line / sizes).min(axis=1)
        # Turning is the part of the velocity that does not point along the course.
        velocity, course = objects.velocity[rows], objects.course[rows]
        along = (velocity * course).sum(axis=1).clip(0) ** 2 / (
            np.square(course).sum(axis=1) + 1e-9
        )
        speed = np.square(velocity).sum(axis=1)
        turn, whole = speed - along, speed + _SLOW * sizes.prod(axis=1)
        kept = math.exp(-dt / _MEMORY)
        self._rough_votes = kept * self._rough_votes + dt * np.sign(scatter - _MOST_SCATTER).sum()
        self._turns = kept * self._turns + dt * (turn / whole).sum()
        self._speeds = kept * self._speeds + dt * (speed / whole).sum()


_PRIOR_TURNS = 0.01


def _sound(detections: Table) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The boxes that are finite and have an area, their scores, and their rows."""
    boxes, scores = upright(detections).boxes.astype(np.float64), detections.scores
    is_proper = np.isfinite(boxes).all(axis=1) & (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
    rows = np.flatnonzero(is_proper & np.isfinite(scores))
    return boxes[rows], scores[rows], rows


def _centres(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, :2] + boxes[:, 2:]) / 2


def _moved(boxes: np.ndarray, warp: np.ndarray) -> np.ndarray:
    return (boxes.reshape(-1, 2) @ warp[:2, :2].T + warp[:2, 2]).reshape(-1, 4)


def _overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """[N, M] intersection over union."""
    a, b = first[:, None], second[None]
    sides = np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])
    shared = sides.clip(0).prod(axis=-1)
    areas = sum((box[..., 2:] - box[..., :2]).prod(axis=-1) for box in (a, b))
    return shared / (areas - shared)
