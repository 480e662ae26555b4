"""Tables that were compressed as a whole, such as `det.csv.gz`."""

import bz2
import gzip
import io
import lzma
import zlib
from pathlib import Path
from typing import Any, BinaryIO

from cuetrack_jax.errors import InputError

COMPRESSIONS: dict[str, Any] = {".gz": gzip, ".bz2": bz2, ".xz": lzma}


def plain_path(path: Path) -> Path:
    """Without the suffix of its compression, if it has one."""
    return path.with_suffix("") if path.suffix.lower() in COMPRESSIONS else path


def open_plain(path: Path) -> BinaryIO:
    """The file's bytes, decompressed if its suffix says so."""
    if (codec := COMPRESSIONS.get(path.suffix.lower())) is None:
        return path.open("rb")
    packed = path.read_bytes()
    try:
        return io.BytesIO(codec.decompress(packed))
    except (OSError, EOFError, ValueError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"{path}: not a whole {path.suffix} file: {error}") from error


def read_plain_text(path: Path) -> str:
    try:
        with io.TextIOWrapper(open_plain(path), encoding="utf-8-sig") as file:
            return file.read()
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text ({error.reason}); save it as UTF-8") from error
