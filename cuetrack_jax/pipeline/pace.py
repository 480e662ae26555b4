"""How far the detector may jump ahead, judged by how the tracks have behaved.

Hindsight fills the frames that are jumped over along straight lines. That is as good as detecting
them while things keep their course, the detector is steady, and nothing comes or goes. The
judgement rests on the detections and their IDs alone, so it is the same for every tracker.
"""

import math
from typing import NamedTuple

import numpy as np

from cuetrack_jax.detectors.selection import pairwise_iou
from cuetrack_jax.io.oriented import upright
from cuetrack_jax.table import Table

_WARM_UP = 0.5  # seconds for which every frame of a new shot is detected
_JUMP_SECONDS = 0.14
# At a low frame rate that would skip nothing. There a jump may span three frames, up to a limit in
# seconds, unless things come nearer or draw away: perspective bends their paths.
_JUMP_FRAMES, _LONGEST_JUMP = 3, 0.35
_MOST_GROWTH = 0.06  # of a box's size, a second

_MOST_SCATTER = 0.016  # sizes. Rougher boxes need every frame, for hindsight to average.
_MOST_TURNING = 0.12  # of the squared speed. Walkers and cars have less, and fish and dancers more.
# In a crowd that mingles, far less turning is enough to mix up its tracks.
_MINGLING_OVERLAP, _MINGLING_SHARE, _MOST_MINGLED_TURNING = 0.2, 0.28, 0.025
_TURNING_ALLOWANCE = 0.01  # seconds of a track that turns outright; less than this proves nothing
_SLOW = 1.0  # sizes a second, below which a track says little about turning
# Seconds over which a track's velocity, its course, and the habits of all tracks are averaged.
_VELOCITY_SECONDS, _COURSE_SECONDS, _HABIT_SECONDS = 0.2, 1.0, 8.0

_SAME_OBJECT = 0.25  # the least overlap of an expected box and a found one
_STRONG = 0.9  # of the usual best score; weaker boxes come and go by chance
_CONFIDENT = 0.5  # a score
_BEST_SCORE_RATE = 0.05  # per detected frame
_MOST_SURPRISE = 0.05  # the share of the strong boxes that may come or go within a jump


class _Objects(NamedTuple):
    """The N detections of one frame."""

    boxes: np.ndarray  # [N, 4] upright
    scores: np.ndarray  # [N]
    ids: np.ndarray  # [N] of their tracks, or -1
    ages: np.ndarray  # [N] seconds for which each has been tracked without a miss
    step: np.ndarray  # [N, 2] the centre's velocity since the frame before, in pixels a second
    velocity: np.ndarray  # [N, 2] the same, averaged
    course: np.ndarray  # [N, 2] the same, averaged for longer
    growth: np.ndarray  # [N, 2] of the logarithms of width and height, a second, averaged likewise

    @classmethod
    def new(cls, detections: Table, ids: np.ndarray | int = -1) -> "_Objects":
        """Those that are finite and have an area, without any past."""
        boxes, scores = upright(detections).boxes.astype(np.float64), detections.scores
        sound = np.isfinite(boxes).all(axis=1) & np.isfinite(scores)
        sound &= (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
        ids, count = np.broadcast_to(ids, len(boxes))[sound], np.count_nonzero(sound)
        return cls(boxes[sound], scores[sound], ids, np.zeros(count), *np.zeros((4, count, 2)))


class _Habits(NamedTuple):
    """Sums over the tracks and over the recent seconds."""

    seconds: float = 0
    roughness: float = 0  # votes: +1 for a box that scatters by too much, and -1 for any other
    turning: float = 0
    moving: float = 0
    growth: float = 0
    mingling: float = 0  # overlapping another track


class Pace:
    """Tell it of each detected frame by `learn`.

    Every `warp` is a [2, 3] map of the camera's motion since the last frame that was learnt from.
    """

    def __init__(self, fps: float) -> None:
        self._long_jump = float(np.clip((_JUMP_FRAMES + 0.5) / fps, _JUMP_SECONDS, _LONGEST_JUMP))
        self.reset()

    def reset(self) -> None:
        """For a new shot."""
        self._objects, self._habits, self._best_score = _Objects.new(Table()), _Habits(), 0.0
        self._start, self._time, self._last_dt = math.inf, -math.inf, math.inf

    @property
    def jump(self) -> float:
        """The seconds that may pass between two detected frames; 0 asks for every frame."""
        habits = self._habits
        is_new = self._time - self._start < _WARM_UP
        mingles = habits.mingling > _MINGLING_SHARE * habits.seconds
        most_turning = _MOST_MINGLED_TURNING if mingles else _MOST_TURNING
        is_erratic = habits.turning > most_turning * habits.moving + _TURNING_ALLOWANCE
        if is_new or is_erratic or habits.roughness > 0:
            return 0
        return _JUMP_SECONDS if habits.growth > _MOST_GROWTH * habits.seconds else self._long_jump

    def tracked(self, time: float, warp: np.ndarray) -> np.ndarray:
        """[N, 4] where the tracks that have shown how they move should be by now."""
        return self._expected(time, warp)[self._objects.ages > 0]

    def is_surprised(self, detections: Table, time: float, warp: np.ndarray) -> bool:
        """Whether too many things have come, gone or strayed for the jump to them to be filled."""
        found = _Objects.new(detections)
        overlaps = pairwise_iou(self._expected(time, warp), found.boxes)
        strong = _STRONG * (self._best_score or found.scores.max(initial=0))
        of_expected = overlaps.max(axis=1, initial=0)[self._objects.scores > strong]
        of_found = overlaps.max(axis=0, initial=0)[found.scores > strong]
        best = np.concatenate([of_expected, of_found])
        return int((best < _SAME_OBJECT).sum()) > _MOST_SURPRISE * len(best)

    def learn(self, detections: Table, tracks: Table, time: float, warp: np.ndarray) -> None:
        ids = np.full(len(detections), -1)
        ids[tracks.detection_rows] = tracks.ids
        old, new, dt = self._objects, _Objects.new(detections, ids), time - self._time
        before, now = np.nonzero((old.ids[:, None] == new.ids) & (new.ids > 0) & (dt > 0))
        if len(now):
            past = _Objects(*(column[before] for column in old))
            followed = _followed(past, new.boxes[now], warp, dt)
            for column, values in zip(new[3:], followed, strict=True):
                column[now] = values
            self._judge(past, _Objects(*(column[now] for column in new)), dt)
            rate = _BEST_SCORE_RATE if self._best_score else 1
            self._best_score += rate * (new.scores[now].max() - self._best_score)
        self._objects, self._time, self._last_dt = new, time, dt
        self._start = min(self._start, time)

    def _expected(self, time: float, warp: np.ndarray) -> np.ndarray:
        objects = self._objects
        return _moved(objects.boxes + np.tile(objects.velocity, 2) * (time - self._time), warp)

    def _judge(self, past: _Objects, now: _Objects, dt: float) -> None:
        """Adds to the habits what the tracks show that have been seen three times running."""
        sizes = _sizes(now.boxes)
        # How far the middle box lies off the line between its neighbours. Legs and arms move a box
        # along one axis, but a rough detector shakes it along both.
        off_line = (now.step - past.step) * dt / (1 + dt / max(self._last_dt, 1e-9))
        votes = np.sign(np.abs(off_line / sizes).min(axis=1) - _MOST_SCATTER)
        # Turning is the part of the squared speed that does not point along the course.
        speed, course = (np.square(one).sum(axis=1) for one in (now.velocity, now.course))
        along = (now.velocity * now.course).sum(axis=1).clip(0) ** 2 / course.clip(1e-12)
        whole = speed + _SLOW**2 * sizes.prod(axis=1)
        growth = np.abs(now.growth).min(axis=1) * (now.growth.prod(axis=1) > 0)
        mingles = (pairwise_iou(now.boxes, now.boxes) > _MINGLING_OVERLAP).sum(axis=1) > 1
        turning, moving = (speed - along) / whole, speed / whole
        shown = np.array([np.ones(len(sizes)), votes, turning, moving, growth, mingles])
        kept = math.exp(-dt / _HABIT_SECONDS) * np.array(self._habits)
        self._habits = _Habits(*kept + dt * shown[:, past.ages > 0].sum(axis=1))


def have_moved(before: Table, after: Table) -> bool:
    """Whether a confident box of either frame has no counterpart in the other."""
    old, new = _Objects.new(before), _Objects.new(after)
    same = pairwise_iou(old.boxes, new.boxes) > _SAME_OBJECT
    alone = np.r_[old.scores[~same.any(axis=1)], new.scores[~same.any(axis=0)]]
    return bool((alone > _CONFIDENT).any())


def _followed(past: _Objects, boxes: np.ndarray, warp: np.ndarray, dt: float) -> list[np.ndarray]:
    """The age, step, velocity, course and growth of tracks that have come to `boxes`."""
    ages = past.ages + dt
    step = (_centres(boxes) - _centres(_moved(past.boxes, warp))) / dt
    growth = np.log(_sizes(boxes) / _sizes(past.boxes)) / dt

    def averaged(average: np.ndarray, value: np.ndarray, seconds: float) -> np.ndarray:
        rate = np.maximum(dt / ages, -math.expm1(-dt / seconds))
        return average + rate[:, None] * (value - average)

    return [
        ages,
        step,
        averaged(past.velocity, step, _VELOCITY_SECONDS),
        averaged(past.course, step, _COURSE_SECONDS),
        averaged(past.growth, growth, _COURSE_SECONDS),
    ]


def _sizes(boxes: np.ndarray) -> np.ndarray:
    return boxes[:, 2:] - boxes[:, :2]


def _centres(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, :2] + boxes[:, 2:]) / 2


def _moved(boxes: np.ndarray, warp: np.ndarray) -> np.ndarray:
    """Their centres follow the warp, and their sizes its zoom."""
    centres = _centres(boxes) @ warp[:, :2].T + warp[:, 2]
    halves = _sizes(boxes) / 2 * np.hypot(*warp[:, :2].T)
    return np.hstack([centres - halves, centres + halves])
