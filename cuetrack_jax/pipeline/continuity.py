"""How each frame follows on from the one before: by camera motion, a new size, or a cut."""

from typing import NamedTuple

import numpy as np

from cuetrack_jax.io.pictures import Picture
from cuetrack_jax.pipeline.camera_motion import CameraMotion
from cuetrack_jax.pipeline.cuts import Cuts, Verdict
from cuetrack_jax.pipeline.views import View, fit_motion, follow_corners, is_widespread

_SAME_SHOT_SHARE = 0.5  # of the corners; if they move as one, there is no need to look for a cut


class Change(NamedTuple):
    warp: np.ndarray | None  # [2, 3] from the previous frame's pixels onto this one's
    cut: bool = False


class Continuity:
    """Call with each picture in turn. Without `estimates_motion`, only a new size gives a warp.

    Blank frames are passed over: the next frame is compared with the last one before them.
    """

    def __init__(self, estimates_motion: bool) -> None:
        self._estimates_motion = estimates_motion
        self._motion, self._cuts = CameraMotion(), Cuts()
        self._before: View | None = None
        self._size: tuple[int, int] | None = None  # of the previous frame, blank or not

    def __call__(self, picture: Picture) -> Change:
        view, before = View(picture), self._before
        size, self._size = self._size or view.frame_size, view.frame_size
        if not view.blank:
            self._before = view
        if view.blank or before is None:
            warp = _scaling(size, view.frame_size)[:2]
        else:
            cut, warp = self._follow(before, view)
            if cut:
                return Change(np.eye(2, 3) if self._estimates_motion else None, cut=True)
            warp = warp @ _scaling(size, before.frame_size)
        return Change(warp if self._estimates_motion or size != view.frame_size else None)

    def unchanged(self) -> Change:
        """In place of a call, for a picture that is known to be the last one again."""
        if self._before:
            self._cuts.pass_over(self._before, self._before)
        return Change(np.eye(2, 3) if self._estimates_motion else None)

    def _follow(self, before: View, after: View) -> Verdict:
        """Each test is made only if the cheaper one before it leaves a doubt."""
        if self._motion.is_still_fixed(after):
            self._cuts.pass_over(before, after)
            return Verdict(False, np.eye(2, 3))
        if before.frame_size != after.frame_size:
            self._motion = CameraMotion()
            return self._cuts(before, after, None)
        flow = follow_corners(before, after, before.corners)
        fit = fit_motion(*flow)
        if fit and is_widespread(fit.inliers, flow.start, _SAME_SHOT_SHARE):
            self._cuts.pass_over(before, after, fit)
            after.inherit_corners(before, flow.end)
        elif (verdict := self._cuts(before, after, fit)).cut:
            self._motion = CameraMotion()
            return verdict
        warp = self._motion(before, after, flow, fit)
        return Verdict(False, warp if self._estimates_motion else np.eye(2, 3))


def _scaling(size: tuple[int, int], onto: tuple[int, int]) -> np.ndarray:
    return np.diag([*np.divide(onto, size), 1])
