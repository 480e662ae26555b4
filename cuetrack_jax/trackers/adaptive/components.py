"""Arithmetic on a shape's filter components. Sizes are followed by their logarithm."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float

from cuetrack_jax.core.indexing import joined, stack
from cuetrack_jax.core.precision import fast_log
from cuetrack_jax.core.shape import Component, Shape
from cuetrack_jax.core.shapes.oriented import wrapped

PLACES = ("centre", "edge")


class ByKind(NamedTuple):
    """A number for each kind of component.

    A turn by a radian moves an outline by about a size, so an angle may take the centre's number.
    """

    centre: Any
    size: Any
    edge: Any
    angle: Any = None

    def each(self, shape: Shape) -> list[Any]:
        numbers = (getattr(self, component.kind) for component in shape.components)
        return [self.centre if number is None else number for number in numbers]

    def column(self, shape: Shape) -> Float[Array, "C 1"]:
        return stack(*(jnp.full(1, number, jnp.float32) for number in self.each(shape)))


def axes(shape: Shape) -> int:
    """The number of dimensions of the shape's space."""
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
    """The components with sizes as their logarithms, which are exact enough for gains only."""
    return [
        fast_log(components[at]) if kind == "size" else components[at]
        for at, (kind, _) in enumerate(shape.components)
    ]


def differences(shape: Shape, measured: Sequence[Array], mean: Array) -> list[Array]:
    """Measured minus mean, for sizes in logarithms. Angles must have been aligned."""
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


def zooms(shape: Shape, warp: Float[Array, "2 3"]) -> list[Array]:
    """For each axis, how much the camera's motion enlarges it."""
    zoom = [jnp.sqrt(warp[axis, 0] ** 2 + warp[axis, 1] ** 2) for axis in range(2)]
    return zoom + [jnp.float32(1)] * (axes(shape) - 2)


def warped(shape: Shape, values: Array, warp: Array, is_rate: bool) -> Float[Array, "C T"]:
    """Means or velocities after the camera's motion, which acts on the first two axes."""
    zoom, turn = zooms(shape, warp), jnp.arctan2(warp[1, 0] - warp[0, 1], warp[0, 0] + warp[1, 1])
    shift = (0, 0) if is_rate else warp[:, 2]
    centre = [
        warp[axis, 0] * values[0] + warp[axis, 1] * values[1] + shift[axis] for axis in (0, 1)
    ]
    centre += [values[axis] for axis in range(2, len(zoom))]

    def one(component: Component, value: Array) -> Array:
        kind, axis = component
        if kind in PLACES:
            return centre[axis] + zoom[axis] * (value - values[axis])
        return value if is_rate else value * zoom[axis] if kind == "size" else value + turn

    return stack(*map(one, shape.components, values))
