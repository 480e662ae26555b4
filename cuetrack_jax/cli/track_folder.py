"""`cuetrack track FOLDER`: many videos as a queue that can be stopped and run again."""

import contextlib
import dataclasses
import logging
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import tyro
from rich import progress
from rich.console import Console

from cuetrack_jax.archive.cameras import ClockOptions, sort_into_cameras
from cuetrack_jax.archive.detecting import Settings
from cuetrack_jax.archive.outputs import gone_videos, lay_out
from cuetrack_jax.archive.queue import Failed, Queue, Written
from cuetrack_jax.archive.store import key_of
from cuetrack_jax.archive.videos import find_videos, in_order, is_folder_of_videos, is_video
from cuetrack_jax.archive.workers import open_workers
from cuetrack_jax.cli.compile_cache import using_compile_cache
from cuetrack_jax.cli.notes import showing_notes, with_flags
from cuetrack_jax.errors import InputError, printable
from cuetrack_jax.io.clock import DateOrder, clock_in_name, parse_start
from cuetrack_jax.io.files import prepare_outputs
from cuetrack_jax.io.site import read_site
from cuetrack_jax.io.tables import is_table

logger = logging.getLogger(__name__)

_MOST_TOGETHER = 4  # videos that are named one by one and run side by side; more form a queue
_NOT_IN_A_QUEUE = ("video", "blur", "save_detections", "detections")
_PIPELINE_KEYWORDS = (
    *("detector", "classes", "input_size", "reid", "stride", "tiles"),
    *("tracker", "set", "refine", "camera_motion", "fps"),
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class FolderOptions:
    join: bool = False
    """A folder's videos without a clock follow each other, by name, as one recording."""
    start: Annotated[str | None, tyro.conf.arg(metavar="TIME")] = None
    """The clock at each camera's first frame, such as 2026-10-25T08:00. Its videos follow on."""
    time_zone: str | None = None
    """The zone of the cameras' clocks, such as Europe/Berlin."""
    date_order: DateOrder | None = None
    """How to read a date such as 03-04-2026 in a video's name."""
    site: Path | None = None
    """A TOML file with each camera's time zone, classes and regions to ignore."""
    format: Literal["csv", "txt", "jsonl", "parquet", "xml"] | None = None
    """Of the files in an --out folder. Default: csv for a folder of videos, and otherwise txt."""
    workers: int = 1
    """Processes that share the videos, and this machine's cores."""
    cluster: Annotated[str | None, tyro.conf.arg(metavar="ADDRESS")] = None
    """A Dask scheduler whose workers share the videos, such as tcp://head:8786."""


def wants_queue(
    sources: Sequence[str], options: FolderOptions, keywords: Mapping[str, Any], counts: bool
) -> bool:
    """Folders of videos form a queue, and so do videos that are many or have clocks in their names.

    `counts` says whether lines or zones were given.
    """
    paths = [Path(source) for source in sources if "://" not in source]
    fields = dataclasses.fields(FolderOptions)
    asked = [field.name for field in fields if getattr(options, field.name) != field.default]
    others = [name for name in _NOT_IN_A_QUEUE if keywords[name]]
    has_folder = any(map(is_folder_of_videos, paths))
    if not (asked or has_folder):
        are_videos = len(paths) == len(sources) > 1 and all(map(is_video, paths))
        is_many = len(paths) > _MOST_TOGETHER or any(clock_in_name(path.stem) for path in paths)
        return are_videos and is_many and not (others or counts)
    cause = f"`{asked[0]}`" if asked else "a folder of videos"
    if others:
        raise InputError(f"`{others[0]}` does not go with {cause}; name the videos that need it")
    for source, path in zip(sources, map(Path, sources), strict=True):
        is_live = "://" in source or (source.isdecimal() and not path.exists())
        if is_live or (not is_folder_of_videos(path) and (path.is_dir() or is_table(path))):
            what = "a camera or stream" if is_live else source
            raise InputError(
                f"{what}: is neither a video file nor a folder of them, as {cause} needs"
            )
    return True


def track_folder(
    sources: Sequence[str], options: FolderOptions, keywords: Mapping[str, Any]
) -> tuple[list[Path], InputError | None]:
    """The files of tracks, and an error to end with if some videos have failed."""
    settings = Settings({name: keywords[name] for name in keywords if name in _PIPELINE_KEYWORDS})
    start = parse_start(options.start) if options.start else None
    clocks = ClockOptions(start, options.join, options.time_zone, options.date_order)
    site = read_site(options.site) if options.site else None
    videos, errors = find_videos([Path(source) for source in sources])
    suffix, out = options.format and f".{options.format}", keywords["out"]
    settings_key = key_of(settings.detector_key, options.start, options.join)
    if gone := gone_videos(out.absolute(), videos, settings_key):
        message = "keeping the tracks of deleted videos: %s%s; delete their tracks to drop them"
        logger.warning(message, gone[0].name, f" and {len(gone) - 1:,} more" * (len(gone) > 1))
        videos = in_order([*videos, *gone])
    cameras = sort_into_cameras(videos, clocks, site)
    layout = lay_out(cameras, out.absolute(), suffix, options.join or bool(start))
    prepare_outputs(dict.fromkeys(layout.paths.values()), [video.path for video in videos])
    tally, began = _Tally(out), time.perf_counter()
    for error in errors:
        tally.add(Failed(str(error), str(error)))
    _use_one_opencv_thread()
    with open_workers(options.workers, options.cluster, _set_up_worker) as workers, _bar() as bar:
        task = bar.add_task(f"0/{len(videos):,} videos", total=sum(video.size for video in videos))
        queue = Queue(
            cameras,
            settings,
            layout,
            workers,
            settings_key,
            lambda done: bar.update(task, completed=done),
        )
        try:
            for result in queue:
                tally.add(result)
                bar.update(task, description=f"{len(tally.ended):,}/{len(videos):,} videos")
        except KeyboardInterrupt:
            with contextlib.suppress(OSError):  # The terminal may have closed.
                print("Stopped. Run the same command again to go on.")
            raise
    seconds, files = time.perf_counter() - began, len(tally.paths)
    old = f", {tally.old:,} of them from an earlier run" * bool(tally.old)
    speed = f"{queue.detected:,} frames in {seconds:.1f} s, {queue.detected / seconds:.1f} a second"
    print(f"{files:,} file{'s' * (files != 1)} of tracks{old}; read {speed}")
    which = f"{len(tally.failed):,} of the {len(videos):,} videos"
    failure = f"{which if len(videos) > 1 else 'the video'} had a fault; see above"
    return tally.paths, InputError(failure) if tally.failed else None


class _Tally:
    """Prints each new result as it comes."""

    def __init__(self, out: Path) -> None:
        self._here = Path() if out.is_absolute() else Path.cwd()
        self.paths: list[Path] = []
        self.ended: set[str] = set()
        self.failed: set[str] = set()
        self.old = 0

    def add(self, result: Written | Failed) -> None:
        if isinstance(result, Failed):
            self.failed.add(result.video)
            self.ended.add(result.video)
            print(f"error: {printable(with_flags(result.message))}", file=sys.stderr, flush=True)
            return
        self.paths.append(result.path)
        self.ended.update(result.videos)
        self.old += not result.is_new
        if result.is_new:
            name = result.videos[0] + f" and {len(result.videos) - 1:,} more" * (
                len(result.videos) > 1
            )
            tracks = f"{result.tracks:,} track{'s' * (result.tracks != 1)}"
            joined = ", joined to the one before" * result.continues
            path = result.path.relative_to(self._here) if self._here.parts else result.path
            print(
                printable(f"{name}: {result.frames:,} frames, {tracks}{joined} -> {path}"),
                flush=True,
            )


def _bar() -> progress.Progress:
    """It goes by the videos' bytes, which are known without opening any."""
    console = Console(stderr=True)
    return progress.Progress(
        progress.TextColumn("{task.description}"),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        console=console,
        transient=True,
        refresh_per_second=4,
        speed_estimate_period=300,
        redirect_stdout=sys.stdout.isatty(),
        disable=not console.is_terminal,
    )


def _set_up_worker() -> contextlib.ExitStack:
    """What every command does first. It holds for as long as the result is kept."""
    stack = contextlib.ExitStack()
    stack.enter_context(showing_notes())
    stack.enter_context(using_compile_cache())
    _use_one_opencv_thread()
    return stack


def _use_one_opencv_thread() -> None:
    """Its threads spin, which costs more than they save."""
    import cv2

    cv2.setNumThreads(1)
