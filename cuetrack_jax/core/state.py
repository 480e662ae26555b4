"""What a tracker carries from frame to frame, and what it reports.

Axes: T track slots, D detection rows, E embedding size, K numbers in a shape's row, C components
of its filter.
"""

from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from cuetrack_jax.core.indexing import NONE
from cuetrack_jax.core.kalman import Motion

# A slot's status. They are bits, so that a stage can ask for TRACKED | LOST.
FREE, TENTATIVE, TRACKED, LOST = 0, 1, 2, 4
DORMANT = 8  # lost for longer than `memory`, and kept only for a stage that asks for it


class State(NamedTuple):
    motion: Motion  # [C, T] each
    status: Int[Array, " T"]
    ids: Int[Array, " T"]  # given on confirmation, so that blips use none up
    hits: Int[Array, " T"]  # detections matched, the first included
    seconds_lost: Float[Array, " T"]  # since the first frame of the current run of misses
    scores: Float[Array, " T"]  # of the last matched detection
    classes: Int[Array, " T"]
    class_lead: Int[Array, " T"]  # that class's lead in the running majority vote
    embeddings: Float[Array, "T E"]  # unit length, or zero for none
    next_id: Int[Array, ""]
    last_dt: Float[Array, ""]  # the last time step; -1 before the first frame
    # What the tracker's parts keep besides, under names of their own.
    per_track: dict[str, Array]  # the last axis is T
    per_stream: dict[str, Array]

    @staticmethod
    def empty(max_tracks: int, embedding_size: int, components: int = 4) -> "State":
        """In NumPy arrays, so that building one compiles nothing."""

        def full(value: float, *shape: int) -> Any:
            return np.full(shape, value, np.float32 if isinstance(value, float) else np.int32)

        return State(
            motion=Motion(*full(1.0, 5, components, max_tracks)),
            status=full(FREE, max_tracks),
            ids=full(NONE, max_tracks),
            hits=full(0, max_tracks),
            seconds_lost=full(0.0, max_tracks),
            scores=full(0.0, max_tracks),
            classes=full(NONE, max_tracks),
            class_lead=full(0, max_tracks),
            embeddings=full(0.0, max_tracks, embedding_size),
            next_id=full(1),
            last_dt=full(-1.0),
            per_track={},
            per_stream={},
        )

    def with_arrays(self, **arrays: Any) -> "State":
        """With these entries of `per_track` and `per_stream` replaced."""

        def changed(entries: dict[str, Array]) -> dict[str, Array]:
            return {name: arrays.get(name, held) for name, held in entries.items()}

        assert arrays.keys() <= self.per_track.keys() | self.per_stream.keys()
        return self._replace(per_track=changed(self.per_track), per_stream=changed(self.per_stream))

    def grown(self, max_tracks: int, embedding_size: int | None = None) -> "State":
        """The same tracks with more slots, or with room for embeddings. Not for use in `jit`."""
        size = self.embeddings.shape[1] if embedding_size is None else embedding_size
        state = State.empty(max_tracks, size, len(self.motion.mean))._replace(
            per_track={
                name: np.zeros((*held.shape[:-1], max_tracks), held.dtype)  # type: ignore[misc]
                for name, held in self.per_track.items()
            },
            per_stream=jax.tree.map(np.zeros_like, self.per_stream),
        )
        copy_into(state, self)
        return state


def copy_into(larger: Any, smaller: Any) -> None:
    """Each leaf into the first corner of its NumPy counterpart."""
    for room, held in zip(jax.tree.leaves(larger), jax.tree.leaves(smaller), strict=True):
        room[tuple(map(slice, held.shape))] = held


class Tracks(NamedTuple):
    """One frame's result."""

    ids: Int[Array, " T"]  # -1 unless the slot's track is confirmed and in sight
    boxes: Float[Array, "T K"]  # filtered; 0 in a free slot
    scores: Float[Array, " T"]
    classes: Int[Array, " T"]
    detection_ids: Int[Array, " D"]  # -1 for a row that belongs to no confirmed track
    detection_boxes: Float[Array, "D K"]  # the track's box, or the row's own where the ID is -1
    detection_classes: Int[Array, " D"]  # likewise
    dropped_tracks: Int[Array, ""]  # births that found no free slot
    dropped_detections: Int[Array, ""]  # rows that did not fit the padding
    invalid_detections: Int[Array, ""]  # rows with an empty, inverted or non-finite box or score
    rounds: Int[Array, ""]  # of the longest assignment
    ended_ids: Int[Array, " T"]  # of the tracks that were given up in this frame; -1 elsewhere
