"""A constant-velocity Kalman filter on boxes, for one track or an array of them.

The state is cx, cy, w, h and their velocities. All noise is diagonal, so the 8x8 filter falls into
four independent 2x2 ones: elementwise arithmetic, with no matrix product for TF32 to round.

>>> motion = update(predict(initiate([0, 0, 40, 100]), dt=1 / 30), [10, 0, 50, 100])
>>> print(motion.boxes.round(), motion.velocity[0] > 0)
[  9.   0.  49. 100.] True
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float

from cuetrack_jax.core.corners import Corners
from cuetrack_jax.core.indexing import indices, stack
from cuetrack_jax.core.precision import in_common

# ByteTrack's standard deviations, as shares of the box's size, for one frame.
_POSITION_NOISE = 1 / 20
_VELOCITY_NOISE = 1 / 160
_SHORTEST_FRAME = 1 / 30  # a shorter step adds its share of the noise, so bursts do no harm


class Motion(NamedTuple):
    """A filter's state. The leading axis is cx, cy, w, h, or another shape's components."""

    mean: Float[Array, "C ..."]
    velocity: Float[Array, "C ..."]  # per second
    mean_variance: Float[Array, "C ..."]
    covariance: Float[Array, "C ..."]  # of each mean with its own velocity
    velocity_variance: Float[Array, "C ..."]

    @property
    def corners(self) -> Corners:
        return Corners.around(*self.mean[:4])

    @property
    def boxes(self) -> Float[Array, "... 4"]:
        return self.corners.stack()


class Agility(NamedTuple):
    """Factors on the process noise's standard deviations. Lower ones make a calmer filter."""

    centre: ArrayLike = 1.0
    size: ArrayLike = 1.0
    centre_velocity: ArrayLike = 1.0
    size_velocity: ArrayLike = 1.0


def initiate(boxes: ArrayLike | Corners) -> Motion:
    """Starts a filter at rest on each of the [..., 4] boxes."""
    mean = _measure(boxes)
    size, zero = _noise_scale(mean), jnp.zeros_like(mean)
    speed = 10 * _VELOCITY_NOISE * size / _SHORTEST_FRAME
    return Motion(mean, zero, (2 * _POSITION_NOISE * size) ** 2, zero, speed**2)


def predict(
    motion: Motion,
    dt: ArrayLike = 1 / 30,
    warp: ArrayLike | None = None,
    agility: Agility | None = None,
) -> Motion:
    """Moves on by `dt` seconds, then follows the camera.

    x' = F x and P' = F P F^T + Q, with F = [[1, dt], [0, 1]] and Q the noise of one frame.
    `warp` is the 2x3 affine map from the previous frame to this one; it moves means only.
    """
    dt = jnp.asarray(dt, motion.mean.dtype)
    collapses = _is_size(motion) & (motion.mean + dt * motion.velocity <= 0)
    velocity = jnp.where(collapses, 0, motion.velocity)
    frame_seconds = jnp.maximum(dt, _SHORTEST_FRAME)
    noise = _noise_scale(motion.mean) ** 2 * (dt / frame_seconds)
    agility = agility or Agility()
    drift = _POSITION_NOISE * jnp.where(_is_size(motion), agility.size, agility.centre)
    swerve = _VELOCITY_NOISE * jnp.where(
        _is_size(motion), agility.size_velocity, agility.centre_velocity
    )
    covariance = motion.covariance + dt * motion.velocity_variance
    motion = Motion(
        motion.mean + dt * velocity,
        velocity,
        motion.mean_variance + dt * (motion.covariance + covariance) + drift**2 * noise,
        covariance,
        motion.velocity_variance + (swerve / frame_seconds) ** 2 * noise,
    )
    return motion if warp is None else _follow_camera(motion, jnp.asarray(warp, dt.dtype))


def diffuse(motion: Motion, dt: Array, drift: Array, swerve: Array) -> Motion:
    """Predicts the variances alone, `dt` seconds on, for the components of any shape.

    White noise adds the variance `drift` a second to each mean, and `swerve` to each velocity.
    """
    spread = dt * (2 * motion.covariance + dt * motion.velocity_variance)
    return motion._replace(
        mean_variance=motion.mean_variance + spread + drift * dt + swerve * (dt**3 / 3),
        covariance=motion.covariance + dt * motion.velocity_variance + swerve * (dt**2 / 2),
        velocity_variance=motion.velocity_variance + swerve * dt,
    )


def update(motion: Motion, boxes: ArrayLike | Corners) -> Motion:
    """Conditions each filter on its measured box."""
    measured, *fields = in_common(_measure(boxes), *motion)
    motion = Motion(*fields)
    noise = (_POSITION_NOISE * _noise_scale(motion.mean)) ** 2
    return condition(motion, measured - motion.mean, noise)


def condition(motion: Motion, innovation: Array, noise: Array) -> Motion:
    """The update for any shape, from each component's innovation and measurement variance."""
    precision = 1 / (motion.mean_variance + noise)
    velocity_gain = motion.covariance * precision
    kept = noise * precision  # 1 - gain, without the cancellation
    return Motion(
        motion.mean + motion.mean_variance * precision * innovation,
        motion.velocity + velocity_gain * innovation,
        motion.mean_variance * kept,
        motion.covariance * kept,
        jnp.maximum(motion.velocity_variance - velocity_gain * motion.covariance, 0),
    )


def hold_size(motion: Motion, where: Array) -> Motion:
    """Stops the chosen boxes from growing or shrinking."""
    return motion._replace(velocity=jnp.where(_is_size(motion) & where[None], 0, motion.velocity))


def select(where: Array, chosen: Motion, other: Motion) -> Motion:
    """For each track, `chosen` where true and `other` elsewhere."""
    return jax.tree.map(lambda a, b: jnp.where(where[None], a, b), chosen, other)


def _follow_camera(motion: Motion, warp: Array) -> Motion:
    def linear(values: Array) -> Array:
        x, y, width, height = values
        # Sizes take the zoom but not the turn, which would mix a tall box's height into its width.
        zoom_x, zoom_y = jnp.sqrt(warp[0, :2] ** 2 + warp[1, :2] ** 2)
        turned = [warp[row, 0] * x + warp[row, 1] * y for row in range(2)]
        return stack(*turned, zoom_x * width, zoom_y * height)

    component = _component(motion.mean[0])
    shift = jnp.where(component == 0, warp[0, 2], jnp.where(component == 1, warp[1, 2], 0))
    return motion._replace(mean=linear(motion.mean) + shift, velocity=linear(motion.velocity))


def _measure(boxes: ArrayLike | Corners) -> Array:
    box = boxes if isinstance(boxes, Corners) else Corners.of(boxes)
    return stack((box.x1 + box.x2) / 2, (box.y1 + box.y2) / 2, box.width, box.height)


def _noise_scale(mean: Array) -> Array:
    return stack(mean[2], mean[3], mean[2], mean[3])


def _is_size(motion: Motion) -> Array:
    return _component(motion.mean[0]) >= 2


def _component(tracks: Array) -> Array:
    return indices(4).reshape(4, *[1] * tracks.ndim)
