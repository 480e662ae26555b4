"""Camera motion between frames, from sparse optical flow."""

import numpy as np

from cuetrack_jax.pipeline.views import (
    MIN_INLIERS,
    Fit,
    Flow,
    View,
    fit_motion,
    follow_corners,
    in_frame_pixels,
    is_widespread,
)

_MIN_INLIER_SHARE = 0.2
# Distances are in a view's pixels.
_STILL = 0.25  # A corner that moves less than this stands still.
_JITTER = 0.05  # A camera that moves less than this has not moved.
_SAME_CORNER = 2.0
_BACKGROUND_SHARE = 0.25  # of the corners; captions and logos have fewer
_SETTLED_FRAMES = 8  # A corner counts as background for this long after it stood still.
_PATIENCE_FRAMES = 90  # for which a camera stays at rest while its background is hidden
_PROOF_FRAMES = 3  # without any motion, after which the camera has proved fixed
_LANDMARKS = 48  # corners by which it is then watched


class CameraMotion:
    """Call with each pair of views in turn, for the [2, 3] map from one frame onto the next.

    Most of the corners can be on a passing bus, so a majority does not show that the camera moves.
    It is at rest while a fair share of them stand still, and stays so until corners that stood
    still begin to move together. The answer is the identity when there is no telling.
    """

    def __init__(self) -> None:
        self._background = np.empty((0, 3))  # x, y, and frames since the corner stood still
        self._rest_left = self._fixed_frames = 0
        self._landmarks: tuple[View, np.ndarray] | None = None  # a view, and [N, 2] corners in it

    def is_still_fixed(self, view: View) -> bool:
        """A quick test for a camera that has proved fixed: most landmarks are where they were."""
        if self._landmarks is None or self._landmarks[0].frame_size != view.frame_size:
            return False
        known, corners = self._landmarks
        start, end = follow_corners(known, view, corners, levels=0)
        return 2 * int((np.linalg.norm(end - start, axis=1) < _STILL).sum()) > len(corners)

    def __call__(self, before: View, after: View, flow: Flow, fit: Fit | None) -> np.ndarray:
        """`flow` is that of all the corners of `before`, and `fit` what most of it agrees on."""
        start, end = flow
        fixed_frames, self._fixed_frames, self._landmarks = self._fixed_frames, 0, None
        still = np.linalg.norm(end - start, axis=1) < _STILL
        ages = self._ages(start)
        self._background = np.column_stack([end, np.where(still, 0, ages + 1)])
        if still.sum() >= max(MIN_INLIERS, _BACKGROUND_SHARE * len(still)):
            self._rest_left = _PATIENCE_FRAMES
            fit = fit_motion(start[still], end[still])  # It may be a slow pan.
            if fit is None or _largest_move(fit.warp, start) < _JITTER:
                self._fixed_frames = fixed_frames + 1
                if self._fixed_frames >= _PROOF_FRAMES:
                    self._landmarks = after, end[still][:: -(-still.sum() // _LANDMARKS)].copy()
                return np.eye(2, 3)
            return in_frame_pixels(fit.warp, before, after)
        if fit is None or not is_widespread(fit.inliers, start, _MIN_INLIER_SHARE):
            self._rest_left = max(self._rest_left - 1, 0)
            return np.eye(2, 3)
        set_off = (fit.inliers & ~still & (ages < _SETTLED_FRAMES)).sum()
        stayed = (still & (ages < _SETTLED_FRAMES)).sum()
        if self._rest_left and set_off < max(MIN_INLIERS, stayed):
            self._rest_left -= 1
            return np.eye(2, 3)
        self._rest_left = 0
        return in_frame_pixels(fit.warp, before, after)

    def _ages(self, corners: np.ndarray) -> np.ndarray:
        """Frames since each corner stood still; infinite for one that is new."""
        known = self._background[self._background[:, 2] < _SETTLED_FRAMES]
        across, down = (corners[:, axis, None] - known[:, axis] for axis in range(2))
        same = across**2 + down**2 < _SAME_CORNER**2
        return np.where(same, known[:, 2], np.inf).min(axis=1, initial=np.inf)


def _largest_move(warp: np.ndarray, points: np.ndarray) -> float:
    return np.linalg.norm(points @ warp[:, :2].T + warp[:, 2] - points, axis=1).max()
