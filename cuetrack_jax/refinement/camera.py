"""Taking the camera's motion out of a window's coordinates, and putting it back."""

import numpy as np

# Steady forward motion looks like a zoom without end. Past this logarithm, float64 would not hold.
_MOST_ZOOM = 16.0


class Camera:
    """Maps between each of F frames and steady coordinates, which are those of the first frame."""

    def __init__(self, warps: np.ndarray | None) -> None:
        """`warps` are [F, 2, 3], onto each frame from the one before, or None if it is fixed."""
        self._maps = None
        if warps is None or (warps == np.eye(2, 3)).all():
            return
        maps = np.tile(np.eye(3), (len(warps), 1, 1))
        zoom = np.sqrt(np.abs(np.linalg.det(warps[:, :, :2].astype(np.float64))))
        usable = np.flatnonzero((zoom[1:] > 0.1) & (zoom[1:] < 10)) + 1
        share = _MOST_ZOOM / max(np.ptp(np.r_[0, np.log(zoom[usable]).cumsum()]), _MOST_ZOOM)
        maps[usable, :2] += share * (warps[usable] - np.eye(2, 3))
        for doubling in range(len(maps).bit_length()):  # all running products at once
            maps[2**doubling :] = maps[2**doubling :] @ maps[: -(2**doubling)]
        self._maps = [one[:, :2].transpose(1, 2, 0).copy() for one in (np.linalg.inv(maps), maps)]
        self._zoom = np.sqrt(np.abs(np.linalg.det(maps[:, :2, :2])))

    def steady(self, frames: np.ndarray, centres: np.ndarray) -> np.ndarray:
        """[A, N] centres in these frames, counted from 0, in steady coordinates."""
        return self._moved(0, frames, centres)

    def in_picture(self, frames: np.ndarray, centres: np.ndarray) -> np.ndarray:
        """The reverse of `steady`."""
        return self._moved(1, frames, centres)

    def zoom(self, frames: np.ndarray) -> np.ndarray | float:
        """How much larger things are in these frames than in steady coordinates."""
        return 1.0 if self._maps is None else self._zoom[frames]

    def _moved(self, way: int, frames: np.ndarray, centres: np.ndarray) -> np.ndarray:
        if self._maps is None:
            return centres
        maps = self._maps[way].take(frames, axis=2)
        moved = maps[:, 0] * centres[0] + maps[:, 1] * centres[1] + maps[:, 2]
        return np.concatenate([moved, centres[2:]])
