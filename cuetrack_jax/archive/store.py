"""The finished steps of a run, kept so that the next run can go on from them.

Each video has a folder. A file in it is named after its kind and a key, which is a digest of all
that went into it, and appears whole or not at all. So a step is done exactly if its file exists.

Detections and tracks are ZIP files of NumPy arrays, `<block>/<column>.npy`, and a `header.json`.
They are written and read a block of frames at a time.
"""

import contextlib
import hashlib
import itertools
import json
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from cuetrack_jax.errors import InputError
from cuetrack_jax.io.extras import to_cells
from cuetrack_jax.io.files import replacing
from cuetrack_jax.table import Table

VERSION = 1

Block = dict[str, np.ndarray]
_COLUMNS = ("boxes", "frames", "times", "ids", "scores", "classes")
_EXTRA, _TEXT = "extra.", "text."  # An extra column of objects, such as masks, is stored as JSON.
_DAMAGE = (zipfile.BadZipFile, zlib.error, KeyError, ValueError, EOFError)


def key_of(*values: Any) -> str:
    text = json.dumps([VERSION, *values], sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def folder_for(store: Path, name: str) -> Path:
    """Of the video or output with this name."""
    digest = hashlib.sha256(name.encode(errors="surrogateescape")).hexdigest()[:16]
    return store / "".join([*filter(str.isalnum, name[-40:]), "-", digest])


def make_room(folder: Path, kind: str, key: str) -> None:
    """Removes this kind's files from other settings or inputs, and what a kill left of them."""
    folder.mkdir(parents=True, exist_ok=True)
    for path in [*folder.glob(f"{kind}-*"), *folder.glob(f".{kind}-*")]:
        if not path.name.removeprefix(".").startswith(f"{kind}-{key}"):
            path.unlink(missing_ok=True)


def remove_scratch(path: Path) -> None:
    """What `replacing(path)` has left in processes that were killed."""
    start, end = f".{path.stem}.", f".partial{path.suffix}"
    for scratch in path.parent.glob(f".*{end}"):
        if scratch.name.removeprefix(start).removesuffix(end).isdecimal():
            scratch.unlink(missing_ok=True)


@contextlib.contextmanager
def writing_blocks(path: Path, header: dict[str, Any]) -> Iterator[Callable[[Block], None]]:
    """The header is stored as it is when the block ends."""
    numbers = itertools.count()

    def write(block: Block) -> None:
        number = next(numbers)
        for name, values in block.items():
            with file.open(f"{number}/{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, values, allow_pickle=False)

    with (
        replacing(path) as scratch,
        zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as file,
    ):
        yield write
        file.writestr("header.json", json.dumps({"version": VERSION, **header}))


def read_header(path: Path) -> dict[str, Any] | None:
    """None for a step that is not done, or whose file is cut short or of another version."""
    with contextlib.suppress(FileNotFoundError, *_DAMAGE), zipfile.ZipFile(path) as file:
        header = json.loads(file.read("header.json"))
        return header if header.pop("version") == VERSION else None
    return None


def read_blocks(path: Path) -> Iterator[Block]:
    try:
        with zipfile.ZipFile(path) as file:
            members = [name for name in file.namelist() if name.endswith(".npy")]
            for _, own in itertools.groupby(members, lambda name: name.partition("/")[0]):
                names = {name.partition("/")[2].removesuffix(".npy"): name for name in own}
                yield {
                    key: np.lib.format.read_array(file.open(name)) for key, name in names.items()
                }
    except _DAMAGE as error:
        path.unlink()
        raise InputError(f"{path}: was damaged ({error}); run again to make it anew") from error


def as_block(table: Table) -> Block:
    """Without its embeddings."""
    block = {name: np.ascontiguousarray(getattr(table, name)) for name in _COLUMNS}
    for name, values in table.extras.items():
        if values.dtype.kind in "OT":
            block[f"{_TEXT}{name}"] = np.frombuffer(json.dumps(to_cells(values)).encode(), np.uint8)
        else:
            block[f"{_EXTRA}{name}"] = values
    return block | {"class_names": np.array(table.class_names, str)}


def as_table(block: Block) -> Table:
    columns: dict[str, Any] = {name: block[name] for name in _COLUMNS}
    extras = {}
    for name, values in block.items():
        if name.startswith(_TEXT):
            extras[name.removeprefix(_TEXT)] = np.array(json.loads(values.tobytes()), object)
        elif name.startswith(_EXTRA):
            extras[name.removeprefix(_EXTRA)] = values
    return Table(**columns, class_names=block["class_names"].tolist(), extras=extras)
