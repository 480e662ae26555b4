"""From a decoded frame's colours to RGB bytes, as a player shows them."""

import contextlib
import functools
import itertools
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

from cuetrack_jax.io.levels import Levels, ValueRange

# FFmpeg's numbers for the matrix between YUV and RGB.
_YCGCO = 8
_CONVERTIBLE = (0, 1, 4, 5, 6, 7, 9)
_BT2020_VARIANTS = (10, 14)
_YCGCO_TO_RGB = np.array([[1, -1, 1], [1, 1, 0], [1, -1, -1]], np.float32)

# A file's range of values is surveyed at so many places, for so many frames at each.
_PLACES, _FRAMES_AT_A_PLACE, _SAMPLE_EVERY = 16, 60, 6
_RECHECK_EVERY = 30  # frames of a stream
_WIDENING = 1.5  # Its scale changes only by this factor or more.

Conversion = Callable[[av.VideoFrame, int], np.ndarray]  # to RGB bytes of a width, on any thread


class Colours:
    """Chooses the conversion of each frame of one video.

    Frames of over 8 bits get one scale, from a survey of the `file`. A stream has none to survey,
    so its scale starts from the first frame, and widens when its values leave it.
    """

    def __init__(self, label: str, file: Path | None = None) -> None:
        self._label, self._file = label, file
        self._reformatter, self._lock = VideoReformatter(), threading.Lock()
        self._used: ValueRange | None = None
        self._levels: Levels | None = None  # None where the whole range is shown
        self._frames = 0

    def conversion(self, frame: av.VideoFrame) -> Conversion:
        """Call with each frame in turn."""
        self._frames += 1
        if _bits(frame) > 8:
            if self._used is None:
                self._survey(frame)
            elif not (self._file or self._used.is_full) and self._frames % _RECHECK_EVERY == 0:
                self._widen(frame)
            if self._levels:
                return functools.partial(self._stretched, self._levels)
        if self._frames == 1:
            self._plain(frame, 2)  # A format that cannot be converted fails now, while reading.
        return self._plain

    def _plain(self, frame: av.VideoFrame, width: int) -> np.ndarray:
        if frame.colorspace != _YCGCO:
            return self._reformat(frame, width, "rgb24").to_ndarray()
        matrix = {"dst_colorspace": _matrix(frame), "dst_color_range": ColorRange.JPEG}
        planes = self._reformat(frame, width, "yuv444p", **matrix).to_ndarray()
        values = planes.transpose(1, 2, 0) - np.array([0, 128, 128], np.float32)
        return Levels(0, 255).to_bytes(values @ _YCGCO_TO_RGB.T)

    def _stretched(self, levels: Levels, frame: av.VideoFrame, width: int) -> np.ndarray:
        return levels.to_bytes(self._values(frame, width))

    def _values(self, frame: av.VideoFrame, width: int | None = None) -> np.ndarray:
        """[H, W] or [H, W, 3] in the frame's own numbers, with nothing cut off as too black."""
        name = "gray16le" if len(frame.format.components) == 1 else "rgb48le"
        whole = {"src_color_range": ColorRange.JPEG, "dst_color_range": ColorRange.JPEG}
        return np.right_shift(
            self._reformat(frame, width, name, **whole).to_ndarray(), max(16 - _bits(frame), 0)
        )

    def _reformat(
        self, frame: av.VideoFrame, width: int | None, name: str, **options: Any
    ) -> av.VideoFrame:
        with self._lock:
            return self._reformatter.reformat(
                frame, width, None, name, _matrix(frame), threads=1, **options
            )

    def _survey(self, first: av.VideoFrame) -> None:
        self._used = ValueRange(2 ** min(_bits(first), 16) - 1)
        others = _sample_frames(self._file) if self._file else ()
        self._used.survey(map(self._values, itertools.chain([first], others)))
        self._take_levels(self._used)

    def _widen(self, frame: av.VideoFrame) -> None:
        assert self._used
        self._used.include(self._values(frame))
        if not self._levels or np.ptp(self._used.levels) > _WIDENING * np.ptp(self._levels):
            self._take_levels(self._used)

    def _take_levels(self, used: ValueRange) -> None:
        self._levels = used.levels if used.is_stretched else None
        used.tell(self._label)


def _bits(frame: av.VideoFrame) -> int:
    return frame.format.components[0].bits


def _matrix(frame: av.VideoFrame) -> Colorspace | None:
    """None for the frame's own. Where it names none, players go by the picture's size."""
    if frame.colorspace in _CONVERTIBLE or frame.format.is_rgb:
        return None
    if frame.colorspace in _BT2020_VARIANTS:
        return Colorspace.BT2020
    is_hd = frame.width >= 1280 or frame.height > 576
    return Colorspace.ITU709 if is_hd else Colorspace.ITU601


def _sample_frames(file: Path) -> Iterator[av.VideoFrame]:
    """Frames from all over a file. Damage ends them, and is left for the reading to report."""
    with contextlib.suppress(av.FFmpegError), av.open(file, metadata_errors="replace") as container:
        stream = container.streams.best("video")
        assert isinstance(stream, av.VideoStream)
        duration, most = container.duration or 0, _PLACES * _FRAMES_AT_A_PLACE
        if duration / av.time_base * (stream.guessed_rate or 0) <= most:
            yield from itertools.islice(container.decode(stream), 0, most, _SAMPLE_EVERY)
            return
        for place in range(_PLACES):
            container.seek((container.start_time or 0) + duration * place // _PLACES)
            frames = container.decode(stream)
            yield from itertools.islice(frames, 0, _FRAMES_AT_A_PLACE, 5 * _SAMPLE_EVERY)
