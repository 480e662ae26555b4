"""Compiling for an NVIDIA GPU on a machine without one, and reading off what the program would do.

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


class Card(NamedTuple):
    name: str
    compute_capability: str
    cores: int
    shared_kilobytes: int  # that one block may use


CARDS = {
    "H100": Card("NVIDIA H100 80GB HBM3", "9.0", 132, 227),
    "A100": Card("NVIDIA A100-SXM4-80GB", "8.0", 108, 163),
    "RTX 4090": Card("NVIDIA GeForce RTX 4090", "8.9", 128, 99),
    "T4": Card("Tesla T4", "7.5", 40, 64),
}
# What a `Card` does not give is the H100's. That steers the compiler's tuning only.
_TARGET = """
platform_name: "CUDA"
device_description_str: "{card.name}"
dnn_version_info {{ major: 9 minor: 12 }}
gpu_device_info {{
  cuda_compute_capability {{ major: {major} minor: {minor} {extension} }}
  driver_version: "13.0.0" runtime_version: "13.0.0" compile_time_toolkit_version: "13.0.0"
  core_count: {card.cores} fpus_per_core: 128 clock_rate_ghz: 1.98
  threads_per_warp: 32 threads_per_block_limit: 1024 threads_per_core_limit: 2048
  registers_per_block_limit: 65536 registers_per_core_limit: 65536
  block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
  shared_memory_per_block: 49152 shared_memory_per_block_optin: {shared}
  shared_memory_per_core: {shared_per_core} l2_cache_size: 52428800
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


def compile_for(card: Card, function: Callable, *arguments: Any) -> jax.stages.Compiled:
    shapes = jax.tree.map(
        lambda shape: jax.ShapeDtypeStruct(shape.shape, shape.dtype, sharding=_sharding(card)),
        jax.eval_shape(lambda *given: given, *arguments),
    )

    class Device(AbstractDevice):  # Pallas and the kernel ask which GPU they are for
        compute_capability = card.compute_capability

    mesh = AbstractMesh((1,), ("gpu",), abstract_device=Device(card.name, card.cores, "cuda"))
    with jax.sharding.use_abstract_mesh(mesh):
        return jax.jit(function).lower(*shapes).compile()


compile_for_h100 = functools.partial(compile_for, CARDS["H100"])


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
def _sharding(card: Card) -> Sharding:
    major, minor = map(int, card.compute_capability.split("."))
    target = _TARGET.format(
        card=card,
        major=major,
        minor=minor,
        extension="feature_extension: ACCELERATED_FEATURES" if major >= 9 else "",
        shared=1024 * card.shared_kilobytes,
        shared_per_core=1024 * (card.shared_kilobytes + 1),
    )
    found = topologies.get_topology_desc(platform="cuda", target_config=target, topology="1x1x1")
    return jax.sharding.make_single_device_sharding(found.devices[0])


def _bytes(result: str) -> int:
    arrays = re.findall(r"[a-z]+(\d*)\[([\d,]*)\]", result)  # `pred` has no number of bits
    return sum(
        int(bits or 8) // 8 * math.prod(map(int, filter(None, shape.split(","))))
        for bits, shape in arrays
    )
