"""A camera's pictures, through the times when it drops."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable

from cuetrack_jax.errors import InputError
from cuetrack_jax.io.pictures import PictureReader, Pictures

logger = logging.getLogger(__name__)

_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 15.0  # seconds; each try doubles it


def reconnecting(
    reader: PictureReader, patience: float, unwanted: threading.Event, on_drop: Callable[[], None]
) -> Pictures:
    """Numbers go on after a drop, and times include the outage.

    A camera that has given nothing for `patience` seconds is given up. A recording is read once,
    also where it comes as a live stream, which it shows by stating its length.
    """
    if not (reader.live and patience) or reader.length:
        yield from reader.read()
        return
    count, clock, seen_at = 0, 0.0, time.monotonic()  # of the last picture
    pause, dropped_at = _FIRST_PAUSE, None
    while True:
        cause, count_before = f"{reader.name}: has ended", count
        try:
            with contextlib.closing(reader.read()) as pictures:
                for picture in pictures:
                    number, seconds = picture.number, picture.time
                    if number == 1:
                        outage = time.monotonic() - seen_at
                        start = clock + outage if count else 0
                    if dropped_at is not None:
                        logger.warning("%s: is back after %.1f seconds", reader.name, outage)
                    pause, dropped_at = _FIRST_PAUSE, None
                    count, clock, seen_at = count_before + number, start + seconds, time.monotonic()
                    yield picture.at(count, clock)
        except InputError as error:
            cause = str(error)
        if unwanted.is_set():
            return
        if dropped_at is None:
            dropped_at = time.monotonic()
            on_drop()
            logger.warning("%s; reconnecting", cause)
        if (left := dropped_at + patience - time.monotonic()) <= 0:
            raise InputError(f"{cause}; given up after {patience:g} seconds")
        if unwanted.wait(min(pause, left)):
            return
        pause = min(2 * pause, _LONGEST_PAUSE)
