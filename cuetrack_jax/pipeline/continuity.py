"""How each frame follows on from the one before: by camera motion, a new size, or a cut."""

from typing import NamedTuple

import numpy as np

from cuetrack_jax.pipeline.camera_motion import CameraMotion
from cuetrack_jax.pipeline.cuts import Cuts
from cuetrack_jax.pipeline.views import View


class Change(NamedTuple):
    warp: np.ndarray | None  # [2, 3] from the previous frame's pixels onto this one's
    cut: bool = False


class Continuity:
    """Call with each image in turn. Without `estimates_motion`, only a new size gives a warp.

    Blank frames are passed over: the next frame is compared with the last one before them.
    """

    def __init__(self, estimates_motion: bool) -> None:
        self._estimates_motion = estimates_motion
        self._motion, self._cuts = CameraMotion(), Cuts()
        self._before: View | None = None
        self._size: tuple[int, int] | None = None  # of the previous frame, blank or not

    def __call__(self, image: np.ndarray) -> Change:
        view, before = View(image), self._before
        size, self._size = self._size or view.frame_size, view.frame_size
        if not view.blank:
            self._before = view
        if view.blank or before is None:
            warp = _scaling(size, view.frame_size)[:2]
        else:
            cut, warp = self._cuts(before, view)
            if cut or before.frame_size != view.frame_size:
                self._motion = CameraMotion()
            else:
                warp = self._motion(before, view) if self._estimates_motion else np.eye(2, 3)
            if cut:
                return Change(np.eye(2, 3) if self._estimates_motion else None, cut=True)
            warp = warp @ _scaling(size, before.frame_size)
        return Change(warp if self._estimates_motion or size != view.frame_size else None)


def _scaling(size: tuple[int, int], onto: tuple[int, int]) -> np.ndarray:
    return np.diag([*np.divide(onto, size), 1])
