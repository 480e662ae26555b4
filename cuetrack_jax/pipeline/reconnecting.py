"""A camera's pictures, through the times when it drops."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable

from cuetrack_jax.errors import InputError
from cuetrack_jax.io.pictures import Picture, PictureReader, Pictures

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
    last, last_seen = Picture(0, 0, None), time.monotonic()  # type: ignore[arg-type]
    pause, is_down = _FIRST_PAUSE, False
    while True:
        cause, connected, numbered = f"{reader.name}: has ended", time.monotonic(), last.number
        try:
            with contextlib.closing(reader.read()) as pictures:
                for number, seconds, image in pictures:
                    if number == 1:
                        outage = time.monotonic() - last_seen
                        start = last.time + outage if numbered else 0
                        if is_down:
                            logger.warning("%s: is back after %.1f seconds", reader.name, outage)
                    last, is_down = Picture(numbered + number, start + seconds, image), False
                    last_seen = time.monotonic()
                    yield last
        except InputError as error:
            cause = str(error)
        if unwanted.is_set():
            return
        if not is_down:
            on_drop()
            logger.warning("%s; reconnecting", cause)
            is_down, dropped = True, time.monotonic()
            # A camera that drops again at once is not pressed any harder.
            pause = _FIRST_PAUSE if last_seen - connected > pause else pause
        if (left := dropped + patience - time.monotonic()) <= 0:
            raise InputError(f"{cause}; given up after {patience:g} seconds")
        if unwanted.wait(min(pause, left)):
            return
        pause = min(2 * pause, _LONGEST_PAUSE)
