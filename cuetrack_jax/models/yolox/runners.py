"""A YOLOX network on the runtime that is fastest for the device.

ONNX Runtime is faster than Flax on a CPU, and needs no compiling. Flax runs checkpoints, and
exports too where only JAX has an accelerator.
"""

import dataclasses
from collections.abc import Callable
from pathlib import Path

import jax
import numpy as np

from cuetrack_jax.errors import InputError
from cuetrack_jax.models.onnx_model import OnnxModel
from cuetrack_jax.models.torch_checkpoint import is_checkpoint
from cuetrack_jax.models.yolox.export import open_sized_graph

STRIDES = (8, 16, 32)
_PREDICTED = (4, 1)  # channels of the box and the objectness; the classes follow them


@dataclasses.dataclass(frozen=True)
class YoloxRunner:
    # From [B, 3, H, W] pixels to nine maps [B, channels, h, w]; see `open_sized_graph`.
    run: Callable[[np.ndarray], list[np.ndarray]]
    classes: int
    stem_kernel: np.ndarray  # [out, 12, 3, 3]
    device: str
    on_cpu: bool
    is_reentrant: bool = False  # as a `Detector` is


def open_yolox(path: Path) -> YoloxRunner:
    runner = None if is_checkpoint(path) else on_onnx_runtime(path)
    return runner or on_flax(path)


def on_onnx_runtime(path: Path) -> YoloxRunner | None:
    """None where Flax is faster."""
    graph, convolutions = open_sized_graph(path)
    if not all(np.isfinite(one.kernel).all() & np.isfinite(one.bias).all() for one in convolutions):
        raise InputError(f"{path}: some weights are not finite; the file or its training is broken")
    model, classes = OnnxModel(path, graph), len(convolutions[-1].bias)
    if [shape[1] for shape in model.outputs.values()] != [*_PREDICTED, classes] * len(STRIDES):
        raise InputError(f"{path}: not a plain YOLOX export: {model.interface()}")
    if not model.is_fastest:
        return None

    def run(images: np.ndarray) -> list[np.ndarray]:
        return list(model.run({"images": images}).values())

    return YoloxRunner(
        run, classes, convolutions[0].kernel, model.device, model.on_cpu, model.on_cpu
    )


def on_flax(path: Path) -> YoloxRunner:
    # Imported late, because Flax takes half a second to load.
    from cuetrack_jax.models.inference import compile_with_weights, jax_device
    from cuetrack_jax.models.yolox.network import Yolox
    from cuetrack_jax.models.yolox.weights import load_yolox

    def forward(model: Yolox, images: jax.Array) -> list[jax.Array]:
        return [one.transpose(0, 3, 1, 2) for one in model(images.transpose(0, 2, 3, 1))]

    model = load_yolox(path)
    compiled = compile_with_weights(model, forward)
    stem = np.asarray(model.backbone.stem.conv.kernel[...]).transpose(3, 2, 0, 1)
    on_cpu = jax.default_backend() == "cpu"
    return YoloxRunner(
        lambda images: jax.device_get(compiled(images)), model.classes, stem, jax_device(), on_cpu
    )
