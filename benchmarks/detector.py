"""YOLOX-nano against ONNX Runtime, and where the video pipeline's time goes.

python benchmarks/detector.py --weights yolox_nano.onnx --video street.mp4
"""

import contextlib
import dataclasses
import itertools
import statistics
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path

import jax
import numpy as np
import onnxruntime
import tyro

import cuetrack_jax as ct
from cuetrack_jax.detectors import Detector, load_detector, parse_size
from cuetrack_jax.detectors.letterbox import letterbox
from cuetrack_jax.io.tracker_config import DEFAULT_TRACKER, load_tracker
from cuetrack_jax.io.video import open_video
from cuetrack_jax.models.inference import compile_with_weights
from cuetrack_jax.models.yolox.weights import load_yolox
from cuetrack_jax.pipeline import Pipeline, Source
from cuetrack_jax.pipeline.appearance import Appearance
from cuetrack_jax.pipeline.continuity import Continuity
from cuetrack_jax.pipeline.stride import Observation
from cuetrack_jax.pipeline.tracking import SourceTracker
from cuetrack_jax.pipeline.writers import video_sink

_ROUNDS, _CALLS = 5, 20
_SETTLING_SECONDS = 0.2  # ONNX Runtime's threads spin for a while after a call


def main(
    weights: Path,
    video: Path,
    frames: int = 150,
    input_size: str | None = None,
    reid: str = "osnet",
) -> None:
    """Times the network at 416x416, then the pipeline on the video's first frames."""
    print(f"JAX on {jax.local_devices()[0].device_kind}, ONNX Runtime on the CPU")
    image = next(open_video(video).read()).image
    compare_networks(weights, image)
    detector = load_detector(weights, classes=["person"], input_size=parse_size(input_size))
    with tempfile.TemporaryDirectory() as scratch:
        plain = Pipeline(detector=detector, reid="off", out=Path(scratch, "tracks.txt"))
        pipelines = {
            "tracks only": plain,
            "with --video": dataclasses.replace(plain, video=Path(scratch, "tracks.mp4")),
            "with --reid": dataclasses.replace(plain, reid=reid),
        }
        print(f"\nPipeline on {image.shape[1]}x{image.shape[0]} video, frames a second:")
        for name, pipeline in pipelines.items():
            pipeline_rate(pipeline, video, frames)  # compiles
            print(f"  {name:<22}{pipeline_rate(pipeline, video, frames):7.1f}")
        seconds = seconds_by_part(video, detector, Path(scratch, "tracks.mp4"), frames)
    print("\nEach part in turn, ms a frame and share:")
    for name, spent in seconds.items():
        print(f"  {name:<22}{1000 * spent:7.2f}{spent / sum(seconds.values()):6.0%}")


def compare_networks(weights: Path, image: np.ndarray) -> None:
    pixels = letterbox(jax.device_put(image[None, ..., ::-1]), (416, 416))
    network = compile_with_weights(load_yolox(weights), lambda model, images: model(images))
    session = onnxruntime.InferenceSession(weights, providers=["CPUExecutionProvider"])
    feed = {session.get_inputs()[0].name: np.ascontiguousarray(pixels.transpose(0, 3, 1, 2))}
    calls: list[Callable[[], np.ndarray]] = [
        lambda: np.asarray(network(pixels)),
        lambda: session.run(None, feed)[0],
    ]
    difference = np.abs(calls[0]() - calls[1]()).max()
    rounds = [[_median_milliseconds(call) for call in calls] for _ in range(_ROUNDS)]
    ours, theirs = np.median(rounds, axis=0)
    print(
        f"Network at 416x416: {ours:.2f} ms, ONNX Runtime {theirs:.2f} ms, "
        f"ratio {ours / theirs:.2f}; outputs differ by {difference:.1e}"
    )


def _median_milliseconds(call: Callable[[], object]) -> float:
    time.sleep(_SETTLING_SECONDS)
    return 1000 * statistics.median(timeit.repeat(call, number=1, repeat=_CALLS))


def pipeline_rate(pipeline: Pipeline, video: Path, frames: int) -> float:
    start = time.perf_counter()
    with pipeline.run(video) as run:
        count = sum(1 for _ in itertools.islice(run, frames))
    return count / (time.perf_counter() - start)


def seconds_by_part(video: Path, detector: Detector, out: Path, frames: int) -> dict[str, float]:
    """Each part runs over all frames alone, since codecs' threads would hide their own time."""
    reader, tracker, seconds = open_video(video), load_tracker(DEFAULT_TRACKER), {}
    source, follow = Source(reader.name, reader.fps, reader), Continuity(estimates_motion=True)
    track = SourceTracker(source, tracker, Appearance("off", tracker))

    @contextlib.contextmanager
    def timed(name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        seconds[name] = time.perf_counter() - start

    with timed("decoding"):
        decoded = list(itertools.islice(reader.read(), frames))
    with timed("camera motion, cuts"):
        changes = [follow(picture) for picture in decoded]
    with timed("detector"):
        found = [detector([picture.image])[0] for picture in decoded]
    tables = [ct.Table(one.boxes, scores=one.scores, classes=one.classes) for one in found]
    with timed("tracker"):
        steps = zip(decoded, changes, tables, strict=True)
        tracked = [track(Observation(picture, *change, table)) for picture, change, table in steps]
    with timed("drawing and encoding"), video_sink(out, source) as write:
        for frame in tracked:
            write(frame)
    return {name: spent / len(decoded) for name, spent in seconds.items()}


if __name__ == "__main__":
    tyro.cli(main)
