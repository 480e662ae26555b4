"""A recording's detections, clock and camera motion, as refinement needs them."""

import dataclasses

import numpy as np

from cuetrack_jax.recording import Steps
from cuetrack_jax.table import Table


@dataclasses.dataclass(frozen=True)
class Footage:
    detections: Table  # the sound ones, by frame; refinement gives them IDs
    times: np.ndarray  # [frames + 1] seconds at each frame number
    warps: np.ndarray  # [frames + 1, 2, 3] onto each frame number from the one before
    seen: Steps  # the frames that the detector saw

    @property
    def frames(self) -> np.ndarray:
        return self.detections.frames

    @property
    def boxes(self) -> np.ndarray:
        return self.detections.boxes


def ends_of_tracks(ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first and the last detection of each track, in order of ID."""
    tracked = np.flatnonzero(ids > 0)
    first = np.unique(ids[tracked], return_index=True)[1]
    last = np.unique(ids[tracked[::-1]], return_index=True)[1]
    return tracked[first], tracked[::-1][last]


def moved(points: np.ndarray, warps: np.ndarray) -> np.ndarray:
    """[N, 2] points under [N, 2, 3] warps."""
    return np.einsum("nij,nj->ni", warps[:, :, :2], points) + warps[:, :, 2]
