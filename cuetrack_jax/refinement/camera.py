"""Taking the camera's motion out of a window's coordinates, and putting it back."""

import numpy as np

# Steady forward motion looks like a zoom without end. Past this factor, float64 would not hold the
# steady coordinates, and the camera is taken as fixed.
_MOST_STRETCH = 1e7


class Camera:
    """Maps between each of F frames and steady coordinates, which are those of the first frame."""

    def __init__(self, warps: np.ndarray | None) -> None:
        """`warps` are [F, 2, 3], onto each frame from the one before, or None if it is fixed."""
        self._maps = None
        if warps is None or (warps == np.eye(2, 3)).all():
            return
        maps = np.tile(np.eye(3), (len(warps), 1, 1))
        maps[1:, :2] = warps[1:]
        with np.errstate(over="ignore", invalid="ignore"):
            for doubling in range(len(maps).bit_length()):  # all running products at once
                maps[2**doubling :] = maps[2**doubling :] @ maps[: -(2**doubling)]
        stretches = np.linalg.svd(
            np.nan_to_num(maps[:, :2, :2], posinf=0, neginf=0), compute_uv=False
        )
        if stretches.max() >= _MOST_STRETCH * stretches.min():
            return
        self._maps = [one[:, :2].transpose(1, 2, 0).copy() for one in (np.linalg.inv(maps), maps)]
        self._zoom = np.sqrt(stretches.prod(axis=1))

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
