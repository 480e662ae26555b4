"""Identity-balanced batches of augmented crops."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cuetrack_jax.models.imagenet import PIXEL_MEAN
from cuetrack_jax.training.reid.crops import Crop
from cuetrack_jax.training.reid.recipe import AugmentationSettings, ReIDRecipe

ERASED_AREA = (0.02, 0.33)  # shares of the crop
ERASED_ASPECT = (0.3, 3.3)


class Batch(NamedTuple):
    """NumPy arrays, or JAX's inside jit."""

    crops: Any  # [B, H, W, 3] RGB bytes
    identities: Any  # [B] from 0


def make_batch(
    people: Sequence[Sequence[Crop]], recipe: ReIDRecipe, index: int, rows: range
) -> Batch:
    """Every host draws the same people, and decodes only its own `rows`."""
    each, seed = recipe.data.crops_per_identity, recipe.loop.seed
    rng = np.random.default_rng([seed, index])
    # Drawing people by their number of crops visits every crop equally often.
    sizes = np.array([len(person) for person in people])
    wanted = recipe.loop.batch_size // each
    drawn = rng.choice(len(people), min(wanted, len(people)), False, sizes / sizes.sum())
    chosen = np.resize(drawn, wanted)  # in a small data set, some come twice
    crops = [
        people[person][place]
        for person in chosen.tolist()
        for place in np.resize(rng.permutation(sizes[person]), each)
    ]
    images = [
        augmented(
            crops[row].pixels(recipe.network),
            recipe.augmentation,
            np.random.default_rng([seed, index, row + 1]),  # a final 0 would repeat `rng`
        )
        for row in rows
    ]
    return Batch(np.stack(images), chosen.repeat(each)[rows].astype(np.int32))


def augmented(
    image: np.ndarray, settings: AugmentationSettings, rng: np.random.Generator
) -> np.ndarray:
    (height, width), margin = image.shape[:2], settings.padding
    top, left = rng.integers(2 * margin + 1, size=2)
    padded = np.pad(image, ((margin, margin), (margin, margin), (0, 0)))
    image = padded[top : top + height, left : left + width]
    if rng.random() < settings.flip:
        image = image[:, ::-1]
    if rng.random() < settings.erasing:
        _erase(image, rng)
    return image


def _erase(image: np.ndarray, rng: np.random.Generator) -> None:
    size = np.array(image.shape[:2])
    area = rng.uniform(*ERASED_AREA) * size.prod()
    aspect = np.exp(rng.uniform(*np.log(ERASED_ASPECT)))
    height, width = np.minimum(np.sqrt([area * aspect, area / aspect]).astype(int), size)
    top, left = rng.integers(size - (height, width) + 1)
    image[top : top + height, left : left + width] = PIXEL_MEAN.round()
