"""From video to tracks: time and accuracy at the command's defaults.

python -m benchmarks.video --released ../654051a                   # all parts
python -m benchmarks.video --parts command --videos PETS09-S2L1 --starts 1
python -m benchmarks.video --released ../654051a --osnet           # the same with appearance

Times are those of whole commands with a warm cache of compiled programs, so run it on a quiet
machine. The parts that need a checkout or Ultralytics leave out what is not there.
"""

import dataclasses
import importlib.util
import itertools
import logging
import os
import statistics
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, get_args

import cv2
import numpy as np
import tyro

from benchmarks.counting import grid_totals
from benchmarks.video_runs import Clip, Command, Contender, Ultralytics
from cuetrack_jax.analysis.recording import without_ignored
from cuetrack_jax.cli.compile_cache import using_compile_cache
from cuetrack_jax.evaluation.protocol import Case
from cuetrack_jax.evaluation.scoring import COMBINED, score
from cuetrack_jax.io.pictures import Picture, PictureReader, Pictures
from cuetrack_jax.io.sequences import SequenceFolder, open_sequence
from cuetrack_jax.io.splits import find_sequences
from cuetrack_jax.io.video import open_video
from cuetrack_jax.io.video_writer import writing_video
from cuetrack_jax.pipeline import Pipeline, Source
from cuetrack_jax.table import Table

Part = Literal["command", "ultralytics", "replay", "counts", "still", "tiles"]

_CHECKOUT = Path(__file__).resolve().parents[1]
_WALKERS = {
    "PETS09-S2L1": "MOT15/train/PETS09-S2L1",
    "TUD-Campus": "MOT15/train/TUD-Campus",
    "TUD-Stadtmitte": "MOT15/train/TUD-Stadtmitte",
    "MOT17-09": "MOT17/train/MOT17-09-FRCNN",
    "MOT17-11": "MOT17/train/MOT17-11-FRCNN",
}
_VIDEOS = {**_WALKERS, "DETRAC": "DETRAC/MVI_39031"}
_REPLAYS = ("field/cars", "field/sports", "field/bees", "field/fish", "DanceTrack/val")
_REPLAY_WIDTH = 480  # pixels of the pictures that stand in for a replayed set's video
_STILL_FRAMES, _STILL_NOISE = 1200, 4.0  # and the noise's deviation in grey levels


@dataclasses.dataclass(frozen=True)
class Options:
    parts: tuple[Part, ...] = get_args(Part)
    data: Path = Path(os.getenv("CUETRACK_DATA") or _CHECKOUT.parent / "shared" / "data")
    """Holds MOT15/, MOT17/, DETRAC/, DanceTrack/, field/ and weights/."""
    released: Path | None = None
    """A checkout of 654051a, to run side by side."""
    ultralytics: Path | None = None
    """A Python that has Ultralytics, if this one does not."""
    videos: tuple[str, ...] = tuple(_VIDEOS)
    sets: tuple[str, ...] = _REPLAYS
    starts: int = 3
    """HOTA and counts are averaged over this many starting frames: 1, 2, 3 and so on."""
    osnet: bool = False
    """Track with appearance."""

    def command(self, detector: str, checkout: Path = _CHECKOUT, **options: object) -> Command:
        weights = self.data.resolve() / "weights"
        reid = weights / "osnet_x0_25_msmt17.pth" if self.osnet else "off"
        return Command(checkout, {"detector": weights / detector, "reid": reid, **options})

    def clips(self, names: Iterable[str]) -> Iterator[Clip]:
        for name in (name for name in names if name in self.videos):
            sequence = open_sequence(self.data.resolve() / _VIDEOS[name])
            classes = ("person",) if name in _WALKERS else ("car", "bus", "truck")
            yield Clip(name, next(sequence.folder.glob("video.*")), classes, sequence)


def compare_commands(options: Options) -> None:
    """YOLOX-nano against the released command."""
    contenders: dict[str, Contender] = {"now": options.command("yolox_nano.onnx")}
    if options.released:
        contenders["released"] = options.command("yolox_nano.onnx", options.released)
    _compare(contenders, list(options.clips(_VIDEOS)), options.starts)


def compare_with_ultralytics(options: Options) -> None:
    """Both with yolo11n_int8.onnx. Ultralytics runs at its defaults."""
    ours = options.command("yolo11n_int8.onnx")
    contenders: dict[str, Contender] = {"now": ours}
    if options.ultralytics or importlib.util.find_spec("ultralytics"):
        python = options.ultralytics or Path(sys.executable)
        contenders["Ultralytics"] = Ultralytics(python, ours.options["detector"])
    _compare(contenders, list(options.clips(_WALKERS)), options.starts)


def _compare(contenders: dict[str, Contender], clips: list[Clip], starts: int) -> None:
    _heading("Video", "Tracker", "Detected", "CPU s", "Frames/s", "HOTA", "By starting frame")
    walkers: dict[str, list[float]] = {name: [] for name in contenders}
    for clip in clips:
        runs = []
        for name, contender in contenders.items():
            contender.warm_up(clip)
            runs.append(run := contender.run(clip))
            later = (contender.from_frame(clip, first) for first in range(2, starts + 1))
            scores = [
                _hota([Case(clip.truth.between(first), tracks)])
                for first, tracks in enumerate([run.tracks, *later], start=1)
            ]
            walkers[name] += [statistics.fmean(scores)] * (clip.name in _WALKERS)
            figures = (run.processor_seconds, run.rate, statistics.fmean(scores))
            _row(clip.name, name, f"{run.detected:.0%}", *figures, " ".join(map(_cell, scores)))
        for other in runs[1:]:
            time, rate = (
                runs[0].processor_seconds / other.processor_seconds,
                runs[0].rate / other.rate,
            )
            _row(clip.name, "ratio", "", f"{time:.2f}", f"{rate:.2f}", "", "")
    for name, scores in walkers.items():
        if scores:
            _row(f"Mean of {len(scores)} with people", name, "", "", "", np.mean(scores), "")


def compare_replays(options: Options) -> None:
    """Sets without video, with their detections as the detector. Their true boxes are drawn as the
    pictures, so that stillness and intruders are judged as in a video."""
    _heading("Set", "Detected", "HOTA", "Every frame", "Lost")
    for name in options.sets:
        sequences = find_sequences(options.data / name, "train")
        means = {}
        for stride in ("auto", 1):
            results = []
            for first in range(1, options.starts + 1):
                cases, shares = zip(
                    *(_replay(one, stride, first) for one in sequences), strict=True
                )
                results.append((_hota(cases), statistics.fmean(shares)))
            means[stride] = np.mean(results, axis=0)
        (auto, detected), (every, _) = means.values()
        _row(name, f"{detected:.0%}", auto, every, every - auto)


def _replay(
    sequence: SequenceFolder, stride: Literal["auto"] | int, first: int
) -> tuple[Case, float]:
    """The result from frame `first` on, and the share of the frames that was detected."""
    assert sequence.frame_size
    scale, numbers = _REPLAY_WIDTH / sequence.frame_size[0], np.arange(1, sequence.frames + 1)
    height = round(scale * sequence.frame_size[1])
    (file,) = (sequence.folder / "det").glob("*.txt")
    found, truth = sequence.detections(file.stem).by_frame(numbers), sequence.ground_truth()
    drawn = truth[truth.scored].by_frame(numbers)
    colours = np.random.default_rng(0).integers(0, 256, (64, 3)).tolist()

    def read() -> Pictures:
        for index in range(first - 1, sequence.frames):
            image = np.zeros((height, _REPLAY_WIDTH, 3), np.uint8)
            for track, box in zip(
                drawn[index].ids, (scale * drawn[index].boxes).astype(int).tolist(), strict=True
            ):
                cv2.rectangle(image, box[:2], box[2:], colours[track % 64], cv2.FILLED)
            image[0, :32, 0] = (index >> np.arange(32)) & 1  # too faint to count as a change
            yield Picture(index - first + 2, (index - first + 1) / sequence.fps, image)

    def detect(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows = found[image[0, :32, 0] @ (1 << np.arange(32))]
        return scale * rows.boxes, rows.scores

    warps = sequence.warps()[first - 1 :] * [1, 1, scale] if sequence.warps_path.exists() else None
    pictures = PictureReader(sequence.name, sequence.fps, None, read)
    pipeline = Pipeline(detector=detect, stride=stride, refine=True, tiles="off", reid="off")
    run = pipeline.run(Source(sequence.name, sequence.fps, pictures, warps=warps))
    tracks, (summary,) = Table.concatenate(frame.tracks for frame in run), run.summaries
    case = Case(truth.between(first), tracks.replace(boxes=tracks.boxes / scale))
    return case, (summary.detected or 0) / summary.frames


def compare_counts(options: Options) -> None:
    """Errors at the 18 lines of `benchmarks.counting`, summed over both directions."""
    _heading("Video", "Crossings", "Errors", "Every frame")
    for clip in options.clips(["PETS09-S2L1", "MOT17-09"]):
        assert clip.sequence
        figures = []
        for first in range(1, options.starts + 1):
            right = grid_totals(without_ignored(clip.truth.between(first)), clip.sequence)
            commands = (options.command("yolox_nano.onnx", stride=one) for one in ("auto", 1))
            totals = (grid_totals(one.from_frame(clip, first), clip.sequence) for one in commands)
            figures.append([right.sum(), *(np.abs(one - right).sum() for one in totals)])
        _row(clip.name, *np.mean(figures, axis=0))


def compare_still(options: Options) -> None:
    """PETS09's first picture for 40 seconds with fresh noise, as H.264."""
    commands = {"now": options.command("yolox_nano.onnx")}
    if options.released:
        commands["released"] = options.command("yolox_nano.onnx", options.released)
    else:
        commands["every frame"] = options.command("yolox_nano.onnx", stride=1)
    (pets,) = dataclasses.replace(options, videos=("PETS09-S2L1",)).clips(_VIDEOS)
    image, noise = next(open_video(pets.video).read()).image, np.random.default_rng(0)
    shape = (*image.shape[:2], 1)
    images = (
        image + _STILL_NOISE * noise.standard_normal(shape, "f4") for _ in range(_STILL_FRAMES)
    )
    _heading("Tracker", "Detected", "Tracks", "CPU s", "Frames/s")
    with tempfile.TemporaryDirectory() as folder:
        clip = _encoded(Path(folder, "still.mp4"), (one.clip(0, 255) for one in images), 30)
        runs = []
        for name, command in commands.items():
            command.warm_up(clip)
            runs.append(run := command.run(clip))
            _row(
                name, f"{run.detected:.0%}", len({*run.tracks.ids}), run.processor_seconds, run.rate
            )
    now, other = runs
    _row(
        "times as fast",
        "",
        "",
        other.processor_seconds / now.processor_seconds,
        now.rate / other.rate,
    )


def compare_tiles(options: Options) -> None:
    """PETS09, repeated 3 x 3 in one picture, with yolo11n_int8.onnx."""
    (pets,) = dataclasses.replace(options, videos=("PETS09-S2L1",)).clips(_VIDEOS)
    reader, command = open_video(pets.video), options.command("yolo11n_int8.onnx")
    truth, size = pets.truth, next(reader.read()).size
    _heading("Copies", "Detected", "CPU s", "HOTA")
    for side in (1, 3):
        shifts = np.tile(list(itertools.product(range(side), repeat=2)) * np.array(size), 2)
        copies = Table.concatenate(
            truth.replace(boxes=truth.boxes + shift, ids=truth.ids * len(shifts) + place)
            for place, shift in enumerate(shifts)
        )
        with tempfile.TemporaryDirectory() as folder:
            images = (np.tile(one.image, (side, side, 1)) for one in reader.read())
            clip = _encoded(Path(folder, "tiled.mp4"), images, reader.fps)
            run = command.run(clip)
            later = [command.from_frame(clip, first) for first in range(2, options.starts + 1)]
        cases = [Case(copies.between(at), one) for at, one in enumerate([run.tracks, *later], 1)]
        hota = statistics.fmean(_hota([case]) for case in cases)
        _row(f"{side} x {side}", f"{run.detected:.0%}", run.processor_seconds, hota)


def _encoded(path: Path, images: Iterable[np.ndarray], fps: float) -> Clip:
    with writing_video(path, fps) as write:
        for index, image in enumerate(images):
            write(image.astype(np.uint8), index / fps)
    return Clip(path.stem, path, ("person",))


def _hota(cases: Iterable[Case]) -> float:
    """All results count as one class."""
    named = {str(at): Case(truth, own.replace(classes=-1)) for at, (truth, own) in enumerate(cases)}
    return score(named)[COMBINED]["HOTA"]


def _heading(*titles: str) -> None:
    _row(*titles)
    _row(*["---"] * len(titles))


def _row(*cells: object) -> None:
    print(f"| {' | '.join(map(_cell, cells))} |", flush=True)


def _cell(value: object) -> str:
    return f"{value:.1f}" if isinstance(value, float) else str(value)


def main(options: Options) -> None:
    parts = (compare_commands, compare_with_ultralytics, compare_replays, compare_counts)
    by_name = dict(zip(get_args(Part), (*parts, compare_still, compare_tiles), strict=True))
    logging.disable(logging.WARNING)
    for name in options.parts:
        print(f"\n{' '.join((by_name[name].__doc__ or '').split())}\n")
        by_name[name](options)


if __name__ == "__main__":
    with using_compile_cache():
        main(tyro.cli(Options))
