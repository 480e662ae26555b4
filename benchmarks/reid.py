"""Crops a second through the embedder, from a 1080p frame in host memory to NumPy embeddings.

python benchmarks/reid.py
"""

import statistics
import time
import timeit

import jax
import numpy as np
import tyro
from flax import nnx

from cuetrack_jax.models.reid.network import ReIDLayout, ReIDNetwork
from cuetrack_jax.models.saved_weights import named_variables
from cuetrack_jax.pipeline.embedder import Embedder, load_embedder

LAYOUTS = (
    ReIDLayout(backbone="osnet_x0_25", input_height=256, input_width=128),
    ReIDLayout(),
    ReIDLayout(backbone="resnest50", input_height=384, input_width=128, last_stride=1),
)


def main(boxes: tuple[int, ...] = (1, 8, 32), repeats: int = 5, weights: str | None = None) -> None:
    """Times three backbones with random weights, and any `weights`, for each number of `boxes`."""
    rng = np.random.default_rng(0)
    frame = rng.integers(256, size=(1080, 1920, 3), dtype=np.uint8)
    embedders = {layout.backbone: Embedder.of(random_network(layout, rng)) for layout in LAYOUTS}
    embedders |= {"--weights": load_embedder(weights)} if weights else {}
    print(f"{'network':<12}{'input':>9}{'boxes':>7}{'crops/s':>10}{'first call, s':>15}  device")
    for name, embedder in embedders.items():
        size = "x".join(map(str, embedder.crop_size))
        for count in boxes:
            corners = rng.uniform(0, (1800, 780), (count, 2))
            people = np.hstack([corners, corners + np.array([120, 300])])
            first, usual = seconds(embedder, frame, people, repeats)
            figures = f"{count:>7}{count / usual:>10.1f}{first:>15.1f}"
            print(f"{name:<12}{size:>9}{figures}  {embedder.device}")


def random_network(layout: ReIDLayout, rng: np.random.Generator) -> ReIDNetwork:
    """Filled by NumPy: Flax's initialisers would compile once for every shape."""
    network = nnx.eval_shape(lambda: ReIDNetwork(layout, rngs=nnx.Rngs(0)))
    for name, variable in named_variables(network).items():
        values = rng.random(variable.shape, np.float32)
        is_kernel = name.endswith("kernel")
        values = (values - 0.5) / values[..., 0].size ** 0.5 if is_kernel else values + 0.5
        variable.set_value(jax.device_put(values))
    network.eval()
    return network


def seconds(
    embedder: Embedder, frame: np.ndarray, boxes: np.ndarray, repeats: int
) -> tuple[float, float]:
    """For the first call, which compiles, and the median of the later ones."""
    start = time.perf_counter()
    assert np.isfinite(embedder(frame, boxes)).all()
    first = time.perf_counter() - start
    later = timeit.repeat(lambda: embedder(frame, boxes), number=1, repeat=repeats)
    return first, statistics.median(later)


if __name__ == "__main__":
    tyro.cli(main)
