"""The time of day in the tracks of a video whose name or metadata tells it."""

import array
import contextlib
import dataclasses
import logging
from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np

from cuetrack_jax.io.clock import HEADER_ONLY, clock_in_metadata, clock_in_name
from cuetrack_jax.io.files import destination
from cuetrack_jax.io.observed import Observed, Span, find_pauses, write_observed
from cuetrack_jax.pipeline.sinks import Sink, WriteFrame
from cuetrack_jax.pipeline.sources import Source
from cuetrack_jax.pipeline.tracked_frame import TrackedFrame
from cuetrack_jax.table import Table

logger = logging.getLogger(__name__)

_WITHOUT_HEADINGS = (".txt", ".xml")


def with_clock(tracks: Table, observed: Observed, path: Path) -> Table:
    """With the column `clock`, if the format of `path` has room for it."""
    if path.suffix.lower() in _WITHOUT_HEADINGS:
        return tracks
    return tracks.with_extras(clock=np.array(observed.clock_texts(tracks.times), str))


@contextlib.contextmanager
def clocked(sink: Sink, path: Path, source: Source) -> Iterator[WriteFrame]:
    """`sink` writes tracks to `path`. They get the clock, and an `.observed.json` file."""
    observed, last, times = _start_of(source), None, array.array("d")

    def write(frame: TrackedFrame) -> None:
        nonlocal last
        if observed:
            times.append(frame.time)
            frame = last = dataclasses.replace(
                frame, image=None, tracks=with_clock(frame.tracks, observed, path)
            )
        write_tracks(frame)

    with sink(source) as write_tracks:
        yield write
    if observed and last:
        seconds = round(last.time + 1 / source.fps, 6)
        span = dataclasses.replace(observed.spans[0], seconds=seconds, frames=last.number)
        spans = tuple(span.without(find_pauses(times)))
        whole = dataclasses.replace(observed, frame_size=last.size, spans=spans)
        write_observed(destination(path), whole)


def _start_of(source: Source) -> Observed | None:
    """With one span, of no length yet."""
    files = source.pictures.files if source.pictures else ()
    if len(files) != 1 or files[0].stem != source.name or not files[0].is_file():
        return None
    video, named = files[0], clock_in_name(source.name)
    clocks, origin = set(named.readings.values()) if named else set(), "name"
    if len(clocks) > 1:
        logger.warning("%s: the date in its name is ambiguous; see `date_order`", video.name)
    if len(clocks) != 1:
        clocks, origin = set(), "metadata"
        with (
            contextlib.suppress(av.FFmpegError),
            av.open(str(video.absolute()), options=HEADER_ONLY, metadata_errors="replace") as file,
        ):
            clocks = set(filter(None, [clock_in_metadata(file.metadata)]))
    if not clocks:
        return None
    logger.warning("%s: the clock comes from its %s; see `time_zone`", video.name, origin)
    return Observed(source.name, None, None, (Span(clocks.pop(), 0, 0, 1, 0, video.name),))
