"""RGTrack's training speed and memory, its inference speed, and a trained run's tracking.

python benchmarks/training.py step --config configs/rgtrack_cpu.toml --init yolov5n.pt --data DIR
python benchmarks/training.py inference --config configs/rgtrack_cpu.toml --init yolov5n.pt
python benchmarks/training.py tracking --run RUN --data DIR ...
"""

import resource
import time
import timeit
from functools import partial
from pathlib import Path

import jax
import numpy as np
import tyro
from flax import nnx

from cuetrack_jax.detectors.rgtrack import RGTrackDetector
from cuetrack_jax.evaluation.report import print_scores
from cuetrack_jax.io.splits import find_sequences
from cuetrack_jax.models.rgtrack.network import RGTrackNetwork
from cuetrack_jax.models.rgtrack.yolov5_weights import import_yolov5
from cuetrack_jax.synthetic.render import render_frame
from cuetrack_jax.synthetic.scene import generate_scene
from cuetrack_jax.training.devices import Devices, keep_freed_memory
from cuetrack_jax.training.loading import Prefetcher
from cuetrack_jax.training.rgtrack.data import load_dataset
from cuetrack_jax.training.rgtrack.recipe import RGTrackRecipe
from cuetrack_jax.training.rgtrack.task import RGTrackTask
from cuetrack_jax.training.rgtrack.tracking_scores import tracking_scores
from cuetrack_jax.training.step import Stepper

_ROUNDS, _CALLS = 7, 10


def step(config: Path, data: tuple[Path, ...], init: Path | None = None, steps: int = 40) -> None:
    """Times the recipe's steps once every size has compiled."""
    keep_freed_memory()
    recipe = RGTrackRecipe.read(config)
    task = RGTrackTask(recipe, load_dataset(data, recipe.data, len(recipe.network.classes)), init)
    model, devices = task.build(), Devices(recipe.loop.batch_size)
    task.initialise(model)
    stepper = Stepper(task, model, devices)
    state = stepper.initial_state()
    with Prefetcher(lambda index: task.batch(index, devices.rows), start=0) as loader:
        for number in range(-2 * len(recipe.augmentation.scales), steps):
            if number == 0:
                began, loader.seconds_waited = time.perf_counter(), 0.0
            state, _ = stepper.step(state, loader, max(number, 0))
        seconds = time.perf_counter() - began
    images = steps * recipe.loop.batch_size * recipe.loop.accumulate
    print(f"{jax.device_count()} x {jax.local_devices()[0].device_kind}")
    print(f"Training images a second  {images / seconds:.1f}")
    print(f"Waiting for data          {loader.seconds_waited / seconds:.1%}")
    kilobytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"Peak host memory          {kilobytes * 1024 / 1e9:.1f} GB")
    print(f"The recipe's {task.steps} steps   {task.steps * seconds / steps / 60:.1f} minutes")


def inference(config: Path, init: Path | None = None) -> None:
    """Times a frame to boxes and embeddings, before and after fusing."""
    recipe = RGTrackRecipe.read(config)
    layout = recipe.network
    network = RGTrackNetwork(layout, dtype=recipe.loop.dtype, rngs=nnx.Rngs(0))
    if init:
        import_yolov5(network, init)
    network.eval()
    scene = generate_scene(frames=1, width=layout.input_width, height=layout.input_height)
    frames = [render_frame(scene, 0)]
    detectors = {"unfused": RGTrackDetector(network)}
    detectors["fused"] = RGTrackDetector(nnx.jit(RGTrackNetwork.fuse)(nnx.clone(network)))
    # In turns, so that a busy moment costs both alike. The first round compiles.
    rounds = [
        [timeit.timeit(partial(d, frames), number=_CALLS) for d in detectors.values()]
        for _ in range(_ROUNDS)
    ]
    print(f"Size {layout.size}, {scene.width}x{scene.height}, {jax.local_devices()[0].device_kind}")
    for name, seconds in zip(detectors, np.median(rounds, axis=0), strict=True):
        print(f"{name:<9}{_CALLS / seconds:6.1f} frames a second")


def tracking(run: Path, data: tuple[Path, ...]) -> None:
    """Scores a run on the sequences' val_half, with embeddings on and off."""
    sequences = [sequence for path in data for sequence in find_sequences(path, "val_half")]
    for label, scores in tracking_scores(run, sequences).items():
        print_scores(label, scores, "Sequence")


if __name__ == "__main__":
    tyro.extras.subcommand_cli_from_dict({f.__name__: f for f in (step, inference, tracking)})
