"""Inference weights: one safetensors file that also says how to build its network."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import safetensors
import safetensors.numpy
from flax import nnx

from cuetrack_jax.errors import InputError
from cuetrack_jax.io.files import replacing
from cuetrack_jax.models.config import ConfigTable

WEIGHTS_FILE = "weights.safetensors"
WEIGHTS_VERSION = "1"

Network = TypeVar("Network", bound=nnx.Module)
Layout = TypeVar("Layout", bound=ConfigTable)


def named_variables(module: nnx.Module) -> dict[str, nnx.Variable]:
    """The module's own variables by dotted path: assigning to one changes the module."""
    return {
        ".".join(map(str, path)): node
        for path, node in nnx.iter_graph(module)
        if isinstance(node, nnx.Variable)
    }


class _OneKey(nnx.Rngs):
    """Under `eval_shape`, Flax's own counter makes each new key cost more than the last."""

    def params(self) -> jax.Array:
        return jax.random.key(0)


def blank_network(build: Callable[..., Network], *arguments: Any) -> Network:
    """`build(*arguments, rngs=...)` with shapes only, for weights to be loaded into."""
    return nnx.eval_shape(lambda: build(*arguments, rngs=_OneKey()))


def save_weights(path: Path, network: nnx.Module, kind: str, layout: ConfigTable) -> None:
    """`kind` names the family of networks, and `layout` is what builds this one."""
    tensors = {
        name: np.asarray(variable[...], order="C")
        for name, variable in named_variables(network).items()
    }
    header = {"version": WEIGHTS_VERSION, "kind": kind, "layout": layout.model_dump_json()}
    with replacing(path) as scratch:
        scratch.write_bytes(safetensors.numpy.save(tensors, header))


def load_weights(
    path: Path, kind: str, layout_type: type[Layout], build: Callable[..., Network]
) -> Network:
    """Reads a weights file, or a run folder's, into `build(layout, rngs=...)` for inference."""
    if path.is_dir():
        path = path / WEIGHTS_FILE
        if not path.exists():
            raise InputError(
                f"{path.parent}: has no {WEIGHTS_FILE}; "
                "a training run writes it at its first validation"
            )
    header, tensors = _read(path, kind)
    layout = layout_type.parse(json.loads(header["layout"]), source=str(path))
    network = blank_network(build, layout)
    variables = named_variables(network)
    wanted = {(name, variable.shape) for name, variable in variables.items()}
    if misfits := wanted ^ {(name, tensor.shape) for name, tensor in tensors.items()}:
        raise InputError(f"{path}: tensor {min(misfits)[0]} does not fit the file's own layout")
    for name, variable in variables.items():
        variable.set_value(jnp.asarray(tensors[name]))
    network.eval()
    return network


def _read(path: Path, kind: str) -> tuple[dict[str, str], dict[str, np.ndarray]]:
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            header = file.metadata() or {}
        tensors = safetensors.numpy.load_file(path)
    except safetensors.SafetensorError as error:
        raise InputError(f"{path}: is damaged or not a safetensors file ({error})") from error
    if header.get("kind") != kind:
        raise InputError(f"{path}: holds {header.get('kind', 'unknown')} weights, not {kind} ones")
    if header.get("version") != WEIGHTS_VERSION:
        raise InputError(f"{path}: has version {header.get('version')}; upgrade cuetrack-jax")
    return header, tensors
