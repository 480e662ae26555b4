"""Which frames the detector sees. This is the one place that decides it.

A schedule is given a source's frames as they arrive, names those that it wants detected, and
gives all of them on in order, as observations.
"""

import abc
import math
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

import numpy as np

from cuetrack_jax.errors import InputError
from cuetrack_jax.io.masks import KEYPOINTS, MASK
from cuetrack_jax.io.pictures import Picture
from cuetrack_jax.pipeline.feeds import Arrival
from cuetrack_jax.pipeline.intrusions import Intrusions
from cuetrack_jax.pipeline.pace import Pace, have_moved
from cuetrack_jax.pipeline.tracked_frame import TrackedFrame, chain_warps
from cuetrack_jax.table import Table

Stride = Literal["auto"] | int

_HELD_FRAMES, _HELD_PIXELS = 128, 2**26  # that one source holds back at most: nine frames of 4K
_FAINT_SECONDS = 5.0
_BLIND_FRAMES = 4  # the longest jump where the picture changes too much to show an intruder


def check_stride(stride: object) -> None:
    if stride != "auto" and not (isinstance(stride, int | np.integer) and stride >= 1):
        raise InputError(f"`stride` is {stride}; it must be auto or a whole number from 1")


class Observation(NamedTuple):
    """All that a tracker is given for one frame."""

    picture: Picture
    warp: np.ndarray | None  # [2, 3] from the frame before
    cut: bool
    detections: Table | None  # None on a frame that the detector passes over
    repeated: bool = False  # the picture is still, and these are the last detections again


class Schedule(abc.ABC):
    """After each `add` or `end`: take all that is `ready`, and while some pictures are `wanted`,
    put their detections into `found` and take what is `ready` again.

    Args:
        batch: How many pictures the detector likes to get at once. Frames are held back for that.
    """

    def __init__(self, batch: int = 1) -> None:
        self.found: dict[int, Table] = {}  # by frame number
        self._batch, self._ended = batch, False
        self._waiting: list[Arrival] = []

    def add(self, arrival: Arrival) -> None:
        self._waiting.append(arrival)

    def end(self) -> None:
        self._ended = True

    def wanted(self) -> list[Picture]:
        """The first of them holds up all the frames after it."""
        pictures = []
        for picture in self._planned():
            pictures += [picture] * (picture.number not in self.found)
            if len(pictures) == self._batch:
                return pictures
        return pictures if self._ended or self._is_full() else []

    @property
    def is_certain(self) -> bool:
        """Whether the later `wanted` pictures will nearly always still be wanted in their turn."""
        return True

    @abc.abstractmethod
    def ready(self) -> Iterator[Observation]:
        """Each must be tracked, and told to `learn`, before the next is taken."""

    def learn(self, frame: TrackedFrame) -> None:  # noqa: B027
        """Takes note of what the tracker made of the last observation."""

    @abc.abstractmethod
    def _planned(self) -> Iterator[Picture]:
        """The waiting pictures that are to be detected, as far as can be told."""

    def _is_full(self) -> bool:
        pixels = sum(math.prod(one.picture.size) for one in self._waiting)
        return pixels >= _HELD_PIXELS or len(self._waiting) >= _HELD_FRAMES

    def _pop(self, detections: Table | None = None, repeated: bool = False) -> Observation:
        arrival = self._waiting.pop(0)
        return Observation(arrival.picture, arrival.warp, arrival.cut, detections, repeated)


class FixedSchedule(Schedule):
    """Every `stride`-th frame that arrives. `recorded` takes the detector's place, and gives None
    for a frame that its own detector did not see."""

    def __init__(
        self, stride: int, batch: int = 1, recorded: Callable[[Picture], Table | None] | None = None
    ) -> None:
        super().__init__(batch)
        self._stride, self._recorded, self._passed = stride, recorded, 0

    def ready(self) -> Iterator[Observation]:
        while self._waiting:
            picture = self._waiting[0].picture
            if self._passed % self._stride:
                detections = None
            elif self._recorded:
                detections = self._recorded(picture)
            elif (detections := self.found.pop(picture.number, None)) is None:
                return
            self._passed += 1
            yield self._pop(detections)

    def _planned(self) -> Iterator[Picture]:
        return (one.picture for one in self._waiting[-self._passed % self._stride :: self._stride])


class AutomaticSchedule(Schedule):
    """A still picture gets the last detections again. With `pace`, moving ones are jumped over too.

    A jump goes as far as the pace allows, and stops short at a cut and at any change outside the
    known tracks. If what is found at its end is a surprise, the frame in its middle is detected
    too, and both halves are treated likewise. Jumps end once the detector gives masks or key
    points, which hindsight cannot fill in.
    """

    def __init__(self, pace: Pace | None, batch: int = 1) -> None:
        super().__init__(batch)
        self._pace, self._intrusions = pace, Intrusions()
        self._last = Table()  # the detections of the last picture that was not still
        self._time = -math.inf  # of that picture
        self._due: set[int] = set()  # the numbers of frames that no jump may pass
        self._examined = 0  # the number of the last frame that was examined for intruders
        self._unlearnt: tuple[Table, np.ndarray] | None = None  # detections, and the warp to them
        self._compared = Table()  # the detections of the picture that still ones are compared with
        self._faint_until = -math.inf  # up to this time, things move too faintly for that

    @property
    def is_certain(self) -> bool:
        return not (self._pace and self._pace.jump)

    def add(self, arrival: Arrival) -> None:
        super().add(self._doubted(arrival))

    def ready(self) -> Iterator[Observation]:
        while self._waiting:
            if (first := self._waiting[0]).still:
                again = self._last.replace(frames=first.picture.number, times=first.picture.time)
                yield self._pop(again, repeated=True)
                continue
            end = self._end_of_jump(0, self._time)
            if end is None or (picture := self._waiting[end].picture).number not in self.found:
                return
            detections, warp = self.found[picture.number], self._warp_to(end)
            passed = [one.picture.number for one in self._waiting[:end] if not one.still]
            if passed and self._pace and self._pace.is_surprised(detections, picture.time, warp):
                self._due.add(passed[len(passed) // 2])
                continue
            for _ in range(end):
                yield self._pop()
            self._note_faint_motion(self._waiting[0], detections)
            self._due.discard(picture.number)
            self._last, self._time = self.found.pop(picture.number), picture.time
            self._unlearnt = detections, warp
            if detections.extras.keys() & {MASK, KEYPOINTS}:
                self._pace = None
            yield self._pop(detections)

    def learn(self, frame: TrackedFrame) -> None:
        if self._pace and self._unlearnt:
            (detections, warp), self._unlearnt = self._unlearnt, None
            if frame.cut:
                self._pace.reset()
            self._pace.learn(detections, frame.tracks, frame.time, warp)

    def _note_faint_motion(self, arrival: Arrival, detections: Table) -> None:
        """If the detector finds that things have moved in a picture that looked unchanged, no
        picture counts as still for a while."""
        is_doubted = arrival.picture.time <= self._faint_until
        if arrival.changes is None and is_doubted:
            return
        looks_unchanged = arrival.changes is not None and not arrival.changes.any()
        if looks_unchanged and have_moved(self._compared, detections):
            self._faint_until = arrival.picture.time + _FAINT_SECONDS
            self._waiting[1:] = map(self._doubted, self._waiting[1:])
        self._compared = detections

    def _doubted(self, arrival: Arrival) -> Arrival:
        if arrival.picture.time > self._faint_until:
            return arrival
        self._due.add(arrival.picture.number)
        return arrival._replace(still=False)

    def _planned(self) -> Iterator[Picture]:
        start, time = 0, self._time
        while (end := self._end_of_jump(start, time)) is not None:
            yield self._waiting[end].picture
            start, time = end + 1, self._waiting[end].picture.time

    def _end_of_jump(self, start: int, time: float) -> int | None:
        """The place among the waiting frames of the next one to detect, after a frame at `time`
        that lay before `start`. None if that depends on frames that have yet to come."""
        jump, last, frames = self._pace.jump if self._pace else 0, None, 0
        for place in range(start, len(self._waiting)):
            arrival = self._waiting[place]
            number, is_beyond = arrival.picture.number, arrival.picture.time - time > jump
            if last is not None and (is_beyond or arrival.cut):
                return last
            if arrival.still:
                continue
            frames += 1
            if jump and not start and number > self._examined:
                self._examine(place)
            is_blind = frames >= _BLIND_FRAMES and self._intrusions.is_blind(arrival.changes)
            if not jump or is_beyond or is_blind or arrival.cut:
                return place
            if number in self._due or number in self.found:
                return place
            last = place
        return last if self._ended or (not start and self._is_full()) else None

    def _examine(self, place: int) -> None:
        assert self._pace
        picture, changes = self._waiting[place].picture, self._waiting[place].changes
        known = self._pace.tracked(picture.time, self._warp_to(place))
        if self._intrusions(picture, changes, known):
            self._due.add(picture.number)
        self._examined = picture.number

    def _warp_to(self, place: int) -> np.ndarray:
        """[2, 3] from the last detected frame onto a waiting one."""
        return chain_warps(one.warp for one in self._waiting[: place + 1])
