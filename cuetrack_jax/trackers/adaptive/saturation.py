"""Reading a detector that gives real objects scores of nearly 1, and clutter not much less.

Lidar's often do. A stream shows it by two signs together: its lasting tracks' scores pile up at the
top, and many of its middling detections continue no track. Scores are then raised to a power.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float

from cuetrack_jax.core.lifecycle import Sighting
from cuetrack_jax.core.state import State

_MIDDLING = (0.4, 0.98)  # scores; above is the top
# Between these shares of the lasting tracks' hits, each sign goes from absent to sure.
_TOP_SHARES = (0.3, 0.5)
_STRAY_SHARES = (0.05, 0.15)
_MOST_POWER = 4.0
_PRIOR_HITS = 10.0
_RETENTION = 0.998  # of the counts, per frame
_COUNTS = ("lasting_hits", "top_hits", "middling_strays")


def prepare(state: State) -> State:
    counts = {name: np.zeros((), np.float32) for name in _COUNTS}
    return state._replace(per_stream=state.per_stream | counts)  # type: ignore[arg-type]


def is_watched(state: State) -> bool:
    return _COUNTS[0] in state.per_stream


def sharpened(state: State, scores: Float[Array, " D"]) -> tuple[State, Float[Array, " D"]]:
    """Negative scores stay. Every middling row counts as a stray, until `learn` finds its track."""
    hits, tops, strays = (state.per_stream[name] for name in _COUNTS)

    def sign(count: Array, absent: float, sure: float) -> Array:
        return jnp.clip((count / (hits + _PRIOR_HITS) - absent) / (sure - absent), 0, 1)

    extra = (_MOST_POWER - 1) * sign(tops, *_TOP_SHARES) * sign(strays, *_STRAY_SHARES)
    # In the first frame, nothing could have continued a track.
    new = _count(_is_middling(scores) & (state.last_dt >= 0))
    return state.with_arrays(middling_strays=strays + new), scores * scores.clip(1e-3, 1) ** extra


def learn(state: State, sighting: Sighting, lasting: Bool[Array, " T"]) -> State:
    continued = sighting.seen & ~sighting.born & _is_middling(sighting.scores)
    changes = (
        _count(lasting),
        _count(lasting & (sighting.scores > _MIDDLING[1])),
        -_count(continued),
    )
    pairs = zip(_COUNTS, changes, strict=True)
    return state.with_arrays(
        **{name: _RETENTION * (state.per_stream[name] + by) for name, by in pairs}
    )


def _is_middling(scores: Array) -> Array:
    return (scores > _MIDDLING[0]) & (scores <= _MIDDLING[1])


def _count(mask: Array) -> Array:
    return mask.sum(dtype=jnp.float32)
