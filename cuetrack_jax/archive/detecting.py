"""The first step, and nearly all of the work: one part of a video to its stored detections.

A part depends on no other, so any worker can take it, in any order.
"""

import array
import contextlib
import itertools
import logging
import math
import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cuetrack_jax.archive import store
from cuetrack_jax.archive.videos import Video
from cuetrack_jax.errors import InputError
from cuetrack_jax.io.observed import Pause, find_pauses
from cuetrack_jax.io.pictures import PictureReader, Pictures
from cuetrack_jax.io.video_colours import Colours
from cuetrack_jax.io.video_decoder import Decoder
from cuetrack_jax.pipeline import Pipeline, Source, TrackedFrame
from cuetrack_jax.pipeline.appearance import OFF
from cuetrack_jax.table import Table

logger = logging.getLogger(__name__)

PART_SECONDS = 120.0
_LEAD_IN = 0.5  # seconds before a part that are read too, for the motion or cut at its first frame
_OFF_FRAME = 1.23e-4  # seconds by which parts begin early, so that rounding moves no frame across
_BLOCK_FRAMES = 500

# What is stored of each frame. Its time is in the video, and a warp of NaN is none.
FRAME = np.dtype(
    [("time", "f8"), ("warp", "f8", (2, 3)), ("cut", "?"), ("seen", "?"), ("size", "i4", 2)]
)

_loaded = threading.local()  # A worker keeps its networks from one part to the next.


class Settings:
    """The keywords of a `Pipeline`, in a form that can be sent to a worker and compared."""

    def __init__(self, keywords: Mapping[str, Any]) -> None:
        pipeline = Pipeline(**keywords)  # so that a mistake shows at once
        self.refine, self.fps = bool(pipeline.refine), pipeline.fps
        if pipeline.camera_motion == "file":
            raise InputError("`camera_motion` file needs a sequence folder with a warps.txt")
        self.estimates_motion = pipeline.camera_motion != "off"
        self.tracker = pipeline.configured_tracker
        self.keywords = {**keywords, "tracker": self.tracker, "set": ()}
        weights = {name: getattr(pipeline, name) for name in ("detector", "reid")}
        for name, given in weights.items():
            if isinstance(given, str | os.PathLike) and Path(given).exists():
                self.keywords[name] = Path(given).absolute()
        self.tracker_key = store.key_of(self.tracker.name, self.tracker.settings, self.refine)
        # The online tracks decide which frames are jumped over, and which boxes are embedded.
        jumps = self.refine and pipeline.stride == "auto"
        is_guided = jumps or pipeline.reid not in (None, OFF)
        plain = ("classes", "input_size", "stride", "tiles", "camera_motion", "fps")
        self.detector_key = store.key_of(
            {name: getattr(pipeline, name) for name in plain},
            {name: _identity(given) for name, given in weights.items()},
            is_guided and self.tracker_key,
        )

    @property
    def pipeline(self) -> Pipeline:
        if getattr(_loaded, "key", None) != (key := (self.detector_key, self.tracker_key)):
            _loaded.pipeline, _loaded.key = Pipeline(**self.keywords), key
        return _loaded.pipeline


class Part(NamedTuple):
    video: Video
    start: float  # seconds
    stop: float
    path: Path  # of its detections


class Detected(NamedTuple):
    """A part's header."""

    frames: int = 0
    end: float = 0  # seconds in the video, at the end of its last frame
    fps: float = 0
    size: tuple[int, int] | None = None  # of its first frame
    failure: str | None = None  # what is wrong with the video here
    begin: float = 0  # seconds in the video, at its first frame
    pauses: Sequence[Pause] = ()  # with frames counted in the part


def parts_of(video: Video, settings: Settings, folder: Path) -> list[Part]:
    """The last takes the rest. They are the same however many workers there are."""
    seconds = PART_SECONDS
    count = max(round(video.seconds / seconds), 1)
    edges = [0, *(at * seconds - _OFF_FRAME for at in range(1, count)), math.inf]
    key = store.key_of(settings.detector_key, video.size, video.modified, count > 1 and seconds)
    return [
        Part(video, start, stop, folder / f"detections-{key}-{at}.zip")
        for at, (start, stop) in enumerate(itertools.pairwise(edges))
    ]


def stored(part: Part) -> Detected | None:
    if (header := store.read_header(part.path)) is None:
        return None
    return Detected(**header)._replace(size=header["size"] and tuple(header["size"]))


def detect(
    part: Part, settings: Settings, advance: Callable[[float], None] = lambda seconds: None
) -> Detected:
    """Stores the part's detections. `advance` is told how far into the part it has come.

    A fault of the video is returned, and stored unless the next try may go better. Only a fault
    that every video would meet is raised, such as missing weights or a full disk.
    """
    if not part.video.path.is_file():
        return Detected(failure=f"{part.video.name}: is missing, or not a regular file")
    try:
        reading = _Reading(part, settings)
    except InputError as error:
        return Detected(failure=str(error))
    store.make_room(part.path.parent, "detections", part.path.stem.split("-")[1])
    store.remove_scratch(part.path)
    header: dict[str, Any] = {}
    result, times = Detected(fps=reading.source.fps), array.array("d")
    try:
        with (
            _without_tracker_notes(),
            settings.pipeline.unrefined(reading.source) as run,
            store.writing_blocks(part.path, header) as write,
        ):
            frames = reading.own_frames(run, advance)
            while block := list(itertools.islice(frames, _BLOCK_FRAMES)):
                write(_as_block(block, result.frames))
                times.extend(frame.time for frame in block)
                result = result._replace(
                    frames=len(times),
                    begin=times[0],
                    end=block[-1].time + 1 / result.fps,
                    size=result.size or block[0].size,
                )
            result = result._replace(failure=reading.failure, pauses=find_pauses(times))
            header |= result._asdict()
    except _PassingError as error:
        return Detected(failure=str(error))
    return result


def cause_of(error: Exception) -> str:
    return str(error) if isinstance(error, InputError | OSError) else repr(error)


class _PassingError(Exception):
    """It may not come again, as when a network drive was away."""


class _Frame(NamedTuple):
    """A `TrackedFrame` without its picture, and with only the embeddings that were made."""

    time: float
    warp: np.ndarray | None
    cut: bool
    size: tuple[int, int] | None
    detections: Table | None
    embedded: np.ndarray  # [K] rows
    embeddings: np.ndarray  # [K, E]


class _Reading:
    """A part as a source. Where the video breaks off, the source ends and `failure` says why."""

    def __init__(self, part: Part, settings: Settings) -> None:
        path, name, fps = part.video.path, part.video.name, settings.fps
        self._part, self._fps = part, fps
        self._decoder = Decoder(path, name, Colours(name, path))
        self._lead_in = 0  # frames
        self._is_passing = False
        self.failure: str | None = None
        pictures = PictureReader(name, self._decoder.fps, None, self._read)
        pictures = pictures.at_rate(fps) if fps else pictures
        if not (fps or self._decoder.states_rate or part.start):
            logger.warning("%s: has no frame rate; assuming %g (see `fps`)", name, pictures.fps)
        self.source = Source(
            name, pictures.fps, pictures, estimates_motion=settings.estimates_motion
        )

    def _read(self) -> Pictures:
        try:
            for picture in self._decoder.read(self._part.start - _LEAD_IN, self._part.stop):
                self._lead_in += picture.time < self._part.start
                yield picture
        except InputError as error:
            self.failure, self._is_passing = str(error), isinstance(error.__context__, OSError)

    def own_frames(
        self, run: Iterator[TrackedFrame], advance: Callable[[float], None]
    ) -> Iterator[_Frame]:
        """With `fps`, their times count from the part's first frame."""
        try:
            for frame in run:
                if (index := frame.number - self._lead_in - 1) >= 0:
                    advance(index / self._decoder.fps)
                    yield _lighter(frame, index / self._fps if self._fps else frame.time)
        except Exception as error:  # Whatever one video provokes must not stop the others.
            name, cause = self.source.name, cause_of(error)
            raise _PassingError(cause if cause.startswith(name) else f"{name}: {cause}") from None
        if self._is_passing:
            raise _PassingError(self.failure)


def _lighter(frame: TrackedFrame, time: float) -> _Frame:
    found, rows, embeddings = frame.detections, np.empty(0, int), np.empty((0, 0), np.float32)
    if found is not None and found.embedding_size:
        rows = np.flatnonzero(found.embeddings.any(axis=1))
        found, embeddings = found.replace(embeddings=None), found.embeddings[rows]
    return _Frame(time, frame.warp, frame.cut, frame.size, found, rows, embeddings)


def _as_block(frames: list[_Frame], first: int) -> store.Block:
    """Its detections' `frames` count from 0 in the part."""
    no_warp = np.full((2, 3), np.nan)
    rows = [
        (f.time, no_warp if f.warp is None else f.warp, f.cut, f.detections is not None, f.size)
        for f in frames
    ]
    counts = np.array([0 if one.detections is None else len(one.detections) for one in frames])
    table = Table.concatenate(one.detections for one in frames if one.detections is not None)
    table = table.replace(frames=np.arange(first, first + len(frames)).repeat(counts))
    starts, vectors = counts.cumsum() - counts, [f.embeddings for f in frames if len(f.embedded)]
    return store.as_block(table) | {
        "pictures": np.array(rows, FRAME),
        "embedded": np.concatenate([f.embedded + at for f, at in zip(frames, starts, strict=True)]),
        "embeddings": np.concatenate(vectors) if vectors else np.empty((0, 0), np.float32),
    }


@contextlib.contextmanager
def _without_tracker_notes() -> Iterator[None]:
    """Two minutes without a track are usual in a month of recordings."""
    notes, hide = logging.getLogger("cuetrack_jax.pipeline.tracking"), lambda record: False
    notes.addFilter(hide)
    try:
        yield
    finally:
        notes.removeFilter(hide)


def _identity(weights: Any) -> Any:
    """What changes when a network does: a function's name, or the sizes and times of its files."""
    if callable(weights):
        named = weights if hasattr(weights, "__qualname__") else type(weights)
        return named.__module__, named.__qualname__
    if weights is None or not (path := Path(weights)).exists():
        return weights
    files = sorted(path.rglob("*")) if path.is_dir() else [path]
    return [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
