"""Smoothing tracks by straight lines that are fitted around each row, at several scales.

A row's pull is the way from it to such a line. The network decides how far each pull is followed.
Axes: R rows, track by track; C components of a shape; H pulls.
"""

from typing import Any, NamedTuple

import numpy as np

from cuetrack_jax.core.shape import Shape

HALF_WIDTHS = (1, 2, 5, 12, 30)  # in rows
PULLS = len(HALF_WIDTHS) + 1  # the last is the mix of the others that cross-validation prefers
_SAMPLES = 4000  # rows that choose the mix
_RIDGE = 0.002


class Neighbourhoods:
    """Sums over the rows of the same track that lie near each row."""

    def __init__(self, tracks: np.ndarray) -> None:
        """`tracks` is [R], rising from 0."""
        lengths = np.bincount(tracks)
        self.end, self.places = lengths.cumsum()[tracks], np.arange(len(tracks))
        self.first = self.end - lengths[tracks]

    def sums(self, values: np.ndarray, half_widths: tuple[int, ...]) -> list[np.ndarray]:
        """For each half width, [V, R] from [V, R]."""
        running = np.zeros((len(values), values.shape[1] + 1))
        np.cumsum(values, axis=1, out=running[:, 1:])
        return [
            running.take(np.minimum(self.places + half + 1, self.end), axis=1)
            - running.take(np.maximum(self.places - half, self.first), axis=1)
            for half in half_widths
        ]

    def means(self, values: list[np.ndarray], half_widths: tuple[int, ...]) -> list[np.ndarray]:
        sums = self.sums(np.array([np.ones(len(self.places)), *values]), half_widths)
        return [one[1:] / one[0] for one in sums]


class Fits(NamedTuple):
    pulls: np.ndarray  # [H, C, R] in sizes
    scales: np.ndarray  # [C] the mean logarithm of the half widths in the last pull's mix


def fit_lines(
    tracks: np.ndarray,
    times: np.ndarray,
    values: np.ndarray,
    units: np.ndarray,
    weights: np.ndarray,
) -> Fits:
    """Weighted least squares of [C, R] `values` over time, where one size is `units`."""
    around = Neighbourhoods(tracks)
    # Each track is measured from its first row, so that the running sums keep their precision.
    first_units, times = units.take(around.first, axis=1), times - times[around.first]
    values = (values - values.take(around.first, axis=1)) / first_units
    terms = np.concatenate([[np.ones_like(times), times, times**2], values, values * times])
    pulls = np.empty((PULLS, *values.shape), np.float32)
    leverages = np.empty((len(HALF_WIDTHS), len(times)), np.float32)  # of a row on its own fit
    for at, sums in enumerate(around.sums(terms * weights, HALF_WIDTHS)):
        sums[1:] /= sums[0]
        time, (value, product) = sums[1], np.split(sums[3:], 2)
        lever = (times - time) / (sums[2] - time**2).clip(1e-6)
        pulls[at] = value + lever * (product - value * time) - values
        leverages[at] = weights / sums[0] * (1 + lever * (times - time))
    pulls[:-1] = (pulls[:-1] * (first_units / units).astype(np.float32)).clip(-1, 1)
    sample = np.flatnonzero((leverages[0] < 0.6) & (weights > 0.3))
    sample = sample[:: len(sample) // _SAMPLES + 1]
    mix = _best_mix(pulls[:-1, :, sample] / (1 - leverages[:, None, sample]))
    pulls[-1] = np.einsum("hc,hcr->cr", mix, pulls[:-1])
    return Fits(pulls, np.log(HALF_WIDTHS) @ mix)


def smoothing_groups(shape: Shape) -> list[int]:
    """For each component, whose smoothing it takes: that of x, y, width or height, as 0 to 3."""
    return [2 * (kind != "centre") + min(axis, 1) for kind, axis in shape.components]


def smoothing_shifts(outputs: Any, pulls: Any, groups: list[int]) -> Any:
    """[C, R] in sizes: the pulls, weighted by the network's [4 H, R] outputs.

    It takes NumPy's or JAX's arrays, since training differentiates it.
    """
    shares = (outputs / (1 + abs(outputs) / 2)).reshape(PULLS, 4, -1)
    return (shares[:, np.array(groups)] * pulls).sum(axis=0)


def _best_mix(misses: np.ndarray) -> np.ndarray:
    """[H - 1, C] weights that sum to 1, from [H - 1, C, rows] leave-one-out errors."""
    if misses.shape[2] < 10:
        return np.eye(len(misses), 1, dtype=np.float32).repeat(misses.shape[1], axis=1)
    squares = np.square(misses).mean(axis=0)
    misses = misses / np.sqrt(squares + squares.mean(axis=1, keepdims=True) / 2 + 1e-9)  # robustly
    covariance = np.einsum("hcr,gcr->chg", misses, misses) / misses.shape[2]
    mix = np.linalg.inv(covariance + _RIDGE * np.eye(len(misses))).sum(axis=2).T
    return (mix / mix.sum(axis=0)).astype(np.float32)
