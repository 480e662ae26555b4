"""Constant velocity with noise in seconds, whose amount each stream and each track learns.

Means are in the caller's units, but variances are in sizes squared, so no constant has a unit.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from cuetrack_jax.core import kalman
from cuetrack_jax.core.barriers import barrier, phase
from cuetrack_jax.core.indexing import joined, stack
from cuetrack_jax.core.kalman import Agility, Motion
from cuetrack_jax.core.lifecycle import Sighting, is_missing
from cuetrack_jax.core.rowwise import map_rows
from cuetrack_jax.core.shape import Shape
from cuetrack_jax.core.state import FREE, State
from cuetrack_jax.trackers.adaptive import components, noise
from cuetrack_jax.trackers.adaptive.camera import follow_camera
from cuetrack_jax.trackers.adaptive.components import PLACES, ByKind, along_axes, by_place
from cuetrack_jax.trackers.parts import Camera, MotionModel

# Standard deviations, in sizes.
_MEASUREMENT_NOISE = ByKind(centre=0.045, size=0.03, edge=0.045)
_DRIFT = ByKind(centre=0.17, size=0.09, edge=0.0425)  # of the mean, after a second
_SWERVE = ByKind(centre=0.5, size=0.03, edge=0.075)  # of the velocity, after a second
_BIRTH_SPEED = ByKind(centre=1.7, size=0.2, edge=1.7)  # how fast a new track may be moving
_MOST_DEVIATION = 1.0  # no track counts as vaguer

_TURN_SWERVE = 2.8  # more swerve, in turns: a turn is the velocity's distance from the course
_MOST_TURN = 3.0  # sizes a second
_COURSE_RATE = 1.0  # per second: how fast the course, an average, follows the velocity
_LOST_NOISE = 0.5  # the share of the process variance that a lost track gets
_WEAK_NOISE = 2.2  # measurement noise grows by this many times itself at a strength of 0
_GROWTH_RANGE = (-1.0, 1.0)  # of a size's logarithm in one step
_EXTENT_RATE = 1.5  # per second: how fast the remembered extent follows a shrinking box
_HIDDEN_VARIANCE = 0.2  # a lost track may be off by the part of its extent that was hidden
_JUMP_SURPRISE = 20.0  # past this squared residual, in variances, a filter distrusts its past:
_JUMP_RATE = 0.15  # its variances grow by this share for each unit beyond,
_MOST_JUMP = 100.0  # but by no larger factor
_AGILITY_RATE = 0.6  # per hit: a track's process noise follows its recent surprise
_USUAL_SURPRISE = 1.5  # at which that noise is the stream's
_AGILITY_RANGE = (0.2, 20.0)
_STRENGTH_RATE = 0.25  # per hit, of a track's average strength
_NEIGHBOURHOOD = 4.0  # sizes: a newborn starts with the velocity of tracks about this near
_REST_WEIGHT = 0.1  # of standing still, where a neighbour in the same place has 1


class LearntMotion(MotionModel):
    """Follows any shape.

    Attributes:
        centre_agility: How restless objects are before the stream has shown it. Raise it for
            things that dart about, and lower it for traffic or a belt.
    """

    centre_agility: float = 1.0

    def prepare(self, shape: Shape, state: State) -> State:
        count, slots = len(shape.components), len(state.status)
        own: dict[str, Any] = {
            "residual": np.zeros((count, slots), np.float32),  # at the last hit
            "course": np.zeros((count, slots), np.float32),
            "extent": np.ones((components.axes(shape), slots), np.float32),
            "log_agility": np.zeros(slots, np.float32),
            "strength": np.zeros(slots, np.float32),
        }
        return state._replace(
            motion=Motion(*np.ones((5, count, slots), np.float32)),
            per_track=state.per_track | own,
            per_stream=state.per_stream | noise.unlearnt(count),  # type: ignore[arg-type]
        )

    def predict(self, shape: Shape, state: State, camera: Camera, agility: Agility) -> State:
        motion, live, dt = state.motion, state.status != FREE, camera.dt
        steps = [
            jnp.where(live, dt * velocity, 0)
            if kind in PLACES
            else jnp.where(live & ~is_missing(state), dt * velocity, 0).clip(*_GROWTH_RANGE)
            for (kind, _), velocity in zip(shape.components, motion.velocity, strict=True)
        ]
        goes_on = by_place(shape, 1, 1 - is_missing(state)[None].astype(jnp.float32))
        motion = kalman.diffuse(motion, dt, *self._process_noise(shape, state, agility))
        motion = kalman.select(
            live, motion._replace(velocity=motion.velocity * goes_on), state.motion
        )
        state = state._replace(
            motion=motion._replace(mean=components.moved(shape, state.motion.mean, steps))
        )
        return state if camera.warp is None else follow_camera(shape, state, camera.warp)

    def update(
        self, shape: Shape, state: State, sighting: Sighting, dt: Array, *, may_jump: bool
    ) -> State:
        measured, residual, surprise = _compare(shape, state, sighting)
        seen, held = sighting.seen, state.per_track
        anew = sighting.born | sighting.recovered  # its old motion says nothing of the new place
        change = sighting.strengths - held["strength"]
        lags = residual * held["residual"] > 0
        state = noise.learn(shape, state, sighting.is_steady(state), surprise, lags, change)

        far = functools.reduce(jnp.add, surprise[: components.axes(shape)])
        motion = kalman.select(
            seen, _corrected(shape, state, sighting, residual, far), state.motion
        )
        filtered = stack(*shape.extent(shape.geometry(motion.mean)))
        shrunk = held["extent"] + jnp.minimum(_EXTENT_RATE * dt, 1) * (filtered - held["extent"])
        agility = jnp.log(jnp.clip(far / _USUAL_SURPRISE, *_AGILITY_RANGE)) - held["log_agility"]

        def choose(name: str, at_birth: Array | float, at_hit: Array) -> Array:
            return jnp.where(anew, at_birth, jnp.where(seen, at_hit, held[name]))

        extent = stack(*shape.extent(sighting.geometry))
        rate = jnp.clip(_COURSE_RATE * dt, 1 / state.hits.clip(1).astype(jnp.float32), 1)[None]
        off_course = motion.velocity - held["course"]
        newborn = self._initiate(shape, measured, _flow(shape, state, sighting, motion))
        return state._replace(motion=kalman.select(anew, newborn, motion)).with_arrays(
            course=choose("course", newborn.velocity, held["course"] + rate * off_course),
            residual=choose("residual", 0, residual),
            extent=choose("extent", extent, jnp.maximum(filtered, shrunk)),
            log_agility=choose("log_agility", 0, held["log_agility"] + _AGILITY_RATE * agility),
            strength=choose(
                "strength", sighting.strengths, held["strength"] + _STRENGTH_RATE * change
            ),
        )

    def _process_noise(self, shape: Shape, state: State, agility: Agility) -> tuple[Array, Array]:
        """[C, T] each: the variances that a second adds to the means, and to the velocities."""
        held, factors, turning = state.per_track, noise.process_factors(state), noise.turning(state)
        share = barrier(jnp.where(is_missing(state), jnp.float32(_LOST_NOISE), 1))
        restless = barrier(share * jnp.exp(held["log_agility"]) * self.centre_agility**2)

        def of_component(at: int, drift: Any, swerve: Any) -> tuple[Array, Array]:
            kind, axis = shape.components[at]
            if kind not in PLACES:
                drift, swerve = drift * agility.size, swerve * agility.size_velocity
                return share * (factors[at] * drift**2), share * (factors[at] * swerve**2)
            drift, swerve = drift * agility.centre, swerve * agility.centre_velocity
            turn = jnp.abs(state.motion.velocity[at] - held["course"][at]) / held["extent"][axis]
            turns = share * turning * (_TURN_SWERVE * jnp.minimum(turn, _MOST_TURN)) ** 2
            return restless * (factors[at] * drift**2), restless * (factors[at] * swerve**2) + turns

        each = map(of_component, range(len(factors)), _DRIFT.each(shape), _SWERVE.each(shape))
        drifts, swerves = zip(*each, strict=True)
        return joined(drifts), joined(swerves)

    def _initiate(self, shape: Shape, measured: Array, flow: list[Array]) -> Motion:
        zero = jnp.zeros_like(measured)
        velocity = joined(along_axes(shape, flow, zero[0]))
        speed = _BIRTH_SPEED.column(shape) * by_place(shape, self.centre_agility, 1)
        variance = _MEASUREMENT_NOISE.column(shape) ** 2
        return Motion(measured, velocity, zero + variance, zero, zero + speed**2)


def units(shape: Shape, state: State) -> list[Any]:
    """For each component, one size in its own units."""
    return along_axes(shape, state.per_track["extent"], 1)


def hidden_shares(shape: Shape, state: State, lost: Array) -> list[Array]:
    """For each axis, how much of a lost track had gone out of sight before the rest did."""
    visible = shape.extent(shape.geometry(state.motion.mean))
    return [
        jnp.where(lost, jnp.maximum(1 - now / whole, 0), 0)
        for now, whole in zip(visible, state.per_track["extent"], strict=True)
    ]


def variances(shape: Shape, state: State, lost: Array) -> list[Array]:
    """For each component, of each predicted track's next residual, in sizes squared."""

    def of_component(own: Array, deviation: float, scale: Array, hidden: Any) -> Array:
        return barrier(jnp.minimum(scale * (own + deviation**2) + hidden, _MOST_DEVIATION**2))

    hidden = barrier([_HIDDEN_VARIANCE * share**2 for share in hidden_shares(shape, state, lost)])
    filters = state.motion.mean_variance, _MEASUREMENT_NOISE.each(shape)
    return list(map(of_component, *filters, noise.scales(state), along_axes(shape, hidden, 0)))


@phase
def _compare(shape: Shape, state: State, sighting: Sighting) -> tuple[Array, Array, Array]:
    """The measured components, their residuals, and those squared in variances."""
    found, predicted = sighting.geometry, shape.geometry(state.motion.mean)
    model = jax.tree.map(lambda own, old: jnp.where(sighting.born, own, old), found, predicted)
    measured = barrier(shape.measure(shape.align(found, model)))
    residuals = barrier(components.differences(shape, measured, state.motion.mean))
    spreads = variances(shape, state, sighting.was_missing)
    surprise = [
        residual**2 / (unit**2 * variance)
        for residual, unit, variance in zip(residuals, units(shape, state), spreads, strict=True)
    ]
    return joined(measured), joined(residuals), joined(surprise)


@phase
def _corrected(
    shape: Shape, state: State, sighting: Sighting, residual: Array, far: Array
) -> Motion:
    jump = jnp.minimum(1 + _JUMP_RATE * jnp.maximum(far - _JUMP_SURPRISE, 0), _MOST_JUMP)
    jump, motion = by_place(shape, jump[None], 1), state.motion
    deviation = _MEASUREMENT_NOISE.column(shape) * (
        1 + _WEAK_NOISE * (1 - sighting.strengths[None])
    )
    doubted = Motion(jnp.zeros_like(residual), motion.velocity, *(jump * v for v in motion[2:]))
    change = kalman.condition(doubted, residual, deviation**2)
    return change._replace(mean=components.moved(shape, motion.mean, change.mean))


def _flow(shape: Shape, state: State, sighting: Sighting, motion: Motion) -> list[Array]:
    """For each newborn, the velocity of the tracks around it; nearer rest if they are few."""
    count = components.axes(shape)
    centres, extent = shape.measure(sighting.geometry)[:count], shape.extent(sighting.geometry)
    known = sighting.is_confirmed(state)

    def around(newborn: tuple[Any, Array]) -> list[Array]:
        def weighted_sum(values: Array) -> Array:
            # The barrier keeps the sums apart: a GPU would store weights that they shared.
            (own, area), values = lax.optimization_barrier((newborn, values))
            apart = sum((centres[axis] - own[axis]) ** 2 for axis in range(count))
            return jnp.where(known, values / (1 + apart / area) ** 2, 0).sum()

        total = weighted_sum(jnp.ones_like(centres[0])) + _REST_WEIGHT
        return [weighted_sum(velocity) / total for velocity in motion.velocity[:count]]

    return map_rows(around, (centres, extent[0] * extent[1] * _NEIGHBOURHOOD**2), sighting.born)
