"""Telling a cut from any other change between two frames."""

import collections
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from cuetrack_jax.pipeline.views import Fit, View, fit_motion, in_frame_pixels

_THUMBNAIL = (128, 96)  # so coarse that parallax and walking hardly show
_BLOCK = 8  # pixels of the thumbnail
_DETAIL = 2.0  # pixels; slower changes of brightness are light, and alike in any two pictures
_MIN_TEXTURE = 1.0  # grey levels in a block
_MIN_BLOCKS = 24  # of 192; a frame with fewer textured ones shows too little to judge by
_BORDER_LEVEL = 24  # grey levels below which a row or column is a black bar
_SAME_BLOCK = 0.6  # correlation
_SAME_LEVEL, _BARE_WEIGHT = 4, 0.3  # Blocks without texture agree within these grey levels.
# Likeness is the share of one frame's textured blocks that the other has too.
_ALIKE = 0.5
_STEADY = 0.3  # Heavy compression, or a walk at five frames a second, keeps this much.
_CUT_SHARE = 0.3  # of the likeness in the frames before
_RECENT_FRAMES = 5
_FEATURES, _FEATURE_REACH = 1000, 3.0


class Verdict(NamedTuple):
    cut: bool
    warp: np.ndarray  # [2, 3] the best map that was found from one frame onto the other


class Cuts:
    """Call with each pair of views in turn.

    A cut is a sudden loss of likeness that no motion or scaling explains. Footage in which no
    frame resembles the one before, such as a drive at one frame a second, has no cuts.
    """

    def __init__(self) -> None:
        self._recent: collections.deque[float] = collections.deque(maxlen=_RECENT_FRAMES)
        self._passed: tuple[View, View, Fit | None] | None = None

    def pass_over(self, before: View, after: View, fit: Fit | None = None) -> None:
        """In place of a call, for a pair that is known to be no cut. Its likeness is worked out
        only if the next pair has to be judged against it."""
        if before is not after or not (self._passed or self._recent):
            self._passed = before, after, fit

    def __call__(self, before: View, after: View, fit: Fit | None) -> Verdict:
        """`fit` is the motion of the corners, if there is one."""
        if self._passed:
            first, second, motion = self._passed
            warps = _explanations(first, second, motion, search=False)
            self._recent.append(max(_likeness(first, second, warp) for warp in warps))
            self._passed = None
        usual = min(self._recent, default=0)
        search = usual >= _STEADY or before.frame_size != after.frame_size
        best, likeness = _stretch(before, after), -1.0
        for warp in _explanations(before, after, fit, search):
            if (found := _likeness(before, after, warp)) > likeness:
                best, likeness = warp, found
            if likeness >= _ALIKE:
                break
        cut = usual >= _STEADY and 0 <= likeness < _CUT_SHARE * usual
        if cut:
            self._recent.clear()
        else:
            self._recent.append(likeness)
        best = best if likeness >= _CUT_SHARE * _ALIKE else _stretch(before, after)
        return Verdict(cut, in_frame_pixels(best, before, after))


def _stretch(before: View, after: View) -> np.ndarray:
    scale = np.divide(after.grey.shape, before.grey.shape)[::-1]
    return np.column_stack([np.diag(scale), (scale - 1) / 2])


def _explanations(before: View, after: View, fit: Fit | None, search: bool) -> Iterator[np.ndarray]:
    """Maps between the views, the cheapest first: none, a small motion, and a jump."""
    yield _stretch(before, after)
    if fit:
        yield fit.warp
    if search and (fit := fit_motion(*_match_features(before, after), _FEATURE_REACH)):
        yield fit.warp


def _match_features(before: View, after: View) -> tuple[np.ndarray, np.ndarray]:
    finder = cv2.ORB.create(_FEATURES)
    if min(*before.grey.shape, *after.grey.shape) <= 2 * finder.getEdgeThreshold():
        return np.empty((0, 2)), np.empty((0, 2))
    (here, codes), (there, others) = (
        finder.detectAndCompute(v.grey, None) for v in (before, after)
    )
    matcher = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True)
    pairs = matcher.match(codes, others) if here and there else ()
    start = np.array([here[pair.queryIdx].pt for pair in pairs])
    return start, np.array([there[pair.trainIdx].pt for pair in pairs])


def _likeness(before: View, after: View, warp: np.ndarray) -> float:
    """-1 where there is too little to judge by."""
    size, inside = after.grey.shape[::-1], _inside_bars(after.grey)
    moved = cv2.warpAffine(before.grey, warp, size, borderMode=cv2.BORDER_REPLICATE)
    covered = cv2.warpAffine(np.ones_like(before.grey), warp, size)
    judged = _blocks(_thumbnail(covered[inside])).min(axis=1) > 0.5
    small = [_thumbnail(grey[inside]) for grey in (moved, after.grey)]
    levels = np.array([_blocks(one)[judged].mean(axis=1) for one in small])  # [2, blocks]
    details = np.array([_blocks(one - cv2.GaussianBlur(one, (0, 0), _DETAIL)) for one in small])
    details = (details - details.mean(axis=2, keepdims=True))[:, judged]
    strengths = np.sqrt(np.square(details).mean(axis=2))
    textured = strengths > _MIN_TEXTURE
    if textured.sum(axis=1).min() < _MIN_BLOCKS:
        return -1
    same = details.prod(axis=0).mean(axis=1) > _SAME_BLOCK * strengths.prod(axis=0)
    # On a bare floor, all the texture can be in the objects that move.
    bare = _BARE_WEIGHT * (~textured.any(axis=0) & (np.ptp(levels, axis=0) < _SAME_LEVEL)).sum()
    return float((((same & textured).sum(axis=1) + bare) / (textured.sum(axis=1) + bare)).max())


def _inside_bars(grey: np.ndarray) -> tuple[slice, ...]:
    """The edges of black bars are the same on both sides of a cut."""
    lit = (np.flatnonzero(grey.max(axis=axis) > _BORDER_LEVEL) for axis in (1, 0))
    return tuple(slice(line[0], line[-1] + 1) if len(line) else slice(None) for line in lit)


def _thumbnail(grey: np.ndarray) -> np.ndarray:
    return cv2.resize(grey, _THUMBNAIL, interpolation=cv2.INTER_AREA).astype(np.float32)


def _blocks(thumbnail: np.ndarray) -> np.ndarray:
    """[blocks, pixels]"""
    rows = thumbnail.reshape(-1, _BLOCK, _THUMBNAIL[0] // _BLOCK, _BLOCK)
    return rows.swapaxes(1, 2).reshape(-1, _BLOCK**2)
