"""When, and which way up, a player would show each decoded frame."""

import functools

import av
import numpy as np
from av.video.reformatter import ColorRange

from cuetrack_jax.io.pictures import Pixels, check_image_size, shrink
from cuetrack_jax.io.video_colours import Colours, Conversion

_FORMATS_WITH_BYTE_PLANES = {f"{kind}{n}p" for kind in ("yuv", "yuvj") for n in (420, 422, 444)}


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
    """Call with each decoded frame for its pixels as shown: square, turned and mirrored."""

    def __init__(
        self, stream: av.VideoStream, label: str, colours: Colours, square_pixels: bool
    ) -> None:
        self._stream, self._label, self._square_pixels = stream, label, square_pixels
        self._colours = colours
        self._stored_size: tuple[int, int] | None = None
        self._width = 0
        self._matrix: np.ndarray = np.eye(2)

    def __call__(self, frame: av.VideoFrame) -> Pixels:
        if (frame.width, frame.height) != self._stored_size:
            self._adapt(frame)
        return _FramePixels(frame, self._width, self._matrix, self._colours.conversion(frame))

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


class _FramePixels(Pixels):
    """`width` is the frame's with square pixels. By the `matrix` [[a, b], [c, d]], a stored (x, y)
    is shown at (ax + cy, bx + dy)."""

    def __init__(
        self, frame: av.VideoFrame, width: int, matrix: np.ndarray, convert: Conversion
    ) -> None:
        self._frame, self._width, self._convert = frame, width, convert
        (a, b), (c, d) = matrix.tolist()
        self._turned = abs(b) > abs(a)
        across, down = (c, b) if self._turned else (a, d)
        self._flips = np.s_[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1]
        super().__init__(*((frame.height, width) if self._turned else (width, frame.height)))

    @functools.cached_property
    def image(self) -> np.ndarray:
        return self._upright(self._convert(self._frame, self._width))

    def _shrink_plane(self, plane: int, width: int, height: int) -> np.ndarray:
        frame = self._frame
        if frame.format.name not in _FORMATS_WITH_BYTE_PLANES:
            return super()._shrink_plane(plane, width, height)
        stored = frame.planes[plane]
        shape, strides = (stored.height, stored.width), (stored.line_size, 1)
        values = np.ndarray(shape, np.uint8, memoryview(stored), strides=strides)
        small = shrink(values, *((height, width) if self._turned else (width, height)))
        is_full = frame.color_range == ColorRange.JPEG or frame.format.name.startswith("yuvj")
        return self._upright(small if is_full else _to_full_range(small, plane))

    def _upright(self, stored: np.ndarray) -> np.ndarray:
        turned = stored.swapaxes(0, 1) if self._turned else stored
        return np.ascontiguousarray(turned[self._flips])


def _to_full_range(values: np.ndarray, plane: int) -> np.ndarray:
    """Video's brightness runs from 16 to 235, and its colour from 16 to 240."""
    import cv2

    gain = 255 / (224 if plane else 219)
    return cv2.addWeighted(values, gain, values, 0, -16 * gain)
