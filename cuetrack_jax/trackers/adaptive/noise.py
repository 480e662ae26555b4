"""What a stream learns about its noise. Its steady matches vote each number up or down.

Votes, unlike averages, are not swayed by the wild residuals of wrong matches.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float

from cuetrack_jax.core.indexing import stack
from cuetrack_jax.core.shape import Shape
from cuetrack_jax.core.state import State, record
from cuetrack_jax.trackers.parts import Part
from cuetrack_jax.trackers.settings import constant

_PRIOR_TURNS, _PRIOR_SPEEDS = 0.005, 0.01  # outweigh the averages where nothing moves
_MOST_TURNING = 2.0


@record
class Noise(NamedTuple):
    votes: Float[Array, ""]  # so far
    log_scales: Float[Array, " C"]  # of factors on each residual's variance,
    log_process: Float[Array, " C"]  # on the process noise,
    log_strength_scale: Float[Array, ""]  # and on the variance of a track's strengths
    turns: Float[Array, ""]  # the average share of turning in a track's motion
    speeds: Float[Array, ""]  # and that of going straight


def turning(state: State) -> Float[Array, ""]:
    """Near 0 where things keep their course, as walkers do, and near 1 for fish or dancers.

    >>> import cuetrack_jax as ct
    >>> float(turning(ct.generalist().init()))  # before anything is learnt
    0.5
    """
    noise = state.get(Noise)
    return jnp.minimum((noise.turns + _PRIOR_TURNS) / (noise.speeds + _PRIOR_SPEEDS), _MOST_TURNING)


class NoiseVotes(Part):
    """A vote's step is `vote_rate + early_vote_rate / (votes so far + prior_votes)`."""

    vote_rate: float = constant(0.004)
    early_vote_rate: float = constant(1.8)
    prior_votes: float = constant(10.0)
    most_vote_step: float = constant(0.7)  # of one frame's votes together
    median_surprise: float = constant(0.16)  # a scale settles where half of the hits exceed this
    most_scale_fall: float = constant(2.0)  # of its logarithm
    most_scale_rise: float = constant(4.0)
    same_sign: float = constant(0.35)  # process noise settles at this agreement of residuals
    process_rate: float = constant(0.3)  # against the scales'
    most_process_change: float = constant(1.0)  # of its logarithm
    turning_rate: float = constant(0.001)  # per vote, once the first have been averaged

    def prepare(self, shape: Shape, state: State) -> State:
        count = len(shape.components)
        zeros: Any = [np.zeros(size, np.float32) for size in ((), count, count, (), (), ())]
        return state.adding(per_stream=[Noise(*zeros)])

    def learn(
        self,
        noise: Noise,
        steady: Bool[Array, " T"],
        surprise: Float[Array, "C T"],
        strength_surprise: Float[Array, " T"],
        lags: Bool[Array, "C T"],
        turn_and_speed: tuple[Array, Array],
    ) -> Noise:
        """Surprise is a squared residual in variances. That `lags` if it has the last's sign."""

        def total(values: Array) -> Array:
            return jnp.where(jnp.broadcast_to(steady, values.shape), values, 0).sum(axis=-1)

        def votes(ayes: Array) -> Array:
            return jnp.where(ayes, jnp.float32(1), -1)

        singles = jnp.ones_like(strength_surprise), votes(strength_surprise > self.median_surprise)
        count, strength, turns, speeds = total(stack(*singles, *turn_and_speed))
        weight, most = noise.votes + count + self.prior_votes, 1 / jnp.maximum(count, 1)
        step = jnp.minimum(
            self.vote_rate + self.early_vote_rate / weight, self.most_vote_step * most
        )
        rate = jnp.minimum(jnp.maximum(1 / weight, self.turning_rate), most)
        scales = noise.log_scales + step * total(votes(surprise > self.median_surprise))
        process = noise.log_process + step * self.process_rate * total(votes(lags) - self.same_sign)
        scale_range = -self.most_scale_fall, self.most_scale_rise
        return Noise(
            votes=noise.votes + count,
            log_scales=scales.clip(*scale_range),
            log_process=process.clip(-self.most_process_change, self.most_process_change),
            log_strength_scale=jnp.clip(noise.log_strength_scale + step * strength, *scale_range),
            turns=noise.turns + rate * (turns - count * noise.turns),
            speeds=noise.speeds + rate * (speeds - count * noise.speeds),
        )
