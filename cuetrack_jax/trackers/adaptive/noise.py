"""What a stream learns about its noise. Its steady matches vote each number up or down.

Votes, unlike averages, are not swayed by the wild residuals of wrong matches.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float

from cuetrack_jax.core.indexing import stack
from cuetrack_jax.core.shape import Shape
from cuetrack_jax.core.state import State
from cuetrack_jax.trackers.adaptive.components import axes

_MEDIAN_SURPRISE = 0.16  # a scale settles where half of the squared residuals exceed this
_SCALE_RANGE = (-2.0, 4.0)  # of its logarithm
_SAME_SIGN = 0.35  # process noise settles at this agreement of successive residuals
_PROCESS_RATE = 0.3  # against the scales'
_PROCESS_RANGE = (-1.0, 1.0)  # of its logarithm
# A vote's step is _LASTING_RATE + _EARLY_RATE / (votes so far + _PRIOR_VOTES).
_LASTING_RATE = 0.004
_EARLY_RATE = 1.8
_PRIOR_VOTES = 10
_MOST_STEP = 0.7  # of one frame's votes together
_STRENGTH_NOISE = 0.12  # of a detection's strength about its track's average
_TURNING_RATE = 0.001  # per vote, once the first have been averaged
_SLOW = 0.1  # a squared speed, in sizes a second, below which a track says little about turning
_PRIOR_TURNS, _PRIOR_SPEEDS = 0.005, 0.01  # outweigh the averages where nothing moves
_MOST_TURNING = 2.0


def unlearnt(components: int) -> dict[str, np.ndarray]:
    sizes = {
        "votes": (),
        "log_scales": (components,),  # on the variance of each residual
        "log_process": (components,),  # on the process noise
        "log_strength_scale": (),
        "turns": (),
        "speeds": (),
    }
    return {name: np.zeros(size, np.float32) for name, size in sizes.items()}


def scales(state: State) -> Float[Array, " C"]:
    return jnp.exp(state.per_stream["log_scales"])


def process_factors(state: State) -> Float[Array, " C"]:
    return jnp.exp(state.per_stream["log_process"])


def strength_precision(state: State) -> Float[Array, ""]:
    return jnp.exp(-state.per_stream["log_strength_scale"]) / _STRENGTH_NOISE**2


def turning(state: State) -> Float[Array, ""]:
    """Near 0 where things keep their course, as walkers do, and near 1 for fish or dancers."""
    turns, speeds = state.per_stream["turns"], state.per_stream["speeds"]
    return jnp.minimum((turns + _PRIOR_TURNS) / (speeds + _PRIOR_SPEEDS), _MOST_TURNING)


def learn(
    shape: Shape,
    state: State,
    steady: Bool[Array, " T"],
    surprise: Float[Array, "C T"],
    lags: Bool[Array, "C T"],
    strength_change: Float[Array, " T"],
) -> State:
    """`surprise` is each squared residual in variances; it `lags` if it has the last one's sign."""

    def total(values: Array) -> Array:
        return jnp.where(jnp.broadcast_to(steady, values.shape), values, 0).sum(axis=-1)

    def votes(ayes: Array) -> Array:
        return jnp.where(ayes, jnp.float32(1), -1)

    strength_surprise = strength_change**2 * strength_precision(state)
    singles = jnp.ones_like(strength_change), votes(strength_surprise > _MEDIAN_SURPRISE)
    count, strength, turns, speeds = total(stack(*singles, *_turn_and_speed(shape, state)))
    learnt, voted = state.per_stream, state.per_stream["votes"] + count
    most = 1 / jnp.maximum(count, 1)
    step = jnp.minimum(_LASTING_RATE + _EARLY_RATE / (voted + _PRIOR_VOTES), _MOST_STEP * most)
    rate = jnp.minimum(jnp.maximum(1 / (voted + _PRIOR_VOTES), _TURNING_RATE), most)
    scale = learnt["log_scales"] + step * total(votes(surprise > _MEDIAN_SURPRISE))
    process = learnt["log_process"] + step * _PROCESS_RATE * total(votes(lags) - _SAME_SIGN)
    return state.with_arrays(
        votes=voted,
        log_scales=scale.clip(*_SCALE_RANGE),
        log_strength_scale=jnp.clip(learnt["log_strength_scale"] + step * strength, *_SCALE_RANGE),
        log_process=process.clip(*_PROCESS_RANGE),
        turns=learnt["turns"] + rate * (turns - count * learnt["turns"]),
        speeds=learnt["speeds"] + rate * (speeds - count * learnt["speeds"]),
    )


def _turn_and_speed(shape: Shape, state: State) -> tuple[Array, Array]:
    """Each track's, squared, as shares of both together."""
    velocity = state.motion.velocity
    course, extent = state.per_track["course"], state.per_track["extent"]
    turn = sum((velocity[axis] - course[axis]) ** 2 for axis in range(axes(shape)))
    speed = sum(velocity[axis] ** 2 for axis in range(axes(shape)))
    whole = turn + speed + _SLOW * extent[0] * extent[1]
    return turn / whole, speed / whole
