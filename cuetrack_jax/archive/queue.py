"""A run over many videos: which task comes next, and what its result leads to."""

import collections
import concurrent.futures
import contextlib
import dataclasses
import functools
import itertools
import logging
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import filelock

from cuetrack_jax.archive import detecting, outputs, store, tracking
from cuetrack_jax.archive.cameras import Camera
from cuetrack_jax.archive.detecting import Detected, Part, Settings
from cuetrack_jax.archive.joining import Clip, Joiner, as_clip
from cuetrack_jax.archive.outputs import Layout, Member, Output
from cuetrack_jax.archive.videos import Video
from cuetrack_jax.archive.workers import Workers
from cuetrack_jax.errors import InputError
from cuetrack_jax.io.observed import Observed, Span, to_stamp

logger = logging.getLogger(__name__)

_TRIES = 3  # of a task whose worker dies
_POLL_SECONDS = 2.0  # after which a cluster is asked again how many workers it has


class Written(NamedTuple):
    """A file of tracks that is complete."""

    path: Path
    videos: list[str]
    frames: int
    tracks: int
    continues: bool  # the recording of the file before it
    is_new: bool  # or else an earlier run wrote it


class Failed(NamedTuple):
    video: str
    message: str


@dataclasses.dataclass(eq=False, slots=True)
class _Task:
    run: Callable[..., Any]
    stored: Callable[[], Any]  # its result if an earlier run has done it, or else None
    part: Part | None = None  # that it detects
    result: Any = None
    failure: str | None = None
    tries: int = 0
    is_started: bool = False
    is_done: bool = False


_Steps = Iterator[_Task | Written | Failed]  # It goes on after a task once that is done.


class Queue:
    """Iterate to run it. It can be killed at any moment: all that it knows is in the store.

    Parts are detected in order, as many at once as there are workers. A task that brings a result
    nearer goes before them. `settings_key` is that of `outputs.gone_videos`, and `advance` is told
    how many of the videos' bytes have been detected.
    """

    def __init__(
        self,
        cameras: Sequence[Camera],
        settings: Settings,
        layout: Layout,
        workers: Workers,
        settings_key: str,
        advance: Callable[[float], None] = lambda done: None,
    ) -> None:
        self._cameras, self._settings, self._layout = cameras, settings, layout
        self._workers, self._settings_key, self._advance = workers, settings_key, advance
        self._running: dict[concurrent.futures.Future, _Task] = {}
        self._bytes = 0.0
        self.detected = 0  # frames, in this run

    def __iter__(self) -> Iterator[Written | Failed]:
        unbegun = collections.deque(self._cameras)
        ahead: collections.deque[_Task] = collections.deque()  # the last begun camera's parts
        awaited: dict[_Steps, _Task | None] = {}
        with _locked(self._layout.store):
            while unbegun or awaited:
                yield from _go_on(awaited)
                while ahead and ahead[0].is_started:
                    ahead.popleft()
                wanted = (task for task in awaited.values() if task and not task.is_started)
                task = next(itertools.chain(wanted, ahead), None)
                if not (task or unbegun) or self._is_busy():
                    self._collect()
                elif task:
                    self._start(task)
                else:
                    camera = unbegun.popleft()
                    tasks = [self._detections(one.video) for one in camera.videos]
                    ahead += itertools.chain(*tasks)
                    awaited[self._steps(camera, tasks)] = None

    def _is_busy(self) -> bool:
        return bool(self._running) and len(self._running) >= self._workers.slots

    def _start(self, task: _Task) -> None:
        task.is_started = True
        if (result := task.stored()) is not None:
            self._finish(task, result)
            return
        watch = [functools.partial(self._tell, task.part)] * bool(
            task.part and self._workers.is_here
        )
        task.tries += 1
        self._running[self._workers.submit(task.run, *watch)] = task

    def _collect(self) -> None:
        first = concurrent.futures.FIRST_COMPLETED
        for future in concurrent.futures.wait(self._running, _POLL_SECONDS, first).done:
            task = self._running.pop(future)
            try:
                result = future.result()
                self.detected += result.frames if task.part else 0
                self._finish(task, result)
            except self._workers.deaths:
                if task.tries < _TRIES:
                    logger.warning("a worker has died; its task is tried again")
                    self._start(task)
                else:
                    self._finish(
                        task, None, "its worker died each time, perhaps for lack of memory"
                    )
            except concurrent.futures.CancelledError:
                raise InputError("the scheduler has gone; run again to go on from here") from None
            except Exception as error:
                if task.part:  # Every other part would fail too.
                    raise
                self._finish(task, None, detecting.cause_of(error))

    def _finish(self, task: _Task, result: Any, failure: str | None = None) -> None:
        task.result, task.failure, task.is_done = result, failure, True
        if task.part:
            self._bytes += _bytes_in(task.part)
            self._advance(self._bytes)

    def _tell(self, part: Any, seconds: float) -> None:
        self._advance(self._bytes + _bytes_in(part, seconds) * bool(part.video.seconds))

    def _detections(self, video: Video) -> list[_Task]:
        folder = store.folder_for(self._layout.store, video.name)
        return [
            _Task(
                functools.partial(detecting.detect, part, self._settings),
                functools.partial(detecting.stored, part),
                part,
            )
            for part in detecting.parts_of(video, self._settings, folder)
        ]

    def _steps(self, camera: Camera, detections: Sequence[list[_Task]]) -> _Steps:
        """One camera's way from its parts to its files."""
        settings, paths = self._settings, self._layout.paths
        is_one_file = len(camera.videos) > 1 == len({paths[one.video] for one in camera.videos})
        joiner, tracked, failure = Joiner(camera, settings), list[tuple[Clip, Path]](), None
        written: Clip | None = None
        upcoming = [*camera.videos[1:], None]
        for timed, tasks, following in zip(camera.videos, detections, upcoming, strict=True):
            yield from tasks
            name = timed.video.name
            parts: Any = [
                (t.part, t.result or Detected(failure=f"{name}: {t.failure}")) for t in tasks
            ]
            clip = as_clip(timed, parts, settings.fps)
            if clip.failure:
                yield Failed(
                    name, clip.failure + "; it is tracked as far as it goes" * bool(clip.frames)
                )
            for stretch, clips in joiner.add(clip, following):
                if not (failure and stretch.takes_over):
                    entry = camera.entry.at_size(clips[0].size)
                    run = functools.partial(
                        tracking.track, stretch, settings.tracker, settings.refine, entry
                    )
                    task = _Task(run, functools.partial(tracking.stored, stretch))
                    yield task
                    failure = task.failure
                for own, target in zip(clips, stretch.targets, strict=True):
                    if failure:
                        yield Failed(own.timed.video.name, f"{own.timed.video.name}: {failure}")
                    elif is_one_file and tracked and own.size != tracked[0][0].size:
                        yield _other_size(own, tracked[0][0])
                    elif is_one_file:
                        tracked.append((own, target.path))
                    else:
                        before = written if own.first else None
                        for step in self._write(camera, [(own, target.path)], before):
                            yield step
                        # A file that was refused holds other IDs, so nothing continues it.
                        written = own if isinstance(step, Written) else None
        if is_one_file and tracked:
            yield from self._write(camera, tracked, None)

    def _write(
        self, camera: Camera, tracked: Sequence[tuple[Clip, Path]], before: Clip | None
    ) -> _Steps:
        """One file. `before` is the video that its first one continues."""
        layout, clips = self._layout, [clip for clip, _ in tracked]
        video = clips[0].timed.video
        path, continues = layout.paths[video], None
        if before:
            continues = Path(
                os.path.relpath(layout.paths[before.timed.video], path.parent)
            ).as_posix()
        wholes = _spans(clips)
        spans = [
            span
            for whole, clip in zip(wholes, clips, strict=True)
            for span in whole.without(clip.pauses)
        ]
        output = Output(
            path,
            Observed(camera.name, camera.zone, clips[0].size, tuple(spans), continues),
            [
                Member(clip.timed.video, stored, whole, begins=not clip.first)
                for (clip, stored), whole in zip(tracked, wholes, strict=True)
            ],
            camera.entry.classes,
            store.folder_for(
                layout.store, path.relative_to(layout.store.parent).as_posix()
            ).with_suffix(".json"),
            self._settings_key,
            is_guarded=layout.is_folder and video.in_folder,
        )
        task = _Task(
            functools.partial(outputs.write, output), functools.partial(outputs.stored, output)
        )
        yield task
        names = [clip.timed.video.name for clip in clips]
        if task.failure:
            yield Failed(video.name, task.failure)
        else:
            frames = sum(clip.frames for clip in clips)
            yield Written(path, names, frames, task.result, bool(before), bool(task.tries))


def _go_on(awaited: dict[_Steps, _Task | None]) -> Iterator[Written | Failed]:
    """Takes each camera to the next task that it must wait for, or to its end."""
    for steps, task in list(awaited.items()):
        if task and not task.is_done:
            continue
        for step in steps:
            if not isinstance(step, _Task):
                yield step
            elif not step.is_done:
                awaited[steps] = step
                break
        else:
            del awaited[steps]


def _other_size(clip: Clip, first: Clip) -> Failed:
    name, sizes = clip.timed.video.name, (one.size or (0, 0) for one in (clip, first))
    own, usual = ("{} x {}".format(*size) for size in sizes)
    message = f"is {own}, and its camera's file of tracks is for {usual}; give a folder as `out`"
    return Failed(name, f"{name}: {message}")


def _spans(clips: Sequence[Clip]) -> tuple[Span, ...]:
    """One for each video. Frames count on from video to video, and times include the gaps."""
    spans: list[Span] = []
    for clip in clips:
        time, first = 0.0, 1
        if spans:
            last = spans[-1]
            time, first = last.time + last.seconds, last.first_frame + last.frames
            if last.start and clip.clock and not clip.first:
                time = max(time, last.time + to_stamp(clip.clock) - to_stamp(last.start))
        name = clip.timed.video.name
        spans.append(
            Span(clip.clock, round(time, 6), round(clip.seconds, 6), first, clip.frames, name)
        )
    return tuple(spans)


def _bytes_in(part: Part, seconds: float = float("inf")) -> float:
    """About how many of the video's bytes hold the part's first `seconds`."""
    if not (length := part.video.seconds):
        return part.video.size
    return part.video.size * min(min(part.stop, length) - part.start, seconds) / length


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """The system releases the lock when its process ends, however that is."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / "lock").acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"{folder.parent}: another run is writing these tracks") from None
    with lock:
        yield
