"""Small grey copies of frames, and the motion between two of them."""

import functools
from typing import NamedTuple

import cv2
import numpy as np

from cuetrack_jax.io.pictures import Picture

# The work is the same for any frame size: this many corners, in a picture this large.
_LONG_SIDE = 480
_MAX_CORNERS = 600
_CORNER_SPACING = 18  # pixels; fewer than the most fit, so a patterned coat counts only by its area
_CORNER_QUALITY = 0.005  # relative to the strongest
_CORNER_FRAMES = 5  # for which the same corners are followed
_MIN_CONTRAST = 2.0  # standard deviation in grey levels; below it a frame is blank
_WINDOW = (16, 16)  # pixels around a corner; OpenCV is twice as fast for a multiple of 8
_INLIER_DISTANCE = 1.0  # pixels
_MIN_SPREAD = 0.4  # of the area that has corners; motion in less of it is an object's
MIN_INLIERS = 12  # Less agreement than this is chance, not motion.


class View:
    """Pixels of a view are those of `grey`, with (0, 0) at the first one's centre."""

    def __init__(self, picture: Picture) -> None:
        self.frame_size, self.grey = picture.size, picture.grey(_LONG_SIDE)
        self.blank = cv2.meanStdDev(self.grey)[1].item() < _MIN_CONTRAST
        self._corner_age = 0  # frames since the corners were looked for

    @functools.cached_property
    def corners(self) -> np.ndarray:
        """[N, 2]"""
        found = cv2.goodFeaturesToTrack(self.grey, _MAX_CORNERS, _CORNER_QUALITY, _CORNER_SPACING)
        return np.empty((0, 2), np.float32) if found is None else found[:, 0]

    def inherit_corners(self, before: "View", moved: np.ndarray) -> None:
        """Takes the [N, 2] places to which the corners of `before` have moved, unless they are old.

        Looking for corners costs more than following them.
        """
        if before._corner_age < _CORNER_FRAMES:
            inside = ((moved >= 0) & (moved < self.grey.shape[::-1])).all(axis=1)
            self.corners, self._corner_age = moved[inside], before._corner_age + 1

    @property
    def to_frame(self) -> np.ndarray:
        """[3, 3] onto the frame's pixels, where (0, 0) is the first one's corner, as for boxes."""
        across, down = np.divide(self.frame_size, self.grey.shape[::-1])
        return np.array([[across, 0, across / 2], [0, down, down / 2], [0, 0, 1]])


class Fit(NamedTuple):
    warp: np.ndarray  # [2, 3]
    inliers: np.ndarray  # [N] which points agree with it


class Flow(NamedTuple):
    """The N corners of one view that were found again in another."""

    start: np.ndarray  # [N, 2]
    end: np.ndarray  # [N, 2]


def follow_corners(before: View, after: View, corners: np.ndarray, levels: int = 3) -> Flow:
    """Each of the pyramid's `levels` doubles how far the [N, 2] corners can be followed."""
    if not len(corners):
        return Flow(corners, corners)
    moved, found, _ = cv2.calcOpticalFlowPyrLK(
        before.grey, after.grey, corners, corners.copy(), winSize=_WINDOW, maxLevel=levels
    )
    found = found.ravel() == 1
    return Flow(corners[found], moved[found])


def fit_motion(start: np.ndarray, end: np.ndarray, reach: float = _INLIER_DISTANCE) -> Fit | None:
    """The shift, turn and zoom that most of the pairs of points agree on."""
    if len(start) < MIN_INLIERS:
        return None
    warp, agree = cv2.estimateAffinePartial2D(start, end, ransacReprojThreshold=reach, maxIters=500)
    return None if warp is None or agree.sum() < MIN_INLIERS else Fit(warp, agree.ravel() == 1)


def is_widespread(inliers: np.ndarray, points: np.ndarray, least_share: float) -> bool:
    """Whether the inliers are that share of the [N, 2] points, and lie all over the picture."""
    spread, whole = (np.ptp(some, axis=0).prod() for some in (points[inliers], points))
    return inliers.mean() >= least_share and spread >= _MIN_SPREAD * whole


def in_frame_pixels(warp: np.ndarray, before: View, after: View) -> np.ndarray:
    return (after.to_frame @ np.vstack([warp, [0, 0, 1]]) @ np.linalg.inv(before.to_frame))[:2]
