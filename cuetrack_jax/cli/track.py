"""`cuetrack track`: from videos, images, cameras or detections to tracks."""

import contextlib
import dataclasses
import errno
import math
import sys
import time
from pathlib import Path
from typing import Annotated, Any, Literal

import tyro

from cuetrack_jax.analysis import LiveCounter
from cuetrack_jax.cli import count
from cuetrack_jax.cli.arguments import parse
from cuetrack_jax.cli.file_options import TableOptions
from cuetrack_jax.cli.frame_progress import frame_progress
from cuetrack_jax.cli.place_options import PlaceOptions, print_counts
from cuetrack_jax.cli.signals import on_stop_signal
from cuetrack_jax.cli.track_folder import FolderOptions, track_folder, wants_queue
from cuetrack_jax.cli.tracker_options import Overrides, TrackerName, flatten
from cuetrack_jax.errors import InputError, printable
from cuetrack_jax.io.tracker_config import DEFAULT_TRACKER
from cuetrack_jax.pipeline import Pipeline, PipelineRun
from cuetrack_jax.pipeline.output_paths import paths_for
from cuetrack_jax.pipeline.sources import CameraMotionMode
from cuetrack_jax.pipeline.stride import Stride


@dataclasses.dataclass(frozen=True)
class Options(TableOptions, PlaceOptions, FolderOptions):
    """Track the objects in one or more sources. Ctrl-C stops, and keeps everything so far."""

    sources: tyro.conf.Positional[tuple[str, ...]]
    """Videos, folders of videos or images, sequences, camera indices, URLs or detections files."""
    out: Path
    """The tracks: .txt (MOT text), .csv, .jsonl, .parquet, .xml (CVAT), .json (COCO), or a folder.
    Several sources make tracks.csv into tracks-<name>.csv."""
    video: Path | None = None
    """Also write the frames with their tracks, as H.264: .mp4, .mov, .mkv, or a folder."""
    blur: bool = False
    """Hide the objects in --video."""
    classes: tuple[str, ...] = ()
    """Track only these, by name or number, such as: person car "traffic light"."""
    detector: str | None = None
    """A name, an ONNX or YOLOX file, hf://OWNER/REPOSITORY, or a run. Default: yolox-nano."""
    input_size: str | None = None
    """What frames are scaled to fit for the detector: 640, or WIDTHxHEIGHT such as 1280x736."""
    reid: str = "auto"
    """Appearance: auto (OSNet for people), off, or for every class osnet or a file of weights."""
    stride: Annotated[Stride, tyro.conf.arg(metavar="auto|N")] = "auto"
    """Detect on every Nth frame. auto passes over still pictures and what hindsight can fill."""
    tiles: Annotated[Literal["auto", "off"] | int, tyro.conf.arg(metavar="auto|off|N")] = "auto"
    """For small objects: auto looks closer while that finds more; N detects in N x N tiles."""
    detections: str | None = None
    """In place of a detector: a file, a folder of files, or a name in a sequence's det/."""
    save_detections: Path | None = None
    """Keep the boxes for --detections: .txt, .csv, a folder; or with embeddings .npy, .parquet."""
    tracker: TrackerName = DEFAULT_TRACKER
    set: Overrides = ()
    refine: bool = False
    """Insist on hindsight, which recordings and files of detections get by default."""
    no_refine: bool = False
    """Track online, as cameras always are: no frame's tracks depend on a later frame."""
    camera_motion: CameraMotionMode = "auto"
    """auto reads a sequence's warps.txt if it has one, and otherwise estimates from the frames."""
    fps: float | None = None
    """Frames a second, in place of the source's own times."""
    reconnect: float = math.inf
    """Seconds for which a camera that drops is tried again."""
    trust: Path | None = None
    """A PEM file of certificates to trust beside the system's, such as a camera's own."""
    events: Path | None = None
    """A .csv file, or a folder, for the events at each --line and --zone."""


def main(argv: list[str], prog: str) -> None:
    options = parse(Options, argv, prog)
    keywords = dataclasses.asdict(options)
    keywords["set"] = flatten(options.set)
    if options.refine and options.no_refine:
        raise InputError("give --refine or --no-refine, not both")
    keywords["refine"] = False if keywords.pop("no_refine") else options.refine or "auto"
    sources = keywords.pop("sources")
    others = dataclasses.fields(PlaceOptions) + dataclasses.fields(FolderOptions)
    for name in ("events", *(field.name for field in others)):
        del keywords[name]
    if (options.events or options.ground) and not options.places:
        raise InputError("--events and --ground need a --line or a --zone")
    if wants_queue(sources, options, keywords, bool(options.places)):
        return _track_and_count_queue(options, keywords)
    counter = LiveCounter(
        options.places, options.events, point_size=options.point_size, **options.counting
    )
    run = Pipeline(**keywords, sinks=[counter] if options.places else []).run(*sources)
    if opencv := sys.modules.get("cv2"):  # Its threads spin, which costs more than they save.
        opencv.setNumThreads(1)
    try:
        track_with_progress(run)
    finally:
        for source, counts in counter.counts.items():
            print(printable(f"Counts in {source.name}"))
            print_counts(counts)
    return None


def _track_and_count_queue(options: Options, keywords: dict[str, Any]) -> None:
    """Lines and zones are counted afterwards, from the files, as `cuetrack count` would."""
    events = options.events and paths_for(["events"], options.events, (".csv",))[0]
    places = {
        field.name: getattr(options, field.name) for field in dataclasses.fields(PlaceOptions)
    }
    counting = count.Options(tracks=(options.out,), out=events, site=options.site, **places)
    if options.places:
        _ = counting.plan  # so that a mistake shows before any work
    paths, failure = track_folder(options.sources, options, keywords)
    if options.places and paths:
        count.run(dataclasses.replace(counting, tracks=tuple(paths)))
    if failure:
        raise failure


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
        if one.detected is not None:
            tiled = f", {one.tiled:,} of them in tiles" if one.tiled else ""
            print(f"  {one.detected:,} of {_count(one.frames, 'frame')} detected{tiled}")
        if one.paths and not one.finished:
            print("  Not tracked to its end, so no file was replaced.")
    if frames := sum(one.frames for one in summaries):
        devices = "".join(f"; {role} on {device}" for role, device in run.devices.items())
        print(f"{frames / seconds:.1f} frames/s in {seconds:.1f} s, compiling included{devices}")
    if run.stopped:
        print("Stopped early; the files hold everything so far." if summaries else "Stopped.")


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
