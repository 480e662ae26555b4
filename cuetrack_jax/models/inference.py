"""Compiling a network that is called once a frame."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import jax
from flax import nnx

# XLA keeps to 256-bit vectors unless told otherwise, which costs YOLOX about 15%.
COMPILER_OPTIONS = {"xla_cpu_prefer_vector_width": 512}

Network = TypeVar("Network", bound=nnx.Module)
Output = TypeVar("Output")


def compile_with_weights(
    network: Network, function: Callable[[Network, Any], Output]
) -> Callable[[Any], Output]:
    """`function` of its second argument alone. nnx.jit would walk every module on each call."""
    graph, state = nnx.split(network)
    weights, structure = jax.tree.flatten(state)

    def run(weights: list[jax.Array], inputs: Any) -> Output:
        return function(nnx.merge(graph, jax.tree.unflatten(structure, weights)), inputs)

    return partial(jax.jit(run, compiler_options=COMPILER_OPTIONS), weights)


def jax_device() -> str:
    """Where a compiled network runs, in words."""
    device = jax.local_devices()[0]
    return f"{'CPU' if device.platform == 'cpu' else device.device_kind} (JAX)"
