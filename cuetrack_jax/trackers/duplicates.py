"""Two tracks on one object."""

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Bool

from cuetrack_jax.core.auction import Match
from cuetrack_jax.core.barriers import computed_once
from cuetrack_jax.core.indexing import NONE, take
from cuetrack_jax.core.shape import Shape
from cuetrack_jax.core.state import LOST, TRACKED, State
from cuetrack_jax.trackers.sides import Comparison


def find_duplicates(
    shape: Shape, state: State, comparison: Comparison, match: Match, threshold: ArrayLike
) -> Bool[Array, " T"]:
    """Where a missed track lies on a matched track and on its detection, the younger one.

    Asking for both spares most people who merely pass behind somebody. A dormant track has
    drifted for seconds, and is nobody's double.
    """
    (pairs, candidates), slots, rows = comparison, match.columns, match.rows
    missed = (rows == NONE) & (state.status & (TRACKED | LOST) != 0)
    missed_hits = computed_once(jnp.where(missed, state.hits, 0))
    on_detection = pairs.same_class & (shape.overlap(pairs.detection, pairs.track) > threshold)
    suspects = jnp.where(
        on_detection & candidates.of_rows(slots != NONE), candidates.of_columns(missed_hits), 0
    )

    def younger() -> Array:
        tracks = shape.geometry(state.motion.mean)
        matched = jax.tree.map(lambda values: candidates.of_rows(take(values, slots)), tracks)
        on_track = shape.overlap(matched, jax.tree.map(candidates.of_columns, tracks)) > threshold
        rival_hits, hits = jnp.where(on_track, suspects, 0), take(state.hits, slots)
        outlived = candidates.any_row((rival_hits > 0) & (rival_hits <= candidates.of_rows(hits)))
        upstarts = candidates.by_row(rival_hits.max(axis=1)) > hits
        return outlived | ((rows != NONE) & take(upstarts, rows))

    return lax.cond(suspects.max() > 0, younger, lambda: jnp.zeros_like(missed))
