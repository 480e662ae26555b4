"""Compiling a function over many streams, in the way that suits the device."""

from collections.abc import Callable, Iterator
from typing import Any

import jax
from jax import Array, lax
from jax.experimental.xla_metadata import set_xla_metadata
from jax.extend.core import Jaxpr
from jax.sharding import Mesh, PartitionSpec

from cuetrack_jax.runtime.devices import sharding_of

StreamFunction = Callable[[Any, Any], tuple[Array, Array]]

_CPU_OPTIONS: dict[str, Any] = {
    "xla_cpu_prefer_vector_width": 512,
    "xla_cpu_enable_fast_min_max": True,  # NaN is masked wherever the step takes a minimum
    # Short loops stay plain vector loops: no trees, hand-overs to threads or library calls.
    "xla_disable_hlo_passes": "tree_reduction_rewriter,cpu-parallel-task-assigner",
    "xla_cpu_experimental_ynn_fusion_type": "",
}
# What XLA can emit inside one native function. It aborts on a sort, a scatter or a library call.
_INLINE_PRIMITIVES = frozenset(
    """
    abs add and atan2 bitcast_convert_type broadcast_in_dim ceil clamp concatenate cond
    convert_element_type copy copy_p cos custom_jvp_call div dynamic_slice dynamic_update_slice eq
    exp exp2 expm1 floor gather ge gt integer_pow iota is_finite jit le log log1p logistic lt max
    min mul ne neg not optimization_barrier or pad platform_index pow reduce_and reduce_max
    reduce_min reduce_or reduce_prod reduce_sum rem reshape rev round rsqrt scan select_n shift_left
    shift_right_arithmetic shift_right_logical sign sin slice split sqrt square squeeze stack
    stop_gradient sub tanh tile transpose unstack while xor
    """.split()  # noqa: SIM905
)


def runs_streams_in_turn(mesh: Mesh) -> bool:
    """On a CPU no stream waits for another's loops; an accelerator needs them side by side."""
    return mesh.devices.flat[0].platform == "cpu"


def compile_streams(function: StreamFunction, mesh: Mesh) -> StreamFunction:
    """Maps `function` over the leading axis of its arrays, which is sharded over `mesh`."""

    @jax.jit
    def in_turn(states: Array, inputs: Array) -> tuple[Array, Array]:
        return lax.map(lambda stream: function(*stream), (states, inputs))

    def as_one_kernel_if_possible(states: Array, inputs: Array) -> tuple[Array, Array]:
        used = _primitives(jax.make_jaxpr(in_turn)(states, inputs).jaxpr)
        states, outputs = in_turn(states, inputs)
        if _INLINE_PRIMITIVES.issuperset(used):
            # XLA's own mark for small loops: it emits the call as one native function, where it
            # would otherwise schedule every operation. It aborts if an argument goes unused.
            states = set_xla_metadata(states, xla_cpu_small_call="true", inlineable="false")
        return states, outputs

    mapped: StreamFunction = jax.vmap(function)
    options = None
    if runs_streams_in_turn(mesh):
        mapped, options = as_one_kernel_if_possible, _CPU_OPTIONS
    if mesh.size > 1:
        spec = PartitionSpec(mesh.axis_names)
        mapped = jax.shard_map(mapped, mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False)
    sharding = sharding_of(mesh)
    return jax.jit(mapped, in_shardings=sharding, out_shardings=sharding, compiler_options=options)


def _primitives(jaxpr: Jaxpr) -> Iterator[str]:
    """Of the code that a CPU runs."""
    for equation in jaxpr.eqns:
        yield equation.primitive.name
        inner = jax.tree.leaves(dict(equation.params))
        if platforms := equation.params.get("branches_platforms"):
            on_cpu = next(at for at, names in enumerate(platforms) if not names or "cpu" in names)
            inner = [equation.params["branches"][on_cpu]]
        for value in inner:
            if isinstance(body := getattr(value, "jaxpr", value), Jaxpr):
                yield from _primitives(body)
