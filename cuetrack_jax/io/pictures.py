"""The pictures of a video, camera or folder of images, whatever is behind them."""

import abc
import dataclasses
from collections.abc import Callable, Generator
from pathlib import Path

import numpy as np

from cuetrack_jax.errors import InputError

MAX_IMAGE_SIDE = 16_384  # pixels; 8K video has 7,680


class Pixels(abc.ABC):
    """A picture as it was decoded. Each conversion is made on first use, and kept."""

    def __init__(self, width: int, height: int) -> None:
        self.size = width, height
        self._shrunk: dict[tuple[int, int, int], np.ndarray] = {}

    @property
    @abc.abstractmethod
    def image(self) -> np.ndarray:
        """[H, W, 3] RGB bytes."""

    def shrunk(self, plane: int, long_side: int) -> np.ndarray:
        """Plane 0 is the brightness (Y), and 1 and 2 are the colour (U and V)."""
        scale = min(long_side / max(self.size), 1)
        width, height = (max(round(side * scale), 1) for side in self.size)
        if plane:
            width, height = max(width // 2, 1), max(height // 2, 1)
        if (plane, width, height) not in self._shrunk:
            self._shrunk[plane, width, height] = self._shrink_plane(plane, width, height)
        return self._shrunk[plane, width, height]

    def _shrink_plane(self, plane: int, width: int, height: int) -> np.ndarray:
        import cv2  # only where it is used: it needs libGL, which servers lack

        if plane == 0:
            return shrink(cv2.cvtColor(self.image, cv2.COLOR_RGB2GRAY), width, height)
        _, v, u = cv2.split(cv2.cvtColor(shrink(self.image, width, height), cv2.COLOR_RGB2YCrCb))
        self._shrunk[1, width, height], self._shrunk[2, width, height] = u, v
        return u if plane == 1 else v


class RgbPixels(Pixels):
    def __init__(self, image: np.ndarray) -> None:
        super().__init__(image.shape[1], image.shape[0])
        self._image = image

    @property
    def image(self) -> np.ndarray:
        return self._image


class Picture:
    """One frame of a source. Its colours are converted only if `image` is read."""

    def __init__(self, number: int, time: float, image: np.ndarray | Pixels) -> None:
        self.number = number  # from 1
        self.time = time  # seconds since the first picture
        self._pixels = image if isinstance(image, Pixels) else RgbPixels(image)

    @property
    def size(self) -> tuple[int, int]:
        """Width and height."""
        return self._pixels.size

    @property
    def image(self) -> np.ndarray:
        """[H, W, 3] RGB bytes."""
        return self._pixels.image

    def grey(self, long_side: int) -> np.ndarray:
        """[h, w] brightness as bytes, averaged down to at most `long_side` pixels a side."""
        return self._pixels.shrunk(0, long_side)

    def planes(self, long_side: int) -> list[np.ndarray]:
        """`grey(long_side)`, and the colour planes U and V at half that size."""
        return [self._pixels.shrunk(plane, long_side) for plane in range(3)]

    def at(self, number: int, time: float) -> "Picture":
        """The same pixels, as another frame."""
        return Picture(number, time, self._pixels)


def shrink(plane: np.ndarray, width: int, height: int) -> np.ndarray:
    """Averages a picture down. Halving repeatedly is four times as fast as one INTER_AREA."""
    import cv2

    while plane.shape[1] >= 2 * width and plane.shape[0] >= 2 * height:
        plane = cv2.resize(plane, (plane.shape[1] // 2, plane.shape[0] // 2))
    return cv2.resize(plane, (width, height))


Pictures = Generator[Picture, None, None]


@dataclasses.dataclass(frozen=True)
class PictureReader:
    """`read()` raises `InputError` where the source breaks off, after the pictures before it.

    Each further `read()` starts again: a recording from its beginning, a camera from now.
    """

    name: str  # fit for messages and file names: it holds no part of a URL but the host
    fps: float
    length: int | None  # frames expected, if known
    read: Callable[[], Pictures]
    files: tuple[Path, ...] = ()  # what no output may replace
    live: bool = False  # frames keep coming whether or not they are read
    repeatable: bool = True  # another reading gives the same pictures
    states_rate: bool = True  # or else `fps` is a guess

    def between(self, first: int, last: int) -> "PictureReader":
        """Frames `first` to `last`, numbered from 1."""

        def read() -> Pictures:
            for picture in self.read():
                if picture.number >= first:
                    yield picture.at(picture.number - first + 1, picture.time)
                if picture.number == last:
                    return
            raise InputError(f"{(*self.files, self.name)[0]}: ends before frame {last}")

        return dataclasses.replace(self, length=last - first + 1, read=read)

    def at_rate(self, fps: float) -> "PictureReader":
        """The same pictures, evenly spaced in time."""

        def read() -> Pictures:
            for picture in self.read():
                yield picture.at(picture.number, (picture.number - 1) / fps)

        return dataclasses.replace(self, fps=fps, read=read, states_rate=True)


def check_image_size(width: int, height: int, where: object) -> None:
    if max(width, height) > MAX_IMAGE_SIDE:
        raise InputError(
            f"{where}: is {width:,} x {height:,} pixels and the limit is {MAX_IMAGE_SIDE:,} a side"
        )
