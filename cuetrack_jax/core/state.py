"""What a tracker carries from frame to frame, and what it reports.

Axes: T track slots, D detection rows, E embedding size, K numbers in a shape's row, C components
of its filter.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np
from jax import Array, export
from jaxtyping import Float, Int

from cuetrack_jax.core.indexing import NONE
from cuetrack_jax.core.kalman import Motion

# A slot's status. They are bits, so that a stage can ask for TRACKED | LOST.
FREE, TENTATIVE, TRACKED, LOST = 0, 1, 2, 4
DORMANT = 8  # lost for longer than `memory`, and kept only for a stage that asks for it

Record = TypeVar("Record")


def record(kind: type[Record]) -> type[Record]:
    """Marks a named tuple of arrays that a part keeps in the state, so that it can be exported."""
    name = f"{kind.__module__}.{kind.__name__}"
    return export.register_namedtuple_serialization(kind, serialized_name=name)


class State(NamedTuple):
    """A stream's tracks, in T slots, and what it has learnt.

    A tracker's parts keep named tuples of their own in it: see `adding`, `get` and `put`.

    >>> class Laps(NamedTuple):
    ...     count: np.ndarray
    >>> state = State.empty(2, 0).adding(per_track=[Laps(np.zeros(2))])
    >>> state.put(Laps(np.ones(2))).grown(3).get(Laps).count.tolist()
    [1.0, 1.0, 0.0]
    """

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
    per_track: dict[str, Any]  # the parts' records by name; the last axis of each array is T
    per_stream: dict[str, Any]  # their other records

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

    @property
    def float_hits(self) -> Float[Array, " T"]:
        return self.hits.astype(np.float32)

    def adding(self, per_track: Sequence[Any] = (), per_stream: Sequence[Any] = ()) -> "State":
        """With these new records."""
        return self._replace(
            per_track=self.per_track | _by_name(per_track),
            per_stream=self.per_stream | _by_name(per_stream),
        )

    def get(self, kind: type[Record]) -> Record:
        """The record of this class."""
        return (self.per_track | self.per_stream)[kind.__name__]

    def put(self, *records: Any) -> "State":
        """With these records in place of the old ones of their classes."""
        return self.with_arrays(**_by_name(records))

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
            per_track=jax.tree.map(
                lambda held: np.zeros((*held.shape[:-1], max_tracks), held.dtype), self.per_track
            ),
            per_stream=jax.tree.map(np.zeros_like, self.per_stream),
        )
        copy_into(state, self)
        return state


def _by_name(records: Sequence[Any]) -> dict[str, Any]:
    return {type(one).__name__: one for one in records}


def copy_into(larger: Any, smaller: Any) -> None:
    """Copies each leaf into the first corner of its NumPy counterpart."""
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
