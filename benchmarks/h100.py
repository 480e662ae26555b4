"""Compiling for an H100 on a machine without one, and reading off what the program would do.

It needs `jax-cuda13-plugin`, `jax-cuda13-pjrt` and `nvidia-cuda-nvcc`, and `JAX_PLATFORMS=cpu`.
"""

import functools
import importlib.util
import math
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
from jax.experimental import topologies
from jax.sharding import AbstractDevice, AbstractMesh, Sharding

_NAME, _CORES = "NVIDIA H100 80GB HBM3", 132
_TARGET = f"""
platform_name: "CUDA"
device_description_str: "{_NAME}"
dnn_version_info {{ major: 9 minor: 12 }}
gpu_device_info {{
  cuda_compute_capability {{ major: 9 feature_extension: ACCELERATED_FEATURES }}
  driver_version: "13.0.0" runtime_version: "13.0.0" compile_time_toolkit_version: "13.0.0"
  core_count: {_CORES} fpus_per_core: 128 clock_rate_ghz: 1.98
  threads_per_warp: 32 threads_per_block_limit: 1024 threads_per_core_limit: 2048
  registers_per_block_limit: 65536 registers_per_core_limit: 65536
  block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
  shared_memory_per_block: 49152 shared_memory_per_block_optin: 232448
  shared_memory_per_core: 233472 l2_cache_size: 52428800
  device_memory_size: 84942979072 memory_bandwidth: 3352320000000
}}
"""
_NO_LAUNCH = {"parameter", "constant", "tuple", "get-tuple-element", "bitcast", "while", "call"}
_IN_PLACE = re.compile("scatter|dynamic.update.slice")
_INSTRUCTION = re.compile(r"^\s+(?:ROOT )?%(\S+) = (\(.*?\)|\S+) ([\w-]+)\((.*?)\)(.*)", re.M)


class Footprint(NamedTuple):
    """A loop's body counts once."""

    launches: int
    host_waits: int  # loops of unknown length and branches: the host reads a flag for each turn
    megabytes_written: float  # but for updates to a part of an array
    megabytes_of_scratch: float


def is_available() -> bool:
    return importlib.util.find_spec("jax_cuda13_plugin") is not None


def compile_for_h100(function: Callable, *arguments: Any) -> jax.stages.Compiled:
    shapes = jax.tree.map(
        lambda shape: jax.ShapeDtypeStruct(shape.shape, shape.dtype, sharding=_sharding()),
        jax.eval_shape(lambda *given: given, *arguments),
    )
    device = AbstractDevice(_NAME, _CORES, "cuda")  # Pallas asks which GPU it is for
    with jax.sharding.use_abstract_mesh(AbstractMesh((1,), ("h100",), abstract_device=device)):
        return jax.jit(function).lower(*shapes).compile()


def footprint(compiled: Any) -> Footprint:
    text = compiled.as_text()
    bodies = dict(re.findall(r"^(?:ENTRY )?%(\S+) \(.*?\{\n(.*?)^\}", text, re.S | re.M))

    def executed(name: str) -> Iterator[tuple[str, str, str]]:
        for own, result, operation, _, rest in _INSTRUCTION.findall(bodies[name]):
            yield "" if _IN_PLACE.search(own) else result, operation, rest
            if operation in ("while", "conditional", "call"):
                for inner in bodies.keys() & re.findall(r"%([\w.-]+)", rest):
                    yield from executed(inner)

    steps = list(executed(re.findall(r"^ENTRY %(\S+)", text, re.M)[0]))
    results = [result for result, operation, _ in steps if operation not in _NO_LAUNCH]
    waits = sum(
        operation == "conditional" or (operation == "while" and "known_trip_count" not in rest)
        for _, operation, rest in steps
    )
    scratch = compiled.memory_analysis().temp_size_in_bytes
    return Footprint(len(results), waits, sum(map(_bytes, results)) / 1e6, scratch / 1e6)


@functools.cache
def _sharding() -> Sharding:
    found = topologies.get_topology_desc(platform="cuda", target_config=_TARGET, topology="1x1x1")
    return jax.sharding.make_single_device_sharding(found.devices[0])


def _bytes(result: str) -> int:
    arrays = re.findall(r"[a-z]+(\d*)\[([\d,]*)\]", result)  # `pred` has no number of bits
    return sum(
        int(bits or 8) // 8 * math.prod(map(int, filter(None, shape.split(","))))
        for bits, shape in arrays
    )
