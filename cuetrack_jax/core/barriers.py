"""Keeping XLA's CPU compiler from computing a value again in everything that reads it."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

Tree = TypeVar("Tree")
Arguments = ParamSpec("Arguments")

# True while the runtime traces for a CPU. Its compiler keeps `optimization_barrier`, and makes
# loops native code, in which a turn costs nanoseconds. Results are the same either way.
natively = jax.make_user_context(False)


def phase(function: Callable[Arguments, Tree]) -> Callable[Arguments, Tree]:
    """Decorates a part of the step, so that its results are stored before the next part begins."""

    @functools.wraps(function)
    def completed(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Tree:
        leaves, structure = jax.tree.flatten(function(*args, **kwargs))
        given = set(map(id, jax.tree.leaves((args, kwargs))))  # holding these would copy them
        held = iter(computed_once([leaf for leaf in leaves if id(leaf) not in given]))
        return jax.tree.unflatten(structure, [x if id(x) in given else next(held) for x in leaves])

    return completed


def barrier(values: Tree) -> Tree:
    """`computed_once` in the runtime's native code, where it is nearly free; otherwise nothing."""
    return jax.tree.map(lax.optimization_barrier, values) if natively.value else values


def computed_once(values: Tree) -> Tree:
    """Returns the same values, but makes XLA store them and not recompute them for each reader.

    Otherwise it would repeat the whole Kalman prediction for every pair of boxes. On a CPU, jax
    0.10 removes `optimization_barrier` before fusing, but it never fuses across a branch.
    """
    if natively.value:
        return barrier(values)

    def behind_branch(values: Tree) -> Tree:
        always = lax.optimization_barrier(True)
        return lax.cond(always, lambda: values, lambda: jax.tree.map(_anything_else, values))

    return lax.platform_dependent(values, cpu=behind_branch, default=lambda values: values)


def _anything_else(value: Array) -> Array:
    """A value for the branch that never runs. A constant would cost every call a buffer."""
    return -value if jnp.issubdtype(value.dtype, jnp.floating) else ~value
