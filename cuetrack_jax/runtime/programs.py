"""Compiled programs: XLA's fast ones if they can be had, and otherwise those of plain `jit`."""

import contextlib
import functools
import gc
import importlib
import logging
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from cuetrack_jax.runtime import buffer_layout
from cuetrack_jax.runtime.buffer_layout import Layout, pack, pack_in_pieces
from cuetrack_jax.runtime.capacity import Capacity
from cuetrack_jax.runtime.devices import Place, jit_on, mesh_of, passes_are_off, sharding_of

logger = logging.getLogger(__name__)

# The commands set this. It names the file that keeps a program from one run to the next, if any.
saved_as: Callable[["Program"], Path | None] | None = None

_FROZEN_BY_PYTHON = 10_000  # objects, at most
_CACHE_LINE = 16  # float32 numbers


class Program(NamedTuple):
    """All that a compilation depends on."""

    function: Callable  # from `steps`
    settings: Layout  # of a tracker
    state: Layout
    capacity: Capacity
    columns: int  # of the tracker's shape
    place: Place
    streams: int

    @property
    def inputs(self) -> Layout:
        return buffer_layout.input_layout(self.capacity, self.columns)

    @property
    def ends(self) -> list[int]:
        """Where the inputs, settings, state and outputs end, side by side in a stream's row."""
        rows, slots = self.capacity.rows, self.capacity.tracks
        outputs = buffer_layout.output_starts(max(rows, slots), self.columns)[-1] + slots
        return list(accumulate([self.inputs.size, self.settings.size, self.state.size, outputs]))

    def blank_rows(self) -> np.ndarray:
        """[2, streams, N] zeros. Each row starts on a cache line, so that JAX can share it."""
        size = 2 * self.streams * -(-self.ends[-1] // _CACHE_LINE) * _CACHE_LINE
        room = np.zeros(size + _CACHE_LINE, np.float32)
        start = -room.ctypes.data // room.itemsize % _CACHE_LINE
        return room[start : start + size].reshape(2, self.streams, -1)

    def for_one_stream(self, inputs: Array, settings: Array, state: Array) -> tuple[Array, Array]:
        """The next state and the outputs, as two vectors."""
        return self._advance(inputs, settings, state, lambda *both: tuple(map(pack, both)))

    def for_one_row(self, row: Array) -> list[Array]:
        """The same from a stream's row, as pieces to be written side by side."""
        inputs, settings, state, _ = self.ends
        return self._advance(row, row[inputs:settings], row[settings:state], pack_in_pieces)

    def _advance(self, inputs: Array, settings: Array, state: Array, packing: Callable) -> Any:
        @jax.jit
        def run() -> tuple[Any, Any]:
            tracker, before = self.settings.unpack(settings), self.state.unpack(state)
            return self.function(tracker, before, inputs, self.capacity)

        def idle() -> Any:
            """A stream without a frame keeps its state, and reports nothing."""
            summary, outputs = run.eval_shape()[1]
            nothing = [jnp.full_like(one, 0 if one is outputs.boxes else -1) for one in outputs]
            return packing(self.state.unpack(state), [*map(jnp.zeros_like, summary), *nothing])

        if self.streams == 1 or self.capacity.frames > 1:
            return packing(*run())
        return lax.cond(self.inputs.unpack(inputs).length[0] > 0, lambda: packing(*run()), idle)


_compiled: dict[Program, Callable] = {}
_locks: dict[Program, Any] = {}
_background = ThreadPoolExecutor(1, "cuetrack-compiler")
_warning = threading.Lock()  # taken by the first to warn


def compiled(program: Program) -> Callable:
    """Compiles the program unless that is done, or waits for the thread that is doing so.

    On JAX's devices, the result is `for_one_stream` for all streams. Otherwise it takes an array
    like `blank_rows()`, and gives two calls: from its first half into its second, and back.
    """
    if program not in _compiled:
        with _locks.setdefault(program, threading.Lock()), _usual_tracing():
            if program not in _compiled and program.place.is_accelerator:
                _compiled[program] = _compile_with_jit(program)
            elif program not in _compiled:
                try:
                    _compiled[program] = _compile_with_xla(program)
                except Exception as error:
                    fall_back(program, error)
    return _compiled[program]


def fall_back(program: Program, error: Exception) -> None:
    """Replaces a program by that of plain `jit`. A fault in the tracker itself raises again."""
    with _usual_tracing():
        _compiled[program] = _compile_with_jit(program)
    if _warning.acquire(blocking=False):
        logger.warning(
            "the fast path does not work with jax %s (%s); tracking goes on with the same IDs "
            "through plain jit, which is many times slower",
            jax.__version__,
            f"{type(error).__name__}: {error}".splitlines()[0],
        )


def is_compiled(program: Program) -> bool:
    return program in _compiled


def is_begun(program: Program) -> bool:
    return program in _locks


def compile_ahead(program: Program) -> None:
    """Compiles the program on another thread."""
    if not is_begun(program):
        _locks.setdefault(program, threading.Lock())
        with contextlib.suppress(RuntimeError):  # the interpreter is shutting down
            _background.submit(_compile_unnoticed, program)


def _compile_unnoticed(program: Program) -> None:
    """Compiles with the heap hidden from the garbage collector, unless the application steers that.

    Tracing sets off full collections, and one of the whole heap would stall the live thread.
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


@contextlib.contextmanager
def _usual_tracing() -> Iterator[None]:
    """The application's settings for its own JAX code do not apply to these programs."""
    promotion = jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow")
    with jax.disable_jit(False), promotion[0], promotion[1]:
        yield


def _compile_with_xla(program: Program) -> Callable:
    xla = importlib.import_module("cuetrack_jax.runtime.xla.compiler")
    if devices := program.place.devices:
        function = functools.partial(_in_turn, program.for_one_stream)
        return xla.compile_native(function, mesh_of(devices), *_blank_arguments(program, devices))
    function, start = functools.partial(_in_turn, program.for_one_row), program.ends[1]
    threads, blank = program.place.threads, program.blank_rows()
    return xla.compile_in_place(function, threads, blank, start, saved_as and saved_as(program))


def _compile_with_jit(program: Program) -> Callable:
    devices = program.place.devices or jax.local_devices(backend="cpu")[:1]
    mesh, (inputs, settings, state, _) = mesh_of(devices), program.ends
    function: Callable = functools.partial(_in_turn, program.for_one_stream)
    if program.place.is_accelerator:
        function = jax.vmap(program.for_one_stream)
    options = {"xla_disable_all_hlo_passes": False} if passes_are_off() else None
    run = jit_on(function, mesh).lower(*_blank_arguments(program, devices)).compile(options)
    if program.place.devices:
        return run

    def call(source: np.ndarray, target: np.ndarray) -> None:
        bits = source.view(np.int32)
        given = source[:, :inputs], bits[:, inputs:settings], bits[:, settings:state]
        found = np.hstack(jax.device_get(run(*jax.device_put(given, sharding_of(mesh)))))
        target.view(np.int32)[:, settings : settings + found.shape[1]] = found

    return lambda halves: [functools.partial(call, *pair) for pair in (halves, halves[::-1])]


def _in_turn(function: Callable, *arrays: Array) -> Any:
    """As `vmap`, but one stream after another: on a CPU none then waits for another's loops."""
    if len(arrays[0]) > 1:
        return lax.map(lambda stream: function(*stream), arrays)
    return jax.tree.map(lambda result: result[None], function(*(one[0] for one in arrays)))


def _blank_arguments(program: Program, devices: Any) -> list[jax.ShapeDtypeStruct]:
    sharding = sharding_of(mesh_of(devices))
    layouts = (program.inputs, "f4"), (program.settings, "i4"), (program.state, "i4")
    return [
        jax.ShapeDtypeStruct((program.streams, layout.size), dtype, sharding=sharding)
        for layout, dtype in layouts
    ]
