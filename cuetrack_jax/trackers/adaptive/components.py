"""Arithmetic on a shape's filter components. Sizes are followed by their logarithm."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float

from cuetrack_jax.core.indexing import joined
from cuetrack_jax.core.precision import fast_log
from cuetrack_jax.core.shape import Component, Shape
from cuetrack_jax.core.turned import wrapped

PLACES = ("centre", "edge")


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
    return jnp.where(
        np.array([[kind in PLACES] for kind, _ in shape.components]), of_places, of_others
    )


def along_axes(shape: Shape, values: Sequence[Array] | Array, otherwise: Any) -> list[Any]:
    """For each component that is a place, the value of its axis."""
    return [values[axis] if kind in PLACES else otherwise for kind, axis in shape.components]


def as_followed(shape: Shape, components: Sequence[Array] | Array) -> list[Array]:
    """Exact enough for gains only."""
    return [
        fast_log(components[at]) if kind == "size" else components[at]
        for at, (kind, _) in enumerate(shape.components)
    ]


def differences(shape: Shape, measured: Sequence[Array], mean: Array) -> list[Array]:
    """Angles must have been aligned, so that they lie on the same turn."""
    return [
        jnp.log(jnp.abs(measured[at] / mean[at])) if kind == "size" else measured[at] - mean[at]
        for at, (kind, _) in enumerate(shape.components)
    ]


def moved(shape: Shape, mean: Array, steps: Sequence[Array] | Array) -> Float[Array, "C T"]:
    """The reverse of `differences`."""

    def one(component: Component, mean: Array, step: Array) -> Array:
        if component.kind == "size":
            return mean * jnp.exp(step)
        # What spins for hours would lose the precision of its angle.
        return wrapped(mean + step, math.tau) if component.kind == "angle" else mean + step

    return joined(list(map(one, shape.components, mean, steps)))
