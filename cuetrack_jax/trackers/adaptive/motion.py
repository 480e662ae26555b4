"""Constant velocity with noise in seconds, whose amount each stream and each track learns.

Each component of a shape has a Kalman filter of its own. Means are in the caller's units, but
variances are in the object's sizes squared, so no setting has a unit of length.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

from cuetrack_jax.core import kalman
from cuetrack_jax.core.barriers import barrier, natively, phase
from cuetrack_jax.core.detections import Detections
from cuetrack_jax.core.indexing import joined, stack
from cuetrack_jax.core.kalman import Agility, Motion
from cuetrack_jax.core.lifecycle import Sighting, is_missing
from cuetrack_jax.core.rowwise import map_rows
from cuetrack_jax.core.shape import Shape
from cuetrack_jax.core.state import FREE, State, record
from cuetrack_jax.trackers.adaptive import components
from cuetrack_jax.trackers.adaptive.components import PLACES, ByKind, along_axes, by_place
from cuetrack_jax.trackers.adaptive.noise import Noise, NoiseVotes, turning
from cuetrack_jax.trackers.adaptive.repeats import Picture
from cuetrack_jax.trackers.parts import Camera, MotionModel
from cuetrack_jax.trackers.settings import constant


@record
class TrackHistory(NamedTuple):
    """What each track remembers beside its filters."""

    residual: Float[Array, "C T"]  # at the last hit
    course: Float[Array, "C T"]  # the running average of its velocity
    extent: Float[Array, "A T"]  # follows a growing object at once, and a shrinking one slowly
    log_agility: Float[Array, " T"]  # of its own factor on the process noise
    strength: Float[Array, " T"]  # the running average of its detections'


class Prediction(NamedTuple):
    """What is expected of each track's next detection, besides the filters' means."""

    variances: list[Array]  # of each component's residual, in sizes squared
    extent: list[Array]  # one size along each axis
    strength: Array
    strength_precision: Array


class LearntMotion(MotionModel):
    """Follows any shape.

    Attributes:
        centre_agility: How restless objects are before the stream has shown it. Raise it for
            things that dart about, and lower it for traffic or a belt.
    """

    centre_agility: float = 1.0
    noise_votes: NoiseVotes = NoiseVotes()

    # Standard deviations, in sizes. A place is a centre or an edge.
    place_noise: float = constant(0.045)  # of a measurement
    size_noise: float = constant(0.03)
    centre_drift: float = constant(0.17)  # of the mean, after a second
    size_drift: float = constant(0.09)
    edge_drift: float = constant(0.0425)
    centre_swerve: float = constant(0.5)  # of the velocity, after a second
    size_swerve: float = constant(0.03)
    edge_swerve: float = constant(0.075)
    place_birth_speed: float = constant(1.7)  # how fast a new track may be moving
    size_birth_speed: float = constant(0.2)
    most_deviation: float = constant(1.0)  # no track counts as vaguer
    strength_noise: float = constant(0.12)  # of a detection's strength about its track's average

    turn_swerve: float = constant(2.8)  # more swerve, times the velocity's distance from the course
    most_turn: float = constant(3.0)  # sizes a second
    course_rate: float = constant(1.0)  # per second
    slow_speed: float = constant(0.1)  # squared: a slower track says little about turning
    lost_noise: float = constant(0.5)  # the share of the process variance that a lost track gets
    weak_noise: float = constant(2.2)  # measurement noise is 1 + this times as large at strength 0
    extent_rate: float = constant(1.5)  # per second, while an object shrinks
    hidden_variance: float = constant(0.2)  # a lost track may be off by its hidden part
    agility_rate: float = constant(0.6)  # per hit: a track's agility follows its surprise,
    usual_surprise: float = constant(1.5)  # and is 1 at this one
    least_agility: float = constant(0.2)
    most_agility: float = constant(20.0)
    strength_rate: float = constant(0.25)  # per hit
    neighbourhood: float = constant(4.0)  # sizes: a newborn moves like the tracks about this near
    rest_weight: float = constant(0.1)  # of standing still, where the nearest neighbour has 1
    repeat_seconds: float = constant(0.55)  # the longest for which one picture is taken to repeat

    def prepare(self, shape: Shape, state: State) -> State:
        count, slots = len(shape.components), len(state.status)
        sizes = (count, slots), (count, slots), (components.axes(shape), slots), slots, slots
        ones: Any = [np.ones(size, np.float32) for size in sizes]
        state = state._replace(motion=Motion(*np.ones((5, count, slots), np.float32)))
        state = state.adding([TrackHistory(*ones)], [Picture.none()])
        return self.noise_votes.prepare(shape, state)

    def time_step(self, state: State, detections: Detections, dt: Array) -> tuple[State, Any, Any]:
        last = state.get(Picture)
        picture = last.next(detections, dt, self.repeat_seconds)
        catch_up = jnp.where(picture.age == 0, last.waited, 0)  # a still scene has nothing to catch
        return state.put(picture), jnp.where(picture.waited > 0, -dt, catch_up), picture.is_copy

    def predict(self, shape: Shape, state: State, camera: Camera, agility: Agility) -> State:
        motion, live = state.motion, state.status != FREE
        dt = camera.dt + jnp.where(is_missing(state), 0, camera.delay)
        goes_on = by_place(shape, 1, 1 - is_missing(state)[None].astype(jnp.float32))
        growth = jnp.where(live & ~is_missing(state), dt, 0)  # a lost track keeps its size
        steps = [
            jnp.where(live, dt * rate, 0) if kind in PLACES else jnp.clip(growth * rate, -1, 1)
            for (kind, _), rate in zip(shape.components, motion.velocity, strict=True)
        ]
        motion = kalman.diffuse(motion, dt[None], *self._process_noise(shape, state, agility))
        motion = motion._replace(velocity=motion.velocity * goes_on)
        motion = kalman.select(live, motion, state.motion)
        motion = motion._replace(mean=components.moved(shape, state.motion.mean, steps))
        state = state._replace(motion=motion)
        return state if camera.warp is None else _follow_camera(shape, state, camera.warp)

    def expected(self, shape: Shape, state: State, lost: Array) -> Prediction:
        """For predicted tracks. Those that are `lost` had no detection in the last frame."""
        history, noise = state.get(TrackHistory), state.get(Noise)
        visible = shape.extent(shape.geometry(state.motion.mean))
        hidden = [  # by how much of a lost track had gone out of sight before the rest did
            jnp.where(lost, self.hidden_variance * jnp.maximum(1 - now / whole, 0) ** 2, 0)
            for now, whole in zip(visible, history.extent, strict=True)
        ]
        each = zip(
            state.motion.mean_variance,
            self._measurement_noise.each(shape),
            jnp.exp(noise.log_scales),
            along_axes(shape, barrier(hidden), 0),
            strict=True,
        )
        variances = [
            jnp.minimum(scale * (own + deviation**2) + hidden, self.most_deviation**2)
            for own, deviation, scale, hidden in each
        ]
        precision = jnp.exp(-noise.log_strength_scale) / self.strength_noise**2
        return Prediction(barrier(variances), list(history.extent), history.strength, precision)

    def update(
        self, shape: Shape, state: State, sighting: Sighting, dt: Array, *, may_jump: bool
    ) -> State:
        sighting = sighting.only_births(state.get(Picture).waited > 0)  # a repeat is no news
        expected, old = self.expected(shape, state, sighting.was_missing), state.get(TrackHistory)
        measured, residual, surprise = _compare(shape, state, sighting, expected)
        change = sighting.strengths - old.strength
        noise = self.noise_votes.learn(
            state.get(Noise),
            sighting.is_steady(state),
            surprise,
            change**2 * expected.strength_precision,
            residual * old.residual > 0,
            self._turn_and_speed(shape, state),
        )
        far = functools.reduce(jnp.add, surprise[: components.axes(shape)])
        motion = self._corrected(shape, state, sighting, residual)

        extent = stack(*shape.extent(shape.geometry(motion.mean)))
        shrunk = old.extent + jnp.minimum(self.extent_rate * dt, 1) * (extent - old.extent)
        rate = jnp.clip(self.course_rate * dt, 1 / state.float_hits.clip(1), 1)
        agility = jnp.clip(far / self.usual_surprise, self.least_agility, self.most_agility)
        at_hit = TrackHistory(
            residual,
            course=old.course + rate[None] * (motion.velocity - old.course),
            extent=jnp.maximum(extent, shrunk),
            log_agility=old.log_agility + self.agility_rate * (jnp.log(agility) - old.log_agility),
            strength=old.strength + self.strength_rate * change,
        )
        newborn = self._initiate(shape, measured, self._flow(shape, state, sighting, motion))
        extent = stack(*shape.extent(sighting.geometry))
        at_birth: Any = 0, newborn.velocity, extent, 0, sighting.strengths
        anew = sighting.born | sighting.recovered  # its old motion says nothing of the new place

        def choose(at_birth: Array, at_hit: Array, old: Array) -> Array:
            return jnp.where(anew, at_birth, jnp.where(sighting.seen, at_hit, old))

        state = state.put(noise, TrackHistory(*map(choose, at_birth, at_hit, old)))
        return state._replace(motion=kalman.select(anew, newborn, motion))

    @property
    def _measurement_noise(self) -> ByKind:
        return ByKind(self.place_noise, self.size_noise, self.place_noise)

    def _process_noise(self, shape: Shape, state: State, agility: Agility) -> tuple[Array, Array]:
        """[C, T] each: the variances that a second adds to the means, and to the velocities."""
        history, factors = state.get(TrackHistory), jnp.exp(state.get(Noise).log_process)
        share = jnp.where(is_missing(state), jnp.float32(self.lost_noise), 1)
        restless = share * jnp.exp(history.log_agility) * self.centre_agility**2
        share, restless, turns = barrier((share, restless, share * turning(state)))

        def of_component(at: int, drift: Any, swerve: Any) -> tuple[Array, Array]:
            kind, axis = shape.components[at]
            if kind not in PLACES:
                drift, swerve = drift * agility.size, swerve * agility.size_velocity
                return share * (factors[at] * drift**2), share * (factors[at] * swerve**2)
            drift, swerve = drift * agility.centre, swerve * agility.centre_velocity
            turn = jnp.abs(state.motion.velocity[at] - history.course[at]) / history.extent[axis]
            turn = turns * (self.turn_swerve * jnp.minimum(turn, self.most_turn)) ** 2
            return restless * (factors[at] * drift**2), restless * (factors[at] * swerve**2) + turn

        drifts = ByKind(self.centre_drift, self.size_drift, self.edge_drift).each(shape)
        swerves = ByKind(self.centre_swerve, self.size_swerve, self.edge_swerve).each(shape)
        each = map(of_component, range(len(factors)), drifts, swerves)
        of_means, of_velocities = zip(*each, strict=True)
        return joined(of_means), joined(of_velocities)

    @phase
    def _corrected(self, shape: Shape, state: State, sighting: Sighting, residual: Array) -> Motion:
        """The Kalman update of the tracks that were seen."""
        motion, weakness = state.motion, 1 + self.weak_noise * (1 - sighting.strengths[None])
        variance = (self._measurement_noise.column(shape) * weakness) ** 2
        centred = motion._replace(mean=jnp.zeros_like(residual))
        change = kalman.condition(centred, residual, variance)
        change = change._replace(mean=components.moved(shape, motion.mean, change.mean))
        return kalman.select(sighting.seen, change, motion)

    def _initiate(self, shape: Shape, measured: Array, flow: list[Array]) -> Motion:
        zero = jnp.zeros_like(measured)
        velocity = joined(along_axes(shape, flow, zero[0]))
        place = self.place_birth_speed * self.centre_agility
        speed = ByKind(place, self.size_birth_speed, place, self.place_birth_speed).column(shape)
        variance = self._measurement_noise.column(shape) ** 2
        return Motion(measured, velocity, zero + variance, zero, zero + speed**2)

    def _flow(self, shape: Shape, state: State, sighting: Sighting, motion: Motion) -> list[Array]:
        """For each newborn, the velocity of the tracks around it; nearer rest if they are few."""
        count = components.axes(shape)
        centres, extent = shape.measure(sighting.geometry)[:count], shape.extent(sighting.geometry)
        known = sighting.is_confirmed(state) & ~sighting.recovered

        def around(newborn: tuple[Any, Array]) -> list[Array]:
            def weighted_sum(values: Array) -> Array:
                # The barrier keeps the sums apart: a GPU would store weights that they shared.
                (own, area), values = lax.optimization_barrier((newborn, values))
                apart = sum((centres[axis] - own[axis]) ** 2 for axis in range(count))
                return jnp.where(known, values / (1 + apart / area) ** 2, 0).sum()

            total = weighted_sum(jnp.ones_like(centres[0])) + self.rest_weight
            return [weighted_sum(velocity) / total for velocity in motion.velocity[:count]]

        areas = extent[0] * extent[1] * self.neighbourhood**2
        return map_rows(around, (centres, areas), sighting.born & sighting.confident)

    def _turn_and_speed(self, shape: Shape, state: State) -> tuple[Array, Array]:
        """Each track's, squared, as shares of both together."""
        velocity, history = state.motion.velocity, state.get(TrackHistory)
        axes = components.axes(shape)
        turn = sum((velocity[axis] - history.course[axis]) ** 2 for axis in range(axes))
        speed = sum(velocity[axis] ** 2 for axis in range(axes))
        whole = turn + speed + self.slow_speed * history.extent[0] * history.extent[1]
        return turn / whole, speed / whole


def moves(state: State, speed: Any) -> Array:
    """The tracks whose course is faster than `speed` sizes a second."""
    course, extent = state.get(TrackHistory).course, state.get(TrackHistory).extent
    return course[0] ** 2 + course[1] ** 2 > speed**2 * extent[0] * extent[1]


@phase
def _compare(shape: Shape, state: State, sighting: Sighting, expected: Prediction) -> tuple:
    """The measured components, their residuals, and the surprise: those squared in variances."""
    found, predicted = sighting.geometry, shape.geometry(state.motion.mean)
    model = jax.tree.map(lambda own, old: jnp.where(sighting.born, own, old), found, predicted)
    measured = barrier(shape.measure(shape.align(found, model)))
    residuals = barrier(components.differences(shape, measured, state.motion.mean))
    each = zip(residuals, along_axes(shape, expected.extent, 1), expected.variances, strict=True)
    surprise = [residual**2 / (unit**2 * variance) for residual, unit, variance in each]
    return joined(measured), joined(residuals), joined(surprise)


def _follow_camera(shape: Shape, state: State, warp: Float[Array, "2 3"]) -> State:
    """Moves the live tracks with the camera."""

    def moved() -> tuple[Array, ...]:
        mean = components.warped(shape, before[0], warp, is_rate=False)
        rates = [components.warped(shape, rate, warp, is_rate=True) for rate in before[1:3]]
        extent = before[3] * jnp.stack(components.zooms(shape, warp))[:, None]
        if_live: Any = functools.partial(jnp.where, (state.status != FREE)[None])
        return tuple(map(if_live, (mean, *rates, extent), before))

    history = state.get(TrackHistory)
    before = *state.motion[:2], history.course, history.extent
    if natively.value:  # the runtime passes a warp even if there is none
        same = (warp[row, column] == (row == column) for row in range(2) for column in range(3))
        after = lax.cond(functools.reduce(jnp.logical_and, same), lambda: before, moved)
    else:
        after = moved()
    state = state._replace(motion=state.motion._replace(mean=after[0], velocity=after[1]))
    return state.put(history._replace(course=after[2], extent=after[3]))
