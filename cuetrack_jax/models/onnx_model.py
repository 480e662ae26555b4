"""An ONNX file that takes images, run by ONNX Runtime."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
import onnxruntime

from cuetrack_jax.errors import InputError
from cuetrack_jax.runtime.devices import cores

logger = logging.getLogger(__name__)

_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
# In order of preference. Only ONNX Runtime's GPU builds have the first ones.
_DEVICES = {
    _CUDA: "CUDA",
    "MIGraphXExecutionProvider": "MIGraphX",
    "ROCMExecutionProvider": "ROCm",
    "DmlExecutionProvider": "DirectML",
    _CPU: "CPU",
}
_FATAL_ONLY = 4  # Errors are raised, and need not be printed as well.
_MOST_THREADS = 16

Shape = tuple[int | None, ...]  # None where the file leaves a length open


class OnnxModel:
    """The model in a file, or a serialised `graph` that was made from that file."""

    def __init__(self, path: Path, graph: bytes | None = None) -> None:
        self.path = path
        self._session = _open_session(path, graph)
        provider = self._session.get_providers()[0]
        self.on_cpu = provider == _CPU
        self.device = f"{_DEVICES[provider]} (ONNX Runtime)"  # where it really runs
        inputs = self._session.get_inputs()
        self.inputs = {value.name: _shape(value) for value in inputs}
        self.outputs = {value.name: _shape(value) for value in self._session.get_outputs()}
        self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map
        self.input_types = {value.name: _type_name(value) for value in inputs}

    @property
    def is_fastest(self) -> bool:
        """Whether it beats the same network in Flax: always, unless only JAX has an accelerator."""
        return not self.on_cpu or jax.default_backend() == "cpu"

    def run(self, feed: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The outputs by name. Inputs are cast to the file's types."""
        try:
            cast = {name: np.ascontiguousarray(feed[name], self.input_types[name]) for name in feed}
            return dict(zip(self.outputs, self._session.run(None, cast), strict=True))
        except Exception as error:
            raise InputError(f"{self.path}: does not run: {_one_line(error)}") from error

    def interface(self) -> str:
        """Its inputs and outputs, for a message."""

        def listed(values: Mapping[str, Shape]) -> str:
            text = ", ".join(f"{name!r} {list(shape)}" for name, shape in values.items())
            return text.replace("None", "?")

        return f"it takes {listed(self.inputs)} and gives {listed(self.outputs)}"


def _open_session(path: Path, graph: bytes | None) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _FATAL_ONLY
    # Left to itself, it starts a thread on each of the machine's cores, allowed to us or not.
    options.intra_op_num_threads = min(cores(), _MOST_THREADS)
    # Idle threads would spin on the cores that decoding and the tracker need next.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    providers = [name for name in _DEVICES if name in onnxruntime.get_available_providers()]
    if _CUDA in providers:
        onnxruntime.preload_dlls()  # CUDA and cuDNN from pip lie where the loader does not look.
    try:
        session = onnxruntime.InferenceSession(graph or path, options, providers)
    except Exception as error:  # Its errors share no base class.
        raise InputError(f"{path}: cannot be loaded as ONNX: {_one_line(error)}") from error
    session.disable_fallback()  # or a later failure would move it to the CPU
    if session.get_providers()[0] == _CPU != providers[0]:
        message = "%s: ONNX Runtime cannot start %s; check its driver and its libraries' versions"
        logger.warning(message, path, _DEVICES[providers[0]])
    return session


def _shape(value: Any) -> Shape:
    return tuple(size if isinstance(size, int) and size > 0 else None for size in value.shape)


def _type_name(value: Any) -> str:
    name = value.type.removeprefix("tensor(").removesuffix(")")
    return "float32" if name == "float" else name


def _one_line(error: Exception) -> str:
    return " ".join(str(error).rpartition(" : ")[2].split())
