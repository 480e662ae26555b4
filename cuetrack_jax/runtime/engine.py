"""The states of several streams, in arrays that grow so that nothing is dropped."""

import functools
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh

from cuetrack_jax.core.state import State, copy_into
from cuetrack_jax.errors import InputError
from cuetrack_jax.runtime import programs, steps
from cuetrack_jax.runtime.capacity import Capacity
from cuetrack_jax.runtime.devices import check_not_forked, claim_process
from cuetrack_jax.runtime.frames import Frame
from cuetrack_jax.runtime.lanes import Lane
from cuetrack_jax.runtime.origins import Origins
from cuetrack_jax.runtime.packing import Layout, pack
from cuetrack_jax.runtime.programs import Program
from cuetrack_jax.runtime.stores import Store, store_for
from cuetrack_jax.trackers.tracker import Tracker

_FILLING = 0.4  # of a capacity; the rest must last while the next one compiles
_LIVE_PACE = 0.004  # seconds; calls that come faster replay a recording, and have no deadline


class Engine:
    """Fill the inputs at `store.port`, `run`, read its outputs, and `store.commit` the states."""

    capacity: Capacity
    store: Store  # a new one whenever the capacity grows
    _compiled: dict[Callable, Callable | None]  # all that were ever run; None until needed again
    _roomy: tuple[float, float]  # the detections and tracks up to which growth is far off
    _paced: int  # calls in a row that came at a live pace and were not roomy
    _is_prepared: bool  # whether the next capacity has been ordered

    def __init__(self, trackers: Sequence[Tracker], capacity: Capacity, mesh: Mesh) -> None:
        """One stream for each tracker. They may differ in their numeric settings only."""
        claim_process()
        distinct = {id(tracker): tracker for tracker in trackers}
        numbers = {key: np.array(jax.tree.leaves(one), "f4") for key, one in distinct.items()}
        self._settings = np.array([numbers[id(tracker)] for tracker in trackers]).view(np.int32)
        self._trackers, self._kind, self._mesh = trackers, jax.tree.structure(trackers[0]), mesh
        self.columns = trackers[0].shape.columns
        self.origins = Origins(trackers[0].shape, len(trackers))
        self._step = steps.track_frame if capacity.frames == 1 else steps.track_frames
        self._compiled = {self._step: None}
        self._last_filling = -np.inf
        self._allocate(capacity)

    def reserve(self, detections: int, embedding: int, tracks: int = 0) -> None:
        """Makes room for such a frame. Growing clears the inputs."""
        old = self.capacity
        embedding = embedding or old.embedding
        if detections <= old.detections and embedding == old.embedding and tracks <= old.tracks:
            return
        if embedding != old.embedding and self._all_states().embeddings.any():
            raise InputError(f"embeddings have size {embedding}; earlier ones had {old.embedding}")
        self._grow(self._larger(tracks, detections)._replace(embedding=embedding))

    def write(self, stream: int, frame: Frame, dt: float, frame_size: tuple[float, float]) -> Lane:
        """Fills a live stream's inputs with one frame that fits, as seen from its origin."""
        lane = self.store.port.lanes[stream]
        lane.write(frame, dt, frame_size)
        if self.origins.in_use:
            self.origins.write(lane.inputs, stream, frame.boxes, frame.warp)
        return lane

    def run(self) -> np.ndarray:
        """[streams, ...] output vectors, see `wire`, which hold until the next call."""
        while dropped := (outputs := self.attempt())[:, 0].max():
            self.add_slots(int(dropped))
        return outputs

    def attempt(self, function: Callable | None = None) -> np.ndarray:
        """As `run`, but births may be dropped. It may be of another function of `steps`."""
        check_not_forked()
        return self.store.call(
            self._compiled.get(function or self._step) or self.compiled(function)
        )

    def compiled(self, function: Callable | None = None) -> Callable:
        check_not_forked()
        function = function or self._step
        if (compiled := self._compiled.get(function)) is None:
            compiled = programs.compiled(self.program._replace(function=function))
            self._compiled[function] = compiled
        return compiled

    def add_slots(self, count: int) -> None:
        """Keeps the inputs."""
        old = self.store.port.inputs
        self._grow(self._larger(self.capacity.tracks + count, 0))
        copy_into(self.store.port.inputs, old)

    def anticipate(self, detections: int, tracks: int) -> None:
        """Compiles the next capacity in the background if a live stream is filling this one."""
        if self._is_prepared or (detections < self._roomy[0] and tracks < self._roomy[1]):
            return
        before, self._last_filling = self._last_filling, time.monotonic()
        self._paced = self._paced + 1 if self._last_filling - before > _LIVE_PACE else 0
        if self._paced >= 3:
            self._is_prepared = True
            program = self._program_for(self.capacity.doubled())
            for function in self._compiled:
                programs.compile_ahead(program._replace(function=function))

    def states(self) -> list[State]:
        return [self.program.layout.unpack(vector)[1] for vector in self.store.packed()]

    def state(self, stream: int) -> State:
        return self.program.layout.unpack(self.store.packed()[stream])[1]

    def set_states(self, states: Mapping[int, State | None]) -> None:
        """Replaces these streams' states with ones that fit; None empties one."""
        check_not_forked()
        vectors = self.store.packed()
        for stream, state in states.items():
            vectors[stream] = self._vector(stream, state)
            if state is None:
                self.origins.set(stream, 0)
        self.store.set_packed(vectors)

    def restore(self, states: Mapping[int, State]) -> None:
        """As `set_states`, with room made for them."""
        for state in states.values():
            slots, embedding = state.embeddings.shape
            self.reserve(0, embedding, slots)
        self.set_states(states)

    def recentre(self, stream: int, rows: np.ndarray, scores: np.ndarray) -> bool:
        """Moves the stream's origin if this frame, already written, needs it. Then write again."""
        is_picture = self.store.port.inputs.frame_size[stream].any()
        rows = rows[scores >= self._trackers[stream].low_score].astype(np.float64)
        if is_picture or not self.origins.far_frames(stream, rows, [len(rows)]):
            return False
        if state := self.origins.recentred(stream, rows, self.state(stream)):
            self.set_states({stream: state})
        return state is not None

    def end_tracks(self, stream: int) -> np.ndarray:
        """Empties a state but for its count of IDs, and returns the IDs that it held."""
        state = self.state(stream)
        self.set_states({stream: self._blank.state._replace(next_id=state.next_id)})
        return np.sort(state.ids[state.ids > 0])

    def _larger(self, tracks: int, detections: int) -> Capacity:
        """The tightest that holds these, unless only the one compiled ahead would be at hand."""
        tight = self.capacity.holding(tracks, detections)
        if not self._is_prepared:
            return tight
        ahead = self.capacity.doubled()
        fits = ahead.tracks >= tight.tracks and ahead.detections >= tight.detections
        begun = [programs.is_begun(self._program_for(one)) for one in (tight, ahead)]
        return ahead if fits and begun == [False, True] else tight

    def _program_for(self, capacity: Capacity) -> Program:
        layout = _blank(self._kind, capacity.tracks, capacity.embedding).layout
        return Program(self._step, layout, capacity, self.columns, self._mesh, len(self._settings))

    def _allocate(self, capacity: Capacity, states: State | None = None) -> None:
        """With these smaller states of all streams, or none. An interruption changes nothing."""
        program = self._program_for(capacity)
        blank = _blank(self._kind, capacity.tracks, capacity.embedding)
        packed = np.hstack([self._settings, np.tile(blank.packed, (len(self._settings), 1))])
        if states is not None:
            copy_into(program.layout.unpack(packed)[1], states)
        store, compiled = store_for(program), dict.fromkeys(self._compiled)
        store.set_packed(packed)
        self.capacity, self.program, self.store = capacity, program, store
        self._blank, self._compiled, self._is_prepared, self._paced = blank, compiled, False, 0
        self._roomy = _FILLING * capacity.detections, _FILLING * capacity.tracks

    def _grow(self, capacity: Capacity) -> None:
        states = self._all_states()
        if capacity.embedding != self.capacity.embedding:
            states = states._replace(embeddings=states.embeddings[..., :0])
        self._allocate(capacity, states)

    def _all_states(self) -> State:
        """With a leading axis of streams."""
        return self.program.layout.unpack(self.store.packed())[1]

    def _vector(self, stream: int, state: State | None) -> np.ndarray:
        sizes = self.capacity.tracks, self.capacity.embedding
        packed = self._blank.packed if state is None else pack(state.grown(*sizes))
        return np.concatenate([self._settings[stream], packed])


class _Blank(NamedTuple):
    state: State
    packed: np.ndarray
    layout: Layout  # with the tracker before it


@functools.lru_cache(maxsize=32)
def _blank(kind: Any, tracks: int, embedding: int) -> _Blank:
    """The empty state of any tracker with this pytree structure."""
    tracker = kind.unflatten(np.zeros(kind.num_leaves, np.float32))
    state = tracker.empty_state(tracks, embedding)
    return _Blank(state, pack(state), Layout.of((tracker, state)))
