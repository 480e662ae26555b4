"""What embeddings say about a link, on a scale that the window itself shows."""

import numpy as np

from cuetrack_jax.refinement.evidence import Evidence
from cuetrack_jax.refinement.tracklets import Tracklets

_REACH = 3.0  # seconds from a tracklet's end, over which its embeddings are averaged
_LEAST_PAIRS = 3
_WEIGHT = 5.0  # log odds for each unit of unlikeness below the neutral
_NEUTRAL = 0.5
_HALF_COUNT = 2.0  # the average of this many embeddings is trusted by half


class Appearance:
    """A link's unlikeness is 0 at one object's usual distance, and 1 at that of different ones."""

    def __init__(self, evidence: Evidence) -> None:
        self._evidence, embeddings = evidence, evidence.window.detections.embeddings
        self._rows = np.flatnonzero(embeddings.any(axis=1))
        # A crop that is partly covered shows something else as well.
        self._weights = (1.05 - evidence.covered[self._rows]) * evidence.strength[self._rows]
        self._vectors = embeddings[self._rows] * self._weights[:, None]
        self._same, self._gap, self._trust = 0.0, 1.0, 0.0
        if len(self._rows):
            self._learn_scale(Tracklets(evidence, evidence.votes[:, 0] - 1))

    def log_odds(self, tracklets: Tracklets, earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
        """[E] to add to the links' log odds; 0 where embeddings are missing or say nothing."""
        if not self._trust:
            return np.zeros(len(earlier))
        times = self._evidence.times
        ends, starts = times[tracklets.lasts[earlier]], times[tracklets.firsts[later]]
        distances, counts = self._distances(
            tracklets, (earlier, ends - _REACH, ends), (later, starts, starts + _REACH)
        )
        unlikeness = ((distances - self._same) / self._gap).clip(0, 1.2)
        return _WEIGHT * self._trust * counts / (counts + _HALF_COUNT) * (_NEUTRAL - unlikeness)

    def _learn_scale(self, tracks: Tracklets) -> None:
        """From the first pass: stretches of one track a second apart, and tracks at one time."""
        times, order = self._evidence.times, tracks.order
        sample = order[:: len(order) // 300 + 1]
        sample = sample[np.argsort(times[sample], kind="stable")]
        own, now = tracks.labels[sample], times[sample]
        past = own, now - 1.5, now - 0.25
        same, counts = self._distances(tracks, past, (own, now + 0.25, now + 1.5))
        same = same[counts > 0]
        others = np.roll(own, 1)
        different, counts = self._distances(tracks, past, (others, now - 0.5, now + 1.5))
        different = different[(counts > 0) & (others != own)]
        if min(len(same), len(different)) < _LEAST_PAIRS:
            return
        self._same, usual = np.median(same), np.median(different)
        self._gap = max(usual - self._same, 1e-4)
        # 0 if strangers look as alike as one object does, and 1 if they seldom do.
        self._trust = float(np.clip(4 * np.mean(same[:, None] < different - 1e-4) - 2.6, 0, 1))

    def _distances(self, tracklets: Tracklets, *sides: tuple) -> tuple[np.ndarray, np.ndarray]:
        """Between the mean embeddings of two sides, each (tracklets, from when, until when).

        Also gives the smaller side's weight, about a number of embeddings.
        """
        times, labels = self._evidence.times[self._rows], tracklets.labels[self._rows]
        start, length = times.min(), 2 * (np.ptp(times) + 1)
        order = np.argsort(labels, kind="stable")
        keys = labels[order] + (times[order] - start) / length
        sums = np.zeros((len(order) + 1, self._vectors.shape[1] + 1))
        np.cumsum(np.c_[self._vectors, self._weights][order], axis=0, out=sums[1:])

        def total(which: np.ndarray, since: np.ndarray, until: np.ndarray) -> np.ndarray:
            first = keys.searchsorted(which + ((since - start) / length).clip(0, 0.6) - 1e-9)
            end = keys.searchsorted(which + ((until - start) / length).clip(-0.1, 0.6) + 1e-9)
            return sums[np.maximum(end, first)] - sums[first]

        a, b = (total(*side) for side in sides)
        lengths = np.linalg.norm(a[:, :-1], axis=1) * np.linalg.norm(b[:, :-1], axis=1)
        cosines = (a[:, :-1] * b[:, :-1]).sum(axis=1) / lengths.clip(1e-9)
        return 1 - cosines, np.minimum(a[:, -1], b[:, -1])
