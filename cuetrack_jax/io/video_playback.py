"""When, and which way up, a player would show each decoded frame."""

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from cuetrack_jax.io.pictures import check_image_size


class Clock:
    """Turns time stamps into seconds from 0 that always advance, even where stamps are missing,
    repeat, or start again as in joined recordings."""

    def __init__(self, period: float) -> None:
        self._period, self._now = period, -period
        self._last = np.full(2, np.nan)
        self._shuffled = False

    def tell(self, shown: float | None, decoded: float | None) -> float:
        stamps = np.array([shown, decoded], float)
        shown_step, decoded_step = stamps - self._last
        # Video with B-frames that has been through an AVI has only its decoding times in order.
        self._shuffled |= shown_step < 0 < decoded_step
        step = decoded_step if self._shuffled else shown_step
        self._now += float(step) if step > 0 else self._period
        self._last = stamps
        return self._now


class Display:
    """Call with each decoded frame for its RGB bytes: with square pixels, turned and mirrored."""

    def __init__(self, stream: av.VideoStream, label: str, square_pixels: bool) -> None:
        self._stream, self._label, self._square_pixels = stream, label, square_pixels
        self._reformatter = VideoReformatter()
        self._stored_size: tuple[int, int] | None = None
        self._width = 0
        self._matrix: np.ndarray = np.eye(2)

    def __call__(self, frame: av.VideoFrame) -> np.ndarray:
        if (frame.width, frame.height) != self._stored_size:
            self._adapt(frame)
        image = self._reformatter.reformat(frame, self._width, frame.height, "rgb24").to_ndarray()
        (a, b), (c, d) = self._matrix  # A stored (x, y) is shown at (ax + cy, bx + dy).
        if abs(b) > abs(a):
            image, a, d = image.swapaxes(0, 1), c, b
        return np.ascontiguousarray(image[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1])

    def _adapt(self, frame: av.VideoFrame) -> None:
        # The container's word holds for the size that the video starts with.
        teller = self._stream.codec_context if self._stored_size else self._stream
        aspect = teller.sample_aspect_ratio if self._square_pixels else 1
        self._stored_size = frame.width, frame.height
        self._width = max(round(frame.width * (aspect or 1)), 1)
        check_image_size(self._width, frame.height, self._label)
        # Phones store the sensor's picture, and a turn or flip to apply to it.
        if (matrix := frame.side_data.get("DISPLAYMATRIX")) is not None:
            self._matrix = np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)[:2, :2]
