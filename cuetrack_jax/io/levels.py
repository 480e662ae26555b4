"""Bringing pictures of more than 8 bits down to bytes.

Many cameras use only a part of their file's range: 0 to 4,095 of 16 bits, or for a thermal one
7,800 to 8,400. Their top 8 bits are nearly black, so the part in use is stretched. A recording has
one scale throughout, since a scale for each frame would flicker.
"""

import logging
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

logger = logging.getLogger(__name__)

_AMPLE_SHARE = 1 / 3  # Values that span this much of a range are shown by that range.
_WHITE = 255


class Levels(NamedTuple):
    black: float
    white: float

    def to_bytes(self, values: np.ndarray) -> np.ndarray:
        """[H, W] or [H, W, 3] to RGB bytes."""
        scaled = np.subtract(values, self.black, dtype=np.float32)
        scaled *= _WHITE / (self.white - self.black)
        image = np.nan_to_num(scaled, copy=False).clip(0, _WHITE).round().astype(np.uint8)
        return image if image.ndim == 3 else np.dstack([image] * 3)


class ValueRange:
    """The lowest and highest values of the pictures seen, and the `Levels` that suit them.

    `full` is the highest value that the file can hold, or None for floats and 32-bit integers.
    """

    def __init__(self, full: int | None) -> None:
        self._full, self._low, self._high = full, np.inf, -np.inf
        self._are_whole = True

    def include(self, values: np.ndarray) -> None:
        import cv2  # only where it is used: it needs libGL, which servers lack

        self._are_whole = values.dtype.kind != "f"
        smooth = cv2.medianBlur(values.astype(np.float32), 3)  # without dead and hot pixels
        finite = smooth[np.isfinite(smooth)]
        self._low = float(finite.min(initial=self._low))
        self._high = float(finite.max(initial=self._high))

    def survey(self, samples: Iterable[np.ndarray]) -> None:
        """Reads only as many as it takes to tell that the file's whole range is in use."""
        for values in samples:
            self.include(values)
            if self.is_full:
                return

    @property
    def is_full(self) -> bool:
        return self._full is not None and self._high - self._low >= _AMPLE_SHARE * self._full

    @property
    def levels(self) -> Levels:
        low, high = self._low, self._high
        if self.is_full or not low < high:
            return Levels(0, self._full or 1)
        if not self._are_whole:
            return Levels(low, high)
        top = max(2 ** int(high).bit_length() - 1, _WHITE)  # as of a sensor with fewer bits
        if low >= 0 and high - low >= _AMPLE_SHARE * top:
            return Levels(0, top)
        return Levels(low, max(high, low + _WHITE))  # Any more contrast would be noise.

    @property
    def is_stretched(self) -> bool:
        return self.levels != (0, self._full)

    def tell(self, label: object) -> None:
        if self.is_stretched:
            message = "%s: has more than 8 bits; values from %g to %g are read as black to white"
            logger.warning(message, label, *self.levels)
