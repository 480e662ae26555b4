"""From a step's states to what it reports, for each slot and for each detection."""

from typing import Any

import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Int

from cuetrack_jax.core.barriers import barrier
from cuetrack_jax.core.detections import Detections
from cuetrack_jax.core.indexing import NONE, count, joined, take
from cuetrack_jax.core.shape import Shape
from cuetrack_jax.core.state import FREE, State, Tracks


def report(
    shape: Shape,
    before: State,
    state: State,
    shown: Bool[Array, " T"],
    detections: Detections,
    slots: Int[Array, " D"],
    geometry: Any,
) -> Tracks:
    ids = jnp.where(shown, state.ids, NONE)
    boxes = jnp.where((state.status != FREE)[:, None], geometry.stack(), 0)
    detection_ids = barrier(jnp.where(slots != NONE, take(ids, slots), NONE))
    tracked = detection_ids != NONE
    columns = zip(jnp.unstack(geometry.stack(), axis=1), detections.boxes.T, strict=True)
    rows = joined(
        [jnp.where(tracked, take(barrier(own), slots), given) for own, given in columns]
    ).T
    return Tracks(
        ids=ids,
        boxes=boxes,
        scores=state.scores,
        classes=state.classes,
        detection_ids=detection_ids,
        detection_boxes=rows,
        detection_classes=jnp.where(tracked, take(state.classes, slots), detections.classes),
        dropped_tracks=jnp.int32(0),
        dropped_detections=detections.dropped,
        invalid_detections=count(detections.valid & ~detections.sound(shape)),
        rounds=jnp.int32(0),
        ended_ids=jnp.where(before.ids != state.ids, before.ids, NONE),
    )
