"""Text in, and outputs that appear whole or not at all."""

import contextlib
import contextvars
import itertools
import json
import os
import tempfile
import tomllib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from cuetrack_jax.errors import InputError

# Inside `leaving_unfinished`: the name that each output has got in place of its own.
_partial_names: contextvars.ContextVar[dict[Path, str]] = contextvars.ContextVar("partial_names")


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text ({error.reason}); save it as UTF-8") from error


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: not valid TOML: {error}") from error


def read_versioned_json(path: Path, version: int) -> dict[str, Any]:
    """The JSON object in `path`, which has to state this `version` of its format."""
    try:
        content: dict[str, Any] = json.loads(read_text(path))
        stated = content["version"]
    except (json.JSONDecodeError, KeyError, TypeError) as error:
        raise InputError(f"{path}: is not JSON with a version ({error})") from error
    if stated != version:
        raise InputError(f"{path}: has version {stated}; this release reads {version}")
    return content


@contextlib.contextmanager
def replacing(path: Path, *, keep: bool = False) -> Iterator[Path]:
    """Yields a scratch path beside `path`, which takes its place if the block ends normally.

    Otherwise it is deleted, unless what it holds cannot be made again: with `keep` it has a
    visible name, and stays after a failure as it would after a crash.
    """
    scratch = path.with_name(f".{path.stem}.{os.getpid()}.partial{path.suffix}")
    try:
        scratch = claim_partial(path) if keep else scratch
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        if (names := _partial_names.get(None)) is not None and not _is_beside(path, names.values()):
            names[path.absolute()] = (scratch if keep else claim_partial(path)).name
        scratch.replace(destination(path))
    except OSError as error:
        if error.filename not in (None, str(scratch)):
            raise
        kept = f"; {scratch.name} holds the start" if keep and scratch.exists() else ""
        raise InputError(f"{path}: cannot be written: {error.strerror or error}{kept}") from error
    finally:
        if not keep:
            scratch.unlink(missing_ok=True)


@contextlib.contextmanager
def leaving_unfinished() -> Iterator[None]:
    """A `replacing` that ends inside this block replaces nothing, and keeps a `.partial` name."""
    token = _partial_names.set({})
    try:
        yield
    finally:
        _partial_names.reset(token)


def destination(path: Path) -> Path:
    """Where `replacing(path)` has put its file. What goes with that file is named after this."""
    return path.with_name(_partial_names.get({}).get(path.absolute(), path.name))


def _is_beside(path: Path, names: Iterable[str]) -> bool:
    return any(path.name.startswith(f"{name}.") for name in names)


def claim_partial(path: Path) -> Path:
    """Creates `<stem>.partial<suffix>`, or `.partial-2` and so on beside those of earlier runs."""
    for count in itertools.count(1):
        partial = path.with_stem(f"{path.stem}.partial{f'-{count}' * (count > 1)}")
        with contextlib.suppress(FileExistsError):
            partial.touch(exist_ok=False)
            break
    return partial


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="\n")


def prepare_outputs(outputs: Iterable[Path], inputs: Iterable[Path] = ()) -> None:
    """Creates the outputs' folders, and refuses an output that is unwritable or also an input."""
    taken = {path.resolve(): "an input" for path in inputs}
    for path in outputs:
        if role := taken.get(path.resolve()):
            raise InputError(f"{path}: is also {role}; choose another output")
        taken[path.resolve()] = "another output"
        if path.exists() and not path.is_file():
            raise InputError(f"{path}: exists and is not a regular file; choose another output")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=path.parent).close()
        except OSError as error:
            raise InputError(f"{path}: cannot be written: {error.strerror}") from error
