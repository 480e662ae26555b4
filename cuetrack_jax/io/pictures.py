"""The pictures of a video, camera or folder of images, whatever is behind them."""

import dataclasses
from collections.abc import Callable, Generator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cuetrack_jax.errors import InputError

MAX_IMAGE_SIDE = 16_384  # pixels; 8K video has 7,680


class Picture(NamedTuple):
    number: int  # from 1
    time: float  # seconds since the first picture
    image: np.ndarray  # [H, W, 3] RGB bytes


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

    def between(self, first: int, last: int) -> "PictureReader":
        """Frames `first` to `last`, numbered from 1."""

        def read() -> Pictures:
            for picture in self.read():
                if picture.number >= first:
                    yield picture._replace(number=picture.number - first + 1)
                if picture.number == last:
                    return
            raise InputError(f"{(*self.files, self.name)[0]}: ends before frame {last}")

        return dataclasses.replace(self, length=last - first + 1, read=read)

    def at_rate(self, fps: float) -> "PictureReader":
        """The same pictures, evenly spaced in time."""

        def read() -> Pictures:
            for picture in self.read():
                yield picture._replace(time=(picture.number - 1) / fps)

        return dataclasses.replace(self, fps=fps, read=read)


def check_image_size(width: int, height: int, where: object) -> None:
    if max(width, height) > MAX_IMAGE_SIDE:
        raise InputError(
            f"{where}: is {width:,} x {height:,} pixels and the limit is {MAX_IMAGE_SIDE:,} a side"
        )
