"""Where the streams' states lie between calls. Write the inputs, `call`, read, and `commit`."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np
from jaxlib._jax import collect_garbage

from cuetrack_jax.runtime import compiler, wire
from cuetrack_jax.runtime.devices import sharding_of, shared_zeros
from cuetrack_jax.runtime.lanes import Lane
from cuetrack_jax.runtime.programs import Program

_NAN_BITS = -1
_LARGEST_SPARE = 2**20  # numbers


class Port:
    """NumPy's view of a call. All have a leading axis of streams, and are used again."""

    def __init__(self, program: Program, vectors: np.ndarray, outputs: np.ndarray) -> None:
        self._slots, self.vectors, self.outputs = program.capacity.tracks, vectors, outputs
        self.inputs: wire.Inputs = program.input_layout.unpack(vectors)

    def inputs_of(self, stream: int) -> wire.Inputs:
        return wire.Inputs(*(plane[stream] for plane in self.inputs))

    @functools.cached_property
    def lanes(self) -> list[Lane]:
        """For live streams."""
        rows = enumerate(zip(self.vectors, self.outputs, strict=True))
        return [Lane(self.inputs_of(stream), *row, self._slots) for stream, row in rows]


class Store(Protocol):
    port: Port  # it may be another after `commit`

    def call(self, compiled: Callable) -> np.ndarray:
        """From the port's inputs to its outputs, until the next call. The states await `commit`."""

    def commit(self) -> None: ...

    def packed(self) -> np.ndarray:
        """A copy of each stream's (tracker, state)."""

    def set_packed(self, packed: np.ndarray) -> None: ...


_spares: dict[Program, list[Store]] = {}


def store_for(program: Program) -> Store:
    """Its inputs and states may hold anything."""
    with contextlib.suppress(KeyError, IndexError):
        return _spares[program].pop()
    return (HostStore if compiler.writes_in_place(program.mesh) else DeviceStore)(program)


def keep_as_spare(program: Program, store: Store) -> None:
    """For the next recording, which may be tracked sooner than a new store is made."""
    if isinstance(store, HostStore) and sum(program.sizes) <= _LARGEST_SPARE:
        _spares.setdefault(program, []).append(store)


class _Turn(NamedTuple):
    port: Port
    packed: np.ndarray  # the states that a call reads
    arguments: list[jax.Array]
    written: memoryview  # begins with a setting that the call writes, and that is never NaN


class HostStore:
    """Two NumPy arrays take turns: a program reads one and writes into the other.

    Making a JAX array and reading it back would take longer than tracking a frame. A stream's row
    holds its inputs, its (tracker, state) and its outputs.
    """

    def __init__(self, program: Program) -> None:
        start, state, outputs = program.sizes
        end = start + state

        def turn(source: tuple[np.ndarray, Any], target: tuple[np.ndarray, Any]) -> _Turn:
            read, written = source[0].view(np.int32), target[0].view(np.int32)
            port = Port(program, source[0][:, :start], written[:, end : end + outputs])
            return _Turn(port, read[:, start:end], [source[1], target[1]], written[-1, start:].data)

        first, second = shared_zeros(program.streams, end + outputs, program.mesh)
        self._turns = turn(first, second), turn(second, first)
        self.port, self._packed, self._arguments, self._written = self._turns[0]

    def call(self, compiled: Callable) -> np.ndarray:
        self._written[0] = _NAN_BITS
        compiled(self._arguments)
        collect_garbage()  # what a call leaves; `jit` would see to it
        if self._written[0] == _NAN_BITS:
            raise RuntimeError(f"the tracker's program failed under jax {jax.__version__}")
        return self.port.outputs

    def commit(self) -> None:
        other = self._turns[self.port is self._turns[0].port]
        self.port, self._packed, self._arguments, self._written = other

    def packed(self) -> np.ndarray:
        return self._packed.copy()

    def set_packed(self, packed: np.ndarray) -> None:
        self._packed[:] = packed


class DeviceStore:
    """JAX's arrays, on an accelerator or on the devices that the caller chose."""

    _packed: Any
    _pending: Any  # the states after the last call

    def __init__(self, program: Program) -> None:
        inputs, _, outputs = program.sizes
        self.sharding, streams = sharding_of(program.mesh), program.streams
        vectors = np.zeros((streams, inputs), np.float32)
        self.port = Port(program, vectors, np.zeros((streams, outputs), np.int32))

    def call(self, compiled: Callable) -> np.ndarray:
        vectors = jax.device_put(self.port.vectors, self.sharding)
        outputs = jax.device_get(self.call_on_device(compiled, vectors))
        self.port.outputs[:, : outputs.shape[1]] = outputs
        return self.port.outputs

    def call_on_device(self, compiled: Callable, vectors: jax.Array) -> jax.Array:
        """As `call`, past the port."""
        self._pending, outputs = compiled(self._packed, vectors)
        return outputs

    def commit(self) -> None:
        self._packed = self._pending

    def packed(self) -> np.ndarray:
        return np.array(jax.device_get(self._packed))

    def set_packed(self, packed: np.ndarray) -> None:
        self._packed = jax.device_put(packed, self.sharding)
