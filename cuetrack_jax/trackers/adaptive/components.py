"""Arithmetic on a shape's filter components. Sizes are followed by their logarithm."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float

from cuetrack_jax.core.indexing import stack
from cuetrack_jax.core.rough import rough_log
from cuetrack_jax.core.shape import Shape
from cuetrack_jax.core.turned import wrapped

_PLACES = ("centre", "edge")


class ByKind(NamedTuple):
    """A number for each kind of component.

    A turn by a radian moves an outline by about a size, so an angle may take the centre's number.
    """

    centre: float
    size: float
    edge: float
    angle: float | None = None

    def each(self, shape: Shape) -> list[float]:
        numbers = (getattr(self, component.kind) for component in shape.components)
        return [self.centre if number is None else number for number in numbers]

    def column(self, shape: Shape) -> Float[np.ndarray, "C 1"]:
        return np.array(self.each(shape), np.float32)[:, None]


def axes(shape: Shape) -> int:
    return sum(component.kind == "centre" for component in shape.components)


def by_place(shape: Shape, of_places: ArrayLike, of_others: ArrayLike) -> Array:
    """Chooses for each component. Centres and edges are places."""
    return jnp.where(_are(shape, *_PLACES), of_places, of_others)


def along_axes(shape: Shape, values: Sequence[Array] | Array, otherwise: float) -> Array:
    """[C, T]: for each place, the value of its axis."""
    rest = jnp.full_like(values[0], otherwise)
    return stack(*(values[axis] if kind in _PLACES else rest for kind, axis in shape.components))


def per_place(shape, values, otherwise):
    return [values[axis] if kind in _PLACES else otherwise for kind, axis in shape.components]


def as_followed(shape: Shape, components: Sequence[Array] | Array) -> list[Array]:
    return [
        rough_log(components[at]) if kind == "size" else components[at]
        for at, (kind, _) in enumerate(shape.components)
    ]


def difference(kind: str, measured: Array, mean: Array) -> Array:
    """Angles must have been aligned, so that they lie on the same turn."""
    return jnp.log(jnp.abs(measured / mean)) if kind == "size" else measured - mean


def moved(kind: str, mean: Array, step: Array) -> Array:
    """The reverse of `difference`."""
    if kind == "size":
        return mean * jnp.exp(step)
    # What spins for hours would lose the precision of its angle.
    return wrapped(mean + step, math.tau) if kind == "angle" else mean + step


def _are(shape: Shape, *kinds: str) -> Bool[np.ndarray, "C 1"]:
    return np.array([[component.kind in kinds] for component in shape.components])
