"""Detecting two images at once on a CPU.

The layers of a small network are too short to share among threads: two cores take a tenth to a
quarter off one image's time, but nearly half off that of two images side by side.
"""

import collections
import math
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from cuetrack_jax.detectors import Detector, FrameDetections
from cuetrack_jax.runtime.devices import cores

_THREADS = 2
_SMALL_INPUT = 416 * 416  # pixels
_MOST_BEGUN = 4  # images; an older one has been jumped over


def gains_side_by_side(detector: Detector | None) -> bool:
    return getattr(detector, "is_reentrant", False) and cores() >= _THREADS


class SideBySide(Detector):
    """Gives the `detector`'s own results, whatever was begun. Close it after use."""

    def __init__(self, detector: Detector) -> None:
        self._detector, self._threads = detector, ThreadPoolExecutor(_THREADS, "cuetrack-detector")
        self.class_names, self.input_size = detector.class_names, detector.input_size
        # Then a second thread is idle, and may as well try an image that might not be wanted.
        self.is_small = math.prod(detector.input_size or [math.inf]) <= _SMALL_INPUT
        self._begun = collections.deque[tuple[np.ndarray, Future]](maxlen=_MOST_BEGUN)

    def begin(self, image: np.ndarray) -> None:
        """Starts on an image that will probably be asked for soon."""
        if not any(image is begun for begun, _ in self._begun):
            self._begun.append((image, self._result_for(image)))

    def __call__(self, frames: Sequence[np.ndarray]) -> list[FrameDetections]:
        return [task.result()[0] for task in list(map(self._result_for, frames))]

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)

    def _result_for(self, image: np.ndarray) -> Future:
        tasks = (task for begun, task in self._begun if begun is image)
        return next(tasks, None) or self._threads.submit(self._detector, [image])
