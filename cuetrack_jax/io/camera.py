"""Pictures from a camera attached to this machine."""

import itertools
import time

import cv2

from cuetrack_jax.errors import InputError
from cuetrack_jax.io.pictures import Picture, PictureReader, Pictures
from cuetrack_jax.io.sequences import DEFAULT_FPS


def open_camera(index: int) -> PictureReader:
    unread = [_connect(index)]
    fps = unread[0].get(cv2.CAP_PROP_FPS)

    def read() -> Pictures:
        capture = unread.pop() if unread else _connect(index)
        try:
            for number in itertools.count(1):
                delivered, image = capture.read()
                if not delivered:
                    raise InputError(f"camera {index}: stopped after {number - 1} frames")
                now = time.perf_counter()
                if number == 1:
                    start = now
                yield Picture(number, now - start, cv2.cvtColor(image, cv2.COLOR_BGR2RGB))
        finally:
            capture.release()

    rate = fps if fps > 0 else DEFAULT_FPS
    return PictureReader(f"camera{index}", rate, None, read, live=True, repeatable=False)


def _connect(index: int) -> cv2.VideoCapture:
    # Otherwise each of OpenCV's backends prints its own lines about a missing camera.
    level = cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    capture = cv2.VideoCapture(index)
    cv2.utils.logging.setLogLevel(level)
    if not capture.isOpened():
        raise InputError(f"camera {index}: cannot be opened; is it attached, and not in use?")
    return capture
