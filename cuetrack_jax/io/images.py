"""Frames from image files."""

import contextlib
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, ImageSequence

from cuetrack_jax.errors import InputError
from cuetrack_jax.io.levels import Levels, ValueRange
from cuetrack_jax.io.pictures import Picture, PictureReader, Pictures, check_image_size

TIFF_SUFFIXES = (".tif", ".tiff")
_SAMPLES = 16  # pictures from which a recording's scale is taken
_SUBFILE_TYPE, _IS_THUMBNAIL = 254, 1  # a tag of TIFF's, and one of its flags

Page = tuple[Path, int]


def open_images(name: str, paths: Sequence[Path], fps: float) -> PictureReader:
    """A frame for each file, and for each page of a TIFF."""
    pages = {path: _pages_of(path) for path in paths}
    listed = [(path, page) for path in paths for page in pages[path]]

    @functools.cache
    def levels() -> Levels:
        spread = np.unique(np.linspace(0, len(listed) - 1, _SAMPLES).astype(int))
        used = _range_of(_deep_values([listed[index] for index in spread]))
        used.tell(paths[0] if len(paths) == 1 else paths[0].parent)
        return used.levels

    def read() -> Pictures:
        values = (one for path in paths for one in _read_pages(path, pages[path]))
        for index, own in enumerate(values):
            image = own if own.dtype == np.uint8 else levels().to_bytes(own)
            yield Picture(index + 1, index / fps, image)

    return PictureReader(name, fps, len(listed), read, tuple(paths))


def read_image(path: Path) -> np.ndarray:
    """Upright RGB bytes."""
    (values,) = _read_pages(path, [0])
    return values if values.dtype == np.uint8 else _range_of([values]).levels.to_bytes(values)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    """Pillow refuses a truncated file, which OpenCV would fill with grey."""
    try:
        with Image.open(path) as image:
            yield image
    except InputError:
        raise
    except (OSError, SyntaxError, TypeError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"{path}: not a readable image ({error})") from error


def _pages_of(path: Path) -> list[int]:
    if path.suffix.lower() not in TIFF_SUFFIXES:
        return [0]
    with _opened(path) as image:
        kinds = [page.getexif().get(_SUBFILE_TYPE, 0) for page in ImageSequence.Iterator(image)]
    return [page for page, kind in enumerate(kinds) if not kind & _IS_THUMBNAIL] or [0]


def _read_pages(path: Path, pages: Sequence[int]) -> Iterator[np.ndarray]:
    """Each upright, as RGB bytes, or with more than 8 bits as stored: [H, W] or [H, W, 3]."""
    with _opened(path) as image:
        for page in pages:
            image.seek(page)
            check_image_size(*image.size, where=path)
            is_deep_colour = image.mode in ("RGB", "RGBA") and ";16" in str(image.tile[:1])  # type: ignore[attr-defined]
            ImageOps.exif_transpose(image, in_place=True)
            if is_deep_colour:
                yield _read_deep_colour(path, page)
            elif image.mode in ("RGB", "I", "F") or image.mode.startswith("I;16"):
                yield np.asarray(image)
            else:
                yield np.asarray(image.convert("RGB"))


def _read_deep_colour(path: Path, page: int) -> np.ndarray:
    """Pillow keeps only the top 8 bits of colour."""
    import cv2  # only where it is used: it needs libGL, which servers lack

    flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR
    is_read, images = cv2.imreadmulti(str(path), page, 1, flags=flags)
    if not is_read:
        raise InputError(f"{path}: its 16-bit colours cannot be read")
    return cv2.cvtColor(images[0], cv2.COLOR_BGR2RGB)


def _deep_values(pages: Sequence[Page]) -> Iterator[np.ndarray]:
    for path, page in pages:
        with contextlib.suppress(InputError):  # It is reported when its turn comes.
            yield from (one for one in _read_pages(path, [page]) if one.dtype != np.uint8)


def _range_of(samples: Iterable[np.ndarray]) -> ValueRange:
    samples = iter(samples)
    first = next(samples, np.zeros((1, 1), np.uint16))
    used = ValueRange(2**16 - 1 if first.dtype.itemsize == 2 else None)
    used.survey(itertools.chain([first], samples))
    return used
