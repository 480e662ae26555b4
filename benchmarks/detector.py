"""YOLOX-nano against ONNX Runtime, and where the video pipeline's time goes.

python benchmarks/detector.py --weights yolox_nano.onnx --video street.mp4
"""

import contextlib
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
from cuetrack_jax.io.video import open_video
from cuetrack_jax.models.inference import compile_with_weights
from cuetrack_jax.models.yolox.weights import load_yolox
from cuetrack_jax.pipeline.feeds import Feed
from cuetrack_jax.pipeline.observing import Observation, observe
from cuetrack_jax.pipeline.outputs import Outputs, writing_outputs
from cuetrack_jax.pipeline.sources import open_source
from cuetrack_jax.pipeline.tracking import SourceTracker

_ROUNDS, _CALLS = 5, 20
_SETTLING_SECONDS = 0.2  # ONNX Runtime's threads spin for a while after a call


def main(weights: Path, video: Path, frames: int = 150, input_size: str | None = None) -> None:
    """Times the network at 416x416, then the pipeline on the video's first frames."""
    print(f"JAX on {jax.local_devices()[0].device_kind}, ONNX Runtime on the CPU")
    image = next(open_video(video).read()).image
    compare_networks(weights, image)
    detector = load_detector(weights, classes=["person"], input_size=parse_size(input_size))
    with tempfile.TemporaryDirectory() as scratch:
        tracks_only = Outputs(Path(scratch, "tracks.txt"))
        annotated = tracks_only._replace(video=Path(scratch, "tracks.mp4"))
        pipeline_rate(video, detector, annotated, frames=2)  # compiles
        print(f"\nPipeline on {image.shape[1]}x{image.shape[0]} video, frames a second:")
        for name, outputs in (("tracks only", tracks_only), ("with --video", annotated)):
            print(f"  {name:<22}{pipeline_rate(video, detector, outputs, frames):7.1f}")
        seconds = seconds_by_part(video, detector, annotated, frames)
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


def pipeline_rate(video: Path, detector: Detector, outputs: Outputs, frames: int) -> float:
    source = open_source(str(video))
    track = SourceTracker(ct.cuetrack(), source.fps)
    start = time.perf_counter()
    with writing_outputs(outputs, source.fps, (), label_classes=False) as write:
        for observation in itertools.islice(observe([Feed(source)], detector), frames):
            write(observation, track(observation))
    return track.frames / (time.perf_counter() - start)


def seconds_by_part(
    video: Path, detector: Detector, outputs: Outputs, frames: int
) -> dict[str, float]:
    """Each part runs over all frames alone, since codecs' threads would hide their own time."""
    feed, seconds = Feed(open_source(str(video))), {}
    track = SourceTracker(ct.cuetrack(), feed.source.fps)

    @contextlib.contextmanager
    def timed(name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        seconds[name] = time.perf_counter() - start

    with timed("decoding"):
        decoded = list(itertools.islice(feed.frames.read(), frames))
    with timed("camera motion"):
        warps = [feed.warp_of(frame) for frame in decoded]
    with timed("detector"):
        found = [detector([frame.image])[0] for frame in decoded]
    observations = [Observation(feed, *parts) for parts in zip(decoded, warps, found, strict=True)]
    with timed("tracker"):
        tracks = [track(observation) for observation in observations]
    writing = writing_outputs(outputs, feed.source.fps, (), label_classes=False)
    with timed("drawing and encoding"), writing as write:
        for observation, rows in zip(observations, tracks, strict=True):
            write(observation, rows)
    return {name: spent / len(decoded) for name, spent in seconds.items()}


if __name__ == "__main__":
    tyro.cli(main)
