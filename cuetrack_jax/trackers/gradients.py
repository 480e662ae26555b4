"""Keeping padding out of gradients.

Masking a result is not enough: the gradient of a masked NaN or infinity is still NaN, and it
spreads to every setting that the padding shares with the real rows. So the inputs are masked.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from cuetrack_jax.core.detections import Detections
from cuetrack_jax.core.state import FREE, State


def without_padding(tracker: Any, state: State, detections: Detections) -> tuple[Any, ...]:
    """Copies a real row into each unusable row, and a live track into each free slot.

    They stay unusable and free. If there is no row or no track to copy, there is no pair either,
    and all gradients are stopped.
    """
    usable, live = detections.usable(tracker.shape), state.status != FREE
    rows, slots = _or_first(usable), _or_first(live)
    boxes, scores, _, embeddings, *_ = detections
    embeddings = jnp.where(jnp.isfinite(embeddings).all(axis=1, keepdims=True), embeddings, 0)
    detections = detections._replace(
        boxes=boxes[rows], scores=scores[rows], embeddings=embeddings, valid=usable
    )
    motion, per_track = jax.tree.map(lambda x: x[..., slots], (state.motion, state.per_track))
    state = state._replace(motion=motion, per_track=per_track)
    has_pairs = usable.any() & live.any()
    return jax.tree.map(
        lambda leaf: jnp.where(has_pairs, leaf, lax.stop_gradient(leaf)),
        (tracker, state, detections),
    )


def _or_first(mask: Array) -> Array:
    """Each position's own index where `mask` is true, and elsewhere that of the first true one."""
    return jnp.where(mask, jnp.arange(len(mask)), mask.argmax())
