"""Where the runtime's streams are tracked."""

import functools
import os
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec, Sharding
from jaxlib import xla_client

_STREAMS_A_CORE = 8  # fewer are tracked sooner than another thread wakes
_CACHE_LINE = 16  # float32 numbers; a CPU shares an array's memory if it starts on one

_own_clients: set[Any] = set()


def cores() -> int:
    """That this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@functools.cache
def own_cpu(threads: int = 1) -> Mesh:
    """CPU devices that have computed by the time a call returns. One uses the calling thread.

    JAX's own hands each call to another thread, which takes longer than tracking a frame. Its
    switch for that is global, so this is a client of our own. Only NumPy arrays leave it.
    """
    claim_process()
    client: Any = xla_client.make_cpu_client(asynchronous=False, num_devices=threads)
    _own_clients.add(client)
    return Mesh(np.array(client.local_devices()), ("streams",))


def is_own(mesh: Mesh) -> bool:
    return mesh.devices.flat[0].client in _own_clients


def shared_zeros(rows: int, columns: int, mesh: Mesh) -> list[tuple[np.ndarray, jax.Array]]:
    """Two float32 arrays of at least this size, each as NumPy and as our own CPU see it."""
    columns = -(-columns // _CACHE_LINE) * _CACHE_LINE
    room = np.zeros(2 * rows * columns + _CACHE_LINE, np.float32)
    start = -room.ctypes.data // room.itemsize % _CACHE_LINE
    halves, sharding = room[start:][: 2 * rows * columns].reshape(2, rows, -1), sharding_of(mesh)
    with jax.transfer_guard_host_to_device("allow"):  # nothing is copied
        return [
            (half, jax.make_array_from_callback(half.shape, sharding, half.__getitem__))
            for half in halves
        ]


def stream_mesh(devices: Sequence[jax.Device] | None = None, streams: int = 1) -> Mesh:
    """The given devices, or else JAX's accelerator if it has one, or else enough cores."""
    if not devices and jax.default_backend() == "cpu":
        return own_cpu(max(min(cores(), streams // _STREAMS_A_CORE), 1))
    return Mesh(np.array(devices or jax.local_devices()[:1]), ("streams",))


@functools.cache
def sharding_of(mesh: Mesh) -> Sharding:
    """For arrays whose first axis is the streams."""
    if mesh.size == 1:
        return jax.sharding.make_single_device_sharding(mesh.devices[0])
    return NamedSharding(mesh, PartitionSpec(mesh.axis_names))


_is_forked = False  # from a process that had tracked


def claim_process() -> None:
    _watch_for_forks()
    check_not_forked()


def check_not_forked() -> None:
    """A fork copies none of XLA's threads, and the child would wait for them for ever."""
    if _is_forked:
        raise RuntimeError(
            "this process was forked after its parent had tracked, and JAX cannot run in it; "
            'start workers with multiprocessing.get_context("spawn")'
        )


@functools.cache
def _watch_for_forks() -> None:
    if hasattr(os, "register_at_fork"):  # Windows has no fork
        os.register_at_fork(after_in_child=_note_fork)


def _note_fork() -> None:
    global _is_forked
    _is_forked = True
