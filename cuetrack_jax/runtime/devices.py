"""Where streams are tracked: on the CPU's cores, or on JAX's devices."""

import atexit
import functools
import os
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec, Sharding

from cuetrack_jax.io.interrupts import stop_daemon_threads

atexit.register(stop_daemon_threads)  # later than JAX's own handlers, so that it runs before them

MOST_SIDE_BY_SIDE = 1024  # recordings on an accelerator
_STREAMS_A_CORE = 8  # fewer are tracked sooner than another thread wakes
_CPU_FRAME = 20e-6  # seconds for one stream's frame on one core
# Estimates, which `python -m benchmarks.gpu` checks.
_ACCELERATOR_STEP = 1e-3  # seconds for a frame of each of up to 1,024 streams, with a margin of two
_ACCELERATOR_START = 15.0  # seconds to start it and compile


class Place(NamedTuple):
    """Either JAX's `devices`, or without any, NumPy's memory and some `threads` of the CPU."""

    devices: tuple[jax.Device, ...] = ()
    threads: int = 1

    @property
    def is_accelerator(self) -> bool:
        return bool(self.devices) and self.devices[0].platform != "cpu"


def cores() -> int:
    """The number of cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def place_for_cameras(cameras: int, devices: Sequence[jax.Device] | None) -> Place:
    """The given devices, or else JAX's accelerator if it would be faster, or else enough cores."""
    threads = max(min(cores(), cameras // _STREAMS_A_CORE), 1)
    return _place(devices, cameras * _CPU_FRAME / threads > _ACCELERATOR_STEP, threads)


def place_for_recordings(
    count: int, lengths: Iterable[float], devices: Sequence[jax.Device] | None
) -> Place:
    """Likewise for `count` recordings. Their `lengths` in frames are read only if they are many."""
    pays = count * _CPU_FRAME / cores() > _ACCELERATOR_STEP
    if pays:
        longest_first = sorted(lengths, reverse=True)
        steps = sum(longest_first[::MOST_SIDE_BY_SIDE])
        on_cpu = sum(longest_first) * _CPU_FRAME / cores()
        pays = on_cpu > _ACCELERATOR_START + steps * _ACCELERATOR_STEP
    return _place(devices, pays, 1)


def _place(devices: Sequence[jax.Device] | None, accelerator_pays: bool, threads: int) -> Place:
    if not devices and accelerator_pays and jax.default_backend() != "cpu":
        devices = jax.local_devices()[:1]
    return Place(tuple(devices)) if devices else Place((), threads)


def mesh_of(devices: Sequence[jax.Device]) -> Mesh:
    return Mesh(np.array(devices), ("streams",))


@functools.cache
def sharding_of(mesh: Mesh) -> Sharding:
    """The sharding of arrays whose first axis is the streams."""
    if mesh.size == 1:
        return jax.sharding.make_single_device_sharding(mesh.devices[0])
    return NamedSharding(mesh, PartitionSpec(mesh.axis_names))


def jit_on(function: Callable, mesh: Mesh) -> Any:
    """`jit`, with each device taking its share of the streams."""
    if mesh.size > 1:
        spec = PartitionSpec(mesh.axis_names)
        shard = jax.shard_map(mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False)
        function = shard(function)
    return jax.jit(function, in_shardings=sharding_of(mesh), out_shardings=sharding_of(mesh))


def passes_are_off() -> bool:
    """Whether `XLA_FLAGS` has XLA skip its passes, without which it aborts on a tracker."""
    flag = r"--xla_disable_all_hlo_passes(=[Tt1]|\s|$)"
    return bool(re.search(flag, os.environ.get("XLA_FLAGS", "")))
