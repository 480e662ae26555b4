"""Which detected videos are one recording, and how a recording is cut into stretches."""

import dataclasses
import itertools
import logging
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from cuetrack_jax.archive import store
from cuetrack_jax.archive.cameras import Camera, Timed
from cuetrack_jax.archive.detecting import Detected, Part, Settings
from cuetrack_jax.archive.tracking import Piece, Stretch, Target
from cuetrack_jax.archive.videos import meets
from cuetrack_jax.io.observed import CLOCK_SLACK, Pause, to_stamp
from cuetrack_jax.refinement.recordings import MARGIN_FRAMES
from cuetrack_jax.refinement.window import longest_gap

logger = logging.getLogger(__name__)

_STRETCH_SECONDS = 90.0  # at least: the core of one of hindsight's windows
_LONG_QUEUE = 50  # videos. Its first is a stretch alone, so that there is soon a result to look at.
_SHORTFALL = 1.0  # seconds by which a damaged video or part may end early and still be whole


@dataclasses.dataclass(frozen=True)
class Clip:
    """A video as far as it could be read, and its place in its recording."""

    timed: Timed
    parts: list[tuple[Part, Detected]]
    seconds: float
    clock: datetime | None = None
    first: int = 0  # frames of the recording before it
    time: float = 0  # seconds of the recording before it

    @property
    def frames(self) -> int:
        return sum(detected.frames for _, detected in self.parts)

    @property
    def size(self) -> tuple[int, int] | None:
        return self.parts[0][1].size

    @property
    def failure(self) -> str | None:
        return next((detected.failure for _, detected in self.parts if detected.failure), None)

    @property
    def pauses(self) -> list[Pause]:
        """Within its parts, and between them."""
        pauses, frames, end = [], 0, 0.0
        for detected in (detected for _, detected in self.parts if detected.frames):
            if frames and detected.begin - end > CLOCK_SLACK:
                pauses.append(Pause(frames, end, detected.begin))
            pauses += [Pause(frames + before, *times) for before, *times in detected.pauses]
            frames, end = frames + detected.frames, detected.end
        return pauses

    @property
    def is_cut_short(self) -> bool:
        stated = self.timed.video.seconds
        return bool(self.failure) and not 0 < stated < self.seconds + _SHORTFALL

    @property
    def folder(self) -> Path:
        return self.parts[0][0].path.parent


class Planned(NamedTuple):
    stretch: Stretch
    clips: list[Clip]  # one for each of its targets


def as_clip(timed: Timed, parts: Sequence[tuple[Part, Detected]], fps: float | None) -> Clip:
    """It ends where a part first breaks off."""
    usable = []
    for part, detected in parts:
        usable.append((part, detected))
        if detected.failure and detected.end < (part.stop - part.start * bool(fps)) - _SHORTFALL:
            break
    ends = [detected.end for _, detected in usable]
    return Clip(timed, usable, sum(ends) if fps else max(ends), timed.clock)


class Joiner:
    """Give it one camera's clips in order. It gives back the stretches that they complete.

    Where stretches begin depends on the videos alone, so every run plans the same ones.
    """

    def __init__(self, camera: Camera, settings: Settings) -> None:
        self._settings = settings
        self._margin = longest_gap(settings.tracker) if settings.refine else 0
        self._entry = camera.entry
        self._least_seconds = 0.0 if len(camera.videos) >= _LONG_QUEUE else _STRETCH_SECONDS
        self._last: Clip | None = None
        self._before: list[Clip] = []  # the end of what is planned of this recording
        self._waiting: list[Clip] = []
        self._stretch: Stretch | None = None  # the last one of this recording

    def add(self, clip: Clip, upcoming: Timed | None) -> Iterator[Planned]:
        """`upcoming` is the next video. If that cannot follow, nothing waits for its detections."""
        last = self._last
        if clip.timed.follows and last:
            clip = dataclasses.replace(clip, clock=_end_of(last))
        if clip.frames and last and self._goes_on(last, clip.timed) and last.size == clip.size:
            clip = _placed_after(last, clip)
        elif clip.frames or not clip.timed.clock:
            yield from self._end_recording()
        self._last = clip if clip.frames or not clip.timed.clock or not last else last
        self._waiting += [clip] * bool(clip.frames)
        while count := self._ready():
            yield self._plan(count)
        is_empty = upcoming and upcoming.clock and not upcoming.video.size
        if not (upcoming and (is_empty or self._goes_on(self._last, upcoming))):
            yield from self._end_recording()

    def _goes_on(self, last: Clip, timed: Timed) -> bool:
        if not (last.frames and (self._waiting or self._stretch)):
            return False
        if timed.follows:
            return not last.is_cut_short
        own = last.timed.clock
        is_clear = not (last.timed.overlaps or timed.overlaps)
        return bool(own and timed.clock and is_clear and meets(own, last.seconds, timed.clock))

    def _end_recording(self) -> Iterator[Planned]:
        if self._waiting:
            yield self._plan(len(self._waiting))
        self._before, self._stretch = [], None

    def _ready(self) -> int:
        """How many of the waiting clips make a stretch that has its margin after it, or 0."""
        if not self._settings.refine:
            return len(self._waiting)
        lengths = itertools.accumulate(clip.seconds for clip in self._waiting)
        count = next((n for n, length in enumerate(lengths, 1) if length >= self._least_seconds), 0)
        return count if count and self._is_a_margin(self._waiting[count:]) else 0

    def _is_a_margin(self, clips: Sequence[Clip]) -> bool:
        is_long = sum(clip.seconds for clip in clips) >= self._margin
        return is_long and sum(clip.frames for clip in clips) >= MARGIN_FRAMES

    def _plan(self, count: int) -> Planned:
        clips, after = self._waiting[:count], self._waiting[count:]
        pieces = self._pieces([*self._before, *clips, *after], clips)
        earlier, self._least_seconds = self._stretch, _STRETCH_SECONDS
        ignored = self._entry.at_size(clips[0].size).ignore
        key = store.key_of(
            earlier.key if earlier else store.key_of(self._settings.tracker_key, ignored),
            [(piece.path.parent.name, piece.path.name, *piece[1:]) for piece in pieces],
            [clip.frames for clip in clips],
        )
        targets = [
            Target(
                clip.folder / f"tracks-{key}.zip", clip.first, clip.frames, clip.time, clip.seconds
            )
            for clip in clips
        ]
        self._stretch = Stretch(
            clips[0].timed.video.name,
            clips[0].parts[0][1].fps,
            pieces,
            targets,
            earlier and earlier.hands_over,
            clips[-1].folder / f"handover-{key}.npz",
            key,
        )
        self._before, self._waiting = [*self._before, *clips] * self._settings.refine, after
        while self._is_a_margin(self._before[1:]):
            del self._before[0]
        return Planned(self._stretch, clips)

    def _pieces(self, clips: Sequence[Clip], own: Sequence[Clip]) -> list[Piece]:
        """The parts of `clips` that are within the margin of `own`."""
        start, end = own[0].time - self._margin, own[-1].time + own[-1].seconds + self._margin
        low, high = own[0].first - MARGIN_FRAMES, own[-1].first + own[-1].frames + MARGIN_FRAMES
        pieces = []
        for clip in clips:
            first, shift, began = clip.first, clip.time, clip.time
            for part, detected in (pair for pair in clip.parts if pair[1].frames):
                ended, stop = shift + detected.end, first + detected.frames
                if (ended > start or stop > low) and (began < end or first < high):
                    pieces.append(Piece(part.path, first, shift))
                first, shift, began = stop, ended if self._settings.fps else shift, ended
        return pieces


def _end_of(clip: Clip) -> datetime | None:
    """For a video that follows it and has no clock of its own."""
    seconds = clip.timed.video.seconds if clip.is_cut_short else clip.seconds
    if clip.clock and not seconds:
        message = "%s: its length is unknown, so the files after it have no clock"
        logger.warning(message, clip.timed.video.name)
    return clip.clock + timedelta(seconds=seconds) if clip.clock and seconds else None


def _placed_after(last: Clip, clip: Clip) -> Clip:
    """A name has whole seconds only, so the clock runs on while it agrees with the name."""
    clock, end = clip.clock, last.clock and last.clock + timedelta(seconds=last.seconds)
    if clock and end and abs(to_stamp(end) - to_stamp(clock)) < 1:
        clock = end.astimezone(clock.tzinfo) if clock.tzinfo else end
    first, time = last.first + last.frames, last.time + last.seconds
    return dataclasses.replace(clip, clock=clock, first=first, time=time)
