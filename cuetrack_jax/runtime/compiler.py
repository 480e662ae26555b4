"""Compiling a function over many streams, in the way that suits the device."""

from collections.abc import Callable
from typing import Any

import jax
from jax import Array, lax
from jax.experimental.xla_metadata import set_xla_metadata
from jax.sharding import Mesh, PartitionSpec

from cuetrack_jax.core.barriers import natively
from cuetrack_jax.runtime.devices import is_own, sharding_of
from cuetrack_jax.runtime.last_pass import BODY_MARK, WRITTEN_MARK, last_pass

_CPU_OPTIONS: dict[str, Any] = {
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


def runs_streams_in_turn(mesh: Mesh) -> bool:
    """On a CPU no stream waits for another's loops; an accelerator needs them side by side."""
    return mesh.devices.flat[0].platform == "cpu"


def writes_in_place(mesh: Mesh) -> bool:
    return is_own(mesh) and runs_streams_in_turn(mesh)


def compile_streams(function: Callable, mesh: Mesh, *arguments: Array) -> Callable:
    """Maps `function` over the leading axis of arrays like these, which is sharded over `mesh`."""
    mapped = _in_turn(function) if runs_streams_in_turn(mesh) else jax.vmap(function)
    return _compiled(mapped, mesh, arguments)[0]


def compile_in_place(
    function: Callable, mesh: Mesh, source: Array, target: Array, start: int
) -> Callable[[list[Array]], Any]:
    """As `compile_streams`, but the vectors that `function` returns are written into `target`.

    They lie end to end in each row, from column `start`. Call the result with `[source, target]`:
    it has written by the time that it returns. JAX's arrays cannot change,
    so `target` must be one that reads our own NumPy memory.
    """

    def write(source: Array, target: Array) -> None:
        column = start
        for piece in _in_turn(function)(source):
            target = lax.dynamic_update_slice(target, piece, (0, column))
            column += piece.shape[1]
        jax.ffi.ffi_call(WRITTEN_MARK, (), has_side_effect=True)(target)

    def through_jax(arguments: list[Array]) -> None:
        compiled(*arguments)
        jax.effects_barrier()

    def on_threads(arguments: list[Array]) -> None:
        execute(arguments, with_tokens=True).consume_token().block_until_ready()

    compiled, effects = _compiled(write, mesh, (source, target))
    if len(effects) > 1:  # besides the mark's: a tracker that prints, say
        return through_jax
    execute = compiled.runtime_executable().execute_sharded
    return execute if mesh.size == 1 else on_threads


def _in_turn(function: Callable) -> Callable:
    @jax.jit
    def body(*arrays: Array) -> Any:
        if len(arrays[0]) > 1:
            return lax.map(lambda stream: function(*stream), arrays)
        return jax.tree.map(lambda result: result[None], function(*(one[0] for one in arrays)))

    def marked(*arrays: Array) -> Any:
        with natively(True):
            first, *rest = body(*arrays)
        # XLA aborts if an argument of this call goes unused.
        return set_xla_metadata(first, inlineable="false", **{BODY_MARK: "true"}), *rest

    return marked


def _compiled(function: Callable, mesh: Mesh, arguments: tuple[Array, ...]) -> tuple[Any, Any]:
    """The program, and its side effects."""
    if mesh.size > 1:
        spec = PartitionSpec(mesh.axis_names)
        function = jax.shard_map(
            function, mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False
        )
    sharding, options = sharding_of(mesh), _CPU_OPTIONS if runs_streams_in_turn(mesh) else None
    jitted = jax.jit(function, in_shardings=sharding, out_shardings=sharding)
    with jax.disable_jit(False):
        traced = jitted.trace(*arguments)
        lowered = traced.lower()
        with last_pass():
            compiled = lowered.compile(options)
        jax.block_until_ready(compiled(*arguments))  # the first call is slow
    return compiled, traced.jaxpr.effects
