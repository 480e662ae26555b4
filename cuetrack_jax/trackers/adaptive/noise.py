"""What a stream learns about its noise. Its steady matches vote each number up or down.

Votes, unlike averages, are not swayed by the wild residuals of wrong matches.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float

from cuetrack_jax.core.state import State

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


def unlearnt(components: int) -> dict[str, np.ndarray]:
    sizes = {
        "votes": (),
        "log_scales": (components,),  # on the variance of each residual
        "log_process": (components,),  # on the process noise
        "log_strength_scale": (),
    }
    return {name: np.zeros(size, np.float32) for name, size in sizes.items()}


def scales(state: State) -> Float[Array, "C 1"]:
    return jnp.exp(state.per_stream["log_scales"])[:, None]


def process_factors(state: State) -> Float[Array, "C 1"]:
    return jnp.exp(state.per_stream["log_process"])[:, None]


def strength_precision(state: State) -> Float[Array, ""]:
    return jnp.exp(-state.per_stream["log_strength_scale"]) / _STRENGTH_NOISE**2


def learn(
    state: State,
    steady: Bool[Array, " T"],
    surprise: Float[Array, "C T"],
    lags: Bool[Array, "C T"],
    strength_change: Float[Array, " T"],
) -> State:
    """`surprise` is each squared residual in variances; it `lags` if it has the last one's sign."""

    def tally(ayes: Array) -> Array:
        return (jnp.where(ayes, 1, -1) * voters).sum(axis=-1, dtype=jnp.int32).astype(jnp.float32)

    learnt, voters = state.per_stream, steady.astype(jnp.int32)
    count = voters.sum(dtype=jnp.int32).astype(jnp.float32)
    votes = learnt["votes"] + count
    step = _LASTING_RATE + _EARLY_RATE / (votes + _PRIOR_VOTES)
    step = jnp.minimum(step, _MOST_STEP / jnp.maximum(count, 1))
    strength_surprise = strength_change**2 * strength_precision(state)
    scale, strength, process = (
        learnt["log_scales"] + step * tally(surprise > _MEDIAN_SURPRISE),
        learnt["log_strength_scale"] + step * tally(strength_surprise > _MEDIAN_SURPRISE),
        learnt["log_process"] + step * _PROCESS_RATE * (tally(lags) - _SAME_SIGN * count),
    )
    return state.noting(
        votes=votes,
        log_scales=scale.clip(*_SCALE_RANGE),
        log_strength_scale=strength.clip(*_SCALE_RANGE),
        log_process=process.clip(*_PROCESS_RANGE),
    )
