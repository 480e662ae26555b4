"""Arithmetic on a shape's filter components. Sizes are followed by their logarithm."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float

from cuetrack_jax.core.indexing import stack
from cuetrack_jax.core.shape import Shape


class ByKind(NamedTuple):
    """A number for each kind of component."""

    centre: float
    size: float
    edge: float

    def each(self, shape: Shape) -> list[float]:
        return [getattr(self, component.kind) for component in shape.components]

    def column(self, shape: Shape) -> Float[np.ndarray, "C 1"]:
        return np.array(self.each(shape), np.float32)[:, None]


def axes(shape: Shape) -> int:
    return sum(component.kind == "centre" for component in shape.components)


def by_place(shape: Shape, of_places: ArrayLike, of_others: ArrayLike) -> Array:
    """Chooses for each component. Centres and edges are places."""
    return jnp.where(ByKind(centre=1, size=0, edge=1).column(shape) > 0, of_places, of_others)


def along_axes(shape: Shape, values: Sequence[Array] | Array, otherwise: float) -> Array:
    """[C, T]: for each place, the value of its axis."""
    rest = jnp.full_like(values[0], otherwise)
    return stack(*(rest if kind == "size" else values[axis] for kind, axis in shape.components))


def as_followed(shape: Shape, components: Sequence[Array] | Array) -> list[Array]:
    return [
        jnp.log(components[at]) if kind == "size" else components[at]
        for at, (kind, _) in enumerate(shape.components)
    ]


def difference(shape: Shape, measured: Array, mean: Array) -> Float[Array, "C T"]:
    return by_place(shape, measured - mean, jnp.log(jnp.abs(measured / mean)))


def moved(shape: Shape, mean: Array, step: Array) -> Float[Array, "C T"]:
    """The reverse of `difference`."""
    return by_place(shape, mean + step, mean * jnp.exp(by_place(shape, 0, step)))
