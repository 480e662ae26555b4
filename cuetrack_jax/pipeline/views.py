"""Small grey copies of frames, and the motion between two of them."""

import functools
from typing import NamedTuple

import cv2
import numpy as np

# The work is the same for any frame size: this many corners, in a picture this large.
_LONG_SIDE = 480
_MAX_CORNERS = 600
_CORNER_SPACING = 18  # pixels; fewer than the most fit, so a patterned coat counts only by its area
_CORNER_QUALITY = 0.005  # relative to the strongest
_MIN_CONTRAST = 2.0  # standard deviation in grey levels; below it a frame is blank
_INLIER_DISTANCE = 1.0  # pixels
MIN_INLIERS = 12  # Less agreement than this is chance, not motion.


class View:
    """Pixels of a view are those of `grey`, with (0, 0) at the first one's centre."""

    def __init__(self, image: np.ndarray) -> None:
        self.frame_size = image.shape[1], image.shape[0]
        scale = min(_LONG_SIDE / max(self.frame_size), 1)
        width, height = (max(round(side * scale), 1) for side in self.frame_size)
        # Sampling to twice the size and then averaging reads a bounded number of pixels.
        sampled = cv2.cvtColor(cv2.resize(image, (2 * width, 2 * height)), cv2.COLOR_RGB2GRAY)
        self.grey = cv2.resize(sampled, (width, height), interpolation=cv2.INTER_AREA)
        self.blank = cv2.meanStdDev(self.grey)[1].item() < _MIN_CONTRAST

    @functools.cached_property
    def corners(self) -> np.ndarray:
        """[N, 2]"""
        found = cv2.goodFeaturesToTrack(self.grey, _MAX_CORNERS, _CORNER_QUALITY, _CORNER_SPACING)
        return np.empty((0, 2), np.float32) if found is None else found[:, 0]

    @property
    def to_frame(self) -> np.ndarray:
        """[3, 3] onto the frame's pixels, where (0, 0) is the first one's corner, as for boxes."""
        across, down = np.divide(self.frame_size, self.grey.shape[::-1])
        return np.array([[across, 0, across / 2], [0, down, down / 2], [0, 0, 1]])


class Fit(NamedTuple):
    warp: np.ndarray  # [2, 3]
    inliers: np.ndarray  # [N] which points agree with it


def follow_corners(before: View, after: View) -> tuple[np.ndarray, np.ndarray]:
    """Where the corners of `before` went [N, 2], and which of them were found [N]."""
    corners = before.corners
    if not len(corners):
        return corners, np.zeros(0, bool)
    moved, found, _ = cv2.calcOpticalFlowPyrLK(
        before.grey, after.grey, corners, corners.copy(), winSize=(15, 15)
    )
    return moved, found.ravel() == 1


def fit_motion(start: np.ndarray, end: np.ndarray, reach: float = _INLIER_DISTANCE) -> Fit | None:
    """The shift, turn and zoom that most of the pairs of points agree on."""
    if len(start) < MIN_INLIERS:
        return None
    warp, agree = cv2.estimateAffinePartial2D(start, end, ransacReprojThreshold=reach, maxIters=500)
    return None if warp is None or agree.sum() < MIN_INLIERS else Fit(warp, agree.ravel() == 1)


def in_frame_pixels(warp: np.ndarray, before: View, after: View) -> np.ndarray:
    return (after.to_frame @ np.vstack([warp, [0, 0, 1]]) @ np.linalg.inv(before.to_frame))[:2]
