"""Compiled programs, kept from one command to the next."""

import contextlib
import functools
import glob
import hashlib
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
import platformdirs

from cuetrack_jax.runtime import programs
from cuetrack_jax.trackers.registry import is_preset

_UNREADABLE = "Error reading persistent compilation cache entry for '(.*?)'"


@contextlib.contextmanager
def using_compile_cache() -> Iterator[None]:
    """Keeps JAX's programs and the runtime's in the user's cache folder.

    JAX never replaces an entry that a kill or a full disk has cut short. It only warns, naming
    the function, and compiles; removing that function's entries then lets it store a whole one.
    """
    if (folder := jax.config.values["jax_compilation_cache_dir"]) is None:
        folder = str(platformdirs.user_cache_path("cuetrack") / "compiled")
        jax.config.update("jax_compilation_cache_dir", folder)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
    show = warnings.showwarning

    def repair(message: Warning | str, *details: Any, **more: Any) -> None:
        if not (match := re.match(_UNREADABLE, str(message))):
            return show(message, *details, **more)
        try:
            for entry in Path(folder).glob(f"{glob.escape(match[1])}-*"):
                entry.unlink(missing_ok=True)
        except OSError:
            show(message, *details, **more)
        return None

    warnings.filterwarnings("always", _UNREADABLE)
    warnings.showwarning = repair
    is_local = "://" not in folder and jax.config.values["jax_enable_compilation_cache"]
    programs.saved_as = functools.partial(_saved_as, Path(folder)) if is_local else None
    try:
        yield
    finally:
        warnings.showwarning, programs.saved_as = show, None


def _saved_as(folder: Path, program: programs.Program) -> Path | None:
    """A name that changes with the program and with our source. The user's own code gets none."""
    if not is_preset(program.settings.unpack(np.zeros(program.settings.size, np.float32))):
        return None
    digest, package = hashlib.sha256(repr(program[1:]).encode()), Path(__file__).parents[1]
    for pattern in "*.py", "core/**/*.py", "trackers/**/*.py", "runtime/**/*.py":
        for source in sorted(package.glob(pattern)):
            digest.update(source.read_bytes())
    return folder / f"{program.function.__name__}-{digest.hexdigest()}"
