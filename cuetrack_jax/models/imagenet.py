"""ImageNet's pixel statistics, by which many networks scale their input."""

from typing import TypeVar

import jax
import numpy as np

PIXEL_MEAN = 255 * np.array([0.485, 0.456, 0.406], np.float32)
PIXEL_STD = 255 * np.array([0.229, 0.224, 0.225], np.float32)

Images = TypeVar("Images", jax.Array, np.ndarray)


def standardise(images: Images) -> Images:
    """[B, H, W, 3] RGB in 0..255, to about zero mean and unit variance."""
    return (images - PIXEL_MEAN[None, None, None]) / PIXEL_STD[None, None, None]
