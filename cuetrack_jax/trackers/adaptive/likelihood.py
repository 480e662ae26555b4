"""The gain of a pair: roughly the log of how much likelier it is than a new object."""

import dataclasses
import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from cuetrack_jax.core.barriers import barrier
from cuetrack_jax.core.corners import Corners
from cuetrack_jax.core.indexing import NONE
from cuetrack_jax.core.lifecycle import is_missing
from cuetrack_jax.core.precision import fast_log
from cuetrack_jax.core.shape import Shape
from cuetrack_jax.core.state import State
from cuetrack_jax.trackers.adaptive import appearance, components, motion, noise
from cuetrack_jax.trackers.adaptive.components import ByKind
from cuetrack_jax.trackers.adaptive.evidence import MOST_EVIDENCE
from cuetrack_jax.trackers.stages import Pairs, Side

# How far from a track a detection that does not touch it may lie.
_REACH_DEVIATIONS = 5.5
_TRACKED_REACH = 2.0  # at least this many sizes, unless it is lost,
_YOUNG_REACH = 3.0  # or this many while its velocity is unknown,
_YOUNG_HITS = 3  # which is for up to this many hits
_MOST_REACH = 4.0

_BASE_GAIN = 15.0
_SURE_DEVIATION = 0.05  # in sizes; a track this exact neither gains nor loses by its variances
_VAGUENESS = ByKind(centre=0.75, size=1.1, edge=0, angle=0)  # weights of the log deviations
_FRESH_SECONDS = 0.2  # freshness is 1 in sight, and 1/2 when lost for this long
_FRESHNESS_WEIGHT = 0.3  # of its logarithm
_LOST_PENALTY = 0.5
_EVIDENCE_WEIGHT = 2.0  # lost by a track without evidence
_TENTATIVE_PENALTY = 4.0
_WEAKNESS_WEIGHT = 10.0  # lost by a detection of strength 0,
_STALE_WEAKNESS_WEIGHT = 1.5  # and this much more with a track of freshness 0
_OVERLAP_WEIGHT = 3.3
_TAILS = ByKind(centre=6.0, size=1.0, edge=0.6)  # Student-t: variances at which a factor is 2
_CENTRE_WEIGHT = 2.3  # of the logarithm of the centre's factors
_DETAIL_WEIGHT = 0.8  # and of all the others'
_CLASS_PENALTY = 30.0  # for another class; less as far as a fresh track overlaps the detection
_APPEARANCE_WEIGHT = 25.0  # for each unit of unlikeness below the neutral
_NEUTRAL_UNLIKENESS = 0.35
_MOST_UNLIKENESS = 0.8  # more costs no more

# A last resort after a sudden move: a track in sight takes a strong detection of its own size.
_RESCUE_STRENGTH = 0.8
_RESCUE_RESIZE = 0.15  # the distance between the logarithms of the sizes
_RESCUE_DEPTH = 25.0  # the gain may be this far below 0,
_RESCUE_SHARE = 0.01  # and is scaled so that any ordinary pair outbids it


class _Detected(NamedTuple):
    components: list[Array]
    group: Array


class _Expected(NamedTuple):
    """All of the gain that can be worked out for a track alone."""

    components: list[Array]
    precisions: list[Array]  # in the components' units, and over the tails
    strength: Array
    strength_precision: Array
    reach: Array  # squared
    gain: Array
    freshness: Array
    rescue_strength: Array
    last_group: Array
    has_id: Array
    scale: appearance.Scale | None


def with_cues(
    shape: Shape, state: State, detections: Side, tracks: Side, last_groups: Array
) -> tuple[Side, Side]:
    lost, extent = is_missing(state), state.per_track["extent"]
    variances, axes = motion.variances(shape, state, lost), range(len(extent))
    each = zip(variances, motion.units(shape, state), _TAILS.each(shape), strict=True)
    precisions = [1 / (variance * unit**2 * tail) for variance, unit, tail in each]

    size = sum(extent[axis] for axis in axes) / len(extent)
    spread = functools.reduce(jnp.maximum, (jnp.sqrt(variances[a]) * extent[a] for a in axes))
    least = jnp.where(lost, 0, jnp.where(state.hits <= _YOUNG_HITS, _YOUNG_REACH, _TRACKED_REACH))
    reach = jnp.clip(_REACH_DEVIATIONS * spread, least * size, _MOST_REACH * size)

    freshness = 1 / (1 + state.seconds_lost / _FRESH_SECONDS)
    vagueness = sum(
        weight / 2 * fast_log(variances[at] / _SURE_DEVIATION**2)
        for at, weight in enumerate(_VAGUENESS.each(shape))
        if weight
    )
    doubt = _EVIDENCE_WEIGHT * (1 - jnp.maximum(state.per_track["evidence"], 0) / MOST_EVIDENCE)
    doubt += jnp.where(state.ids == NONE, _TENTATIVE_PENALTY, 0) + jnp.where(lost, _LOST_PENALTY, 0)
    expected = _Expected(
        components=components.as_followed(shape, state.motion.mean),
        precisions=precisions,
        strength=state.per_track["strength"],
        strength_precision=jnp.full_like(reach, noise.strength_precision(state)),
        reach=reach**2,
        gain=_BASE_GAIN - vagueness + _FRESHNESS_WEIGHT * fast_log(freshness) - doubt,
        freshness=freshness,
        rescue_strength=jnp.where(lost, jnp.float32(jnp.inf), _RESCUE_STRENGTH),
        last_group=last_groups,
        has_id=jnp.minimum(state.ids + 1, 1),
        scale=jax.tree.map(lambda x: jnp.full_like(reach, x), appearance.scale(state))
        if state.embeddings.size
        else None,
    )
    measured = components.as_followed(shape, shape.measure(detections.geometry))
    around = Corners.around(state.motion.mean[0], state.motion.mean[1], 2 * reach, 2 * reach)
    return (
        detections._replace(cues=_Detected(measured, detections.groups)),
        tracks._replace(cues=expected, reach=tracks.reach.hull(around)),
    )


@dataclasses.dataclass(frozen=True)
class MatchCost:
    """The gain as a cost, for a limit of 0. It reads the cues of `with_cues`."""

    shape: Shape
    caution: ArrayLike
    appearance_weight: ArrayLike

    span = (-64.0, 0.0)
    reads_appearance_singly = True

    def __call__(self, pairs: Pairs) -> Array:
        found, track, strength = pairs.detection_cues, pairs.track_cues, pairs.score
        aligned = self.shape.align(pairs.detection, pairs.track)
        if aligned is not pairs.detection:  # then each track has its own reading of a detection
            measured = components.as_followed(self.shape, self.shape.measure(aligned))
            found = found._replace(components=measured)
        kinds = [component.kind for component in self.shape.components]
        squares = [(a - b) ** 2 for a, b in zip(found.components, track.components, strict=True)]
        factors = [1 + square * p for square, p in zip(squares, track.precisions, strict=True)]

        def of_kind(values: list[Array], *wanted: str) -> list[Array]:
            return [value for value, kind in zip(values, kinds, strict=True) if kind in wanted]

        details = math.prod(of_kind(factors, "size", "edge", "angle"))
        details *= 1 + (strength - track.strength) ** 2 * track.strength_precision
        overlap = self.shape.overlap(pairs.detection, pairs.track)
        weakness = _WEAKNESS_WEIGHT + _STALE_WEAKNESS_WEIGHT * (1 - track.freshness)
        same_class = pairs.same_class | (found.group == track.last_group)
        gain = (
            track.gain
            - self.caution
            + _OVERLAP_WEIGHT * overlap
            - weakness * (1 - strength)
            - jnp.where(same_class, 0, _CLASS_PENALTY * (1 - overlap * track.freshness**4))
        )
        in_reach = (overlap > 0) | (sum(of_kind(squares, "centre")) < track.reach)
        # Several short loops keep more of a CPU busy than one long one.
        centre = functools.reduce(jnp.multiply, of_kind(factors, "centre"))
        centre, details = barrier((centre, details))
        gain = barrier(jnp.where(in_reach, gain, -jnp.inf))
        gain = barrier(
            gain - _CENTRE_WEIGHT * fast_log(centre) - _DETAIL_WEIGHT * fast_log(details)
        )
        rescued = strength > track.rescue_strength
        rescued &= sum(of_kind(squares, "size")) < _RESCUE_RESIZE**2
        gain = jnp.where(rescued, jnp.maximum(gain, _RESCUE_SHARE * (gain + _RESCUE_DEPTH)), gain)
        if track.scale is not None:
            unlikeness = jnp.minimum(track.scale.unlikeness(pairs.appearance), _MOST_UNLIKENESS)
            likeness = (
                self.appearance_weight * _APPEARANCE_WEIGHT * (_NEUTRAL_UNLIKENESS - unlikeness)
            )
            gain += jnp.where(pairs.appearance < jnp.inf, track.scale.trust * likeness, 0)
        return -gain

    def least_apart(self, has_embeddings: bool) -> ArrayLike:
        return jnp.inf


@dataclasses.dataclass(frozen=True)
class AppearanceCost:
    """For recovery anywhere in the picture, at a limit of 0. It reads the cues of `with_cues`."""

    limit: ArrayLike

    span = (-2.0, 0.0)
    reads_appearance_singly = True

    def __call__(self, pairs: Pairs) -> Array:
        scale, last_group = pairs.track_cues.scale, pairs.track_cues.last_group
        same_class = pairs.same_class | (pairs.detection_cues.group == last_group)
        cost = scale.unlikeness(pairs.appearance) - scale.trust * self.limit
        return jnp.where(same_class & (pairs.track_cues.has_id > 0), cost, jnp.inf)
