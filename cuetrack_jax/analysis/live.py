"""Counting as a sink of the pipeline."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cuetrack_jax.analysis.count_files import EVENT_FIELDS, writing_rows
from cuetrack_jax.analysis.counter import MARGIN, Counter
from cuetrack_jax.analysis.counts import Counts
from cuetrack_jax.analysis.ground import Ground
from cuetrack_jax.analysis.paths import PointName
from cuetrack_jax.analysis.places import Place
from cuetrack_jax.analysis.recording import picture_size
from cuetrack_jax.pipeline import Source, TrackedFrame
from cuetrack_jax.pipeline.output_paths import paths_for
from cuetrack_jax.pipeline.sinks import WriteFrame


class LiveCounter:
    """One of a `Pipeline`'s `sinks`. Its places and totals are drawn in the pipeline's `video`.

    `events` is a CSV file or a folder; for the other options see `Counter`. `counters` has each
    running source's `Counter`, and `counts` the result of each that has ended.
    """

    def __init__(
        self,
        places: Iterable[Place],
        events: str | os.PathLike | None = None,
        *,
        point: PointName = "foot",
        margin: float = MARGIN,
        ground: Ground | None = None,
        point_size: float | None = None,
    ) -> None:
        self._places, self._events = tuple(places), Path(events) if events else None
        self._options: dict[str, Any] = {
            "point": point,
            "margin": margin,
            "ground": ground,
            "point_size": point_size,
        }
        self._paths: dict[Source, Path] = {}
        self.counters: dict[Source, Counter] = {}
        self.counts: dict[Source, Counts] = {}

    def prepare(self, sources: Sequence[Source]) -> list[Path]:
        for source in sources:  # so that a mistake shows before any work is done
            readable = source.pictures if source.repeatable else None
            size = picture_size(readable) if readable else source.frame_size
            self._counter(source, size)
        self.counts, names = {}, [source.name for source in sources]
        paths = paths_for(names, self._events, (".csv",)) if self._events else []
        self._paths = dict(zip(sources, paths, strict=False))
        return paths

    @contextlib.contextmanager
    def __call__(self, source: Source) -> Iterator[WriteFrame]:
        """A camera's events are written as their tracks end, and a recording's in frame order."""
        live, path = not source.repeatable, self._paths.get(source)
        unwritten = contextlib.nullcontext(lambda rows: None)

        def count(frame: TrackedFrame) -> None:
            if source not in self.counters:
                self.counters[source] = self._counter(source, frame.size or source.frame_size)
            tracks, now = frame.tracks.replace(times=frame.time), (frame.number, frame.time)
            over = self.counters[source].update(tracks, frame.ended, now)
            write(over if live else [])

        with writing_rows(path, EVENT_FIELDS, live=live) if path else unwritten as write:
            yield count
            counter = self.counters.pop(source)
            last = counter.end_tracks()
            self.counts[source] = counter.finish()
            write(last if live else self.counts[source].events)

    def draw(self, canvas: np.ndarray, frame: TrackedFrame) -> None:
        from cuetrack_jax.analysis.drawing import draw_counts  # needs OpenCV

        if counter := self.counters.get(frame.source):
            draw_counts(canvas, counter, frame.tracks)

    def _counter(self, source: Source, size: tuple[int, int] | None) -> Counter:
        counter = Counter(self._places, source.fps, frame_size=size, **self._options)
        if source.detections is not None:
            counter.preview(source.detections)
        return counter
