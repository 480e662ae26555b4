"""Fitting a recipe, which is written for people, to data that name their own classes."""

from collections.abc import Callable, Sequence

import numpy as np
from PIL import Image

from cuetrack_jax.errors import InputError
from cuetrack_jax.models.rgtrack.network import ANCHORS_PER_LEVEL, STRIDES, RGTrackLayout
from cuetrack_jax.training.rgtrack.data import Dataset
from cuetrack_jax.training.rgtrack.losses import MAX_ANCHOR_RATIO
from cuetrack_jax.training.rgtrack.recipe import RGTrackRecipe
from cuetrack_jax.training.rgtrack.samples import Sample

# Zooming moves a box by up to about this factor, and it should still have an anchor then.
_ZOOM_ROOM = 1.5
_MOST_UNFIT = 0.02  # of the boxes


def suited(recipe: RGTrackRecipe, dataset: Dataset, report: Callable[[str], None]) -> RGTrackRecipe:
    """With the data's classes, and with new anchors if a person's are too tall for its boxes."""
    names, layout = dataset.class_names, recipe.network
    if not names:
        return recipe
    if layout.classes not in (names, RGTrackLayout().classes):
        raise InputError(
            f"the data have the classes {list(names)} and network.classes has "
            f"{list(layout.classes)}; leave it out, or choose by number with data.mot_classes"
        )
    report(f"Exported sequences are taken whole, with their classes: {list(names)}.")
    changes: dict[str, object] = {"network.classes": names}
    sizes = _box_sizes(dataset.training, layout)
    if layout.anchors is None and unfit_share(sizes, layout.anchor_sizes()) > _MOST_UNFIT:
        changes["network.anchors"] = anchors = fit_anchors(sizes).tolist()
        report(f"Anchors fitted to the boxes: {anchors}")
    return recipe.replace(changes, source="the data")


def unfit_share(sizes: np.ndarray, anchors: np.ndarray) -> float:
    """The share of [N, 2] boxes that no anchor is sure to learn."""
    distances = np.abs(np.log(sizes[:, None] / anchors.reshape(1, -1, 2))).max(axis=2)
    return float((distances.min(axis=1) > np.log(MAX_ANCHOR_RATIO / _ZOOM_ROOM)).mean())


def fit_anchors(sizes: np.ndarray) -> np.ndarray:
    """[9, 2]: each level takes a third of the boxes by area, and each anchor a third by aspect."""
    count = len(STRIDES) * ANCHORS_PER_LEVEL
    sizes = np.resize(sizes, (max(len(sizes), count), 2))
    anchors = []
    for level in np.array_split(sizes[np.argsort(sizes.prod(axis=1))], len(STRIDES)):
        parts = np.array_split(level[np.argsort(level[:, 0] / level[:, 1])], ANCHORS_PER_LEVEL)
        anchors += [np.median(part, axis=0) for part in parts]
    return np.round(anchors, 1)


def _box_sizes(samples: Sequence[Sample], layout: RGTrackLayout) -> np.ndarray:
    """[N, 2] in the network's pixels. The images of one folder are taken to have one size."""
    extents = {}
    for folder, path in {sample.image.parent: sample.image for sample in samples}.items():
        with Image.open(path) as image:
            size = np.array(image.size)
        extents[folder] = size * ((layout.input_width, layout.input_height) / size).min()
    sizes = [(one.boxes[:, 2:] - one.boxes[:, :2]) * extents[one.image.parent] for one in samples]
    return np.concatenate(sizes).clip(1)
