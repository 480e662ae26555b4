"""Class names in a file beside MOT rows, which have room only for numbers."""

import json
from collections.abc import Sequence
from pathlib import Path

from cuetrack_jax.errors import InputError
from cuetrack_jax.io.files import read_text, write_text

VERSION = 1
_ENDING = ".classes.json"


def is_class_list(path: Path) -> bool:
    return path.name.endswith(_ENDING)


def _beside(rows: Path) -> Path:
    return rows.with_name(f"{rows.name}{_ENDING}")


def write_class_names(rows: Path, names: Sequence[str]) -> None:
    if names:
        write_text(_beside(rows), json.dumps({"version": VERSION, "class_names": names}) + "\n")
    else:  # those of an earlier file of this name would be wrong
        _beside(rows).unlink(missing_ok=True)


def read_class_names(rows: Path) -> list[str]:
    if not (path := _beside(rows)).exists():
        return []
    try:
        content = json.loads(read_text(path))
        version, names = content["version"], list(map(str, content["class_names"]))
    except (json.JSONDecodeError, KeyError, TypeError) as error:
        raise InputError(f"{path}: is not a list of class names ({error})") from error
    if version != VERSION:
        raise InputError(f"{path}: has version {version}; this release reads {VERSION}")
    return names
