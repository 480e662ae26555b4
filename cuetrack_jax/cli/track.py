"""`cuetrack track`: from videos, images, cameras or detections to tracks."""

import contextlib
import dataclasses
import logging
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import jax
import numpy as np
import tyro

from cuetrack_jax.cli.frame_progress import frame_progress
from cuetrack_jax.detectors import DEFAULT_DETECTOR, Detector, load_detector, parse_size
from cuetrack_jax.errors import InputError
from cuetrack_jax.io.files import prepare_outputs
from cuetrack_jax.io.track_files import writing_tracks
from cuetrack_jax.io.tracker_config import DEFAULT_TRACKER, load_tracker
from cuetrack_jax.pipeline.appearance import load_appearance
from cuetrack_jax.pipeline.feeds import Feed
from cuetrack_jax.pipeline.observing import observe
from cuetrack_jax.pipeline.outputs import Outputs, WriteFrame, writing_outputs
from cuetrack_jax.pipeline.refining import Refiner
from cuetrack_jax.pipeline.sources import CameraMotionMode, Source, no_frames_error, open_source
from cuetrack_jax.pipeline.tracking import SourceTracker
from cuetrack_jax.refinement.refine import refine
from cuetrack_jax.runtime.frames import check_fps
from cuetrack_jax.runtime.sequences import track_sequences
from cuetrack_jax.runtime.watch import why_no_tracks
from cuetrack_jax.trackers.tracker import Tracker

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Options:
    """Track the objects in one or more sources. Ctrl-C stops and keeps everything so far."""

    sources: tyro.conf.Positional[tuple[str, ...]]
    """Videos, image folders, sequence folders, camera indices, stream URLs or detections files."""
    out: Path
    """The tracks: .txt (MOT text), .csv, .jsonl, or a folder. Several sources get a file each."""
    video: Path | None = None
    """Also write the frames with their tracks, as H.264: .mp4, .mov, .mkv, or a folder."""
    classes: tuple[str, ...] = ()
    """Track only these, by name or number, such as: person car "traffic light"."""
    detector: str | None = None
    """A YOLOX .onnx or .pth file, or a training run's folder. Default: yolox-nano, downloaded."""
    input_size: str | None = None
    """What frames are scaled to fit for the detector: 640, or WIDTHxHEIGHT such as 1280x736."""
    reid: str | None = None
    """Also match by looks: a run folder of train.reid, or a FastReID checkpoint."""
    stride: int = 1
    """Run the detector on every Nth frame; the frames between get predicted boxes."""
    detections: str | None = None
    """In place of a detector: a file, a folder of files, or a name in a sequence's det/."""
    save_detections: Path | None = None
    """Keep the detector's boxes for --detections: .txt, .npy (with embeddings), or a folder."""
    tracker: str = DEFAULT_TRACKER
    """A tracker's name (cuetrack_plus, cuetrack, rgtrack, bytetrack) or a TOML file of settings."""
    refine: bool = False
    """With hindsight, for recordings: join broken tracks, fill gaps and smooth the boxes."""
    camera_motion: CameraMotionMode = "auto"
    """auto reads a sequence's warps.txt if it has one, and otherwise estimates from the frames."""
    fps: float | None = None
    """Frames a second, in place of the source's own times."""

    def check(self) -> None:
        if not self.sources:
            raise InputError("name a source, as in: cuetrack track street.mp4 --out tracks.txt")
        if self.stride < 1:
            raise InputError(f"--stride is {self.stride}; it must be at least 1")
        if self.fps is not None:
            check_fps(self.fps)
        if self.detections and self.detector:
            raise InputError("--detections takes the detector's place; leave out --detector")
        if self.detections and len(self.sources) > 1 and Path(self.detections).is_file():
            raise InputError(f"{self.detections}: several sources need a folder with <name>.txt")


def main(argv: list[str], prog: str) -> None:
    options = tyro.cli(Options, args=argv, prog=prog, config=(tyro.conf.FlagCreatePairsOff,))
    options.check()
    tracker = load_tracker(options.tracker)
    sources = [_open(text, options) for text in options.sources]
    wanted = Outputs(options.out, options.video, options.save_detections)
    names = [source.name for source in sources]
    outputs = dict(zip(sources, wanted.for_sources(names, bool(options.reid)), strict=True))
    settings_files = [Path(options.tracker), Path(options.detector or DEFAULT_DETECTOR)]
    prepare_outputs(
        [path for own in outputs.values() for path in own.paths],
        inputs=[*settings_files, *(path for source in sources for path in source.files)],
    )
    for source in sources:
        if source.frames is None:
            _track_table(source, tracker, outputs[source].tracks, options.refine)
    if feeds := [Feed(source) for source in sources if source.frames]:
        _track_feeds(feeds, tracker, outputs, options)


def _open(text: str, options: Options) -> Source:
    source = open_source(
        text, fps=options.fps, detections=options.detections, camera_motion=options.camera_motion
    )
    for name in ("video", "detector", "input_size", "reid", "stride", "save_detections"):
        if source.frames is None and getattr(options, name) != getattr(Options, name):
            raise no_frames_error(text, f"--{name.replace('_', '-')}")
    if options.refine and source.frames and not source.frames.files:
        raise InputError(f"{source.name}: is a camera or stream, and --refine needs a recording")
    if source.detections is None or not options.classes:
        return source
    labels = source.detections.classes
    if (labels < 0).any() or not all(map(str.isdecimal, options.classes)):
        raise InputError(
            f"{source.name}: with recorded detections, --classes takes numbers from column 8"
        )
    kept = np.isin(labels, [int(label) for label in options.classes])
    return dataclasses.replace(source, detections=source.detections[kept])


def _track_table(source: Source, tracker: Tracker, path: Path, refined: bool) -> None:
    assert source.detections is not None
    (rows,) = track_sequences(
        tracker, [source.detections], source.fps, warps=[source.warps], names=[source.name]
    )
    if refined:
        rows = refine(rows, source.detections, source.fps, warps=source.warps)
    frames = source.detections.frames
    first = frames.min(initial=1)
    with writing_tracks(path) as write:
        write(rows)
    count, tracks = frames.max(initial=0) - first + 1, len(np.unique(rows.ids))
    _print_result(source, int(count), int(tracks), [path])


def _track_feeds(
    feeds: list[Feed], tracker: Tracker, outputs: dict[Source, Outputs], options: Options
) -> None:
    looks = load_appearance(options.reid, tracker) if options.reid else None
    detector = _load_detector(feeds, options)
    trackers = {feed: SourceTracker(tracker, feed.source.fps) for feed in feeds}
    refiners = {feed: Refiner() for feed in feeds}
    lengths = [feed.frames.length or 0 for feed in feeds]
    writers: dict[Feed, WriteFrame] = {}
    failures: list[InputError | None] = []
    start = time.perf_counter()
    with _stop_on_signal() as stop, contextlib.ExitStack() as stack:
        advance = stack.enter_context(
            frame_progress("tracking", all(lengths) * sum(lengths) or None)
        )
        try:
            for observation in observe(
                feeds, detector, add_embeddings=looks, stride=options.stride, stop=stop
            ):
                feed = observation.feed
                rows = trackers[feed](observation)
                if feed not in writers:  # A source without a single frame replaces no old output.
                    writing = _writing(feed.source, outputs[feed.source], detector, options)
                    writers[feed] = stack.enter_context(writing)
                    if options.refine:
                        held = refiners[feed].before(writers[feed], with_images=bool(options.video))
                        writers[feed] = stack.enter_context(held)
                writers[feed](observation, rows)
                advance()
        except InputError as error:
            failures.append(error)
    for feed in writers:
        _warn(feed, trackers[feed], tracker)
        tracks = refiners[feed].tracks if options.refine else trackers[feed].tracks
        _print_result(feed.source, trackers[feed].frames, tracks, outputs[feed.source].paths)
    if writers:
        frames, seconds = sum(one.frames for one in trackers.values()), time.perf_counter() - start
        device = jax.local_devices()[0].device_kind
        print(f"{frames / seconds:.1f} frames/s on {device}; {seconds:.1f} s, compiling included")
    failures += [feed.failure for feed in feeds]
    if any(failures):
        raise InputError("; ".join(str(failure) for failure in failures if failure))
    if stop.is_set():
        print("Stopped early; the files hold everything so far." if writers else "Stopped.")
        raise KeyboardInterrupt


def _load_detector(feeds: Sequence[Feed], options: Options) -> Detector | None:
    if all(feed.source.detections is not None for feed in feeds):
        return None
    weights, size = options.detector or DEFAULT_DETECTOR, parse_size(options.input_size)
    return load_detector(weights, classes=options.classes, input_size=size)


def _writing(
    source: Source, outputs: Outputs, detector: Detector | None, options: Options
) -> contextlib.AbstractContextManager[WriteFrame]:
    names = detector.class_names if detector else ()
    several = len(options.classes or names) > 1
    return writing_outputs(outputs, source.fps, names, label_classes=several)


@contextlib.contextmanager
def _stop_on_signal() -> Iterator[threading.Event]:
    """Ctrl-C and SIGTERM set the event, so that no frame is cut off halfway through its files."""
    stop, numbers = threading.Event(), (signal.SIGINT, signal.SIGTERM)
    previous = [signal.signal(number, lambda *_: stop.set()) for number in numbers]
    try:
        yield stop
    finally:
        for number, handler in zip(numbers, previous, strict=True):
            signal.signal(number, handler)


def _warn(feed: Feed, tally: SourceTracker, tracker: Tracker) -> None:
    name = feed.source.name
    if feed.dropped:
        advice = "see --stride and --input-size"
        logger.warning("%s: %d frames were dropped to keep up; %s", name, feed.dropped, advice)
    if tally.invalid:
        logger.warning("%s: %d empty or non-finite detections were ignored", name, tally.invalid)
    if not tally.tracks:
        logger.warning("%s: no tracks, because %s", name, why_no_tracks(tracker, tally.best_score))


def _print_result(source: Source, frames: int, tracks: int, paths: Sequence[Path]) -> None:
    counts = f"{frames:,} frame{'s' * (frames != 1)}, {tracks:,} track{'s' * (tracks != 1)}"
    print(f"{source.name}: {counts} -> {', '.join(map(str, paths))}")
