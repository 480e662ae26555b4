"""Reads the tensors of a PyTorch checkpoint without torch and without running its code.

A checkpoint is a pickle, and a pickle names the callables that rebuild its objects. None of
those is ever imported here: tensors are rebuilt by this module, and any other name becomes an
inert record of its state.
"""

import pickle
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from cuetrack_jax.errors import InputError

_STORAGE_TYPES = {
    "DoubleStorage": "<f8",
    "FloatStorage": "<f4",
    "HalfStorage": "<f2",
    "BFloat16Storage": "bfloat16",
    "LongStorage": "<i8",
    "IntStorage": "<i4",
    "ShortStorage": "<i2",
    "CharStorage": "i1",
    "ByteStorage": "u1",
    "BoolStorage": "?",
}
_STREAM_MAGIC = 0x1950A86A20F9469CFC6C
# Where an nn.Module keeps what its state_dict() lists.
_MODULE_FIELDS = ("_parameters", "_buffers", "_modules")


def is_checkpoint(path: Path) -> bool:
    return path.suffix.lower() in (".pth", ".pt", ".tar") or zipfile.is_zipfile(path)


def read_checkpoint(path: Path) -> dict[str, np.ndarray]:
    """Every tensor in the file, with its stored type and layout, by its dotted path.

    Nested dictionaries and pickled modules both flatten, so `{"model": module}` and
    `{"model": module.state_dict()}` give the same keys, such as `model.stem.conv.weight`.
    """
    with path.open("rb") as file:
        try:
            is_archive = file.read(2) == b"PK"
            file.seek(0)
            tensors = dict(_flatten(_read_archive(file) if is_archive else _read_stream(file), ()))
        except Exception as error:  # A damaged pickle can raise anything.
            raise InputError(f"{path}: not a readable PyTorch checkpoint ({error})") from error
    if not tensors:
        raise InputError(f"{path}: this checkpoint holds no tensors")
    return tensors


class _Inert:
    """Stands for any class or function that the file names. It only keeps the pickled state."""

    state: Any = None

    def __init__(self, *_: Any, **__: Any) -> None: ...

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None: ...

    def append(self, item: Any) -> None: ...


class _Mapping(dict[Any, Any]):
    """Unlike a plain dict, this accepts the `_metadata` attribute of a state_dict."""


def _rebuild_tensor(
    storage: np.ndarray, offset: int, shape: tuple[int, ...], strides: tuple[int, ...], *_: Any
) -> np.ndarray:
    # Unlike as_strided, this constructor refuses a view that leaves its buffer.
    size = storage.itemsize
    byte_strides = [stride * size for stride in strides]
    return np.ndarray(shape, storage.dtype, storage.view("u1"), offset * size, byte_strides)


class _TensorUnpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes], storage: Callable[[str, str, int], np.ndarray]) -> None:
        """`storage` gives the elements of a key, a type and a count."""
        super().__init__(file, encoding="latin1")
        self._storage = storage

    def find_class(self, module: str, name: str) -> Any:
        match module, name:
            case "torch._utils", "_rebuild_tensor_v2":
                return lambda *layout: _rebuild_tensor(*layout)
            case "torch._utils", "_rebuild_parameter" | "_rebuild_parameter_with_state":
                return lambda tensor, *_: tensor
            case "torch", _ if name in _STORAGE_TYPES:
                return _STORAGE_TYPES[name]
            case "collections", "OrderedDict":
                return type(name, (_Mapping,), {})
        # A new class each time, because a pickle can also set attributes on what it names.
        return type(name, (_Inert,), {})

    def persistent_load(self, reference: Any) -> np.ndarray:
        if reference[0] == "module":  # Before version 1.6, a class came with its source code.
            return reference[1]
        _, storage_type, key, _, count, *_ = reference
        if storage_type not in _STORAGE_TYPES.values():
            raise ValueError(f"unsupported {storage_type.__name__}")
        return self._storage(key, storage_type, count)


def _elements(data: bytes, storage_type: str) -> np.ndarray:
    if storage_type == "bfloat16":  # the upper half of a float32
        return (np.frombuffer(data, "<u2").astype("<u4") << 16).view("<f4")
    return np.frombuffer(data, storage_type)


def _read_archive(file: IO[bytes]) -> Any:
    """PyTorch 1.6 and later: a zip of the pickle and of a file for each storage."""
    with zipfile.ZipFile(file) as archive:
        name = next((name for name in archive.namelist() if name.endswith("/data.pkl")), None)
        if name is None:
            raise ValueError("the archive has no data.pkl")

        def storage(key: str, storage_type: str, count: int) -> np.ndarray:
            return _elements(archive.read(f"{name.removesuffix('.pkl')}/{key}"), storage_type)

        with archive.open(name) as pickled:
            return _TensorUnpickler(pickled, storage).load()


def _read_stream(file: IO[bytes]) -> Any:
    """Earlier versions: three pickles of header, the checkpoint, its storages' keys, and then
    each storage behind its length."""
    storages: dict[str, tuple[np.ndarray, str]] = {}

    def storage(key: str, storage_type: str, count: int) -> np.ndarray:
        held = "<f4" if storage_type == "bfloat16" else storage_type
        return storages.setdefault(key, (np.empty(count, held), storage_type))[0]

    def next_pickle() -> Any:
        return _TensorUnpickler(file, storage).load()

    if next_pickle() != _STREAM_MAGIC:
        raise ValueError("it does not begin as one")
    _version, _machine, checkpoint, keys = (next_pickle() for _ in range(4))
    if storages.keys() != set(keys):
        raise ValueError("some tensors have no data")
    for values, storage_type in map(storages.__getitem__, keys):
        file.read(8)
        size = values.size * (2 if storage_type == "bfloat16" else values.itemsize)
        if len(data := file.read(size)) < size:
            raise ValueError("it is cut short")
        values[:] = _elements(data, storage_type)  # The tensors are views of this.
    return checkpoint


def _flatten(node: Any, path: tuple[str, ...]) -> Iterator[tuple[str, np.ndarray]]:
    if isinstance(node, np.ndarray):
        yield ".".join(path), node
    elif isinstance(node, dict):
        for key, child in node.items():
            yield from _flatten(child, (*path, str(key)))
    elif isinstance(node, _Inert) and isinstance(node.state, dict):
        for field in _MODULE_FIELDS:
            yield from _flatten(node.state.get(field), path)
