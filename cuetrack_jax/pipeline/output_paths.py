"""The names of the files that tracking writes."""

import collections
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from cuetrack_jax.errors import InputError
from cuetrack_jax.io.track_files import DETECTION_SUFFIXES, TRACK_SUFFIXES
from cuetrack_jax.io.video_writer import VIDEO_SUFFIXES

EMBEDDING_SUFFIXES = (".npy", ".parquet")


class OutputPaths(NamedTuple):
    tracks: Path | None = None
    video: Path | None = None
    detections: Path | None = None

    def for_sources(self, names: Sequence[str], keep_embeddings: bool) -> list["OutputPaths"]:
        """Each source's own paths.

        A folder, or a path without a suffix, gets `<name>.txt` or `<name>.mp4` inside it. Any
        other path gets `-<name>` before its suffix if there are several sources.
        """
        detections = EMBEDDING_SUFFIXES if keep_embeddings else DETECTION_SUFFIXES
        formats = (TRACK_SUFFIXES, VIDEO_SUFFIXES, detections)
        columns = (
            paths_for(names, path, suffixes) if path else [None] * len(names)
            for path, suffixes in zip(self, formats, strict=True)
        )
        return [OutputPaths(*paths) for paths in zip(*columns, strict=True)]


def paths_for(names: Sequence[str], path: Path, suffixes: Sequence[str]) -> list[Path]:
    """One output's path for each source."""
    counts = collections.Counter(name.casefold() for name in names)
    names = [f"{n}-{at}" if counts[n.casefold()] > 1 else n for at, n in enumerate(names, start=1)]
    return [_path_for(name, path, suffixes, several=len(names) > 1) for name in names]


def _path_for(name: str, path: Path, suffixes: Sequence[str], *, several: bool) -> Path:
    if path.is_dir() or not (path.suffix or path.exists()):
        return path / f"{name}{suffixes[0]}"
    if path.suffix.lower() not in suffixes:
        raise InputError(f"{path}: this output's name must end in {' or '.join(suffixes)}")
    return path.with_stem(f"{path.stem}-{name}") if several else path
