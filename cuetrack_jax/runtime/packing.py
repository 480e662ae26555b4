"""A pytree as one vector: a jitted call costs about a microsecond for each array that it passes."""

import dataclasses
import functools
import itertools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

_LARGE = 4096  # numbers


@dataclasses.dataclass(frozen=True)
class Layout:
    """Where each leaf lies. Leaves are float32 or int32, and the vector holds their bits."""

    structure: Any
    leaves: tuple[tuple[tuple[int, ...], np.dtype], ...]

    @staticmethod
    def of(tree: Any) -> "Layout":
        leaves, structure = jax.tree.flatten(tree)
        return Layout(structure, tuple((leaf.shape, leaf.dtype) for leaf in leaves))

    @functools.cached_property
    def size(self) -> int:
        return sum(math.prod(shape) for shape, _ in self.leaves)

    def unpack(self, vectors: Any) -> Any:
        """The leaves, as views where NumPy allows. Leading axes are kept."""
        leaves, start = [], 0
        for shape, dtype in self.leaves:
            end = start + math.prod(shape)
            leaves.append(
                vectors[..., start:end].view(dtype).reshape((*vectors.shape[:-1], *shape))
            )
            start = end
        return self.structure.unflatten(leaves)


def pack(tree: Any) -> Any:
    """A NumPy vector outside `jit`, so that nothing is compiled for it."""
    leaves = jax.tree.leaves(tree)
    if any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):
        return jnp.concatenate([leaf.ravel().view(np.int32) for leaf in leaves])
    return np.frombuffer(b"".join(leaf.tobytes() for leaf in leaves), np.int32)


def pack_in_pieces(*trees: Any) -> list[jax.Array]:
    """As `pack` under `jit`, in float32 pieces. Large leaves stay apart, which spares a copy."""
    leaves = [_as_floats(leaf.ravel()) for leaf in jax.tree.leaves(trees) if leaf.size]
    pieces: list[jax.Array] = []
    for is_large, run in itertools.groupby(leaves, lambda leaf: leaf.size >= _LARGE):
        neighbours = list(run)
        pieces += neighbours if is_large else [jnp.concatenate(neighbours)]
    return pieces


def _as_floats(leaf: jax.Array) -> jax.Array:
    """XLA would fold a small constant integer's bits into a denormal float, and that into 0."""
    return leaf if leaf.dtype == np.float32 else jax.lax.optimization_barrier(leaf).view(np.float32)
