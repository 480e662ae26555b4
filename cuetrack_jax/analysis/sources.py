"""Counting many files of tracks, a camera at a time.

Files that continue each other go through one `Counter`, so that no crossing is lost at a cut.
Only one file's rows are in memory at a time.
"""

import collections
import dataclasses
import itertools
import logging
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cuetrack_jax.analysis.counter import Counter, note_near_misses
from cuetrack_jax.analysis.counts import Counts, describe
from cuetrack_jax.analysis.folders import TracksFile, joined, report
from cuetrack_jax.analysis.paths import LONGEST_GAP_SECONDS
from cuetrack_jax.analysis.places import Place
from cuetrack_jax.analysis.plans import CameraPlan, Plan, class_key
from cuetrack_jax.analysis.timed_tracks import TimedTracks, read_timed
from cuetrack_jax.errors import InputError
from cuetrack_jax.io.observed import LEAST_OVERLAP, Observed, Span, to_stamp
from cuetrack_jax.io.reading import Hints
from cuetrack_jax.table import Table

logger = logging.getLogger(__name__)

# Is called as a recording begins, with its source's name and its plan. What it returns gets the
# recording's rows, some whole frames at a time, with what has been observed up to them.
OnRows = Callable[[Table, Observed], None]
OnRecording = Callable[[str, CameraPlan], OnRows]


class CountedRecording(NamedTuple):
    """A stretch without a gap. The spans and the events have the same frames and times."""

    counts: Counts
    observed: Observed
    files: tuple[Path, ...] = ()


@dataclasses.dataclass(frozen=True)
class SourceCounts:
    """The recordings that share a time axis: a camera's, or a single one that has no clock."""

    name: str
    places: tuple[Place, ...]
    recordings: list[CountedRecording]

    @staticmethod
    def of(name: str, counts: Counts, observed: Observed | None = None) -> "SourceCounts":
        """Without `observed`, all from time 0 to the end of the counts was watched."""
        observed = observed or Observed(name, None, None, (Span(None, 0, counts.end_time, 1, 0),))
        return SourceCounts(name, counts.places, [CountedRecording(counts, observed)])

    def describe(self, place: str) -> dict[str, str]:
        return describe([recording.counts for recording in self.recordings], place)


def count_sources(
    files: Sequence[TracksFile],
    plan: Plan,
    *,
    hints: Hints | None = None,
    fps: float | None = None,
    point_size: float | None = None,
    on_error: Callable[[InputError], None] | None = None,
    on_file: Callable[[TracksFile], None] = lambda file: None,
    on_recording: OnRecording | None = None,
) -> Iterator[SourceCounts]:
    """`on_error` is told of each bad file, whose time is then not observed; without it they raise.

    `on_file` is told of each file that is done. `hints`, `fps` and `point_size` hold for all.
    """
    cameras = collections.defaultdict(list)
    for recording in joined(files):
        cameras[recording[0].camera].append(recording)
    for camera, recordings in cameras.items():
        sources = _Sources(plan, len(cameras) == 1, len(recordings) == 1, point_size, on_recording)
        for recording in sorted(recordings, key=_start):
            for file, (frames, seconds) in zip(recording, _shifts(recording), strict=True):
                try:
                    tracks = read_timed(file.path, file.observed, hints or Hints(), fps)
                    tracks = tracks.moved(frames, frames / fps if fps else seconds)
                    sources.add(file, tracks, recording[0])
                    del tracks  # before the next is read
                except (InputError, OSError) as error:
                    sources.end_recording()
                    is_named = isinstance(error, OSError) or str(file.path) in str(error)
                    is_named |= on_error is None and len(files) == 1
                    is_named |= bool(plan.site and str(error).startswith(f"{plan.site.path}: "))
                    report(error if is_named else InputError(f"{file.path}: {error}"), on_error)
                on_file(file)
            sources.end_recording()
        yield from sources.finish(f"{camera}: " * (len(files) > 1))


def _shifts(recording: list[TracksFile]) -> Iterator[tuple[int, float]]:
    """For each file, the frames and seconds to add so that it goes on where the last one ended.

    They come from the spans alone, so that the files after a bad one keep their times.
    """
    next_frame, next_time = 0, 0.0
    for file in recording:
        if not (spans := file.observed.spans if file.observed else ()):
            yield 0, 0
            continue
        frames = max(next_frame - spans[0].first_frame, 0)
        seconds = max(next_time - spans[0].time, 0) if frames else 0
        yield frames, seconds
        next_frame = spans[-1].first_frame + spans[-1].frames + frames
        next_time = spans[-1].time + spans[-1].seconds + seconds


def _start(recording: list[TracksFile]) -> float:
    spans = recording[0].observed.spans if recording[0].observed else ()
    return to_stamp(spans[0].start) if spans and spans[0].start else np.inf


class _Sources:
    """One camera's. Recordings without a clock, and those that double another, are their own."""

    def __init__(
        self,
        plan: Plan,
        alone: bool,
        single: bool,
        point_size: float | None,
        on_recording: OnRecording | None,
    ) -> None:
        self._plan, self._alone, self._single = plan, alone, single
        self._point_size, self._on_recording = point_size, on_recording
        self._done: dict[str, list[CountedRecording]] = {}
        self._covered = collections.defaultdict[str, list[tuple[float, float, str]]](list)
        self._running: _Recording | None = None
        self._unseen_classes: set[str] | None = None

    def add(self, file: TracksFile, tracks: TimedTracks, first: TracksFile) -> None:
        """`first` is the first of the files that continue each other."""
        size = tracks.observed.frame_size
        plan = self._plan.for_camera(first.name, first.camera, alone=self._alone, size=size)
        if not (self._running or self._done):  # one note of a misplaced line is enough
            tracks.check(plan.places)
        self._check_classes(plan, tracks)
        observed = tracks.observed.in_zone(plan.camera.time_zone)
        for index, spans in enumerate(_unbroken(observed.spans)):
            stretch = dataclasses.replace(observed, camera=file.camera, spans=spans)
            running = self._running
            if index or not (running and running.goes_on_with(stretch)):
                self.end_recording()
                source, since = self._source_for(stretch, file, first, is_inside=index > 0)
                self._check_size(source, plan, size)
                running = _Recording(source, plan, stretch, since, tracks.fps, self._point_size)
                running.on_rows = self._on_recording(source, plan) if self._on_recording else None
            running.add(file.path, tracks, spans)
            self._running = running

    def end_recording(self) -> None:
        if running := self._running:
            self._running, recording = None, running.finish()
            self._done.setdefault(running.source, []).append(recording)
            if (extent := _extent(recording.observed.spans)) is not None:
                name = recording.observed.spans[-1].video or str(recording.files[-1])
                self._covered[running.source].append((*extent, name))

    def finish(self, prefix: str) -> Iterator[SourceCounts]:
        for name in sorted(self._unseen_classes or ()):
            logger.warning("%sno track has the site's class %r", prefix, name)
        for name, recordings in self._done.items():
            note_near_misses([one.counts for one in recordings], f"{name}: " * bool(prefix))
            recordings.sort(key=lambda one: _extent(one.observed.spans) or ())
            yield SourceCounts(name, recordings[0].counts.places, recordings)

    def _check_size(self, source: str, plan: CameraPlan, size: tuple[int, int] | None) -> None:
        """Places in pixels fit one size of picture, unless the site says which that is."""
        usual = self._done[source][0].observed.frame_size if source in self._done else None
        scales = plan.camera.frame_size and not (self._plan.places or self._plan.ground)
        if size and usual and size != usual and plan.places and not scales:
            own, earlier = ("{} x {}".format(*one) for one in (size, usual))
            raise InputError(
                f"its pictures are {own}, and its camera's earlier ones {earlier}; "
                "put the places in a site file, with the frame_size that they were drawn at"
            )

    def _check_classes(self, plan: CameraPlan, tracks: TimedTracks) -> None:
        names = {name for part in tracks.parts for name in part.class_names}
        numbers = [one for one in plan.camera.classes if isinstance(one, int)]
        if numbers and not all(name.isdecimal() for name in names):
            raise InputError(f"has classes by name; name the site's class {numbers[0]} too")
        if self._unseen_classes is None:
            self._unseen_classes = {class_key(one) for one in plan.camera.classes}
        for part in tracks.parts if self._unseen_classes else ():
            labels = np.unique(part.classes).tolist()
            self._unseen_classes -= {class_key(part.class_name(label)) for label in labels}

    def _source_for(
        self, stretch: Observed, file: TracksFile, first: TracksFile, *, is_inside: bool
    ) -> tuple[str, float]:
        """Its name, and how many of the stretch's first seconds that source has seen already.

        A stretch that `is_inside` its file goes by its video's name.
        """
        if (extent := _extent(stretch.spans)) is None:
            if file.observed and any(span.start for span in file.observed.spans):
                return f"{first.name} (no clock)", 0
            return first.camera if self._single and first.observed else first.name, 0
        if site := self._plan.site:
            own = site.find(first.name, first.camera, alone=self._alone)
            if own != site.find(first.camera, alone=self._alone):
                return first.name, 0
        (start, end), video = extent, stretch.spans[0].video * is_inside
        for earlier, later, other in self._covered[first.camera]:
            if (shared := min(end, later) - max(start, earlier)) < LEAST_OVERLAP:
                continue
            if start < earlier or shared > (end - start) / 2:
                message = "%s: covers the time of %s, so it is counted apart from the camera %r"
                logger.warning(message, video or file.path, other, first.camera)
                return video or first.name, 0
            message = "%s: its first %.0f s are also in %s, and are counted only there"
            logger.warning(message, video or file.path, shared, other)
            return first.camera, shared
        return first.camera, 0


class _Recording:
    """Counts a stretch without a gap, from one file or many. Its first seconds may be `skipped`."""

    def __init__(
        self,
        source: str,
        plan: CameraPlan,
        observed: Observed,
        skipped: float,
        fps: float,
        point_size: float | None,
    ) -> None:
        self.source, self.plan = source, plan
        self._counter = Counter(
            plan.places, fps, frame_size=observed.frame_size, point_size=point_size, **plan.counting
        )
        self._observed = dataclasses.replace(observed, spans=(), continues=None)
        self._since = observed.spans[0].time + skipped if skipped else -np.inf
        self.on_rows: OnRows | None = None
        self._files: list[Path] = []
        self._class_names: tuple[str, ...] = ()

    def goes_on_with(self, stretch: Observed) -> bool:
        last, first = self._observed.spans[-1], stretch.spans[0]
        return stretch.frame_size == self._observed.frame_size and _clocks_meet(last, first)

    def add(self, path: Path, tracks: TimedTracks, spans: Sequence[Span]) -> None:
        observed = dataclasses.replace(self._observed, spans=(*self._observed.spans, *spans))
        last = spans[-1]
        last_time = last.time + last.seconds * (1 - 1 / max(last.frames, 1))
        for rows in tracks.windows(spans[0].first_frame, last.first_frame + last.frames):
            last_time = max(last_time, float(rows.times.max()))
            rows = self.plan.without_ignored(self._with_our_classes(rows))
            if (rows.times < self._since).any():
                rows = rows[rows.times >= self._since]
            self._counter.update(rows if self.plan.places else rows[:0])
            if self.on_rows:
                self.on_rows(rows, observed)
        self._observed = observed
        self._files.append(path)
        if last.frames:  # whoever was last seen before this frame has vanished
            self._counter.update(Table(), now=(last.first_frame + last.frames - 1, last_time))

    def finish(self) -> CountedRecording:
        counts = self.plan.of_its_classes(self._counter.finish(notes=False))
        return CountedRecording(counts, self._observed, tuple(self._files))

    def _with_our_classes(self, rows: Table) -> Table:
        """Each file numbers the classes that it has, but a track may end in a later one."""
        if rows.class_names != self._class_names[: len(rows.class_names)]:
            rows = rows.renumber_classes(self._class_names)
            self._class_names = rows.class_names
        return rows.replace(class_names=self._class_names)


def _extent(spans: Sequence[Span]) -> tuple[float, float] | None:
    """From when to when by the clock, if that is known."""
    if not (spans and spans[0].start and spans[-1].start):
        return None
    return to_stamp(spans[0].start), to_stamp(spans[-1].start) + spans[-1].seconds


def _clocks_meet(earlier: Span, later: Span) -> bool:
    """No track can be followed over a longer gap, or back in time."""
    if not (earlier.start and later.start):
        return earlier.start == later.start
    gap = to_stamp(later.start) - to_stamp(earlier.start) - earlier.seconds
    return -LEAST_OVERLAP < gap <= LONGEST_GAP_SECONDS


def _unbroken(spans: Sequence[Span]) -> list[tuple[Span, ...]]:
    """One file's spans, in runs without a gap."""
    runs = [[span] for span in spans[:1]]
    for earlier, later in itertools.pairwise(spans):
        gap = later.time - earlier.time - earlier.seconds
        if gap > LONGEST_GAP_SECONDS or not _clocks_meet(earlier, later):
            runs.append([])
        runs[-1].append(later)
    return list(map(tuple, runs))
