"""The images of frames that were held back without them."""

import contextlib
import threading

import numpy as np

from cuetrack_jax.errors import InputError
from cuetrack_jax.io.pictures import Picture, PictureReader, Pictures


class Rereading:
    """Call with a frame's number for its image, or None if the source no longer gives it.

    The recording is read again only as far as somebody asks, and once if they ask in order.
    """

    def __init__(self, reader: PictureReader) -> None:
        self._reader, self._lock = reader, threading.RLock()
        self._pictures: Pictures | None = None
        self._last: Picture | None = None

    def __call__(self, number: int) -> np.ndarray | None:
        with self._lock, contextlib.suppress(InputError, StopIteration):
            if self._pictures is None or (self._last and self._last.number > number):
                self.close()
                self._pictures = self._reader.read()
            while self._last is None or self._last.number < number:
                self._last = next(self._pictures)
            return self._last.image
        return None

    def close(self) -> None:
        with self._lock:
            if self._pictures:
                self._pictures.close()
            self._pictures = self._last = None
