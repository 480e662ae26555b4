"""Where streams' inputs, states and outputs lie between calls, at one capacity."""

import functools
import struct
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from cuetrack_jax.io.live_frames import Frame
from cuetrack_jax.runtime import programs
from cuetrack_jax.runtime.buffer_layout import NO_WARP, SUMMARY_SIZE, Inputs, Summary, split_outputs
from cuetrack_jax.runtime.devices import mesh_of, sharding_of
from cuetrack_jax.runtime.origins import Origins
from cuetrack_jax.runtime.programs import Program
from cuetrack_jax.runtime.results import NO_IDS, Result

_write_head = struct.Struct("12f").pack_into  # the fields of `Inputs` before the boxes
_read_summary = struct.Struct(f"{SUMMARY_SIZE}i").unpack_from
_NO_WARP = tuple(NO_WARP.ravel().tolist())


class StreamBuffers:
    """One stream's inputs and outputs. Views are made once, as a live call is mostly spent here."""

    def __init__(self, program: Program, inputs: np.ndarray, outputs: np.ndarray) -> None:
        self.inputs: Inputs = program.inputs.unpack(inputs)
        self._head, self._summary, self._vector = inputs.data, outputs.data, outputs
        self._boxes, self._scores = self.inputs.boxes, self.inputs.scores
        self._embeddings = self.inputs.embeddings if program.capacity.embedding else None
        self._columns, self._slots = program.columns, program.capacity.tracks
        self.outputs = split_outputs(outputs, program.capacity.rows, self._columns, self._slots)
        self._slices: dict[int, list[np.ndarray]] = {}  # of the outputs, by the number of rows

    def write(self, frame: Frame, dt: float, frame_size: tuple[float, float]) -> None:
        boxes, scores, classes, embeddings, _, warp, _ = frame
        count, has_classes = len(scores), classes is not None
        a, b, c, d, e, f = _NO_WARP if warp is None else warp.flat
        width, height = frame_size
        _write_head(self._head, 0, 1.0, count, dt, a, b, c, d, e, f, width, height, has_classes)
        self._boxes[:count] = boxes
        self._scores[:count] = scores
        if has_classes:
            self.inputs.classes[:count] = classes
        if self._embeddings is not None:
            self._embeddings[:count] = 0 if embeddings is None else embeddings

    def summary(self) -> Summary:
        return tuple.__new__(Summary, _read_summary(self._summary))  # faster than `Summary(...)`

    def result(self, summary: Summary, count: int) -> Result:
        """A copy of the outputs for a frame of `count` rows."""
        if count not in self._slices:
            self._slices[count] = [field[:count] for field in self.outputs[:3]]
        ids, classes, boxes = self._slices[count]
        first, after = summary.first_new_id, summary.next_id
        began = np.arange(first, after, dtype=np.int32) if after > first else NO_IDS
        ended = np.sort(self.outputs.ended_ids)[-summary.ended :] if summary.ended else NO_IDS
        fields = ids.copy(), boxes.copy(), classes.copy(), summary.invalid, began, ended, None
        return tuple.__new__(Result, fields)

    def prediction(self) -> Result:
        """A copy of the outputs of `predict_frame`, with one row for each track in sight."""
        slots = self._slots
        ids, classes, boxes, ended = split_outputs(self._vector, slots, self._columns, slots)
        seen = ids > 0
        return Result(ids[seen], boxes[seen], classes[seen], 0, ended=np.sort(ended[ended > 0]))


class Buffers:
    """NumPy's view of a call: [streams, N] vectors, which later calls use again."""

    def __init__(self, program: Program, vectors: np.ndarray, outputs: np.ndarray) -> None:
        self._program, self.vectors, self.outputs = program, vectors, outputs

    @functools.cached_property
    def inputs(self) -> Inputs:
        return self._program.inputs.unpack(self.vectors)

    @functools.cached_property
    def streams(self) -> list[StreamBuffers]:
        rows = zip(self.vectors, self.outputs, strict=True)
        return [StreamBuffers(self._program, *row) for row in rows]


class Store:
    """Write the inputs, `call` a function of `steps`, read the outputs, and `commit` the states.

    Two NumPy arrays take turns: a program reads one and writes into the other. So `commit` changes
    the `buffers`.
    """

    origins: Origins  # from which the states' positions count
    is_next_ordered = False  # whether a larger capacity is being compiled

    def __init__(self, program: Program) -> None:
        self.program, self.capacity = program, program.capacity
        self.calls: dict[Callable, Any] = {}  # by function, once it has been called
        inputs, settings, state, outputs = program.ends
        self._halves = program.blank_rows()
        bits = self._halves.view(np.int32)
        self._settings, self._states = bits[..., inputs:settings], bits[..., settings:state]
        read, written = self._halves[..., :inputs], bits[::-1, :, state:outputs]
        self._turns = [
            (turn, Buffers(program, read[turn], written[turn]), written[turn, -1].data)
            for turn in (0, 1)
        ]
        self._turn, self.buffers, self._first_output = self._turns[0]

    def call(self, function: Callable) -> None:
        calls = self.calls.get(function) or self._bind(function)
        self._first_output[0] = -1  # which no program gives
        try:
            calls[self._turn]()
            if self._first_output[0] == -1:
                raise RuntimeError("the program has not written its results")
        except Exception as error:
            programs.fall_back(self.program._replace(function=function), error)
            self._bind(function)[self._turn]()

    def commit(self) -> None:
        self._turn, self.buffers, self._first_output = self._turns[1 - self._turn]

    def states(self, streams: int | slice = slice(None)) -> np.ndarray:
        """A copy of these streams' packed states."""
        return self._states[self._turn, streams].copy()

    def set_states(self, states: np.ndarray, settings: np.ndarray | None = None) -> None:
        """The packed trackers, `settings`, must be given the first time."""
        self._states[self._turn] = states
        if settings is not None:
            self._settings[:] = settings

    def _bind(self, function: Callable) -> list[Callable]:
        bind = programs.compiled(self.program._replace(function=function))
        self.calls[function] = bind(self._halves)
        return self.calls[function]


class DeviceStore(Store):
    """Keeps the states in JAX's arrays: on an accelerator, or on the caller's `devices`."""

    def __init__(self, program: Program) -> None:
        self.program, self.capacity, self.calls = program, program.capacity, {}
        inputs, _, state, outputs = program.ends
        self.sharding, streams = sharding_of(mesh_of(program.place.devices)), program.streams
        vectors = np.zeros((streams, inputs), np.float32)
        self.buffers = Buffers(program, vectors, np.zeros((streams, outputs - state), np.int32))

    def call(self, function: Callable) -> None:
        vectors = jax.device_put(self.buffers.vectors, self.sharding)
        outputs = jax.device_get(self.call_on_device(function, vectors))
        self.buffers.outputs[:, : outputs.shape[1]] = outputs

    def call_on_device(self, function: Callable, vectors: jax.Array) -> jax.Array:
        """As `call`, from input vectors to output vectors that stay on the device."""
        if function not in self.calls:
            self.calls[function] = programs.compiled(self.program._replace(function=function))
        self._pending, outputs = self.calls[function](vectors, self._settings, self._states)
        return outputs

    def commit(self) -> None:
        self._states = self._pending

    def states(self, streams: int | slice = slice(None)) -> np.ndarray:
        return jax.device_get(self._states)[streams].copy()

    def set_states(self, states: np.ndarray, settings: np.ndarray | None = None) -> None:
        self._states = jax.device_put(states, self.sharding)
        if settings is not None:
            self._settings = jax.device_put(settings, self.sharding)
