"""An ONNX file that takes images, run by ONNX Runtime."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from cuetrack_jax.errors import InputError

# In order of preference. Only ONNX Runtime's GPU builds have the first ones.
_PROVIDERS = (
    "CUDAExecutionProvider",
    "MIGraphXExecutionProvider",
    "ROCMExecutionProvider",
    "DmlExecutionProvider",
    "CPUExecutionProvider",
)
_FATAL_ONLY = 4  # Errors are raised, and need not be printed as well.

Shape = tuple[int | None, ...]  # None where the file leaves a length open


class OnnxModel:
    def __init__(self, path: Path) -> None:
        self.path = path
        options = onnxruntime.SessionOptions()
        options.log_severity_level = _FATAL_ONLY
        # Idle threads would spin on the cores that decoding and the tracker need next.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        providers = [name for name in _PROVIDERS if name in onnxruntime.get_available_providers()]
        try:
            self._session = onnxruntime.InferenceSession(path, options, providers)
        except Exception as error:  # Its errors share no base class.
            raise InputError(f"{path}: cannot be loaded as ONNX: {_one_line(error)}") from error
        inputs = self._session.get_inputs()
        self.inputs = {value.name: _shape(value) for value in inputs}
        self.outputs = {value.name: _shape(value) for value in self._session.get_outputs()}
        self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map
        self.input_types = {value.name: _type_name(value) for value in inputs}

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


def _shape(value: Any) -> Shape:
    return tuple(size if isinstance(size, int) and size > 0 else None for size in value.shape)


def _type_name(value: Any) -> str:
    name = value.type.removeprefix("tensor(").removesuffix(")")
    return "float32" if name == "float" else name


def _one_line(error: Exception) -> str:
    return " ".join(str(error).rpartition(" : ")[2].split())
