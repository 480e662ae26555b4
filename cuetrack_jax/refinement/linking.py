"""Cutting tracks wherever the passes disagree, and linking the pieces again.

Links are made in rounds over longer and longer gaps, so that a long gap is judged between long
tracklets. Axes: N detections, T tracklets, E candidate links.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cuetrack_jax.refinement.evidence import Evidence
from cuetrack_jax.refinement.pairing import best_first, spans
from cuetrack_jax.refinement.tracklets import Links, Tracklets, describe_links


class Round(NamedTuple):
    seconds: float  # the longest gap,
    steps: int  # unless this many steps last longer
    least_chance: float  # that a link is right


ROUNDS = (
    Round(0.0, 2, 0.85),
    Round(0.3, 4, 0.75),
    Round(1.0, 6, 0.5),
    Round(3.0, 10, 0.3),
    Round(np.inf, 16, 0.2),
    Round(np.inf, 16, 0.2),
)
_CANDIDATES = 4  # for each end
_MOST_DROP = 0.45  # of the mean strength, from one of the first pass's tracks to the next
_PROPAGATION_ROUNDS = 8

Scorer = Callable[[Links], np.ndarray]  # gives the logarithm of each link's odds


def link(evidence: Evidence, score: Scorer, longest_join: float = np.inf) -> Tracklets:
    """The tracks. Across more than `longest_join` seconds, only the first pass's links are made."""
    tracklets = Tracklets(evidence, _pieces(evidence))
    for at, one in enumerate(ROUNDS):
        earlier, later = _candidates(evidence, tracklets, one, with_scraps=at < 2)
        allowed = _may_link(evidence, tracklets, earlier, later, longest_join)
        earlier, later = earlier[allowed], later[allowed]
        if not len(earlier):
            continue
        links = describe_links(evidence, tracklets, earlier, later)
        chances = matching_chances(earlier, later, score(links))
        likely = np.flatnonzero(chances > one.least_chance)
        chosen = likely[best_first(earlier[likely], later[likely], chances[likely].astype(float))]
        tracklets = _merged(evidence, tracklets, later[chosen], earlier[chosen])
    tracklets = _merged(evidence, tracklets, *_absorbed(evidence, tracklets, longest_join))
    return _cut_at_false_boxes(evidence, tracklets)


def matching_chances(earlier: np.ndarray, later: np.ndarray, log_odds: np.ndarray) -> np.ndarray:
    """Each link's probability when an end takes one link at most, by belief propagation."""
    odds = np.exp(log_odds.astype(np.float64).clip(-15, 15))
    room = np.ones(len(odds))  # that the later tracklet's other links leave
    for _ in range(_PROPAGATION_ROUNDS):
        offers = odds * room
        asked = odds / (1 + np.bincount(earlier, offers)[earlier] - offers)
        room = 1 / (1 + np.bincount(later, asked)[later] - asked)
    return asked * room / (1 + asked * room)


def _pieces(evidence: Evidence) -> np.ndarray:
    """[N] labels that join successive steps where most passes do and no pass objects."""
    first, second, count = evidence.successions
    votes, steps, times = evidence.votes, evidence.steps, evidence.times
    sure = (2 * count > votes.shape[1]) & (steps[second] == steps[first] + 1)
    sure &= times[second] - times[first] <= _longest_gap(evidence, ROUNDS[-1])
    disputed = np.flatnonzero(sure & (count < votes.shape[1]))
    before, after = votes[first[disputed]], votes[second[disputed]]
    sure[disputed] = ~((before != after) & (before > 0) & (after > 0)).any(axis=1)
    return _roots(len(steps), second[sure], first[sure])


def _roots(count: int, children: np.ndarray, parents: np.ndarray) -> np.ndarray:
    """A number from 0 for each tree of a forest, by member."""
    roots = np.arange(count)
    roots[children] = parents
    while not np.array_equal(higher := roots[roots], roots):
        roots = higher
    return (np.cumsum(roots == np.arange(count)) - 1)[roots]


def _merged(
    evidence: Evidence, tracklets: Tracklets, children: np.ndarray, parents: np.ndarray
) -> Tracklets:
    if not len(children):
        return tracklets
    roots = np.append(_roots(len(tracklets), children, parents), -1)
    return Tracklets(evidence, roots[tracklets.labels])


def _longest_gap(evidence: Evidence, one: Round) -> float:
    return max(
        min(one.seconds, evidence.window.longest_gap), (one.steps + 0.5) * evidence.window.pace
    )


def _candidates(
    evidence: Evidence, tracklets: Tracklets, one: Round, with_scraps: bool
) -> tuple[np.ndarray, np.ndarray]:
    """For each end, the few starts that are nearest in place, size and time, and the reverse.

    Scraps, which are short or weakly supported, would get in the way of links across long gaps.
    Two tracklets may overlap a little in time, as when a double box takes over.
    """
    window, lengths, support = evidence.window, tracklets.lengths, tracklets.mean(evidence.support)
    is_solid = (support > 0.3) & (
        (lengths >= 0.15 / window.pace) & (lengths > 2) | (tracklets.mean(evidence.strength) > 0.65)
    )
    live = np.flatnonzero(is_solid | with_scraps)
    by_start = live[np.argsort(tracklets.firsts[live])]
    ends, starts = evidence.steps[tracklets.lasts[live]], evidence.steps[tracklets.firsts[by_start]]
    overlap = 0 if with_scraps else np.minimum(lengths[live] // 3, max(4, round(1 / window.pace)))
    until = window.step_times.searchsorted(window.step_times[ends] + _longest_gap(evidence, one))
    until = np.maximum(until, ends + 1 + with_scraps * one.steps)
    earlier, later = spans(starts.searchsorted(ends + 1 - overlap), starts.searchsorted(until))
    earlier, later = live[earlier], by_start[later]

    def at_ends(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return values[..., tracklets.lasts].take(earlier, -1), values[..., tracklets.firsts].take(
            later, -1
        )

    (here, there), (then, now) = at_ends(evidence.centres), at_ends(evidence.times)
    before, after = at_ends(evidence.extents)
    gap = np.abs(now - then)
    squared = np.square(there - here).sum(axis=0) / np.sqrt((before[:2] * after[:2]).prod(axis=0))
    near = np.flatnonzero(squared < np.square(4 + 4 * gap))
    earlier, later, gap, squared = earlier[near], later[near], gap[near], squared[near]
    costs = np.log(squared + 0.1) / 2 + np.abs(np.log(after[:, near] / before[:, near])).sum(axis=0)
    costs += np.log(gap / window.pace + 1) / 2
    costs -= np.log(np.minimum(lengths[earlier], lengths[later]).clip(max=20)) / 4
    best = (_ranks(earlier, costs) < _CANDIDATES) | (_ranks(later, costs) < _CANDIDATES)

    # Whatever a pass has linked is a candidate too, however far apart.
    first, second = tracklets.labels[evidence.successions[:2]]
    voted = np.flatnonzero((first != second) & (first >= 0) & (second >= 0))
    first, second = first[voted], second[voted]
    i, j = tracklets.lasts[first], tracklets.firsts[second]
    voted = (evidence.times[j] - evidence.times[i] <= _longest_gap(evidence, one)) & (i < j)
    voted &= (is_solid[first] & is_solid[second]) | with_scraps
    pairs = np.r_[earlier[best], first[voted]] * len(tracklets) + np.r_[later[best], second[voted]]
    pairs.sort()
    return np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], len(tracklets))


def _ranks(groups: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Each cost's place in its group, from 0 for the lowest."""
    order, sizes = np.argsort(100.0 * groups + costs.clip(-40, 40)), np.bincount(groups)
    ranks = np.empty(len(groups), int)
    ranks[order] = np.arange(len(groups)) - (sizes.cumsum() - sizes)[groups[order]]
    return ranks


def _may_link(
    evidence: Evidence,
    tracklets: Tracklets,
    earlier: np.ndarray,
    later: np.ndarray,
    longest_join: float,
) -> np.ndarray:
    """No link crosses a cut or a long pause, and another class needs most passes' consent."""
    i, j, steps = tracklets.lasts[earlier], tracklets.firsts[later], evidence.steps
    allowed = (steps[tracklets.firsts[earlier]] < steps[j]) & (
        steps[i] < steps[tracklets.lasts[later]]
    )
    allowed &= tracklets.lengths[later] // 3 >= steps[i] - steps[j] + 1
    gap = evidence.times[j] - evidence.times[i]
    allowed &= gap <= _longest_gap(evidence, ROUNDS[-1])
    allowed &= evidence.window.shots[steps[i]] == evidence.window.shots[steps[j]]
    agree = (evidence.votes[i] == evidence.votes[j]) & (evidence.votes[i] > 0)
    allowed &= (gap <= max(longest_join, 1.5 * evidence.window.pace) + 1e-9) | agree[:, 0]
    groups = evidence.window.groups
    if (groups != groups[0]).any():
        usual = majority(tracklets.labels[tracklets.order], groups[tracklets.order])
        alike = (usual[earlier] == usual[later]) | (groups[i] == groups[j])
        allowed &= alike | (agree.mean(axis=1) > 0.5)
    return allowed


def majority(labels: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each label from 0, its most frequent value. Values are class numbers, or -1."""
    span = values.max(initial=0) + 2
    pairs, counts = np.unique(labels * span + values + 1, return_counts=True)
    labels, values = np.divmod(pairs[np.argsort(counts, kind="stable")], span)
    winners = np.full(labels.max(initial=-1) + 1, -1)
    winners[labels] = values - 1  # the last to be written is the most frequent
    return winners


def _absorbed(
    evidence: Evidence, tracklets: Tracklets, longest_join: float
) -> tuple[np.ndarray, np.ndarray]:
    """Short tracks, each with a longer one that lacks its steps and has the passes' votes."""
    before, after, counts = evidence.successions
    first, second = tracklets.labels[before], tracklets.labels[after]
    apart = np.flatnonzero((first != second) & (first >= 0) & (second >= 0))
    gaps = evidence.times[after[apart]] - evidence.times[before[apart]]
    apart = apart[gaps <= min(longest_join, _longest_gap(evidence, ROUNDS[-1]))]
    first, second, lengths = first[apart], second[apart], tracklets.lengths
    short, long = np.where(lengths[first] < lengths[second], [first, second], [second, first])
    pairs, places = np.unique(short * len(tracklets) + long, return_inverse=True)
    (short, long), counts = np.divmod(pairs, len(tracklets)), np.bincount(places, counts[apart])
    inside = (tracklets.firsts[long] < tracklets.firsts[short]) & (
        tracklets.lasts[short] < tracklets.lasts[long]
    )
    fits = inside | (lengths[short] < max(3, 1 / 3 / evidence.window.pace))
    fits &= (lengths[short] < lengths[long]) & (counts >= evidence.votes.shape[1] / 4)
    short, long, counts = short[fits], long[fits], counts[fits]

    steps, total = evidence.steps[tracklets.order], len(evidence.window.step_times)
    taken = tracklets.labels[tracklets.order] * total + steps  # rising
    pair, place = spans(tracklets.starts[short], tracklets.starts[short] + lengths[short])
    wanted = long[pair] * total + steps[place]
    clashes = np.bincount(
        pair, taken.take(taken.searchsorted(wanted), mode="clip") == wanted, len(short)
    )
    free = np.flatnonzero(clashes <= 0.3 * lengths[short])
    best = free[_ranks(short[free], -counts[free] / evidence.votes.shape[1]) == 0]
    return short[best], long[best]


def _cut_at_false_boxes(evidence: Evidence, tracks: Tracklets) -> Tracklets:
    """Cuts where the first pass has a strong track end and a lasting weak one go on.

    That is an object which vanishes on a false box. Backwards, it looks like one that sets off.
    """
    ids = evidence.votes[:, 0]
    counts = np.bincount(ids)
    strength = np.bincount(ids, evidence.strength) / counts.clip(1)
    places = np.flatnonzero(ids[tracks.order])
    before, after = ids[tracks.order[places[:-1]]], ids[tracks.order[places[1:]]]
    drops = (strength[before] - strength[after] > _MOST_DROP) & (
        counts[after] * evidence.window.pace > 1
    )
    starts = np.zeros(len(tracks.order), int)
    starts[places[:-1][drops] + 1] = starts[tracks.starts] = 1
    labels = np.full(len(ids), -1)
    labels[tracks.order] = starts.cumsum() - 1
    return Tracklets(evidence, labels)
