"""Sources read ahead on threads of their own, so that decoding overlaps the network."""

import collections
import contextlib
import threading
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from cuetrack_jax.errors import InputError
from cuetrack_jax.io.pictures import Picture
from cuetrack_jax.pipeline.sources import Source

_READ_AHEAD = 4  # frames a source; this bounds memory, and how far a live source lags
_POLL_SECONDS = 0.1
_CLOSING_SECONDS = 2.0  # A silent stream holds its thread for longer than anyone would wait.


class Feed:
    """One reading of a source that has frames, and how it went."""

    def __init__(self, source: Source) -> None:
        assert source.frames is not None
        self.source, self.frames, self.warp_of = source, source.frames, source.follow_camera()
        self.dropped = 0  # live frames that came while the pipeline was busy
        self.failure: InputError | None = None  # why it broke off


class Arrival(NamedTuple):
    feed: Feed
    frame: Picture
    warp: np.ndarray | None  # [2, 3] from the feed's previous frame


def read_feeds(feeds: Sequence[Feed], stop: threading.Event) -> Iterator[list[Arrival]]:
    """Batches of one frame a feed, until all have ended or `stop` is set.

    Recordings advance together and lose no frame. A live feed joins a batch when it has a frame,
    so a slow or silent camera holds up no other. A feed that fails leaves the rest running.
    """
    changed = threading.Condition()
    readers = [_Reader(feed, changed) for feed in feeds]

    def batch_is_ready() -> bool:
        awaited = [reader for reader in readers if not (reader.waiting or reader.ended)]
        if any(reader.waiting for reader in readers):
            return all(reader.feed.frames.live for reader in awaited)
        return not awaited

    with contextlib.ExitStack() as stack:
        for reader in readers:
            reader.start()
            stack.callback(reader.close)
        while not stop.is_set():
            with changed:
                if not changed.wait_for(batch_is_ready, _POLL_SECONDS):
                    continue
                batch = [reader.waiting.popleft() for reader in readers if reader.waiting]
                changed.notify_all()
            for reader in readers:
                if reader.crash:
                    raise reader.crash
            if not batch:
                return
            yield batch


class _Reader(threading.Thread):
    def __init__(self, feed: Feed, changed: threading.Condition) -> None:
        super().__init__(daemon=True)
        self.feed, self._changed = feed, changed
        self.waiting: collections.deque[Arrival] = collections.deque()
        self.ended = False
        self.crash: Exception | None = None

    def run(self) -> None:
        try:
            with contextlib.closing(self.feed.frames.read()) as frames:
                for frame in frames:
                    self._offer(frame)
                    if self.ended:
                        break
        except InputError as error:
            self.feed.failure = error
        except Exception as error:
            self.crash = error
        finally:
            self._end()

    def close(self) -> None:
        self._end()
        self.join(_CLOSING_SECONDS)

    def _offer(self, frame: Picture) -> None:
        # Dropping comes first, so that the next warp spans the gap.
        if self.feed.frames.live and len(self.waiting) >= _READ_AHEAD:
            self.feed.dropped += 1
            return
        warp = self.feed.warp_of(frame)
        with self._changed:
            self._changed.wait_for(lambda: self.ended or len(self.waiting) < _READ_AHEAD)
            self.waiting.append(Arrival(self.feed, frame, warp))
            self._changed.notify_all()

    def _end(self) -> None:
        with self._changed:
            self.ended = True
            self._changed.notify_all()
