"""`cuetrack track FOLDER`: first result, memory, many clips, workers, and a video in pieces.

python -m benchmarks.folders                                  # all parts
python -m benchmarks.folders --parts queue --clips 20 200

Each figure is of a whole command at its defaults, but without appearance, and with a warm cache
of compiled programs. Run it on a quiet Linux machine.
"""

import contextlib
import csv
import dataclasses
import itertools
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import Literal, NamedTuple, get_args

import av
import psutil
import tyro

from cuetrack_jax.io.video import open_video

Part = Literal["queue", "workers", "pieces"]

_COMMAND = [sys.executable, "-c", "from cuetrack_jax.cli.main import main; main()"]
_STREET = "MOT17/train/MOT17-09-FRCNN/video.mp4"  # 1920 x 1080 at 30 frames a second
_CAMPUS = "MOT15/train/PETS09-S2L1/video.avi"
_LINES = [f"x{x}={x},576,{x},0" for x in (192, 384, 576)] + [
    f"y{y}=0,{y},768,{y}" for y in (250, 350)
]


@dataclasses.dataclass(frozen=True)
class Options:
    data: Path = Path(os.environ.get("CUETRACK_DATA", "data"))
    """The folder with MOT17/, MOT15/ and weights/."""
    parts: tuple[Part, ...] = get_args(Part)
    clips: tuple[int, ...] = (200, 2000)
    """The numbers of 1080p clips in the queue."""
    frames: int = 10
    """In each of them."""
    videos: int = 12
    """Copies of a whole 1080p video for the workers."""


class Run(NamedTuple):
    seconds: float
    first_result: float  # seconds
    memory: int  # the most bytes that its processes held together
    threads: int


def track(options: Options, folder: Path, *more: str, cores: Sequence[int] = ()) -> Run:
    """Into a new folder beside `folder`, with the suffix .out."""
    out = folder.with_suffix(".out")
    shutil.rmtree(out, ignore_errors=True)
    out.mkdir()
    detector = ["--detector", str(options.data / "weights/yolox_nano.onnx"), "--reid", "off"]
    pinned = ["taskset", "-c", ",".join(map(str, cores))] if cores else []
    line = [*pinned, *_COMMAND, "track", str(folder), "--out", str(out), *detector, *more]
    start, first, memory, threads = time.perf_counter(), None, 0, 0
    with psutil.Popen(line, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess):
                family = [process, *process.children()]
                memory = max(memory, sum(one.memory_info().rss for one in family))
                threads = max(threads, sum(one.num_threads() for one in family))
            if first is None and any(out.glob("*.observed.json")):
                first = time.perf_counter() - start
            time.sleep(0.2)
    if process.returncode:
        raise SystemExit(process.returncode)
    seconds = time.perf_counter() - start
    return Run(seconds, first or seconds, memory, threads)


def cut(video: Path, path: Path, first: int, stop: int, **encoding: str) -> Path:
    path.parent.mkdir(exist_ok=True)
    with av.open(video) as source, av.open(path, "w") as target:
        given = source.streams.video[0]
        rate = given.guessed_rate
        assert rate
        stream = target.add_stream("libx264", rate, encoding)
        stream.width, stream.height = given.width, given.height
        for number, frame in enumerate(itertools.islice(source.decode(given), first, stop)):
            frame.pts, frame.time_base = number, 1 / rate
            target.mux(stream.encode(frame))
        target.mux(stream.encode())
    return path


def copies(video: Path, folder: Path, count: int) -> Path:
    folder.mkdir()
    for number in range(count):
        os.link(video, folder / f"clip-{number}.mp4")
    return folder


def queue(options: Options, scratch: Path) -> None:
    clip = cut(options.data / _STREET, scratch / "clip.mp4", 0, options.frames)
    track(options, copies(clip, scratch / "warm", 1))
    print(f"Clips of {options.frames} frames of 1080p")
    print("| Clips | First result | All | Times the first row | Memory | Threads |")
    runs = [track(options, copies(clip, scratch / str(count), count)) for count in options.clips]
    for count, run in zip(options.clips, runs, strict=True):
        times = (
            f"{run.first_result:.1f} s | {run.seconds:.0f} s | {run.seconds / runs[0].seconds:.1f}"
        )
        print(f"| {count:,} | {times} | {run.memory / 1e9:.2f} GB | {run.threads} |")


def workers(options: Options, scratch: Path) -> None:
    video = Path(shutil.copy(options.data / _STREET, scratch / "street.mp4"))
    reader, cores = open_video(video), sorted(os.sched_getaffinity(0))[:2]
    alone, folder = (
        copies(video, scratch / "alone", 1),
        copies(video, scratch / "all", options.videos),
    )
    track(options, alone)
    first = track(options, alone, cores=cores[:1])
    one = track(options, folder, cores=cores[:1])
    two = track(options, folder, "--workers", "2", cores=cores)
    print(f"{options.videos} videos of {reader.length} frames of 1080p")
    print(f"One worker on one core: {one.seconds:.1f} s, {one.memory / 1e9:.2f} GB")
    print(f"Two on two: {two.seconds:.1f} s, {two.memory / 1e9:.2f} GB")
    print(f"Two are {one.seconds / two.seconds:.2f} times as fast")
    footage = (options.videos - 1) * (reader.length or 0) / reader.fps
    cost = (one.seconds - first.seconds) / footage
    print(f"A second of video costs {cost:.2f} core-seconds, without starting up")
    print(f"A thousand camera-days cost {cost * 24_000:,.0f} core-hours")
    files = [path for path in folder.with_suffix(".out").rglob("*") if path.is_file()]
    for name, is_store in (("store", True), ("tracks", False)):
        size = sum(path.stat().st_size for path in files if (".cuetrack" in path.parts) == is_store)
        day = size / options.videos / (reader.length or 1) * reader.fps * 86_400
        print(f"A camera-day's {name}: {day / 1e9:.2f} GB")


def pieces(options: Options, scratch: Path) -> None:
    """The pieces are cut without loss, so the detector is given the pictures of the whole."""
    video, start = options.data / _CAMPUS, datetime(2026, 5, 4, 8)
    reader, totals = open_video(video), {}
    for count in (1, 4):
        edges = [(reader.length or 0) * at // count for at in range(count + 1)]
        folder = scratch / f"in-{count}"
        for first, stop in itertools.pairwise(edges):
            name = f"{start + timedelta(seconds=first / reader.fps):%Y%m%d_%H%M%S}.mp4"
            cut(video, folder / name, first, stop, qp="0", preset="ultrafast")
        events = scratch / "events.csv"
        track(options, folder, "--classes", "person", "--events", str(events), "--line", *_LINES)
        found = [f"{row['place']} {row['event']}" for row in _rows(events)]
        ids = {
            row["id"] for path in folder.with_suffix(".out").glob("*.csv") for row in _rows(path)
        }
        totals[count] = {name: found.count(name) for name in sorted(set(found))}
        print(f"PETS09-S2L1 in {count}: {len(ids)} tracks, {totals[count]}")
    print("The counts are", "the same" if totals[1] == totals[4] else "NOT the same")


def _rows(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def main(options: Options) -> None:
    for part in options.parts:
        with tempfile.TemporaryDirectory() as scratch:
            {"queue": queue, "workers": workers, "pieces": pieces}[part](options, Path(scratch))


if __name__ == "__main__":
    main(tyro.cli(Options))
