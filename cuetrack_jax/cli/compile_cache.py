"""Compiled programs, kept from one command to the next."""

import contextlib
import glob
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import platformdirs

_UNREADABLE = "Error reading persistent compilation cache entry for '(.*?)'"


@contextlib.contextmanager
def using_compile_cache() -> Iterator[None]:
    """JAX never replaces an entry that a kill or a full disk has cut short. It only warns, naming
    the function, and compiles; removing that function's entries then lets it store a whole one."""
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
    try:
        yield
    finally:
        warnings.showwarning = show
