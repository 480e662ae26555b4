"""One reading of a video, which tells a whole one from one that is cut short."""

import itertools
import math
import os
import time
from collections.abc import Iterator
from pathlib import Path

import av
from av.container import InputContainer

from cuetrack_jax.errors import InputError
from cuetrack_jax.io.pictures import Picture, Pictures, check_image_size
from cuetrack_jax.io.sequences import DEFAULT_FPS
from cuetrack_jax.io.video_colours import Colours
from cuetrack_jax.io.video_playback import Clock, Display
from cuetrack_jax.io.video_streams import STREAM_TIMEOUT, connect

_UNTIMED_FORMAT = "mpjpeg"  # a web camera's JPEGs, which FFmpeg stamps at 25 a second
_FORMATS_WITHOUT_PRESENTATION_TIMES = ("avi", "asf")
# Formats whose header states the length. For the others FFmpeg only estimates it.
_FORMATS_WITH_LENGTH = ("mov", "avi", "matroska")
_SEEK_SLACK = 1.0  # seconds. A seek may go by decoding times, and land after the frame.
_STREAMS_WITH_LENGTH = ("rtsp", "flv")  # where they carry a recording
_AVI_OPEN_ENDED = 2**30  # the count of frames in an AVI whose writer could not go back to it
_LENGTH_TOLERANCE = 2.5  # frames
_SERVER_TOLERANCE = 1.0  # seconds
_REORDERED_FRAMES = 8  # the last frame stored is among this many last frames shown
_TS_SYNC, _TS_PAYLOAD = 0x47, 188
# Bytes a packet, and from its sync byte to its end: plain, M2TS, and with error correction.
_TS_LAYOUTS = ((188, 188), (192, 188), (204, 204))


class Decoder:
    """`address` is a file's path or a stream's URL. Messages name only the `label`."""

    def __init__(
        self,
        address: Path | str,
        label: str,
        colours: Colours,
        *,
        square_pixels: bool = True,
        trust: Path | None = None,
    ) -> None:
        self._label, self._file = label, address if isinstance(address, Path) else None
        try:
            if isinstance(address, Path):
                self._container = av.open(str(address), metadata_errors="replace")
            else:
                self._container = connect(address, label, trust)
        except av.FFmpegError as error:
            # The error's own text holds the whole address.
            raise InputError(f"{label}: cannot be opened: {_cause(error)}") from None
        stream = self._container.streams.best("video")
        if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
            raise InputError(f"{label}: holds no video that can be decoded")
        check_image_size(stream.width, stream.height, label)
        self._stream, self._display = stream, Display(stream, label, colours, square_pixels)
        self._format = self._container.format.name.split(",")[0]
        self.fps = float(stream.guessed_rate or stream.average_rate or DEFAULT_FPS)
        self.untimed = self._format == _UNTIMED_FORMAT and not self._file
        self.states_rate = self.untimed or _states_rate(self._container, stream)
        formats = _FORMATS_WITH_LENGTH + (() if self._file else _STREAMS_WITH_LENGTH)
        stated = self._format in formats and stream.frames < _AVI_OPEN_ENDED
        self._seconds = _stated_seconds(self._container, stream) if stated else 0.0
        # AUTO holds frames back. It also loses, now and then, the mark on a patched frame, which is
        # the only sign of a cut in a file that states no length.
        stream.thread_type = "SLICE" if not self._file else "AUTO" if self._seconds else "NONE"
        self.length = stream.frames % _AVI_OPEN_ENDED or round(self._seconds * self.fps) or None
        self._damaged = 0  # packets

    @property
    def seconds(self) -> float:
        """The length that the header states, or 0. A file that states one can be read in parts."""
        return self._seconds

    def read(self, start: float = 0, stop: float = math.inf) -> Pictures:
        """The pictures from `start` up to `stop` seconds, numbered from 1."""
        clock, number, seen = Clock(1 / self.fps), 0, -math.inf
        try:
            with self._container:
                for decoded in self._decode_from(start - _SEEK_SLACK):
                    if (seen := clock.tell(*self._stamps(decoded))) >= stop:
                        return self._check_damage()
                    if seen >= start:
                        number += 1
                        yield Picture(number, seen, self._display(decoded))
        except av.FFmpegError as error:
            raise InputError(
                f"{self._label}: breaks off after {number} frames: {_cause(error)}"
            ) from None
        if seen < 0:
            raise InputError(f"{self._label}: holds no frame that can be decoded")
        return None

    def _decode_from(self, seconds: float) -> Iterator[av.VideoFrame]:
        """The first frame, from which times count, and then all from a key frame before then."""
        frames, tick = self._decode(), self._stream.time_base
        if seconds > 0 and tick and (first := next(frames, None)):
            yield first
            origin = self._stamps(first)[0] or 0
            self._container.seek(int((origin + seconds) / tick), stream=self._stream)
            frames = itertools.dropwhile(
                lambda frame: (self._stamps(frame)[0] or 0) <= origin, self._decode()
            )
        yield from frames

    def _stamps(self, frame: av.VideoFrame) -> tuple[float | None, float | None]:
        """The presentation and decoding times, in seconds."""
        if self.untimed:
            return time.perf_counter(), None
        tick = self._stream.time_base
        decoded = None if frame.dts is None or tick is None else float(frame.dts * tick)
        return (
            decoded if self._format in _FORMATS_WITHOUT_PRESENTATION_TIMES else frame.time,
            decoded,
        )

    def _decode(self) -> Iterator[av.VideoFrame]:
        """Every frame that can be decoded. Damage is reported once they have all been given."""
        reached, since_patched = 0.0, _REORDERED_FRAMES
        for packet in self._container.demux():
            is_ours = packet.stream.index == self._stream.index
            if is_ours or self._stream.duration is None:  # Then the length is the longest stream's.
                reached = max(reached, _end_time(packet))
            if is_ours:
                try:
                    for frame in self._stream.decode(packet):
                        since_patched = 0 if frame.is_corrupt else since_patched + 1
                        yield frame
                    self._damaged += packet.is_corrupt
                except av.InvalidDataError:
                    self._damaged += 1
        slack = _SERVER_TOLERANCE if self._format in _STREAMS_WITH_LENGTH else 0
        if reached < self._seconds - slack - _LENGTH_TOLERANCE / self.fps:
            raise InputError(
                f"{self._label}: is truncated: it ends at {reached:.1f} s of {self._seconds:.1f} s"
            )
        if not self._file:  # Joining a stream between key frames is no fault.
            return
        if since_patched < _REORDERED_FRAMES or (self._format == "mpegts" and _torn(self._file)):
            raise InputError(f"{self._label}: is truncated: it ends in the middle of a frame")
        self._check_damage()

    def _check_damage(self) -> None:
        if damaged := self._damaged:
            raise InputError(f"{self._label}: is damaged or truncated in {damaged} of its frames")


def _cause(error: av.FFmpegError) -> str:
    if isinstance(error, av.InvalidDataError | av.EOFError):
        return "not a video, or a truncated or damaged one"
    if isinstance(error, av.ExitError):
        return f"no answer in {STREAM_TIMEOUT:g} seconds"
    return str(error.strerror)


def _states_rate(container: InputContainer, stream: av.VideoStream) -> bool:
    """FFmpeg gives 25 frames a second to bare frames, unless their codec's header has a rate."""
    name, flags = container.format.name, container.format.flags
    if name == _UNTIMED_FORMAT or name.endswith("_pipe"):
        return False
    is_bare = flags & av.format.Flags.no_timestamps.value  # type: ignore[operator]
    return bool(stream.codec_context.framerate if is_bare else stream.guessed_rate)


def _stated_seconds(container: InputContainer, stream: av.VideoStream) -> float:
    """The length that the header promises, or 0."""
    # FFmpeg shortens the duration of a truncated AVI to fit, but keeps its count of ticks.
    ticks = stream.frames if container.format.name == "avi" else stream.duration
    if ticks is None or stream.time_base is None:
        return (container.duration or 0) / av.time_base
    return float(ticks * stream.time_base)


def _end_time(packet: av.Packet) -> float:
    start = packet.dts if packet.pts is None else packet.pts
    if start is None or packet.time_base is None:
        return 0.0
    return float((start + (packet.duration or 0)) * packet.time_base)


def _torn(path: Path) -> bool:
    """Whether a transport stream, which states no length, ends inside one of its packets."""
    if not path.is_file():  # a pipe
        return False
    with path.open("rb") as file:
        file.seek(-min(3 * _TS_PAYLOAD, path.stat().st_size), os.SEEK_END)
        tail = file.read().rjust(3 * _TS_PAYLOAD, b"\0")
    whole = any(tail[-end] == tail[-end - size] == _TS_SYNC for size, end in _TS_LAYOUTS)
    return not whole and any(tail[-_TS_PAYLOAD:])  # Some recorders pad the file with zeros.
