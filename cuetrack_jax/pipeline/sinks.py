"""Where tracked frames go. One sink's failure costs no other."""

import contextlib
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from cuetrack_jax.io.files import destination, leaving_unfinished
from cuetrack_jax.pipeline.sources import Source
from cuetrack_jax.pipeline.tracked_frame import TrackedFrame

logger = logging.getLogger(__name__)

WriteFrame = Callable[[TrackedFrame], object]
# Entered at a source's first frame and left after its last, however the run ends. It sees no
# exception but its own.
Sink = Callable[[Source], AbstractContextManager[WriteFrame]]


@runtime_checkable
class Overlay(Protocol):
    """A sink with these methods also shows in the video. It has had a frame before it draws it."""

    def prepare(self, sources: Sequence[Source]) -> list[Path]:
        """Checks the sources before the run starts, and returns the files that it will write."""

    def draw(self, canvas: np.ndarray, frame: TrackedFrame) -> None: ...


class Outlet(NamedTuple):
    sink: Sink
    path: Path | None = None  # of the file that it writes


class OpenSinks:
    """One source's sinks."""

    def __init__(self, source: Source, outlets: Sequence[Outlet]) -> None:
        self._source, self._unopened = source, list(outlets)
        self._open: list[tuple[contextlib.ExitStack, WriteFrame, Path | None]] = []
        self.failures: list[Exception] = []
        self.completed: list[Path] = []

    @property
    def all_failed(self) -> bool:
        return bool(self.failures) and not self._open

    def write(self, frame: TrackedFrame) -> None:
        # Opened late, so that a source without a single frame replaces no old output.
        while self._unopened:
            (sink, path), stack = self._unopened.pop(0), contextlib.ExitStack()
            with self._alone():
                self._open.append((stack, stack.enter_context(sink(self._source)), path))
        for entry in list(self._open):
            stack, write, _ = entry
            try:
                write(frame)
            except Exception:
                self._open.remove(entry)
                with self._alone(), stack:
                    raise

    def close(self, finished: bool) -> None:
        """Files that are not `finished` get a `.partial` name, and replace nothing."""
        while self._open:
            stack, _, path = self._open.pop(0)
            with self._alone(), contextlib.nullcontext() if finished else leaving_unfinished():
                stack.close()
                self.completed += [destination(path)] if path else []

    @contextlib.contextmanager
    def _alone(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.failures.append(error)
            if self._open:
                logger.warning("%s; the other outputs go on", error)
