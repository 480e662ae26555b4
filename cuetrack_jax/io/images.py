"""Frames from image files."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from cuetrack_jax.errors import InputError
from cuetrack_jax.io.pictures import Picture, PictureReader, Pictures, check_image_size


def open_images(name: str, paths: Sequence[Path], fps: float) -> PictureReader:
    def read() -> Pictures:
        for index, path in enumerate(paths):
            yield Picture(index + 1, index / fps, read_image(path))

    return PictureReader(name, fps, len(paths), read, tuple(paths))


def read_image(path: Path) -> np.ndarray:
    """Upright RGB bytes. Pillow refuses a truncated file, which OpenCV would fill with grey."""
    try:
        with Image.open(path) as image:
            check_image_size(*image.size, where=path)
            ImageOps.exif_transpose(image, in_place=True)
            if image.mode.startswith("I;16"):  # convert() would clip these, not scale them
                return np.dstack([(np.asarray(image) >> 8).astype(np.uint8)] * 3)
            return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{path}: not a readable image ({error})") from error
