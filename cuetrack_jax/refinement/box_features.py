"""What the box network reads of each row of a track.

Axes: R rows, track by track; T tracks; H pulls; G smoothing groups (x, y, width and height).
"""

from typing import Any

import numpy as np

from cuetrack_jax.refinement.evidence import Evidence, along_and_across, margins, overlaps
from cuetrack_jax.refinement.network import stack_features
from cuetrack_jax.refinement.paths import Paths
from cuetrack_jax.refinement.smoothing import PULLS, Neighbourhoods, smoothing_groups
from cuetrack_jax.refinement.tracklets import Tracklets

_SAMPLES = 2000  # rows that stand for the footage


def box_features(evidence: Evidence, tracklets: Tracklets, paths: Paths) -> np.ndarray:
    """[_, R]: of the footage, of the row's track, of the row, and of the rows around it."""
    window, around = evidence.window, Neighbourhoods(paths.tracks)
    tracks, steps, before, after, detected = paths[:5]
    frames, extents = window.step_frames[steps], paths.extents.copy()
    centres = window.camera.in_picture(frames, paths.components[: len(extents)])
    extents[:2] *= window.camera.zoom(frames)
    strength, support = tracklets.mean(evidence.strength), tracklets.mean(evidence.support)
    worth = (strength * tracklets.lengths)[tracks] * np.where(detected, 1, 0.1)
    covered, doubled = overlaps(steps, centres, extents, worth)
    sample = np.flatnonzero(detected & (support[tracks] > 0.5 * support.max()))
    sample = sample[:: len(sample) // _SAMPLES + 1]

    pulls, scales = _pulls_by_group(evidence, paths)
    usual_pulls = np.log(pulls[:, :, sample][[0, 1, 2, 4]].clip(max=0.2).mean(axis=2) + 0.002)
    shake = [_correlation(steps, paths.fits.pulls[1, axis] * detected) for axis in range(2)]
    sizes, dissent = np.log(extents[0] * extents[1]) / 2, _dissent(evidence, paths)
    own = evidence.strength[before] * detected, evidence.support[before] * detected
    to_end = np.minimum(around.places - around.first, around.end - 1 - around.places)
    features: dict[str, Any] = {
        "footage": evidence.summary[:, None],
        "usual pulls": np.diff(usual_pulls, axis=0, prepend=0)[..., None],
        "preferred scales": scales[:, None],
        "shake": np.array(shake)[:, None],
        "track": _of_tracks(evidence, tracklets, tracks, covered, doubled).take(tracks, axis=1),
        **_of_gaps(evidence, paths),
        "detections": [
            (values[before] + values[after]) / 2
            for values in (evidence.strength, evidence.support, evidence.doubled)
        ],
        "surroundings": [covered, doubled, dissent, margins(window, centres, extents)],
        "size": (sizes - np.median(sizes[sample])).clip(-3, 3),
        "rows to the track's end": np.log1p(to_end),
        "rows around": around.means([*own, detected, doubled, dissent], (2, 10)),
        "pulls": np.log(pulls[[0, 1, 3]] + 0.005),
        "pulls around": np.log(around.means(list(pulls[0]), (5,))[0] + 0.003),
    }
    return stack_features(features, len(tracks))


def _of_tracks(
    evidence: Evidence, tracklets: Tracklets, tracks: np.ndarray, *of_rows: np.ndarray
) -> np.ndarray:
    """[_, T], with the means of `of_rows`."""
    firsts, lasts, lives = tracklets.firsts, tracklets.lasts, np.bincount(tracks)
    way = (evidence.centres[:2, lasts] - evidence.centres[:2, firsts]) / evidence.extents[
        :2, firsts
    ]
    features = [
        np.log(tracklets.lengths),
        tracklets.lengths / lives,
        tracklets.mean(evidence.strength),
        tracklets.mean(evidence.support),
        np.maximum.reduceat(evidence.strength[tracklets.order], tracklets.starts),
        *(np.bincount(tracks, values) / lives for values in of_rows),
        np.log(np.hypot(*way) + 0.1),
    ]
    return np.array(features, np.float32)


def _of_gaps(evidence: Evidence, paths: Paths) -> dict[str, Any]:
    """Of the gap that each row fills. A detected row has one of length 0."""
    before, after, window = paths.before, paths.after, evidence.window
    gaps = evidence.times[after] - evidence.times[before]
    share = (window.step_times[paths.steps] - evidence.times[before]) / gaps.clip(1e-9)
    move = (evidence.centres[:, after] - evidence.centres[:, before]) / paths.extents
    resize = np.log(evidence.extents[:2, after] / evidence.extents[:2, before])
    return {
        "detected": paths.detected,
        "gap": [
            np.log(gaps + window.pace),
            np.log1p(evidence.steps[after] - evidence.steps[before]),
        ],
        "depth in the gap": np.minimum(share, 1 - share),
        "move over the gap": np.log1p(along_and_across(move).sum(axis=0)),
        "growth over the gap": np.abs(resize).sum(axis=0),
        "usual strays": evidence.strays.over(np.maximum(gaps / 2, window.pace))[[0, 1, 4, 5]],
    }


def _dissent(evidence: Evidence, paths: Paths) -> np.ndarray:
    """[R] the share of the passes that deny that a row continues the one before."""
    earlier, later = evidence.votes[np.roll(paths.before, 1)], evidence.votes[paths.after]
    passes = np.full(earlier.shape[1], 1 / earlier.shape[1], np.float32)
    dissent = ((earlier != later) & (earlier > 0) & (later > 0)) @ passes
    return dissent * (np.diff(paths.tracks, prepend=-1) == 0)


def _pulls_by_group(evidence: Evidence, paths: Paths) -> tuple[np.ndarray, np.ndarray]:
    """[H, G, R] the longest pull in each group, and [G] the scale that cross-validation prefers."""
    shape = evidence.window.shape
    pulls, scales = np.zeros((PULLS, 4, len(paths.tracks)), np.float32), np.zeros(4)
    for at, group in reversed(list(enumerate(smoothing_groups(shape)))):
        if shape.components[at].kind in ("centre", "size"):
            np.maximum(pulls[:, group], np.abs(paths.fits.pulls[:, at]), out=pulls[:, group])
            scales[group] = paths.fits.scales[at]
    return pulls, scales


def _correlation(steps: np.ndarray, pulls: np.ndarray) -> float:
    """Between the pulls within a step. A shaking camera moves all boxes together."""
    pulls = pulls.clip(-0.1, 0.1)
    sums, squares, counts = (np.bincount(steps, one) for one in (pulls, pulls**2, pulls != 0))
    return float((sums**2 - squares).sum() / ((squares * (counts - 1).clip(0)).sum() + 1e-6))
