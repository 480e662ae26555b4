"""Tracklets, which are runs of one object's detections, and the features of a link between two.

Axes: N detections, T tracklets, E candidate links, A axes of space.
"""

from typing import Any, NamedTuple

import numpy as np

from cuetrack_jax.refinement.evidence import Evidence, along_and_across, in_track_order
from cuetrack_jax.refinement.network import stack_features

# An end is described by the detections this many rows from it,
_OFFSETS = np.array([0, 1, 2, 4, 7, 12, 20, 32])
# through which straight lines are fitted: the first 3, the first 5 and all.
_FITS = (np.arange(len(_OFFSETS)) < np.array([[3], [5], [8]])).astype(np.float32)
_REACH_SIZES, _REACH_STRAYS = 1.5, 2.5
_EDGE, _EDGE_SECONDS = 0.1, 0.5  # the first in sizes
_SLOW = 0.15  # sizes a second, below which a velocity has no direction
_VOTING = (0, 2, 4, 6)  # which of them compare their votes with the other tracklet's


class Tracklets:
    """Made from a label for each detection, or -1 for none. The labels are numbered anew."""

    def __init__(self, evidence: Evidence, labels: np.ndarray) -> None:
        """Of two detections with one label in one step, the weaker is left out."""
        order = in_track_order(labels + 1)[np.count_nonzero(labels < 0) :]
        starts = np.diff(labels[order], prepend=-1) != 0
        fresh = starts | (np.diff(evidence.steps[order], prepend=-1) != 0)
        if not fresh.all():
            worth = (evidence.strength + evidence.support)[order]
            order = order[np.argsort(4.0 * fresh.cumsum() - worth, kind="stable")][fresh]
            starts = starts[fresh]
        self.order = order  # [M] the detections, tracklet by tracklet
        self.starts = np.flatnonzero(starts)  # [T] into `order`
        self.lengths = np.diff(self.starts, append=len(order))
        self.firsts, self.lasts = order[self.starts], order[self.starts + self.lengths - 1]
        self.labels = np.full(len(labels), -1)  # [N]
        self.labels[order] = starts.cumsum() - 1

    def __len__(self) -> int:
        return len(self.starts)

    def mean(self, values: np.ndarray) -> np.ndarray:
        """[T] from [N]."""
        return np.add.reduceat(values[self.order], self.starts) / self.lengths.astype(np.float32)

    def near_end(self, which: np.ndarray, is_last: bool) -> tuple[np.ndarray, np.ndarray]:
        """[8, E] detections at rising distances from an end, and whether there are so many."""
        last = self.lengths[which] - 1
        offsets = np.minimum(_OFFSETS[:, None], last)
        places = self.starts[which] + (last - offsets if is_last else offsets)
        return self.order[places], _OFFSETS[:, None] <= last


class _End(NamedTuple):
    """One end of each link's tracklet. Fits are relative to its outermost detection."""

    rows: np.ndarray  # [4, E] the detections that vote, the outermost first
    places: np.ndarray  # [A, 3, E] where each fit puts it, in its sizes
    velocities: np.ndarray  # [A, 3, E] in its sizes a second
    sizes: np.ndarray  # [A, 3, E] mean logarithms
    growth: np.ndarray  # [E] of the size's logarithm, in a second
    room: np.ndarray  # [E] to the picture's edge, in its sizes
    room_rate: np.ndarray  # [E] the change of that in a second
    features: np.ndarray  # [_, E] that need no partner


class Links(NamedTuple):
    """Candidates, each from the end of one tracklet to the start of another."""

    tracklets: Tracklets
    earlier: np.ndarray  # [E]
    later: np.ndarray  # [E]
    gaps: np.ndarray  # [E] seconds; not above 0 where the two overlap
    agreement: np.ndarray  # [E] the share of the passes that give both one ID
    in_reach: np.ndarray  # [E] whether the later lies where the earlier was heading, or stopped
    features: np.ndarray  # [_, E] for the network


def describe_links(
    evidence: Evidence, tracklets: Tracklets, earlier: np.ndarray, later: np.ndarray
) -> Links:
    """Distances are judged against how far this footage's objects stray over such a gap."""
    means = np.stack([tracklets.mean(x) for x in (evidence.strength, evidence.support)])
    a, b = (_end(evidence, tracklets, means, *side) for side in ((earlier, True), (later, False)))
    i, j, pace = a.rows[0], b.rows[0], evidence.window.pace
    gap = (evidence.times[j] - evidence.times[i]).astype(np.float32)
    skipped = evidence.steps[j] - evidence.steps[i]
    log_strays = evidence.strays.over(np.maximum(np.abs(gap), pace / 4))
    move_stray, size_stray, course_stray = np.exp(log_strays).reshape(3, 2, 1, -1)

    # From here on, lengths are in the geometric mean of the two tracklets' sizes.
    growth = np.log(evidence.extents[:, j] / evidence.extents[:, i]).astype(np.float32)
    unit_a = np.exp(-(growth + a.sizes[:, 1] + b.sizes[:, 1]) / 2)[:, None]
    unit_b = unit_a * np.exp(growth)[:, None]
    move = (evidence.centres[:, j] - evidence.centres[:, i]) / evidence.extents[:, i]
    move = move.astype(np.float32)[:, None] * unit_a
    apart = move + b.places * unit_b - a.places * unit_a
    leaving, arriving = a.velocities * unit_a, b.velocities * unit_b
    forwards, backwards = apart - gap * leaving, apart - gap * arriving
    resize = growth[:, None] + b.sizes - a.sizes
    midway, resize_trend = (forwards + backwards) / 2, gap * (a.growth + b.growth) / 2
    speed_stray = np.exp(evidence.strays.over(np.array([4 * pace]))[:2, None]) / (4 * pace)
    slow = _SLOW + 0.1 * speed_stray.mean()
    crossing = move[:, 0] / np.maximum(gap, pace)
    first, second = evidence.votes[a.rows], evidence.votes[b.rows]  # [4, E, P]
    passes = np.full(first.shape[2], 1 / first.shape[2], np.float32)
    features: dict[str, Any] = {
        "footage": evidence.summary[:, None],
        "gap": [np.log(np.abs(skipped) + 0.5), skipped <= 0, np.log(np.abs(gap) + pace / 2)],
        "ends": np.concatenate([a.features, b.features]),
        "usual strays": log_strays,
        "change of strength": np.abs(evidence.strength[i] - evidence.strength[j]),
        "change of mean strength": np.abs(means[0, earlier] - means[0, later]),
        "move": _log_sides(move, move_stray),
        "growth": _log_sides(growth[:, None], size_stray),
        "move in sizes": _log_length(move, 0.2),
        "miss forwards": _log_length(forwards, course_stray),
        "miss backwards": _log_length(backwards, course_stray),
        "miss midway": _log_sides(midway, course_stray),
        "miss midway in sizes": _log_length(midway, 0.2),
        "miss of the lower edge": np.log(np.abs(midway + resize / 2)[1] / course_stray[1] + 0.1),
        "change of mean size": _log_sides(resize, size_stray),
        "change of lasting size": _log_sides(resize[:, 2:], 0.1),
        "change of velocity": _log_length(leaving - arriving, speed_stray),
        "speeds": [_log_length(one[:, 1:2], speed_stray) for one in (leaving, arriving)],
        "same way": [_cosine(leaving[:, fit], arriving[:, fit], slow) for fit in (2, 1)],
        "heading there": [_cosine(one[:, 2], crossing, slow) for one in (leaving, arriving)],
        "miss of the size": np.arcsinh(10 * (resize[:, 2] - resize_trend)).mean(axis=0),
        "still in view": np.arcsinh([a.room + gap * a.room_rate, b.room - gap * b.room_rate]),
        "passes with both": ((first > 0) & (second > 0)) @ passes,
        "passes that agree": ((first > 0) & (first == second)) @ passes,
    }
    reach = _REACH_SIZES + _REACH_STRAYS * course_stray[:, 0]
    misses = (along_and_across(miss[:, fit]) / reach for miss, fit in ((midway, 1), (move, 0)))
    in_reach = np.minimum(*(miss.max(axis=0) for miss in misses)) < 1
    # What leaves the picture and what enters there a moment later are seldom the same.
    turns_at_edge = (np.maximum(a.room, b.room) < _EDGE) & (features["same way"][0] < -0.3)
    in_reach &= ~turns_at_edge | (gap < _EDGE_SECONDS)
    stacked = stack_features(features, len(gap))
    return Links(tracklets, earlier, later, gap, stacked[-4:].mean(axis=0), in_reach, stacked)


def _log_sides(vectors: np.ndarray, unit: np.ndarray | float) -> np.ndarray:
    return np.log(along_and_across(vectors) / unit + 0.1)


def _log_length(vectors: np.ndarray, unit: np.ndarray | float) -> np.ndarray:
    return np.log(np.square(along_and_across(vectors) / unit).sum(axis=0) + 0.01) / 2


def _cosine(one: np.ndarray, other: np.ndarray, slow: float) -> np.ndarray:
    """Between [A, E] velocities; near 0 if either is too slow to have a direction."""
    squares = [np.square(velocity).sum(axis=0) + slow**2 for velocity in (one, other)]
    return (one * other).sum(axis=0) / np.sqrt(squares[0] * squares[1])


def _end(
    evidence: Evidence, tracklets: Tracklets, means: np.ndarray, which: np.ndarray, is_last: bool
) -> _End:
    which, link_ends = np.unique(which, return_inverse=True)
    rows, exists = tracklets.near_end(which, is_last)
    outer, pace = rows[0], evidence.window.pace
    unit, strength = evidence.extents[:, None, outer], evidence.strength[rows]
    times = (evidence.times[rows] - evidence.times[outer]).astype(np.float32)
    places = evidence.centres.take(rows, axis=1) - evidence.centres[:, None, outer]
    places = (places / unit).astype(np.float32)
    sizes = np.log((evidence.extents.take(rows, axis=1) / unit).astype(np.float32))
    weights = exists * (strength + 0.05)
    total = _FITS @ weights

    def mean(values: np.ndarray) -> np.ndarray:
        return _FITS @ (weights * values) / total

    time, place = mean(times), mean(places)
    variance = (mean(times**2) - time**2).clip(0) + 0.05 * pace**2
    velocities = (mean(places * times) - place * time) / variance
    margin, size = evidence.margin[rows], sizes.mean(axis=0)
    growth, room_rate = (
        ((mean(values * times) - mean(values) * time) / variance)[2] for values in (size, margin)
    )
    own = [strength, evidence.covered[rows], evidence.doubled[rows]]
    features = [
        *(values[0] for values in own),
        *(mean(values)[1] for values in own),
        *(evidence.margin[outer], evidence.support[outer], np.log(tracklets.lengths[which])),
        *means[:, which],
        np.arcsinh(5 * growth),
        np.log(unit[:2, 0].prod(axis=0) / evidence.least_area).clip(-1, 4),
    ]
    end = (
        rows[list(_VOTING)],
        place - velocities * time,
        velocities,
        mean(sizes),
        *(growth, margin[0], room_rate),
        np.array(features),
    )
    return _End(*(part.take(link_ends, axis=-1) for part in end))
