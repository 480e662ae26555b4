"""The library's warnings, shown as notes on the terminal."""

import contextlib
import logging
import re
from collections.abc import Iterator

from cuetrack_jax.errors import printable

_LOGGER = logging.getLogger("cuetrack_jax")


def with_flags(message: str) -> str:
    """The library names an option as `box_format`, which here is --box-format."""
    return re.sub(r"`([a-z_]+)`", lambda name: f"--{name[1].replace('_', '-')}", message)


class _NoteFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return f"note: {printable(with_flags(record.getMessage()))}"


@contextlib.contextmanager
def showing_notes() -> Iterator[None]:
    handler = logging.StreamHandler()
    handler.setFormatter(_NoteFormatter())
    _LOGGER.addHandler(handler)
    try:
        yield
    finally:
        _LOGGER.removeHandler(handler)


@contextlib.contextmanager
def without_notes() -> Iterator[None]:
    """For going over the same data again: the first pass has said it all."""
    level = _LOGGER.level
    _LOGGER.setLevel(logging.ERROR)
    try:
        yield
    finally:
        _LOGGER.setLevel(level)
