"""The contenders of `benchmarks.video`. Each run is a process of its own."""

import dataclasses
import json
import os
import re
import resource
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from cuetrack_jax.io.sequences import SequenceFolder
from cuetrack_jax.io.tables import read_tracks
from cuetrack_jax.table import Table

_COMMAND = "from cuetrack_jax.cli.main import main; main()"
# The command cannot start at a later frame, so this gives its defaults to the checkout's Pipeline.
_PART = """
import dataclasses, json, sys
from cuetrack_jax.cli.compile_cache import using_compile_cache
from cuetrack_jax.cli.track import Options
from cuetrack_jax.pipeline import Pipeline
from cuetrack_jax.pipeline.sources import open_source

video, first, last, options, out = sys.argv[1:]
defaults = {name: getattr(Options, name) for name in ("stride", "tiles") if hasattr(Options, name)}
defaults["refine"] = hasattr(Options, "no_refine")
source = open_source(video)
pictures = source.pictures.between(int(first), int(last) or source.pictures.length)
with using_compile_cache():
    pipeline = Pipeline(**defaults | json.loads(options), out=out)
    pipeline.run(dataclasses.replace(source, pictures=pictures)).finish()
"""
_ULTRALYTICS = """
import sys, time
import cv2
from ultralytics import YOLO

weights, video, first, out = sys.argv[1:]
model, options = YOLO(weights, task="detect"), {"classes": [0], "verbose": False}

def from_a_later_frame():
    capture = cv2.VideoCapture(video)
    for _ in range(int(first) - 1):
        capture.grab()
    while (image := capture.read()[1]) is not None:
        yield from model.track(image, persist=True, **options)

results = model.track(video, stream=True, **options) if first == "1" else from_a_later_frame()
with open(out, "w") as file:
    for number, result in enumerate(results, start=1):
        if number == 1:  # Loading and warming up are not counted against it.
            start = time.perf_counter()
        for x1, y1, x2, y2, track, score, _ in result.boxes.data.tolist() * result.boxes.is_track:
            print(number, int(track), x1, y1, x2 - x1, y2 - y1, score, sep=",", file=file)
print(f"{(number - 1) / (time.perf_counter() - start):.1f} frames/s")
"""
# Otherwise Ultralytics looks hosts up, reports usage and installs what it misses.
_OFFLINE = {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false"}


@dataclasses.dataclass(frozen=True)
class Clip:
    name: str
    video: Path
    classes: tuple[str, ...]
    sequence: SequenceFolder | None = None

    @property
    def truth(self) -> Table:
        assert self.sequence
        return self.sequence.ground_truth()


class Run(NamedTuple):
    tracks: Table
    processor_seconds: float  # of the whole process, on all its threads
    rate: float  # frames a second by the clock, without imports and loading the detector
    detected: float  # share of the frames


class Contender(Protocol):
    def warm_up(self, clip: Clip) -> None: ...

    def run(self, clip: Clip) -> Run: ...

    def from_frame(self, clip: Clip, first: int) -> Table:
        """The tracks of the clip without its earlier frames, numbered from 1."""


@dataclasses.dataclass(frozen=True)
class Command:
    """`cuetrack track` of a checkout, with these options."""

    checkout: Path
    options: Mapping[str, Any]

    def warm_up(self, clip: Clip) -> None:
        """Fills the cache of compiled programs. Hindsight's depend on the whole clip's crowd."""
        has_hindsight = (self.checkout / "cuetrack_jax/pipeline/stride.py").exists()
        self.run(clip) if has_hindsight else self._part(clip, 1, 30)

    def run(self, clip: Clip) -> Run:
        flags = [word for name, value in self.options.items() for word in (f"--{name}", value)]
        return self._python(
            _COMMAND, "track", clip.video, "--classes", *clip.classes, *flags, "--out"
        )

    def from_frame(self, clip: Clip, first: int) -> Table:
        return self._part(clip, first, 0)

    def _part(self, clip: Clip, first: int, last: int) -> Table:
        options = json.dumps({**self.options, "classes": clip.classes}, default=str)
        return self._python(_PART, clip.video, first, last, options).tracks

    def _python(self, *words: object) -> Run:
        folder = self.checkout.resolve()
        return _measure([sys.executable, "-c", *words], {"PYTHONPATH": str(folder)})


@dataclasses.dataclass(frozen=True)
class Ultralytics:
    python: Path
    weights: Path

    def warm_up(self, clip: Clip) -> None:
        """It keeps nothing from one run to the next."""

    def run(self, clip: Clip, first: int = 1) -> Run:
        words = [self.python.absolute(), "-c", _ULTRALYTICS, self.weights, clip.video, first]
        return _measure(words, _OFFLINE)

    def from_frame(self, clip: Clip, first: int) -> Table:
        return self.run(clip, first).tracks


def _measure(words: list[object], environment: Mapping[str, str]) -> Run:
    """Runs a program whose last argument, which is added here, is its file of tracks."""
    with tempfile.TemporaryDirectory() as folder:
        out, before = Path(folder, "tracks.txt"), _children_seconds()
        line, variables = [*map(str, words), str(out)], {**os.environ, **environment}
        done = subprocess.run(line, cwd=folder, env=variables, capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr)
        seconds, tracks = _children_seconds() - before, read_tracks(out)
    rate = re.search(r"([\d.]+) frames/s", done.stdout)
    counts = re.search(r"(\d+) of (\d+) frames detected", done.stdout.replace(",", ""))
    detected = int(counts[1]) / int(counts[2]) if counts else 1.0
    return Run(tracks, seconds, float(rate[1]) if rate else float("nan"), detected)


def _children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
