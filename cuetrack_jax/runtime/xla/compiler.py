"""Compiles for a CPU with our own options and last pass, and runs programs on NumPy's memory."""

import contextlib
import functools
import hashlib
import os
import re
import uuid
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax import Array, lax
from jax.experimental.xla_metadata import set_xla_metadata
from jax.sharding import Mesh
from jaxlib import xla_client
from jaxlib._jax import collect_garbage

from cuetrack_jax.core.barriers import natively
from cuetrack_jax.io.files import replacing
from cuetrack_jax.runtime.devices import jit_on, mesh_of, passes_are_off, sharding_of
from cuetrack_jax.runtime.xla import last_pass

_OPTIONS: dict[str, Any] = {
    "xla_backend_optimization_level": 2,  # runs as fast as 3, and compiles a third sooner
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",  # for fewer buffers
    "xla_cpu_copy_insertion_use_region_analysis": True,  # loops change their arrays in place
    "xla_cpu_prefer_vector_width": 512,
    "xla_cpu_enable_fast_min_max": True,  # NaN is masked wherever the step takes a minimum
    # Short loops stay plain vector loops: no trees, hand-overs to threads or library calls.
    # Barriers stay until the last pass.
    "xla_disable_hlo_passes": (
        "tree_reduction_rewriter,cpu-parallel-task-assigner,cse_barrier_expander"
    ),
    "xla_cpu_experimental_ynn_fusion_type": "",
}


def compile_native(function: Callable, mesh: Mesh, *arguments: Array) -> jax.stages.Compiled:
    """Compiles `function`, which returns several arrays, into as few native functions as it can."""
    return _compile(_marked(function), mesh, arguments)[0]


def compile_in_place(
    function: Callable, threads: int, blank: np.ndarray, start: int, saved_as: Path | None
) -> Callable:
    """Compiles a program that reads one NumPy array and writes into another.

    Making a JAX array and reading it back would take longer than tracking a frame.

    Args:
        function: From [streams, N] floats to pieces, which are written side by side.
        threads: How many share the streams.
        blank: [2, streams, N] zeros, with each row on a cache line, or JAX would copy them.
        start: The column at which to begin writing.
        saved_as: A name that tells all that `function` depends on, in a folder in which to keep the
            program. Loading it from there spares the tracing, which JAX's own cache does not.

    Returns:
        A function from an array like `blank` to two calls: from its first half into its second,
        and back.
    """

    def write(source: Array, target: Array) -> None:
        column = start
        # What JAX has loaded from its cache cannot be saved again, so a new tag makes it compile.
        for piece in _marked(function, uuid.uuid4().hex if path else "none")(source):
            target = lax.dynamic_update_slice(target, piece, (0, column))
            column += piece.shape[1]
        jax.ffi.ffi_call(last_pass.WRITTEN_MARK, (), has_side_effect=True)(target)

    def call(arguments: list[Array]) -> None:
        if calls_back:
            compiled(*arguments)
            jax.effects_barrier()
        elif threads > 1:
            execute(arguments, with_tokens=True).consume_token().block_until_ready()
        else:
            execute(arguments)
        collect_garbage()  # frees what the call held, as `jit` would

    def bind(halves: np.ndarray) -> list[Callable]:
        views = _views(halves, mesh)
        return [functools.partial(call, views), functools.partial(call, views[::-1])]

    mesh, calls_back = _own_cpu(threads), False
    path = saved_as and _for_this_machine(saved_as, mesh)
    if not (executable := path and _load(path, mesh)):
        compiled, effects = _compile(write, mesh, _views(blank, mesh))
        executable = compiled.runtime_executable()
        calls_back = len(effects) > 1  # the mark is one; a tracker that prints has another
        if path:
            with contextlib.suppress(OSError, ValueError):  # it is only a cache
                path.parent.mkdir(parents=True, exist_ok=True)
                with replacing(path) as scratch:
                    scratch.write_bytes(zlib.compress(_serialised(executable), 1))
    execute = executable.execute_sharded
    bind(blank)[0]()  # the first call is slow
    return bind


@functools.cache
def _own_cpu(threads: int) -> Mesh:
    """CPU devices that have finished when a call returns. A single one uses the calling thread.

    JAX's own client hands each call to another thread, which takes longer than tracking a frame.
    """
    client: Any = xla_client.make_cpu_client(asynchronous=False, num_devices=threads)
    return mesh_of(client.local_devices())


def _views(halves: np.ndarray, mesh: Mesh) -> list[Array]:
    """JAX arrays that share the memory of each half."""
    view = functools.partial(jax.make_array_from_callback, halves.shape[1:], sharding_of(mesh))
    with jax.transfer_guard_host_to_device("allow"):
        return [view(half.__getitem__) for half in halves]


def _marked(function: Callable, tag: str = "none") -> Callable:
    """`function` in a call of its own, which the last pass finds by its mark."""

    def marked(*arrays: Array) -> Any:
        with natively(True):
            first, *rest = jax.jit(function)(*arrays)  # XLA aborts if an argument goes unused
        marks = {"inlineable": "false", last_pass.BODY_MARK: "true", "cuetrack_tag": tag}
        return set_xla_metadata(first, **marks), *rest

    return marked


def _compile(function: Callable, mesh: Mesh, arguments: Any) -> tuple[Any, Any]:
    """The program and its side effects. Raises if XLA has not made it native."""
    if passes_are_off():
        raise RuntimeError("XLA_FLAGS switches XLA's passes off")
    traced = jit_on(function, mesh).trace(*arguments)
    lowered = traced.lower()
    with last_pass.last_pass():
        compiled = lowered.compile(_OPTIONS)
    entry = compiled.as_text().split("\nENTRY ")[1]
    if not re.search(f"{last_pass.NATIVE_MARK}|{last_pass.SCHEDULED_MARK}", entry):
        raise RuntimeError("XLA has not run the last pass")
    native = re.search(rf"%(\S+) = .* call\(.*{last_pass.NATIVE_MARK}", entry)
    if native and f"{native[1]}_kernel".encode() not in _serialised(compiled.runtime_executable()):
        raise RuntimeError(f"XLA has ignored the mark {last_pass.NATIVE_MARK}")
    return compiled, traced.jaxpr.effects


def _serialised(executable: Any) -> bytes:
    return executable.client.serialize_executable(executable)


def _load(path: Path, mesh: Mesh) -> Any:
    """The saved executable, or None if there is no whole one."""
    devices = xla_client.DeviceList(tuple(mesh.devices))
    with contextlib.suppress(OSError, zlib.error):
        return devices[0].client.deserialize_executable(zlib.decompress(path.read_bytes()), devices)
    return None


def _for_this_machine(path: Path, mesh: Mesh) -> Path:
    """The name, changed by whatever else decides the machine code: processor, versions, flags."""
    processor = xla_client.get_topology_for_devices(list(mesh.devices)).fingerprint()
    versions = jax.__version__, mesh.devices[0].client.platform_version, jax.lib.__version__
    settings = os.environ.get("XLA_FLAGS"), jax.enable_x64.value
    digest = hashlib.sha256(repr((path.name, processor, versions, settings)).encode())
    return path.with_name(f"tracker-{digest.hexdigest()}")
