"""A labelled image, and how its pixels are read."""

import dataclasses
import math
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from cuetrack_jax.errors import InputError


@dataclasses.dataclass(frozen=True)
class Sample:
    image: Path
    boxes: np.ndarray  # [N, 4] x1, y1, x2, y2 as shares of the image; they may reach outside it
    classes: np.ndarray  # [N] from 0
    identities: np.ndarray  # [N]; -1 for none


@dataclasses.dataclass(frozen=True)
class SampleGroup:
    """Images that share one numbering of identities: a sequence, or a JDE list."""

    path: Path
    samples: list[Sample]


def read_image(path: Path, width: float, height: float) -> np.ndarray:
    """RGB bytes, which a JPEG yields faster at reduced size while that still fills the bounds."""
    try:
        with Image.open(path) as image:
            scale = min(width / image.width, height / image.height)
            image.draft("RGB", (math.ceil(scale * image.width), math.ceil(scale * image.height)))
            ImageOps.exif_transpose(image, in_place=True)
            return np.asarray(image.convert("RGB"))
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(f"{path}: cannot be read as an image ({error})") from error
