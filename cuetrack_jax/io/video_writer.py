"""H.264 video that plays in a browser."""

import contextlib
from collections.abc import Callable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.container import OutputContainer
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

from cuetrack_jax.io.files import replacing

VIDEO_SUFFIXES = (".mp4", ".mov", ".mkv")
_TICKS_PER_SECOND = 90_000
_BT709 = 1  # FFmpeg's number for the matrix, the primaries and the transfer curve alike
_PIECES = {"movflags": "+empty_moov+default_base_moof", "frag_duration": "1000000"}
_OPTIONS = {  # by whether the file is Matroska, and whether it is live
    (False, False): {"movflags": "+faststart"},  # A browser can start before it has all of it.
    (False, True): {**_PIECES, "flush_packets": "1"},
    (True, False): {},
    (True, True): {"cluster_time_limit": "1000", "flush_packets": "1"},
}


class Preview(NamedTuple):
    """For a video that is small and quick to seek in."""

    longest_side: int  # pixels
    key_interval: int  # frames


@contextlib.contextmanager
def writing_video(
    path: Path, fps: float, *, live: bool = False, preview: Preview | None = None
) -> Iterator[Callable[[np.ndarray, float], None]]:
    """Yields `write(image, seconds)` for RGB bytes; call it at least once.

    The first image sets the video's size, and the others are scaled to it. A `live` video is
    stored in pieces of a second, under a visible name, so that it plays even if it is never closed.
    """
    options = _OPTIONS[path.suffix.lower() == ".mkv", live]
    with (
        replacing(path.absolute(), keep=live) as scratch,
        av.open(scratch, "w", options=options) as container,
    ):
        encoder = _Encoder(container, fps, preview)
        yield encoder.write
        encoder.flush()


class _Encoder:
    def __init__(self, container: OutputContainer, fps: float, preview: Preview | None) -> None:
        rate = Fraction(fps).limit_denominator(1001)
        stream = container.add_stream("libx264", rate, options={"preset": "veryfast", "crf": "21"})
        assert isinstance(stream, av.VideoStream)
        stream.pix_fmt = "yuv420p"
        codec = stream.codec_context
        codec.time_base = Fraction(1, _TICKS_PER_SECOND)
        codec.colorspace = codec.color_primaries = codec.color_trc = _BT709
        if preview:
            codec.gop_size = preview.key_interval
        self._container, self._stream, self._preview = container, stream, preview
        self._reformatter = VideoReformatter()
        self._period = round(_TICKS_PER_SECOND / fps)
        self._last_tick = -1

    def write(self, image: np.ndarray, seconds: float) -> None:
        if self._last_tick < 0:  # 4:2:0 colour needs even sides
            sides = np.array(image.shape[:2])
            if self._preview and sides.max() > self._preview.longest_side:
                sides = (sides * self._preview.longest_side // sides.max()).clip(1)
            self._stream.height, self._stream.width = (sides + sides % 2).tolist()
        frame = self._reformatter.reformat(
            av.VideoFrame.from_ndarray(image, format="rgb24"),
            self._stream.width,
            self._stream.height,
            "yuv420p",
            dst_colorspace=Colorspace.ITU709,
            dst_color_range=ColorRange.MPEG,
        )
        frame.pts = self._last_tick = max(round(seconds * _TICKS_PER_SECOND), self._last_tick + 1)
        frame.time_base = self._stream.codec_context.time_base
        self._encode(frame)

    def flush(self) -> None:
        self._encode(None)

    def _encode(self, frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = self._period  # Without one, players skip the last frame.
            self._container.mux(packet)
