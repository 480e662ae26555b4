"""Sources in, tracked frames out."""

import contextlib
import dataclasses
import functools
import math
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np

from cuetrack_jax.core.shapes.oriented import OrientedBoxes
from cuetrack_jax.detectors import DEFAULT_DETECTOR, Detector, load_detector, parse_size
from cuetrack_jax.errors import InputError, reject_unknown
from cuetrack_jax.io.files import prepare_outputs
from cuetrack_jax.io.reading import BoxFormat, make_hints
from cuetrack_jax.io.shapes import ShapeName
from cuetrack_jax.io.tracker_config import DEFAULT_TRACKER, load_tracker, override, tracker_for
from cuetrack_jax.pipeline.appearance import AUTOMATIC, Appearance, names_embedder
from cuetrack_jax.pipeline.clocking import clocked
from cuetrack_jax.pipeline.feeds import RECORDINGS_AT_ONCE, Feed
from cuetrack_jax.pipeline.observing import Observer, observe, replay
from cuetrack_jax.pipeline.output_paths import EMBEDDING_SUFFIXES, OutputPaths
from cuetrack_jax.pipeline.pace import Pace
from cuetrack_jax.pipeline.run import PipelineRun
from cuetrack_jax.pipeline.side_by_side import gains_side_by_side
from cuetrack_jax.pipeline.sinks import Outlet, Overlay, Sink
from cuetrack_jax.pipeline.source_runs import PictureRun, SourceRun, TableRun
from cuetrack_jax.pipeline.sources import CameraMotionMode, Source, no_pictures_error, open_source
from cuetrack_jax.pipeline.stride import (
    AutomaticSchedule,
    FixedSchedule,
    Schedule,
    Stride,
    check_stride,
)
from cuetrack_jax.pipeline.tiles import Tiler, Tiles, check_tiles
from cuetrack_jax.pipeline.tracking import SourceTracker
from cuetrack_jax.pipeline.writers import Style, writers
from cuetrack_jax.recording import Recording, check_fps, stack_warps
from cuetrack_jax.table import Table
from cuetrack_jax.trackers.tracker import Tracker

PathName = str | os.PathLike
SourceName = PathName | int | Source

_ACCELERATOR_BATCH = 16  # frames, of all recordings together. A CPU gains nothing by a batch.


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Pipeline:
    """Detects, tracks and writes. It keeps its networks loaded from one run to the next.

    Args:
        detector: A name, a file of weights, or any function of one [H, W, 3] RGB image that
            returns `(boxes, scores)`, `(boxes, scores, classes)`, a `supervision.Detections` or
            an Ultralytics result. Default: YOLOX-nano.
        classes: Track only these, by name or number.
        input_size: What frames are scaled to fit for the detector: 640, or "1280x736".
        detections: In the detector's place: a file, a folder of files, or a name in a
            sequence's `det/`.
        box_format: What a box's four numbers are in a file whose headings do not say.
        frame_size: Width and height, or "1920x1080", for detections without pictures.
        shape: What a file's rows are, where no heading says: "points", "points_3d",
            "oriented_boxes" or "boxes_3d".
        point_size: An object's extent, which tracking points needs.
        first_frame: 0 or 1: what a file of detections calls the first frame.
        stride: Detect on every Nth frame. "auto" passes over still pictures, and with `refine`
            also over the frames that hindsight can fill.
        tiles: "auto" looks closer while that finds more, N cuts each picture into N x N tiles,
            and "off" does neither. By default it is "auto", but a function gets whole pictures
            unless they are very large.
        reid: "auto" for OSNet on people, "off", or an embedder's name or weights for every class.
            None uses only embeddings that come with the detections.
        tracker: A tracker, its name, or a TOML file of settings.
        set: Changes to its settings: `{"memory": 3}`, or `["memory=3"]`.
        refine: Improve a recording's tracks with hindsight, so that its frames come later.
            "auto" does so for recordings, and tracks cameras online.
        camera_motion: "auto", "estimate", "file" (a sequence's `warps.txt`) or "off".
        fps: Frames a second, in place of the sources' own times.
        reconnect: Seconds for which a camera that drops is tried again.
        trust: A PEM file of certificates to trust beside the system's, such as a camera's own.
        blur: Hide the objects in `video`.
        out, video, save_detections: Files or folders for the tracks, the frames with their tracks
            drawn, and the detector's boxes.
        sinks: Further consumers of each source's frames; see `Sink`.
    """

    detector: PathName | Detector | Callable[[np.ndarray], Any] | None = None
    classes: Sequence[str | int] = ()
    input_size: int | str | None = None
    detections: PathName | None = None
    box_format: BoxFormat | None = None
    frame_size: tuple[int, int] | str | None = None
    shape: ShapeName | None = None
    point_size: float | None = None
    first_frame: int | None = None
    stride: Stride = 1
    tiles: Tiles = None
    reid: PathName | None = AUTOMATIC
    tracker: PathName | Tracker = DEFAULT_TRACKER
    set: Mapping[str, Any] | Sequence[str] = ()
    refine: bool | Literal["auto"] = False
    camera_motion: CameraMotionMode = "auto"
    fps: float | None = None
    reconnect: float = math.inf
    trust: PathName | None = None
    blur: bool = False
    out: PathName | None = None
    video: PathName | None = None
    save_detections: PathName | None = None
    sinks: Sequence[Sink] = ()

    def __post_init__(self) -> None:
        check_stride(self.stride)
        check_tiles(self.tiles)
        if self.fps is not None:
            check_fps(self.fps)
        if not self.reconnect >= 0:
            raise InputError(f"`reconnect` is {self.reconnect}; it must be at least 0 seconds")
        if self.blur and not self.video:
            raise InputError("`blur` hides the objects in `video`; name that too")
        if self.reid is True:
            raise InputError('`reid` is True; give "auto", "osnet" or a file of weights')
        if self.detections and self.detector is not None:
            raise InputError("`detections` takes the detector's place; leave out `detector`")
        reject_unknown([self.camera_motion], get_args(CameraMotionMode), "`camera_motion`")
        _ = self._appearance, self._input_size  # so that a mistake shows at once

    def run(self, *sources: SourceName) -> PipelineRun:
        """The frames of videos, image or sequence folders, camera indices, stream URLs or files
        of detections. Several sources run together, each with its own IDs and files."""
        if not sources:
            raise InputError("name a source, such as street.mp4")
        if self.detections and len(sources) > 1 and Path(self.detections).is_file():
            raise InputError(f"{self.detections}: several sources need a folder with <name>.txt")
        opened = [self._open(source) for source in sources]
        runs = [
            self._run(*pair, len(opened)) for pair in zip(opened, self._paths(opened), strict=True)
        ]
        return PipelineRun(runs, self._load_networks(opened), self._appearance)

    def unrefined(self, source: Source) -> PipelineRun:
        """A recording's frames as hindsight would be given them, to be refined at another time.

        Their tracks are the online ones, and no file is written.
        """
        feed, observer = self._reading(source, 1, may_jump=bool(self.refine))
        tracker = self._tracker_for(source, OutputPaths())
        tracking = SourceTracker(source, tracker, self._appearance, predicts=not self.refine)
        run = PictureRun(feed, observer, tracking, [], refine=False)
        return PipelineRun([run], self._load_networks([source]), self._appearance)

    def observe(
        self, source: SourceName, advance: Callable[[int], None] = lambda _: None
    ) -> Recording:
        """All that a tracker would be given for a recording, so that many can be tried on it."""
        source = self._open(source)
        if source.pictures is None:
            return self._as_recorded(source)
        feed, observer = self._reading(source, 1, may_jump=False)
        tables, warps, cuts, seen, size = [], [], [], [], None
        frames = observe({feed: observer}, self._load_networks([source]), threading.Event())
        with contextlib.closing(frames):
            for picture, warp, cut, found, _ in (one for _, one in frames if one):
                if found is not None:
                    tables.append(self._appearance.embed_all(picture, found))
                    seen.append(picture.number)
                warps.append(warp)
                cuts += [picture.number] * cut
                size = size or picture.size
                advance(1)
        if feed.failure:
            raise feed.failure
        detections = Table.concatenate(tables)
        return Recording(
            detections,
            source.fps,
            name=source.name,
            warps=stack_warps(warps),
            cuts=tuple(cuts),
            seen=np.array(seen),
            frame_size=size,
        )

    @functools.cached_property
    def configured_tracker(self) -> Tracker:
        """`tracker`, with the changes of `set`."""
        given = self.tracker
        tracker = given if isinstance(given, Tracker) else load_tracker(os.fspath(given))
        if isinstance(self.set, Mapping):
            return tracker.replace(**self.set)
        return override(tracker, [self.set] if isinstance(self.set, str) else self.set)

    @functools.cached_property
    def _appearance(self) -> Appearance:
        return Appearance(self._reid, self.configured_tracker, self.point_size)

    @functools.cached_property
    def _detector(self) -> Detector:
        given = DEFAULT_DETECTOR if self.detector is None else self.detector
        given = given if callable(given) else os.fspath(given)
        return load_detector(given, classes=self._classes, input_size=self._input_size)

    @property
    def _input_size(self) -> tuple[int, int] | None:
        return parse_size(None if self.input_size is None else str(self.input_size))

    @property
    def _classes(self) -> list[str]:
        alone = isinstance(self.classes, str | int)
        return [str(self.classes)] if alone else [str(name) for name in self.classes]

    @property
    def _overlays(self) -> list[Overlay]:
        sinks: Sequence[object] = self.sinks
        return [sink for sink in sinks if isinstance(sink, Overlay)]

    @property
    def _reid(self) -> str | None:
        return os.fspath(self.reid) if self.reid else None

    def _load_networks(self, sources: Sequence[Source]) -> Detector | None:
        pictured = [source for source in sources if source.pictures]
        if not pictured:
            return None
        tables = [source.detections for source in pictured if source.detections is not None]
        detector = self._detector if len(tables) < len(pictured) else None
        self._appearance.load()
        return detector

    def _open(self, name: SourceName) -> Source:
        source = name
        if not isinstance(source, Source):
            source = open_source(
                str(source) if isinstance(source, int) else os.fspath(source),
                fps=self.fps,
                detections=os.fspath(self.detections) if self.detections else None,
                camera_motion=self.camera_motion,
                hints=make_hints(self.box_format, self.frame_size, self.shape, self.first_frame),
                trust=Path(self.trust) if self.trust else None,
            )
        needing_pictures = {
            "`detector`": self.detector is not None,
            "`input_size`": self.input_size,
            "`video`": self.video,
            "`reid`": names_embedder(self._reid),
            "`stride`": self.stride not in (1, "auto"),
            "`tiles`": self.tiles not in (None, "auto", "off"),
            "`save_detections`": self.save_detections,
        }
        for purpose, wanted in needing_pictures.items():
            if wanted and source.pictures is None:
                raise no_pictures_error(source.name if source is name else name, purpose)
        if self.refine and self.refine != "auto" and not source.repeatable:
            raise InputError(f"{source.name}: is a camera or stream; `refine` needs a recording")
        return source.with_classes(self._classes)

    def _paths(self, sources: list[Source]) -> list[OutputPaths]:
        given = (self.out, self.video, self.save_detections)
        wanted = OutputPaths(*(Path(path) if path else None for path in given))
        paths = wanted.for_sources([source.name for source in sources], names_embedder(self._reid))
        settings = (self.tracker, self.detector, self.reid)
        inputs = [Path(name) for name in settings if isinstance(name, PathName)]
        inputs += [path for source in sources for path in source.files]
        outputs = [path for own in paths for path in own if path]
        outputs += [path for overlay in self._overlays for path in overlay.prepare(sources)]
        prepare_outputs(outputs, inputs)
        return paths

    def _run(self, source: Source, paths: OutputPaths, sources: int) -> SourceRun:
        outlets = [Outlet(sink) for sink in self.sinks]
        refine = bool(self.refine) and source.repeatable
        style = Style(len(self._classes) != 1, self.shape is not None, self.point_size, self.blur)
        if source.pictures is None:
            recording, tracker = self._as_recorded(source), self._tracker_for(source, paths)
            return TableRun(
                recording,
                source,
                tracker,
                outlets,
                refine=refine,
                path=paths.tracks,
                keep_angles=style.keep_angles,
            )
        may_jump = refine and not (paths.detections or self.blur)  # These need every box.
        feed, observer = self._reading(source, sources, may_jump=may_jump)
        embed_all = bool(paths.detections and paths.detections.suffix.lower() in EMBEDDING_SUFFIXES)
        tracking = SourceTracker(
            source,
            self._tracker_for(source, paths),
            self._appearance,
            embed_all=embed_all,
            predicts=not refine,
        )
        for sink, path in writers(paths, style, self._overlays):
            if path and path == paths.tracks:
                sink = functools.partial(clocked, sink, path)
            outlets.append(Outlet(sink, path))
        return PictureRun(feed, observer, tracking, outlets, refine=refine)

    def _reading(self, source: Source, sources: int, *, may_jump: bool) -> tuple[Feed, Observer]:
        """For one of so many `sources`. Recorded detections cost nothing, so only a numeric
        `stride` leaves any of them out."""
        feed = Feed(
            source, self.reconnect, compares=source.detections is None and self.stride == "auto"
        )
        schedule: Schedule
        looks_ahead = False
        if source.detections is None and source.repeatable:  # A camera's frames must not wait.
            looks_ahead = sources == 1 and gains_side_by_side(self._detector)
            feed.batch = 2 if looks_ahead else _batch_size(self._detector, sources)
        if source.detections is not None:
            stride = 1 if self.stride == "auto" else self.stride
            schedule = FixedSchedule(stride, recorded=replay(source))
        elif self.stride == "auto":
            schedule = AutomaticSchedule(Pace(source.fps) if may_jump else None, feed.batch)
        else:
            schedule = FixedSchedule(self.stride, feed.batch)
        return feed, Observer(schedule, Tiler(self.tiles, source.name), looks_ahead=looks_ahead)

    def _tracker_for(self, source: Source, paths: OutputPaths) -> Tracker:
        """It follows the shape that is detected."""
        if source.detections is not None:
            return tracker_for(source.detections, self.configured_tracker, self.point_size)
        if not getattr(self._detector, "oriented", False):
            return self.configured_tracker
        if paths.detections and paths.detections.suffix.lower() in (".txt", ".npy"):
            raise InputError(f"{paths.detections}: holds no angles; name a .csv or .parquet file")
        return self.configured_tracker.replace(shape=OrientedBoxes())

    def _as_recorded(self, source: Source) -> Recording:
        assert source.detections is not None
        detections = self._appearance.as_brought(source.detections)
        return Recording(
            detections,
            source.fps,
            name=source.name,
            warps=source.warps,
            cuts=source.cuts,
            seen=source.seen,
            frame_size=source.frame_size,
        )


def _batch_size(detector: Detector, sources: int) -> int:
    """How many frames of one recording the detector gets at once."""
    is_accelerated = not (getattr(detector, "device", None) or "CPU").startswith("CPU")
    return _ACCELERATOR_BATCH // min(sources, RECORDINGS_AT_ONCE) if is_accelerated else 1
