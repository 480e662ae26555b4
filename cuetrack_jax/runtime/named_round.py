"""One call of a batch with a frame for each of some cameras, in which each can fail alone."""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

from cuetrack_jax.core.shape import Shape
from cuetrack_jax.errors import InputError
from cuetrack_jax.io.class_names import ClassNames
from cuetrack_jax.io.foreign import is_foreign
from cuetrack_jax.runtime import frames, results, steps
from cuetrack_jax.runtime.engine import Engine
from cuetrack_jax.runtime.frames import Frame, foreign_frame
from cuetrack_jax.runtime.results import Result
from cuetrack_jax.runtime.roster import Roster
from cuetrack_jax.runtime.watch import Watch


class _Entry(NamedTuple):
    lane: int
    frame: Frame
    clock: float | None
    dt: float


def _as_frame(given: Any) -> Frame:
    return (
        Frame(*given) if isinstance(given, tuple) or not is_foreign(given) else foreign_frame(given)
    )


class NamedRound:
    def __init__(
        self, engine: Engine, roster: Roster, names: ClassNames, by_camera: Mapping[Any, tuple]
    ) -> None:
        self._engine, self._roster, self._names = engine, roster, names
        self._lanes = {camera: roster.lane(camera) for camera in by_camera}
        self._entries: dict[Hashable, _Entry] = {}
        self.errors: dict[Hashable, InputError] = {}
        size = 0
        for camera, lane in self._lanes.items():
            try:
                frame = frames.as_arrays(_as_frame(by_camera[camera]), engine.columns, names)
                tick = frames.tick(roster.clock(lane), frame.timestamp, roster.fps[lane])
                own_size = frames.embedding_size(frame)
                if own_size and size not in (0, own_size):
                    raise InputError(f"embeddings have size {own_size}; the others' have {size}")
                engine.reserve(len(frame.scores), own_size)
                self._entries[camera], size = _Entry(lane, frame, *tick), size or own_size
            except (TypeError, ValueError) as error:  # ours, or for None or a ragged list
                self._refuse(camera, error)

    def track(self, shape: Shape, watches: Mapping[Hashable, Watch]) -> dict[Hashable, Result]:
        engine = self._engine
        while True:  # some faults show only in the outputs, and then the rest run again
            self._write()
            engine.run()
            lanes, summaries = engine.store.port.lanes, {}
            for camera, (lane, frame, _, _) in list(self._entries.items()):
                summary = summaries[camera] = lanes[lane].summary()
                try:
                    results.check_form(summary, shape, frame.boxes, frame.scores)
                except InputError as error:
                    self._refuse(camera, error)
            far = [entry for camera, entry in self._entries.items() if summaries[camera].far]
            moved = [engine.recentre(lane, frame.boxes, frame.scores) for lane, frame, *_ in far]
            if len(summaries) == len(self._entries) and not any(moved):
                break
        found, most, alive = {}, 0, 0
        for camera, (lane, frame, _, dt) in self._entries.items():
            summary, count = summaries[camera], len(frame.scores)
            watches[camera].note(summary, dt)
            most, alive = max(most, count), max(alive, summary.alive)
            found[camera] = lanes[lane].result(summary, count)
        engine.anticipate(most, alive)
        return self._finish(found)

    def predict(self) -> dict[Hashable, Result]:
        self._write()
        outputs = self._engine.attempt(steps.predict_frame)
        sizes = self._engine.capacity.tracks, self._engine.columns
        return self._finish(
            {
                camera: results.read_prediction(outputs[entry.lane], *sizes)
                for camera, entry in self._entries.items()
            }
        )

    def _refuse(self, camera: Hashable, error: Exception) -> None:
        self.errors[camera] = InputError(f"camera {camera!r}: {error}")
        self._entries.pop(camera, None)

    def _write(self) -> None:
        if self.errors and not self._entries:
            raise next(iter(self.errors.values()))
        self._engine.store.port.inputs.length[:] = 0
        for lane, frame, _, dt in self._entries.values():
            frame_size = frame.frame_size or self._roster.frame_sizes[lane].tolist()
            self._engine.write(lane, frame, dt, frame_size)

    def _finish(self, found: dict[Hashable, Result]) -> dict[Hashable, Result]:
        if self._entries:
            self._engine.store.commit()
        for lane, frame, clock, _ in self._entries.values():
            self._roster.clocks[lane] = clock
            if frame.frame_size:
                self._roster.frame_sizes[lane] = frame.frame_size
        if (origins := self._engine.origins).in_use:
            found = {c: results.restored(one, origins, self._lanes[c]) for c, one in found.items()}
        for camera, error in self.errors.items():
            found[camera] = Result.refusal(error, self._engine.columns)
        return {camera: found[camera].named(self._names) for camera in self._lanes}
