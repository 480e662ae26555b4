"""The process's compiled programs. One can be compiled ahead, while tracking goes on."""

import contextlib
import math
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh

from cuetrack_jax.runtime import wire
from cuetrack_jax.runtime.capacity import Capacity
from cuetrack_jax.runtime.compiler import StreamFunction, compile_streams
from cuetrack_jax.runtime.devices import sharding_of
from cuetrack_jax.runtime.packing import Layout, pack

_CACHE_LINE = 16  # float32 numbers; a CPU reads an array in place if it starts on one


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
    def input_shape(self) -> tuple[int, int]:
        return self.streams, -(-self.input_layout.size // _CACHE_LINE) * _CACHE_LINE

    def blank_inputs(self) -> np.ndarray:
        """Vectors of zeros, each aligned to a cache line."""
        size = math.prod(self.input_shape)
        room = np.zeros(size + _CACHE_LINE, np.float32)
        start = -room.ctypes.data // room.itemsize % _CACHE_LINE
        return room[start : start + size].reshape(self.input_shape)

    def for_one_stream(self, packed: Array, vector: Array) -> tuple[Array, Array]:
        """A stream with no frame keeps its state, and its outputs are zeros."""
        inputs = self.input_layout.unpack(vector)
        tracker, state = self.layout.unpack(packed)
        run = jax.jit(lambda: self.function(tracker, state, inputs, self.capacity))
        if self.streams == 1 or self.capacity.frames > 1:
            after, outputs = run()
        else:
            idle = state, jax.tree.map(jnp.zeros_like, run.eval_shape()[1])
            after, outputs = lax.cond(inputs.length[0] > 0, run, lambda: idle)
        return pack((tracker, after)), pack(outputs)


_compiled: dict[Program, StreamFunction] = {}
_locks: dict[Program, Any] = {}
_background = ThreadPoolExecutor(1, "cuetrack-compiler")


def compiled(program: Program) -> StreamFunction:
    """Compiles it unless that is done, or waits for the thread that is at it."""
    with _locks.setdefault(program, threading.Lock()):
        if program not in _compiled:
            function = compile_streams(program.for_one_stream, program.mesh)
            states = np.zeros((program.streams, program.layout.size), np.int32)
            arguments = jax.device_put((states, program.blank_inputs()), sharding_of(program.mesh))
            jax.block_until_ready(function(*arguments))
            _compiled[program] = function
    return _compiled[program]


def is_begun(program: Program) -> bool:
    return program in _locks


def compile_ahead(program: Program) -> None:
    if not is_begun(program):
        _locks.setdefault(program, threading.Lock())
        with contextlib.suppress(RuntimeError):  # the interpreter is shutting down
            _background.submit(compiled, program)
