"""The two small networks of hindsight, and the file that holds their weights."""

import functools
import importlib.resources
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from cuetrack_jax.errors import InputError

VERSION = 1  # of the file, and of the features that its networks read
_BLOCK = 1024  # rows in one call, so that one size is compiled

Layers = list[tuple[Any, Any]]  # of a perceptron: [outputs, inputs] weights, [outputs, 1] biases


class Weights(NamedTuple):
    links: Layers  # whether one tracklet continues another
    boxes: Layers  # whether to keep a track's box, how to smooth it, and how doubtful it is


def forward(layers: Layers, features: Float[Array, "I N"]) -> Float[Array, "O N"]:
    """A perceptron with SiLU activations. Each column is one example."""
    for at, (weights, biases) in enumerate(layers):
        features = jnp.matmul(weights, features, precision="highest") + biases
        features = jax.nn.silu(features) if at < len(layers) - 1 else features
    return features


_compiled = jax.jit(forward)


def apply(layers: Layers, features: np.ndarray) -> np.ndarray:
    """`forward` for any number of examples, NumPy in and out."""
    count, outputs = features.shape[1], []
    for start in range(0, max(count, 1), _BLOCK):
        block = np.zeros((len(features), _BLOCK), np.float32)
        block[:, : count - start] = features[:, start : start + _BLOCK]
        outputs.append(_compiled(layers, block))
    return np.concatenate(outputs, axis=1)[:, :count]


def stack_features(features: Mapping[str, Any], count: int) -> np.ndarray:
    """[I, count], in order. Each entry is [..., count], or [..., 1] if all examples share it."""
    rows = [np.asarray(values, np.float32) for values in features.values()]
    rows = [values.reshape(-1, values.shape[-1]) for values in rows]
    return np.concatenate([np.broadcast_to(values, (len(values), count)) for values in rows])


def save_weights(path: Path, weights: Weights) -> None:
    arrays: dict[str, Any] = {
        f"{name}/{at}/{part}": np.asarray(values, np.float32)
        for name, layers in weights._asdict().items()
        for at, layer in enumerate(layers)
        for part, values in zip(("weights", "biases"), layer, strict=True)
    }
    with path.open("wb") as file:
        np.savez(file, version=VERSION, **arrays)


def load_weights(path: Path) -> Weights:
    with np.load(path) as file:
        if (version := int(file["version"])) != VERSION:
            raise InputError(f"{path}: has format version {version}; this release reads {VERSION}")

        def layers(name: str) -> Layers:
            count = sum(key.startswith(f"{name}/") for key in file) // 2
            return [
                (file[f"{name}/{at}/weights"], file[f"{name}/{at}/biases"]) for at in range(count)
            ]

        return Weights(*map(layers, Weights._fields))


@functools.cache
def shipped_weights() -> Weights:
    """From `python -m train.refiner` at its defaults."""
    with importlib.resources.as_file(
        importlib.resources.files(__package__) / "weights.npz"
    ) as path:
        return load_weights(path)
