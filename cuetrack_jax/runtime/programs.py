"""The process's compiled programs. One can be compiled ahead, while tracking goes on."""

import contextlib
import gc
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh

from cuetrack_jax.runtime import compiler, wire
from cuetrack_jax.runtime.capacity import Capacity
from cuetrack_jax.runtime.devices import sharding_of, shared_zeros
from cuetrack_jax.runtime.packing import Layout, pack, pack_in_pieces

_FROZEN_BY_PYTHON = 10_000  # objects, at most


class Program(NamedTuple):
    """All that a compilation depends on."""

    function: Callable  # from `steps`
    layout: Layout  # of a stream's (tracker, state)
    capacity: Capacity
    columns: int  # of the tracker's shape
    mesh: Mesh
    streams: int

    @property
    def input_layout(self) -> Layout:
        return wire.input_layout(self.capacity, self.columns)

    @property
    def sizes(self) -> tuple[int, int, int]:
        """Of a stream's inputs, of its (tracker, state), and of its outputs at most."""
        outputs = wire.most_outputs(self.capacity, self.columns)
        return self.input_layout.size, self.layout.size, outputs

    def for_one_stream(self, packed: Array, vector: Array) -> tuple[Array, Array]:
        return self._advance(packed, vector, lambda *both: tuple(map(pack, both)))

    def for_one_row(self, row: Array) -> list[Array]:
        """From a row that begins with the inputs and the state, to the state and the outputs."""
        inputs, state, _ = self.sizes
        return self._advance(row[inputs : inputs + state], row, pack_in_pieces)

    def _advance(self, packed: Array, vector: Array, packing: Callable) -> Any:
        """A stream with no frame keeps its state."""

        @jax.jit
        def run() -> tuple[Any, Any]:
            tracker, state = self.layout.unpack(packed)
            after, outputs = self.function(tracker, state, vector, self.capacity)
            return (tracker, after), outputs

        def idle() -> Any:
            return packing(self.layout.unpack(packed), wire.idle_outputs(*run.eval_shape()[1]))

        if self.streams == 1 or self.capacity.frames > 1:
            return packing(*run())
        has_frame = self.input_layout.unpack(vector).length[0] > 0
        return lax.cond(has_frame, lambda: packing(*run()), idle)


_compiled: dict[Program, Callable] = {}
_locks: dict[Program, Any] = {}
_background = ThreadPoolExecutor(1, "cuetrack-compiler")


def compiled(program: Program) -> Callable:
    """Compiles it unless that is done, or waits for the thread that is at it."""
    if program not in _compiled:
        with _locks.setdefault(program, threading.Lock()):
            if program not in _compiled:
                _compiled[program] = _compile(program)
    return _compiled[program]


def is_begun(program: Program) -> bool:
    return program in _locks


def compile_ahead(program: Program) -> None:
    if not is_begun(program):
        _locks.setdefault(program, threading.Lock())
        with contextlib.suppress(RuntimeError):  # the interpreter is shutting down
            _background.submit(_compile_unnoticed, program)


def _compile_unnoticed(program: Program) -> None:
    """Tracing sets off full garbage collections, and one of the whole heap stops every thread.

    So meanwhile the heap is hidden from the collector, unless the application steers that itself.
    """
    if not gc.isenabled() or gc.get_freeze_count() > _FROZEN_BY_PYTHON:
        compiled(program)
        return
    gc.freeze()
    witness: list = []  # visible to the collector until the application freezes the heap too
    try:
        compiled(program)
        gc.collect()  # of the new objects only; the next full one is then far off
    finally:
        if any(one is witness for one in gc.get_objects()):
            gc.unfreeze()


def _compile(program: Program) -> Callable:
    mesh, streams, (inputs, state, outputs) = program.mesh, program.streams, program.sizes
    if not compiler.writes_in_place(mesh):
        blank = np.zeros((streams, state), np.int32), np.zeros((streams, inputs), np.float32)
        arguments = jax.device_put(blank, sharding_of(mesh))
        return compiler.compile_streams(program.for_one_stream, mesh, *arguments)
    (_, source), (_, target) = shared_zeros(streams, inputs + state + outputs, mesh)
    return compiler.compile_in_place(program.for_one_row, mesh, source, target, inputs)
