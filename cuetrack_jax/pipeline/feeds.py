"""Sources read ahead on threads of their own, so that decoding overlaps the network."""

import collections
import contextlib
import functools
import logging
import math
import threading
import time
from collections.abc import Generator, Sequence
from typing import NamedTuple

import numpy as np

from cuetrack_jax.errors import InputError
from cuetrack_jax.io.pictures import Picture
from cuetrack_jax.pipeline.reconnecting import reconnecting
from cuetrack_jax.pipeline.sources import Source

logger = logging.getLogger(__name__)

RECORDINGS_AT_ONCE = (
    4  # The others wait their turn, so that memory does not grow with their number.
)
_READ_AHEAD = 4  # frames a source; this bounds memory, and how far a live source lags
_READ_AHEAD_PIXELS = 2**25  # in all the frames that a source reads ahead for a batch: four of 4K
_POLL_SECONDS = 0.1
_SILENT_SECONDS = 3.0  # beyond five of a camera's usual intervals, after which it is reported
_CLOSING_SECONDS = 2.0  # A silent stream holds its thread for longer than anyone would wait.


class Feed:
    """One reading of a source that has pictures, and how it went.

    A camera that drops is tried again for `reconnect` seconds. With `compares`, each picture is
    compared with those before it, to tell whether it is still.
    """

    def __init__(self, source: Source, reconnect: float = 0, *, compares: bool = False) -> None:
        # OpenCV is imported only where it is used: it needs libGL, which servers lack.
        from cuetrack_jax.pipeline.continuity import Continuity
        from cuetrack_jax.pipeline.stillness import Stillness

        assert source.pictures is not None
        self.source, self.pictures, self.reconnect = source, source.pictures, reconnect
        self.new_continuity = functools.partial(Continuity, source.estimates_motion)
        self.new_stillness = Stillness if compares else lambda: None
        self.batch = 1  # frames that the detector takes at once; the next batch is read meanwhile
        self.dropped = 0  # live frames that came while the pipeline was busy
        self.is_exhausted = False  # it was read to its end
        self.failure: InputError | None = None  # why it broke off
        self.unwanted = threading.Event()  # set it to end the reading


class Arrival(NamedTuple):
    feed: Feed
    picture: Picture
    warp: np.ndarray | None  # [2, 3] from the feed's previous picture
    cut: bool
    still: bool = False  # nothing has moved since the last picture that was not still
    changes: np.ndarray | None = None  # since that picture; see `Difference.levels`


class Delivery(NamedTuple):
    arrivals: list[Arrival]  # at most one a feed
    ended: list[Feed]  # those from which no more will come


def read_feeds(feeds: Sequence[Feed], stop: threading.Event) -> Generator[Delivery, None, None]:
    """Until all feeds have ended or `stop` is set.

    A few recordings at a time advance together, and lose no frame. A live feed joins a batch when
    it has a frame, so a slow or silent camera holds up no other. A feed that fails leaves the rest
    running.
    """
    changed = threading.Condition()
    recordings = [feed for feed in feeds if feed.pictures.repeatable and not feed.pictures.live]
    queued = collections.deque(recordings[RECORDINGS_AT_ONCE:])
    readers: list[_Reader] = []

    def start(feed: Feed) -> None:
        reader = _Reader(feed, changed)
        reader.start()
        readers.append(reader)

    def batch_is_ready() -> bool:
        awaited = [reader for reader in readers if not (reader.waiting or reader.ended)]
        return len(awaited) < len(readers) and all(one.feed.pictures.live for one in awaited)

    with contextlib.ExitStack() as stack:
        stack.callback(_close, readers)
        for feed in feeds:
            if feed not in queued:
                start(feed)
        while readers and not stop.is_set():
            for reader in readers:
                reader.report_silence()
            with changed:
                if not changed.wait_for(batch_is_ready, _POLL_SECONDS):
                    continue
                arrivals = [reader.waiting.popleft() for reader in readers if reader.waiting]
                ended = [reader for reader in readers if reader.ended and not reader.waiting]
                changed.notify_all()
            yield Delivery(arrivals, [reader.feed for reader in ended])
            for reader in ended:
                if reader.crash:
                    raise reader.crash
                readers.remove(reader)
                if queued and reader.feed in recordings:
                    start(queued.popleft())


def _close(readers: list["_Reader"]) -> None:
    for reader in readers:
        reader.feed.unwanted.set()
        reader.end()
    deadline = time.monotonic() + _CLOSING_SECONDS
    for reader in readers:
        reader.join(max(deadline - time.monotonic(), 0))


class _Reader(threading.Thread):
    def __init__(self, feed: Feed, changed: threading.Condition) -> None:
        super().__init__(daemon=True)
        self.feed, self._changed = feed, changed
        self.waiting: collections.deque[Arrival] = collections.deque()
        self.ended = False
        self.crash: Exception | None = None
        self._heard, self._interval = math.inf, 0.0
        self._cut_owed = False
        self._continuity, self._stillness = feed.new_continuity(), feed.new_stillness()

    def run(self) -> None:
        feed = self.feed
        pictures = reconnecting(feed.pictures, feed.reconnect, feed.unwanted, self._on_drop)
        try:
            with contextlib.closing(pictures):
                for picture in pictures:
                    if feed.unwanted.is_set():
                        break
                    self._offer(picture)
                else:
                    feed.is_exhausted = True
        except InputError as error:
            feed.failure = error
        except Exception as error:
            self.crash = error
        finally:
            self.end()

    def end(self) -> None:
        with self._changed:
            self.ended = True
            self._changed.notify_all()

    def report_silence(self) -> None:
        silence = time.monotonic() - self._heard
        if silence > _SILENT_SECONDS + 5 * self._interval and not self.ended:
            self._heard = math.inf
            logger.warning("%s: no frame for %.0f seconds", self.feed.source.name, silence)

    def _on_drop(self) -> None:
        self._heard, self._cut_owed = math.inf, True

    def _offer(self, picture: Picture) -> None:
        feed, warps = self.feed, self.feed.source.warps
        if feed.pictures.live:
            self._heard, self._interval = time.monotonic(), picture.time / picture.number
            # Dropping comes first, so that the next warp spans the gap.
            if len(self.waiting) >= _READ_AHEAD:
                feed.dropped += 1
                return
        still, changes = self._stillness(picture) if self._stillness else (False, None)
        still, cut_owed, self._cut_owed = still and not self._cut_owed, self._cut_owed, False
        warp, cut = self._continuity.unchanged() if still else self._continuity(picture)
        warp = warp if warps is None else warps[picture.number - 1]
        cut = cut or cut_owed or picture.number in feed.source.cuts
        arrival = Arrival(feed, picture, warp, cut, still, changes)
        room = min(
            _READ_AHEAD * feed.batch,
            max(_READ_AHEAD_PIXELS // math.prod(picture.size), _READ_AHEAD),
        )
        with self._changed:
            self._changed.wait_for(lambda: self.ended or len(self.waiting) < room)
            self.waiting.append(arrival)
            self._changed.notify_all()
