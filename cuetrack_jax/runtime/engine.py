"""The states of several streams, in arrays that grow so that nothing is dropped."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from cuetrack_jax.core.state import FREE, State, copy_into
from cuetrack_jax.errors import InputError
from cuetrack_jax.frame_index import above_low_score
from cuetrack_jax.io.class_names import ClassNames
from cuetrack_jax.io.interrupts import check_process, new_lock
from cuetrack_jax.io.live_frames import Frame
from cuetrack_jax.io.snapshot import SavedStream, Snapshot
from cuetrack_jax.runtime import programs, steps
from cuetrack_jax.runtime.buffer_layout import Layout, Summary, pack, pack_settings
from cuetrack_jax.runtime.capacity import Capacity
from cuetrack_jax.runtime.devices import Place
from cuetrack_jax.runtime.origins import Origins
from cuetrack_jax.runtime.programs import Program
from cuetrack_jax.runtime.results import Result, check_form
from cuetrack_jax.runtime.stores import DeviceStore, Store, StreamBuffers
from cuetrack_jax.trackers.tracker import Tracker

_FILLING = 0.4  # of a capacity; the rest must last while the next one compiles
_LIVE_PACE = 0.004  # seconds; calls that come faster replay a recording, and have no deadline
_LULL = 100  # calls that must all fit before the arrays shrink
_LARGEST_SPARE = 2**20  # numbers

_spares: dict[Program, list[Store]] = {}


class Fault(NamedTuple):
    """A stream whose summary shows a fault, with the rows of its frame."""

    stream: int
    summary: Summary
    boxes: Any = ()
    scores: Any = ()


class Engine:
    """Has one stream for each tracker. The trackers may differ only in the values of their leaves.

    Growing makes a new `store` and leaves the old one as it was, so assigning that undoes a call.
    """

    store: Store

    def __init__(self, trackers: Sequence[Tracker], capacity: Capacity, place: Place) -> None:
        self.lock, self.names, self.first_capacity = new_lock(), ClassNames(), capacity
        check_process(self.lock)
        idle = -len(trackers) % (len(place.devices) or place.threads)  # so that shares are equal
        self._trackers, self.shape = [*trackers, *[trackers[0]] * idle], trackers[0].shape
        distinct = {id(tracker): tracker for tracker in trackers}
        packed = {key: pack_settings(tracker) for key, tracker in distinct.items()}
        self._settings = np.array([packed[id(tracker)][1] for tracker in self._trackers])
        self._layout, self._place = packed[id(trackers[0])][0], place
        recorded = steps.track_frames_in_step if place.is_accelerator else steps.track_frames
        self.step: Callable = steps.track_frame if capacity.frames == 1 else recorded
        self._functions = {self.step}  # all that earlier stores have called
        self._last_filling, self._paced = -np.inf, 0
        self._uses: list[tuple[int, int]] = []  # the last calls' tracks and detections
        self.store = self._new_store(capacity)

    def track(
        self,
        attempt: Callable[..., tuple[Any, Sequence[Fault]]],
        *arguments: Any,
        refuse: Callable[[int, InputError], None] | None = None,
    ) -> Any:
        """Repeats `attempt(*arguments)` until no birth is dropped and no origin has to move.

        `attempt` writes the inputs, calls `run`, and gives a value to return and the faults. A
        frame in the wrong form raises, or goes to `refuse` so that the next attempt leaves it out.
        """
        before = self.store
        while True:
            value, faults = attempt(*arguments)
            if not faults:
                return value
            is_refused = False
            for stream, summary, boxes, scores in faults:
                try:
                    check_form(summary, self.shape, boxes, scores)
                except InputError as error:
                    if refuse is None:
                        raise
                    refuse(stream, error)
                    is_refused = True
            if is_refused:
                self.store = before
            elif dropped := max(fault.summary.dropped for fault in faults):
                self._resize(self._larger(self.store.capacity.tracks + dropped, 0))
            elif not sum(self.recentre(s, *rows) for s, summary, *rows in faults if summary.far):
                return value

    def run(self, function: Callable | None = None) -> None:
        """One call of `step`, or of another function of `steps`, on the store's inputs."""
        check_process(self.lock)
        self.store.call(function or self.step)

    def reserve(self, detections: int, embedding: int, tracks: int = 0) -> None:
        """Makes room for such a frame. Growing clears the inputs."""
        old = self.store.capacity
        embedding = embedding or old.embedding
        if detections <= old.detections and embedding == old.embedding and tracks <= old.tracks:
            return
        if embedding != old.embedding and self._all_states().embeddings.any():
            raise InputError(f"embeddings have size {embedding}; earlier ones had {old.embedding}")
        self._resize(self._larger(tracks, detections)._replace(embedding=embedding))

    def write(self, stream: int, frame: Frame, dt: float, frame_size: Any) -> StreamBuffers:
        """Fills a live stream's inputs with a frame for which room has been reserved."""
        store = self.store
        buffers = store.buffers.streams[stream]
        buffers.write(frame, dt, frame_size)
        if store.origins.in_use:
            store.origins.write(buffers.inputs, stream, frame.boxes, frame.warp)
        return buffers

    def for_caller(self, stream: int, result: Result) -> Result:
        """The result in the caller's coordinates, with classes by name if they were given so."""
        if self.store.origins.in_use:
            result = result._replace(boxes=self.store.origins.restored(stream, result.boxes))
        if self.names.names:
            result = result._replace(classes=self.names.named(result.classes))
        return result

    def adapt(self, detections: int, tracks: int, padding: int = 0) -> None:
        """After a live call: shrinks arrays that a crowd has left, or compiles larger ones ahead.

        `padding` is a number of rows that must stay, used or not.
        """
        store = self.store
        slots, rows, _, _ = store.capacity
        if slots > 2 * self.first_capacity.tracks:
            self._uses.append((tracks, max(detections, padding)))
            if len(self._uses) == _LULL:
                self._shrink()
        if store.is_next_ordered or (detections < _FILLING * rows and tracks < _FILLING * slots):
            return
        before, self._last_filling = self._last_filling, time.monotonic()
        self._paced = self._paced + 1 if self._last_filling - before > _LIVE_PACE else 0
        if self._paced >= 3:
            store.is_next_ordered, self._paced = True, 0
            for program in self._programs_for(store.capacity.doubled()):
                programs.compile_ahead(program)

    def state(self, stream: int) -> State:
        return self.store.program.state.unpack(self.store.states(stream))

    def set_states(self, states: Mapping[int, State | None]) -> None:
        """Replaces these streams' states by ones that fit. None empties one."""
        check_process(self.lock)
        vectors, (slots, _, embedding, _) = self.store.states(), self.store.capacity
        for stream, state in states.items():
            if state is None:
                self.store.origins.set(stream, 0)
            blank = _blank(self._layout, slots, embedding)
            vectors[stream] = blank.packed if state is None else pack(state.grown(slots, embedding))
        self.store.set_states(vectors)

    def snapshot(self, cameras: Mapping[int, tuple], fps: float, most: int | None) -> Snapshot:
        """`cameras` has each stream's name, frame rate, clock and frame size."""
        origins, rows = self.store.origins.points.tolist(), self.first_capacity.detections
        saved = [
            SavedStream(name, self.state(stream), rate, clock, size, origins[stream])
            for stream, (name, rate, clock, size) in cameras.items()
        ]
        return Snapshot(self._trackers[0], saved, fps, rows, most, self.names.listed())

    def restore(self, saved: Snapshot, streams: Iterable[int]) -> None:
        self.names = ClassNames(saved.class_names)
        by_stream = dict(zip(streams, saved.streams, strict=True))
        for stream, one in by_stream.items():
            self.reserve(0, one.state.embeddings.shape[1], len(one.state.ids))
            self.store.origins.set(stream, one.origin)
        self.set_states({stream: one.state for stream, one in by_stream.items()})

    def reset(self) -> None:
        """Empties all streams, and goes back to the first capacity."""
        self._functions.update(self.store.calls)
        self.store = self._new_store(self.first_capacity)

    def recentre(self, stream: int, rows: np.ndarray, scores: np.ndarray) -> bool:
        """Moves the stream's origin if this frame needs it. Then write the frame again."""
        origins, is_picture = self.store.origins, self.store.buffers.inputs.frame_size[stream].any()
        rows = rows[above_low_score(scores, steps.lowest_score(self._trackers[stream]))]
        if is_picture or not origins.far_frames(stream, rows := rows.astype(float), [len(rows)]):
            return False
        if state := origins.recentred(stream, rows, self.state(stream)):
            self.set_states({stream: state})
        return state is not None

    def end_tracks(self, stream: int) -> np.ndarray:
        """Empties a state but for its count of IDs, and returns the IDs that it held."""
        state = self.state(stream)
        blank = _blank(self._layout, *state.embeddings.shape).state
        self.set_states({stream: blank._replace(next_id=state.next_id)})
        return np.sort(state.ids[state.ids > 0])

    def close(self) -> None:
        """Leaves the store to the next recording, which may be tracked sooner than one is made."""
        program = self.store.program
        if not self._place.devices and program.ends[-1] <= _LARGEST_SPARE:
            _spares.setdefault(program, []).append(self.store)

    def _shrink(self) -> None:
        """Shrinks the arrays if the last calls would have fitted into less than half of them."""
        small = self.first_capacity.holding(*map(max, zip(*self._uses, strict=True)))
        old, self._uses = self.store.capacity, []
        if 2 * small.tracks < old.tracks:  # streams that had no frame must fit too
            small = small.holding(int((self._all_states().status != FREE).sum(axis=1).max()), 0)
        if 2 * small.tracks < old.tracks:
            needed = self._programs_for(small := small._replace(embedding=old.embedding))
            if all(map(programs.is_compiled, needed)):
                self._resize(small)
            for program in needed:
                programs.compile_ahead(program)

    def _larger(self, tracks: int, detections: int) -> Capacity:
        """The smallest capacity that holds these, or the one that is compiled ahead."""
        tight = self.store.capacity.holding(tracks, detections)
        if not self.store.is_next_ordered:
            return tight
        ahead = self.store.capacity.doubled()
        fits = ahead.tracks >= tight.tracks and ahead.detections >= tight.detections
        begun = [programs.is_begun(self._program_for(one)) for one in (tight, ahead)]
        return ahead if fits and begun == [False, True] else tight

    def _program_for(self, capacity: Capacity) -> Program:
        state = _blank(self._layout, capacity.tracks, capacity.embedding).layout
        sizes = capacity, self.shape.columns, self._place, len(self._settings)
        return Program(self.step, self._layout, state, *sizes)

    def _programs_for(self, capacity: Capacity) -> list[Program]:
        functions = self._functions | self.store.calls.keys()
        return [self._program_for(capacity)._replace(function=one) for one in functions]

    def _new_store(self, capacity: Capacity, states: State | None = None) -> Store:
        """With these states of all streams, or with empty ones."""
        program, store = self._program_for(capacity), None
        with contextlib.suppress(KeyError, IndexError):
            store = _spares[program].pop()
        store = store or (DeviceStore if self._place.devices else Store)(program)
        blank = _blank(self._layout, capacity.tracks, capacity.embedding)
        vectors = np.tile(blank.packed, (program.streams, 1))
        if states is not None:
            copy_into(room := blank.layout.unpack(vectors), _compacted(states, room))
        store.set_states(vectors, self._settings)
        store.origins = Origins(self.shape, program.streams)
        return store

    def _resize(self, capacity: Capacity) -> None:
        old, states = self.store, self._all_states()
        if capacity.embedding != old.capacity.embedding:
            states = states._replace(embeddings=states.embeddings[..., :0])
        store = self._new_store(capacity, states)
        store.origins.set(slice(None), old.origins.points)
        self._functions.update(old.calls)
        self.store = store

    def _all_states(self) -> State:
        """With a leading axis of streams."""
        return self.store.program.state.unpack(self.store.states())


def _compacted(states: State, room: State) -> State:
    """If `room` has fewer slots, the streams' tracks are moved into those, in their order."""
    if (slots := room.status.shape[1]) >= states.status.shape[1]:
        return states
    kept = np.argsort(states.status == FREE, axis=1, kind="stable")[:, :slots]

    def moved(held: np.ndarray, smaller: np.ndarray) -> np.ndarray:
        for axis in np.flatnonzero(np.greater(held.shape, smaller.shape)).tolist():
            others = [other for other in range(1, held.ndim) if other != axis]
            held = np.take_along_axis(held, np.expand_dims(kept, others), axis)
        return held

    return jax.tree.map(moved, states, room)


class _Blank(NamedTuple):
    state: State
    packed: np.ndarray
    layout: Layout


@functools.lru_cache(maxsize=32)
def _blank(settings: Layout, tracks: int, embedding: int) -> _Blank:
    """The empty state of any tracker with this layout."""
    state = settings.unpack(np.zeros(settings.size, np.float32)).empty_state(tracks, embedding)
    return _Blank(state, pack(state), Layout.of(state))
