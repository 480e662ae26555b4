"""Moving the generalist's tracks with the camera."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from cuetrack_jax.core.barriers import natively
from cuetrack_jax.core.indexing import stack
from cuetrack_jax.core.shape import Shape
from cuetrack_jax.core.state import FREE, State
from cuetrack_jax.trackers.adaptive import components


class _InPicture(NamedTuple):
    mean: Float[Array, "C T"]
    velocity: Float[Array, "C T"]
    course: Float[Array, "C T"]
    extent: Float[Array, "A T"]


def follow_camera(shape: Shape, state: State, warp: Float[Array, "2 3"]) -> State:
    def moved() -> _InPicture:
        if_live = functools.partial(jnp.where, (state.status != FREE)[None])
        return jax.tree.map(if_live, _warped(shape, before, warp), before)

    before = _InPicture(*state.motion[:2], state.per_track["course"], state.per_track["extent"])
    if natively.value:  # the runtime passes a warp even if there is none
        same = (warp[row, column] == (row == column) for row in range(2) for column in range(3))
        after = lax.cond(functools.reduce(jnp.logical_and, same), lambda: before, moved)
    else:
        after = moved()
    motion = state.motion._replace(mean=after.mean, velocity=after.velocity)
    return state._replace(motion=motion).with_arrays(course=after.course, extent=after.extent)


def _warped(shape: Shape, before: _InPicture, warp: Array) -> _InPicture:
    """The warp acts on the first two axes. Sizes take its zoom, and angles its turn."""
    zoom = [jnp.sqrt(warp[axis, 0] ** 2 + warp[axis, 1] ** 2) for axis in range(2)]
    zoom += [jnp.float32(1)] * (components.axes(shape) - 2)
    turn = jnp.arctan2(warp[1, 0] - warp[0, 1], warp[0, 0] + warp[1, 1])

    def warped(values: Array, shift: Any, size_factors: Any, turn: Any) -> Array:
        centre = [
            warp[axis, 0] * values[0] + warp[axis, 1] * values[1] + shift[axis] for axis in (0, 1)
        ]
        centre += [values[axis] for axis in range(2, len(zoom))]
        return stack(
            *(
                values[at] * size_factors[axis]
                if kind == "size"
                else values[at] + turn
                if kind == "angle"
                else centre[axis] + zoom[axis] * (values[at] - values[axis])
                for at, (kind, axis) in enumerate(shape.components)
            )
        )

    return _InPicture(
        mean=warped(before.mean, warp[:, 2], zoom, turn),
        velocity=warped(before.velocity, (0, 0), [1] * len(zoom), 0),
        course=warped(before.course, (0, 0), [1] * len(zoom), 0),
        extent=before.extent * jnp.stack(zoom)[:, None],
    )
