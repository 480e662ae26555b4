"""What is known of a window's detections once the passes have voted.

Axes: N detections, P passes, A axes of space.
"""

from typing import NamedTuple

import numpy as np

from cuetrack_jax.refinement.pairing import largest, overlapping
from cuetrack_jax.refinement.window import Window, centres_and_extents

_LAGS = 2 ** np.arange(8)  # in detections of one track
_SAMPLES = 1500  # for each lag
_LEAST_SAMPLES = 8
_QUANTILE = 0.7
_LEAST_STRAY = 0.004  # in sizes, so that exact boxes are not taken at their word
_FIRST_STRAY = 0.05  # over one step, where no track is long enough to tell
_HARDEST_CLASS = 0.6  # the least that a class's best score counts, against that of all
# Two boxes are one object if they overlap this much, and fewer than this share of passes take both.
_DOUBLE_OVERLAP, _DOUBLE_SHARE = 0.7, 0.3
_GROWTH = 0.6  # beyond the longest lag, strays grow with this power of the time


class Strays(NamedTuple):
    """How far this footage's objects stray over a gap, in their own sizes.

    The six measures are, along the first axis and across it: the move, the change of the size's
    logarithm, and the distance from the straight course.
    """

    log_seconds: np.ndarray  # [L] rising
    log_strays: np.ndarray  # [6, L]

    def over(self, seconds: np.ndarray) -> np.ndarray:
        """[6, E] logarithms, for E gaps."""
        logs = np.log(seconds)
        beyond = _GROWTH * (logs - self.log_seconds[-1]).clip(0)
        strays = [np.interp(logs, self.log_seconds, row) + beyond for row in self.log_strays]
        return np.array(strays, np.float32)


class Evidence(NamedTuple):
    """Of the detections to which at least one pass gave an ID."""

    window: Window
    votes: np.ndarray  # [N, P] IDs, or 0
    steps: np.ndarray  # [N]
    times: np.ndarray  # [N]
    centres: np.ndarray  # [A, N] in steady coordinates
    extents: np.ndarray  # [A, N] likewise
    strength: np.ndarray  # [N] the score over this detector's usual best
    support: np.ndarray  # [N] the share of the passes that gave it an ID
    covered: np.ndarray  # [N] the largest share of it that another detection covers
    doubled: np.ndarray  # [N] its largest IoU with a stronger detection
    margin: np.ndarray  # [N] to the picture's edge, in its own sizes
    successions: np.ndarray  # [3, M] a detection, its track's next one, in how many passes
    strays: Strays
    least_area: float  # about that of the smallest objects that this detector finds
    summary: np.ndarray  # of the footage as a whole, for the networks


def gather_evidence(window: Window, votes: np.ndarray) -> Evidence:
    """`votes` are [P, N], and at least one is an ID."""
    votes = _without_doubles(window, votes)
    support = (votes > 0).mean(axis=0, dtype=np.float32)
    voted = np.flatnonzero(support)
    unused = 1 - len(voted) / len(support)
    window, votes, support = window.only(voted), votes.take(voted, axis=1), support[voted]
    steps, scores = window.detections.frames, window.detections.scores.astype(np.float32)
    centres, extents = centres_and_extents(window.shape, window.detections.boxes)
    strength = _strengths(scores, window.groups, support >= min(0.5, support.max()))
    covered, doubled = overlaps(steps, centres, extents, strength)
    margin = margins(window, centres, extents)

    frames, times = window.step_frames[steps], window.step_times[steps]
    centres, extents = window.camera.steady(frames, centres), extents.copy()
    extents[:2] /= window.camera.zoom(frames)
    strays = _measure_strays(votes[0], times, centres, extents, window.pace)
    crowd = np.log(support.sum() / len(window.step_times) + 0.5)
    spread = np.quantile(strength[support >= min(0.5, support.max())], 0.3)
    summary = [np.log(window.pace), crowd, covered.mean(), doubled.mean(), support.mean(), unused]
    return Evidence(
        *(window, np.ascontiguousarray(votes.T), steps, times, centres, extents, strength, support),
        *(covered, doubled, margin, _successions(votes), strays),
        float(np.quantile(extents[:2, :: len(steps) // 2000 + 1].prod(axis=0), 0.03)),
        np.array([*summary, spread, _log_lifetime(votes[0], times)], np.float32),
    )


def _without_doubles(window: Window, votes: np.ndarray) -> np.ndarray:
    """Where the passes take now one and now the other of two like boxes, the stronger gets all."""
    rows = np.flatnonzero(votes.any(axis=0))
    found = window.detections
    first, second, _, iou = _overlapping(
        found.frames[rows], *centres_and_extents(window.shape, found.boxes[rows])
    )
    pairs = np.sort(rows[np.array([first, second])[:, iou > _DOUBLE_OVERLAP]], axis=0)
    pairs = pairs[:, (votes[:, pairs] > 0).all(axis=1).mean(axis=0) < _DOUBLE_SHARE]
    strong, weak = np.where(found.scores[pairs[0]] >= found.scores[pairs[1]], pairs, pairs[::-1])
    votes = votes.copy()
    votes[:, strong] = np.where(votes[:, strong] > 0, votes[:, strong], votes[:, weak])
    votes[:, weak] = 0
    return votes


def _overlapping(
    steps: np.ndarray, centres: np.ndarray, extents: np.ndarray
) -> tuple[np.ndarray, ...]:
    """As `overlapping`, with each pair's IoU."""
    first, second, shared = overlapping(steps, centres - extents / 2, centres + extents / 2)
    volumes = extents.prod(axis=0)
    return first, second, shared, shared / (volumes[first] + volumes[second] - shared)


def _strengths(scores: np.ndarray, groups: np.ndarray, tracked: np.ndarray) -> np.ndarray:
    """Scores over the usual best of the `tracked` rows, which is lower for a harder class."""
    best = np.full(len(scores), max(np.quantile(scores[tracked], 0.9), 1e-3), np.float32)
    least, (names, counts) = (
        _HARDEST_CLASS * best[0],
        np.unique(groups[tracked], return_counts=True),
    )
    for group in names[counts >= _LEAST_SAMPLES] if len(names) > 1 else ():
        best[groups == group] = max(np.quantile(scores[tracked & (groups == group)], 0.9), least)
    return scores / best


def overlaps(
    steps: np.ndarray, centres: np.ndarray, extents: np.ndarray, worth: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each box, the most that another covers of it, and its largest IoU with a worthier one."""
    first, second, shared, iou = _overlapping(steps, centres, extents)
    volumes, count = extents.prod(axis=0), len(steps)
    both = np.r_[first, second]
    covered = largest(both, (np.r_[shared, shared] / volumes[both]).astype(np.float32), count)
    lesser = np.where(worth[first] < worth[second], first, second)
    return covered, largest(lesser, iou.astype(np.float32), count)


def margins(window: Window, centres: np.ndarray, extents: np.ndarray) -> np.ndarray:
    """From each box to the picture's nearest edge, in its sizes: from -1, outside, to at most 2."""
    if not (size := window.recording.frame_size) or not all(size):
        return np.full(centres.shape[1], 2, np.float32)
    room = np.minimum(centres[:2], np.reshape(size, (2, 1)) - centres[:2]) / extents[:2] - 0.5
    return np.minimum(*room).clip(-1, 2).astype(np.float32)


def along_and_across(values: np.ndarray) -> np.ndarray:
    """[2, ...] lengths from [A, ...] vectors: along the first axis, and in all the others."""
    if len(values) == 2:
        return np.abs(values)
    return np.stack([np.abs(values[0]), np.linalg.norm(values[1:], axis=0)])


def in_track_order(ids: np.ndarray) -> np.ndarray:
    """The order of detections by ID, and within one by time. Small integers sort far faster."""
    return np.argsort(ids.astype(np.uint16) if ids.max() < 2**16 else ids, kind="stable")


def _log_lifetime(ids: np.ndarray, times: np.ndarray) -> float:
    """The logarithm of how long a pass's tracks last, in seconds, up to 15."""
    first, last = np.full(ids.max() + 1, np.inf), np.full(ids.max() + 1, -np.inf)
    first[ids[::-1]], last[ids] = times[::-1], times
    lives = (last - first)[ids[ids > 0]]
    return float(np.log(lives.clip(0.1, 15).mean())) if len(lives) else 0.0


def _successions(votes: np.ndarray) -> np.ndarray:
    count = votes.shape[1]
    following = np.full(votes.shape, -1)
    for ids, own in zip(votes, following, strict=True):
        order = in_track_order(ids)[np.count_nonzero(ids == 0) :]
        ordered = ids[order]
        own[order[:-1]] = np.where(ordered[1:] == ordered[:-1], order[1:], -1)
    # Mostly all passes agree with the first, and only the other pairs need sorting.
    agree, usual = following == following[0], np.flatnonzero(following[0] >= 0)
    passes, rows = np.nonzero(~agree & (following >= 0))
    pairs, counts = np.unique(rows * count + following[passes, rows], return_counts=True)
    firsts = [usual, following[0, usual], agree.sum(axis=0)[usual]]
    return np.concatenate([firsts, [*np.divmod(pairs, count), counts]], axis=1)


def _measure_strays(
    ids: np.ndarray, times: np.ndarray, centres: np.ndarray, extents: np.ndarray, pace: float
) -> Strays:
    """From triples of one track's detections that lie equally many rows apart."""
    order = in_track_order(ids)[np.count_nonzero(ids == 0) :]
    seconds, strays = [], []
    for lag in _LAGS:
        starts = np.flatnonzero(ids[order[2 * lag :]] == ids[order[: -2 * lag]])
        starts = starts[:: len(starts) // _SAMPLES + 1]
        triples = order[starts + lag * np.arange(3)[:, None]]
        triples = triples[:, (np.diff(times[triples], axis=0) > 0).all(axis=0)]
        if triples.shape[1] < _LEAST_SAMPLES:
            break
        before, after = np.diff(times[triples], axis=0)
        moves, sizes = np.diff(centres[:, triples], axis=1), extents[:, triples]
        moves /= sizes[:, 1:2]
        swerves = (moves[:, 1] / after - moves[:, 0] / before) * np.sqrt(before * after)
        vectors = moves[:, 1], np.log(sizes[:, 2] / sizes[:, 1]), swerves
        measures = np.concatenate([along_and_across(values) for values in vectors])
        rank = int(_QUANTILE * len(after))
        strays.append(np.partition(measures, rank, axis=1)[:, rank] + _LEAST_STRAY)
        seconds.append(np.sort(after)[len(after) // 2])
    if not strays:
        return Strays(np.log([pace]), np.full((6, 1), np.log(_FIRST_STRAY)))
    return Strays(*(np.log(np.maximum.accumulate(values)).T for values in (seconds, strays)))
