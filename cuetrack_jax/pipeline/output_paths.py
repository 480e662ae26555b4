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
        counts = collections.Counter(name.casefold() for name in names)
        outputs = []
        for place, name in enumerate(names, start=1):
            name = f"{name}-{place}" if counts[name.casefold()] > 1 else name
            paths = (
                path and _path_for(name, path, suffixes, several=len(names) > 1)
                for path, suffixes in zip(self, formats, strict=True)
            )
            outputs.append(OutputPaths(*paths))
        return outputs


def _path_for(name: str, path: Path, suffixes: Sequence[str], *, several: bool) -> Path:
    if path.is_dir() or not (path.suffix or path.exists()):
        return path / f"{name}{suffixes[0]}"
    if path.suffix.lower() not in suffixes:
        raise InputError(f"{path}: this output's name must end in {' or '.join(suffixes)}")
    return path.with_stem(f"{path.stem}-{name}") if several else path
