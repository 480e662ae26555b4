"""Hindsight on one window: from the passes' votes to its tracks."""

from typing import NamedTuple

import numpy as np

from cuetrack_jax.core.shape import Shape
from cuetrack_jax.refinement.appearance import Appearance
from cuetrack_jax.refinement.box_features import box_features
from cuetrack_jax.refinement.evidence import Evidence, gather_evidence, overlaps
from cuetrack_jax.refinement.linking import Scorer, link, majority
from cuetrack_jax.refinement.network import Weights, apply
from cuetrack_jax.refinement.pairing import spans
from cuetrack_jax.refinement.paths import (
    Paths,
    aligned,
    to_rows,
    trace_paths,
    units,
)
from cuetrack_jax.refinement.smoothing import smoothing_groups, smoothing_shifts
from cuetrack_jax.refinement.tracklets import Links
from cuetrack_jax.refinement.votes import PASSES
from cuetrack_jax.refinement.window import LEAST_MEMORY, Window, centres_and_extents
from cuetrack_jax.table import Table

_NETWORK_WEIGHT, _VOTE_WEIGHT = 0.8, 0.4  # in a link's log odds
_LEAST_AGREEMENT = 0.4  # of the passes, for a link that is out of reach
# Whatever the network says, a detection stays if all passes track it, it is this strong, and no
# stronger one overlaps it by this much.
_SURE_STRENGTH, _SURE_DOUBLED = 0.85, 0.3
_STEADY_SECONDS, _STEADY_SHARE = 1.0, 0.95  # So does a track this long, seen and backed this often.
_MOST_DOUBLED = 0.65  # a track that overlaps a better one more, on average, is its double
_FADING_SHARE = 0.5  # of a track's mean strength: it begins and ends with a stronger detection,
_FADED_SECONDS = 2.0  # unless the online tracker reports weaker ones for this long
# The overlap with a real object that a box must promise. A short or weak track needs more, since it
# is worth little if it is right.
_LEAST_OVERLAP, _SHORT_PENALTY = 0.4, 0.5
_WEAK_STRENGTH, _WEAK_PENALTY = 0.7, 0.5


class Limits(NamedTuple):
    """In seconds; see `ct.refine`."""

    restore: float = np.inf
    join: float = np.inf
    fill: float = np.inf


NO_LIMITS = Limits()


def refine_window(window: Window, votes: np.ndarray, weights: Weights, limits: Limits) -> Table:
    """The tracks, track by track, with IDs from 1. `votes` are [P, N]."""
    if not votes.any():
        return no_tracks(window.shape)
    evidence = gather_evidence(window, votes)
    tracks = link(evidence, link_scorer(evidence, weights), limits.join)
    paths = trace_paths(evidence, tracks)
    outputs = apply(weights.boxes, box_features(evidence, tracks, paths))
    overlap, doubt = 1 / (1 + np.exp(-outputs[:2].clip(-30, 30)))
    kept = np.flatnonzero(_kept(evidence, paths, overlap, limits))
    shifts = smoothing_shifts(outputs[2:], paths.fits.pulls, smoothing_groups(window.shape))
    components = paths.components + shifts * units(window.shape, paths.extents)
    return _in_every_frame(evidence, paths, kept, components, doubt, limits.fill)


def no_tracks(shape: Shape) -> Table:
    extras = {"doubt": np.empty(0, np.float32), "filled": np.empty(0, bool)}
    return Table(np.empty((0, shape.columns)), shape=shape, extras=extras)


def link_scorer(evidence: Evidence, weights: Weights | None) -> Scorer:
    """Adds up the network, the votes and appearance. Without weights, the votes stand alone."""
    appearance = Appearance(evidence)

    def score(links: Links) -> np.ndarray:
        odds = np.log((links.agreement + 0.03) / (1.03 - links.agreement))
        if weights is not None:
            both = _VOTE_WEIGHT * odds + _NETWORK_WEIGHT * apply(weights.links, links.features)[0]
            odds = np.where(links.gaps > LEAST_MEMORY, odds, both)  # it has learnt no longer gaps
        odds = odds + appearance.log_odds(*links[:3])
        # Where few objects compete, the network would join almost any two.
        return np.where(links.in_reach | (links.agreement > _LEAST_AGREEMENT), odds, -np.inf)

    return score


def _worth_keeping(evidence: Evidence, paths: Paths, overlap: np.ndarray) -> np.ndarray:
    """[R] flags, by the overlap with a real object that the network expects of each box."""
    tracks, detected, rows = paths.tracks, paths.detected, paths.before
    gaps = 2 * rows + detected  # one is filled whole or not at all, so that no box blinks
    overlap = (np.bincount(gaps, overlap) / np.bincount(gaps).clip(1))[gaps]
    counts, lives = np.bincount(tracks, detected), np.bincount(tracks)
    strength, support, doubled = (
        np.bincount(tracks, values[rows] * detected) / counts
        for values in (evidence.strength, evidence.support, evidence.doubled)
    )
    needed = _LEAST_OVERLAP + _SHORT_PENALTY / np.sqrt(counts)
    needed += _WEAK_PENALTY * (_WEAK_STRENGTH - strength).clip(0)
    is_steady = (np.minimum(counts / lives, support) > _STEADY_SHARE) & (doubled < _SURE_DOUBLED)
    is_steady &= (counts > 5) & (counts * evidence.window.pace >= _STEADY_SECONDS)
    is_sure = (evidence.support == 1) & (evidence.strength > _SURE_STRENGTH)
    is_sure &= evidence.doubled < _SURE_DOUBLED
    # The varied passes are less strict than the user's settings, which must want the track too.
    is_wanted = np.bincount(tracks, evidence.votes[rows, :: len(PASSES)].max(axis=1)) > 0
    is_certain = detected & (is_sure[rows] | is_steady[tracks])
    is_wanted &= _mean_doubled(evidence, paths, strength * counts) < _MOST_DOUBLED
    is_clear = detected & (evidence.strength[rows] >= _FADING_SHARE * strength[tracks])
    kept = (
        is_wanted[tracks] & _between(tracks, is_clear) & (is_certain | (overlap > needed[tracks]))
    )
    is_proven = (
        np.bincount(tracks, detected & is_sure[rows]) * evidence.window.pace >= _STEADY_SECONDS
    )
    return kept | (is_proven[tracks] & _lasts_online(evidence, paths, kept))


def _mean_doubled(evidence: Evidence, paths: Paths, worth: np.ndarray) -> np.ndarray:
    """[T] the mean IoU of each track's detections with those of a worthier track."""
    tracks, rows = paths.tracks[paths.detected], paths.before[paths.detected]
    boxes = centres_and_extents(evidence.window.shape, evidence.window.detections.boxes[rows])
    doubled = overlaps(evidence.steps[rows], *boxes, worth[tracks])[1]
    return np.bincount(tracks, doubled) / np.bincount(tracks)


def _between(tracks: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """[R] flags on the rows from each track's first mark to its last."""
    marked, places = np.flatnonzero(marks), np.arange(len(tracks))
    first, last = np.full(tracks[-1] + 1, len(tracks)), np.full(tracks[-1] + 1, -1)
    first[tracks[marked[::-1]]], last[tracks[marked]] = marked[::-1], marked
    return (places >= first[tracks]) & (places <= last[tracks])


def _lasts_online(evidence: Evidence, paths: Paths, kept: np.ndarray) -> np.ndarray:
    """[R] flags on long runs of rows that are not kept, but that the online tracker reports.

    That is an object whose scores have fallen, as at dusk.
    """
    runs = np.cumsum(np.diff(2 * paths.tracks + kept, prepend=-1) != 0)
    is_reported = (evidence.votes[:, 0] > 0) & (evidence.doubled < _SURE_DOUBLED)
    counts = np.bincount(runs, paths.detected & is_reported[paths.before])
    is_long = counts * evidence.window.pace >= _FADED_SECONDS
    return (is_long & (counts > 0.3 * np.bincount(runs)))[runs]


def _kept(evidence: Evidence, paths: Paths, overlap: np.ndarray, limits: Limits) -> np.ndarray:
    """[R] flags. A gap is filled only between boxes that stay, and where objects keep their way."""
    kept = _worth_keeping(evidence, paths, overlap)
    if limits.restore < np.inf:
        times, begins = evidence.window.step_times[paths.steps], np.full(len(kept), np.inf)
        online = evidence.votes[paths.after, 0] > 0
        np.minimum.at(begins, paths.tracks[online], evidence.times[paths.after[online]])
        kept &= times >= begins[paths.tracks] - limits.restore - 1e-9
    gaps = evidence.times[paths.after] - evidence.times[paths.before]
    filled = np.flatnonzero(kept & ~paths.detected)
    swerves = np.exp(evidence.strays.over(gaps[filled].clip(1e-6) / 2)[4:]).max(axis=0)
    kept[filled] = (swerves <= 1) & ~paths.in_jump[filled] & (gaps[filled] <= limits.fill + 1e-9)
    return kept & _between(paths.tracks, kept & paths.detected)


def _in_every_frame(
    evidence: Evidence,
    paths: Paths,
    kept: np.ndarray,
    components: np.ndarray,
    doubt: np.ndarray,
    longest_fill: float,
) -> Table:
    """The kept rows, and rows for the frames between them that the detector did not see.

    After the last step of a shot, tracks stay where they are until the shot ends.
    """
    window, steps, tracks = evidence.window, paths.steps[kept], paths.tracks[kept]
    found, times, numbers = window.detections, window.frame_times, window.recording.frames()
    frames, shot_ends = (
        window.step_frames[steps],
        np.r_[np.sort(window.recording.cuts) - numbers[0], len(times)],
    )
    next_frames = np.append(window.step_frames, len(times))[steps + 1]
    goes_on = (np.diff(tracks, append=-1) == 0) & (np.diff(steps, append=0) == 1)
    goes_on &= times.take(next_frames, mode="clip") - times[frames] <= longest_fill + 1e-9
    shot_ends = shot_ends[window.shots[steps]].astype(int)
    repeats_end = window.pictures.searchsorted(frames, side="right")
    ends = np.where(
        goes_on | (next_frames >= shot_ends), np.minimum(next_frames, shot_ends), repeats_end
    )
    row, row_frames = spans(frames, ends)
    pictures, rows = window.pictures[row_frames], kept[row]
    values = components.take(rows, axis=1)
    between = np.flatnonzero(goes_on[row] & (pictures > frames[row]))
    start, end = times[frames[row[between]]], times[next_frames[row[between]]]
    share = (times[pictures[between]] - start) / (end - start).clip(1e-9)
    values[:, between] += share * (components[:, kept[row[between] + 1]] - values[:, between])

    sources, detected = paths.before[rows], paths.detected[rows] & (pictures == frames[row])
    boxes = to_rows(window, pictures, values)
    boxes = aligned(window.shape, boxes, found.boxes.take(sources, axis=0))
    detection_rows = np.where(detected, found.detection_rows[sources], -1)
    for_repeats = np.flatnonzero(detected & (pictures < row_frames))
    detection_rows[for_repeats] = window.repeated_rows(
        detection_rows[for_repeats], row_frames[for_repeats]
    )
    own = paths.detected
    classes = majority(paths.tracks[own], found.classes[paths.before[own]])
    table = Table(
        boxes,
        frames=numbers[row_frames],
        times=times[row_frames],
        ids=tracks[row] + 1,
        scores=found.scores[sources],
        classes=classes[tracks[row]],
        detection_rows=detection_rows,
        shape=window.shape,
        extras={"doubt": doubt[rows].astype(np.float32), "filled": ~detected},
    )
    if (size := window.recording.frame_size) and all(size):
        centres = centres_and_extents(window.shape, boxes)[0][:2].T
        table = table[detected | ((centres >= 0) & (centres <= size)).all(axis=1)]
    return table
