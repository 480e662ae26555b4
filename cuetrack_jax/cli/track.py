"""`cuetrack track`: from videos, images, cameras or detections to tracks."""

import contextlib
import dataclasses
import errno
import math
import time
from pathlib import Path

import jax
import tyro

from cuetrack_jax.analysis import LiveCounter
from cuetrack_jax.cli.file_options import FileOptions
from cuetrack_jax.cli.frame_progress import frame_progress
from cuetrack_jax.cli.place_options import PlaceOptions, print_counts
from cuetrack_jax.cli.signals import on_stop_signal
from cuetrack_jax.cli.tracker_options import Overrides, TrackerName, flatten
from cuetrack_jax.errors import InputError, printable
from cuetrack_jax.io.tracker_config import DEFAULT_TRACKER
from cuetrack_jax.pipeline import Pipeline, PipelineRun
from cuetrack_jax.pipeline.sources import CameraMotionMode


@dataclasses.dataclass(frozen=True)
class Options(FileOptions, PlaceOptions):
    """Track the objects in one or more sources. Ctrl-C stops and keeps everything so far."""

    sources: tyro.conf.Positional[tuple[str, ...]]
    """Videos, image folders, sequence folders, camera indices, stream URLs or detections files."""
    out: Path
    """The tracks: .txt (MOT text), .csv, .jsonl, .parquet, .xml (for CVAT), or a folder."""
    video: Path | None = None
    """Also write the frames with their tracks, as H.264: .mp4, .mov, .mkv, or a folder."""
    classes: tuple[str, ...] = ()
    """Track only these, by name or number, such as: person car "traffic light"."""
    detector: str | None = None
    """A name, an ONNX or YOLOX file, hf://OWNER/REPOSITORY, or a run. Default: yolox-nano."""
    input_size: str | None = None
    """What frames are scaled to fit for the detector: 640, or WIDTHxHEIGHT such as 1280x736."""
    reid: str = "auto"
    """Appearance: auto (OSNet for people), off, or for every class osnet or a file of weights."""
    stride: int = 1
    """Run the detector on every Nth frame; the frames between get predicted boxes."""
    detections: str | None = None
    """In place of a detector: a file, a folder of files, or a name in a sequence's det/."""
    save_detections: Path | None = None
    """Keep the boxes for --detections: .txt, .csv, a folder; or with embeddings .npy, .parquet."""
    tracker: TrackerName = DEFAULT_TRACKER
    set: Overrides = ()
    refine: bool = False
    """With hindsight, for recordings: join broken tracks, fill gaps and smooth the boxes."""
    camera_motion: CameraMotionMode = "auto"
    """auto reads a sequence's warps.txt if it has one, and otherwise estimates from the frames."""
    fps: float | None = None
    """Frames a second, in place of the source's own times."""
    reconnect: float = math.inf
    """Seconds for which a camera that drops is tried again."""
    events: Path | None = None
    """A .csv file, or a folder, for the events at each --line and --zone."""


def main(argv: list[str], prog: str) -> None:
    options = tyro.cli(Options, args=argv, prog=prog, config=(tyro.conf.FlagCreatePairsOff,))
    keywords = dataclasses.asdict(options)
    keywords["set"] = flatten(options.set)
    sources = keywords.pop("sources")
    for name in ("events", *(field.name for field in dataclasses.fields(PlaceOptions))):
        del keywords[name]
    if (options.events or options.ground) and not options.places:
        raise InputError("--events and --ground need a --line or a --zone")
    counter = LiveCounter(options.places, options.events, **options.counting)
    run = Pipeline(**keywords, sinks=[counter] if options.places else []).run(*sources)
    try:
        track_with_progress(run)
    finally:
        for source, counts in counter.counts.items():
            print(printable(f"Counts in {source.name}"))
            print_counts(counts)


def track_with_progress(run: PipelineRun) -> None:
    """A signal only asks the run to stop, so that no frame is cut off halfway through its files."""
    start = time.perf_counter()
    try:
        with on_stop_signal(run.stop), frame_progress("tracking", run.length) as advance:
            run.finish(advance)
    except OSError as error:
        if not (run.stopped and error.errno == errno.EIO):  # The terminal has closed.
            raise
    finally:
        with contextlib.suppress(OSError):
            _print_summaries(run, time.perf_counter() - start)
    if run.stopped:
        raise KeyboardInterrupt


def _print_summaries(run: PipelineRun, seconds: float) -> None:
    summaries = run.summaries
    for one in summaries:
        counts = f"{_count(one.frames, 'frame')}, {_count(one.tracks, 'track')}"
        print(printable(f"{one.name}: {counts} -> {', '.join(map(str, one.paths)) or 'no file'}"))
    if frames := sum(one.frames for one in summaries):
        device = jax.local_devices()[0].device_kind
        print(f"{frames / seconds:.1f} frames/s on {device}; {seconds:.1f} s, compiling included")
    if run.stopped:
        print("Stopped early; the files hold everything so far." if summaries else "Stopped.")


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
