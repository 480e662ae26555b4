"""A file of tracks of any size, with a time for each row and the spans that were watched."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from cuetrack_jax.analysis.places import Place
from cuetrack_jax.analysis.recording import check_reach, checked, sequence_of, without_ignored
from cuetrack_jax.analysis.timing import first_frame, frame_rate, with_times
from cuetrack_jax.errors import InputError
from cuetrack_jax.io.observed import Observed, Span, observed_path
from cuetrack_jax.io.reading import Hints
from cuetrack_jax.io.track_parts import ClockRun, read_parts
from cuetrack_jax.table import Table

WINDOW_ROWS = 2**17  # counted at once
_SAMPLED = 64  # one row in so many shows where to cut


@dataclasses.dataclass(frozen=True)
class TimedTracks:
    """A file of any size, to be counted. Its rows all have times, and lie in the spans."""

    parts: list[Table]
    fps: float
    observed: Observed

    def check(self, places: Sequence[Place]) -> None:
        check_reach(self.parts, places, self.observed.frame_size)

    def moved(self, frames: int, seconds: float) -> "TimedTracks":
        """With so much added to all frames and times. The clock stays."""
        if not (frames or seconds):
            return self
        parts = [
            one.replace(frames=one.frames + frames, times=one.times + seconds) for one in self.parts
        ]
        spans = tuple(
            dataclasses.replace(
                span, first_frame=span.first_frame + frames, time=span.time + seconds
            )
            for span in self.observed.spans
        )
        return TimedTracks(parts, self.fps, dataclasses.replace(self.observed, spans=spans))

    def windows(self, first: int, end: int) -> Iterator[Table]:
        """The rows from frame `first` to before `end`, in order, some whole frames at a time."""
        samples = np.concatenate([part.frames[::_SAMPLED] for part in self.parts])
        cuts = np.sort(samples)[:: max(WINDOW_ROWS // _SAMPLED, 1)][1:]
        edges = np.unique(np.r_[first, cuts.clip(first, end), end]).tolist()
        reaches = [(part, part.frames.min(), part.frames.max()) for part in self.parts if len(part)]
        for start, stop in itertools.pairwise(edges):
            rows = Table.concatenate(
                part
                if start <= low and high < stop
                else part[(part.frames >= start) & (part.frames < stop)]
                for part, low, high in reaches
                if low < stop and high >= start
            )
            if len(rows):
                yield rows


def read_timed(
    path: Path, observed: Observed | None, hints: Hints, fps: float | None
) -> TimedTracks:
    """As `open_recording`. Without `observed`, the rows tell what they can of what was watched."""
    if observed and path.suffix.lower() == ".csv" and not path.stat().st_size:
        raise InputError(f"{path}: is empty, without even its headings; track its video again")
    sequence = sequence_of(path)
    size = hints.frame_size or (observed.frame_size if observed else None)
    size = size or (sequence.frame_size if sequence else None)
    files, clocks = zip(
        *read_parts(path, hints._replace(frame_size=size), clock=not observed), strict=True
    )
    length = sequence.frames if sequence else None
    if not observed and first_frame(*(file.table for file in files)) > 0:
        files = tuple(
            file.from_frame_1(length) if length or file.first_frame == 0 else file for file in files
        )
    scored = np.concatenate([np.unique(file.table.ids[file.table.scored]) for file in files])
    parts = [checked(without_ignored(file.table, scored), path) for file in files]
    del files
    first, ends = first_frame(*parts), Table.concatenate(map(_first_and_last, parts))
    if observed and (spans := [span for span in observed.spans if span.frames and span.seconds]):
        if fps is not None:
            spans = [_at_rate(span, fps, first) for span in spans]
        rate = sum(span.frames for span in spans) / sum(span.seconds for span in spans)
        parts = [_timed_by(spans, part, path, replace=fps is not None) for part in parts]
    elif observed and len(ends):
        raise _not_its_own_error(path, ends.frames[0])
    elif fps is not None:
        rate, parts = fps, [part.replace(times=(part.frames - first) / fps) for part in parts]
        spans = [_at_rate(span, fps, first) for span in _spans_by_clock(clocks, fps)]
    else:
        rate = frame_rate(ends, sequence.fps if sequence else None, path)
        parts, spans = (
            [with_times(part, rate, first) for part in parts],
            _spans_by_clock(clocks, rate),
        )
    spans = spans or [_span_of_rows(parts, first, length, rate)]
    zone = observed.zone if observed else None
    return TimedTracks(parts, rate, Observed("", zone, size, tuple(spans)))


def _first_and_last(tracks: Table) -> Table:
    return tracks[np.r_[tracks.frames.argmin(), tracks.frames.argmax()]] if len(tracks) else tracks


def _at_rate(span: Span, fps: float, first: int) -> Span:
    return dataclasses.replace(
        span, time=(span.first_frame - first) / fps, seconds=span.frames / fps
    )


def _timed_by(spans: Sequence[Span], tracks: Table, path: Path, *, replace: bool) -> Table:
    """Rows without a time get one at their span's even pace."""
    numbers = [(span.first_frame, span.frames, span.time, span.seconds) for span in spans]
    firsts, frames, times, seconds = np.transpose(numbers)
    at = firsts.searchsorted(tracks.frames, "right") - 1
    into = tracks.frames - firsts[at]
    if (outside := (at < 0) | (into >= frames[at])).any():
        raise _not_its_own_error(path, tracks.frames[outside.argmax()])
    if not replace and np.isfinite(tracks.times).all():
        return tracks
    return tracks.replace(times=times[at] + into * seconds[at] / frames[at])


def _not_its_own_error(path: Path, frame: int) -> InputError:
    return InputError(
        f"{path}: has a frame {frame} that {observed_path(path).name} does not know; "
        "delete that file if it was written for other tracks"
    )


def _spans_by_clock(clocks: Sequence[list[ClockRun]], fps: float) -> list[Span]:
    """From the first row to the last, but for where the `clock` column jumps."""
    runs = sorted(itertools.chain(*clocks), key=lambda run: run.first_time)
    spans = []
    for run, following in itertools.zip_longest(runs, runs[1:]):
        time, frame = run.last_time + 1 / fps, run.last_frame + 1
        if following and run.keeps_pace_with(following):
            time, frame = following.first_time, following.first_frame
        spans.append(
            Span(
                run.start,
                run.first_time,
                time - run.first_time,
                run.first_frame,
                frame - run.first_frame,
            )
        )
    return spans


def _span_of_rows(parts: Sequence[Table], first: int, length: int | None, fps: float) -> Span:
    """From the first frame to the last row, or to the footage's end if its `length` is known."""
    if not len(ends := Table.concatenate(map(_first_and_last, parts))):
        return Span(None, 0, (length or 0) / fps, first, length or 0)
    last = max(int(ends.frames.max()), (length or 0) + first - 1)
    start = float(ends.times.min() - (ends.frames.min() - first) / fps)
    start = start if start >= 1 else min(float(ends.times.min()), 0)
    end = float(ends.times.max() + (last + 1 - ends.frames.max()) / fps)
    return Span(None, start, end - start, first, last + 1 - first)
