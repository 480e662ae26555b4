"""Samples to padded batches: augmented for training, and only fitted for validation."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import jax
import numpy as np
from PIL import Image, ImageDraw

from cuetrack_jax.io.files import replacing
from cuetrack_jax.models.rgtrack.network import PAD_VALUE
from cuetrack_jax.training.rgtrack.losses import Targets
from cuetrack_jax.training.rgtrack.recipe import AugmentationSettings
from cuetrack_jax.training.rgtrack.samples import Sample, read_image

Size = tuple[int, int]  # width, height
MIN_BOX_SIDE = 2  # pixels


class Batch(NamedTuple):
    """NumPy arrays, or JAX's inside jit. Without the leading axis, one image of a batch."""

    images: Any  # [B, H, W, 3] RGB bytes
    targets: Targets


def stack(items: Sequence[Batch]) -> Batch:
    return jax.tree.map(lambda *arrays: np.stack(arrays), *items)


def fitted(sample: Sample, size: Size, capacity: int) -> Batch:
    """The whole image, centred, as the detector sees it."""
    image = read_image(sample.image, *size)
    extent = _fitting_extent(image, size).round()
    canvas = _place(image, size, extent, (size - extent) // 2)
    return Batch(canvas, _targets(sample, size, extent, (size - extent) // 2, capacity))


def augmented(
    sample: Sample,
    size: Size,
    capacity: int,
    settings: AugmentationSettings,
    rng: np.random.Generator,
) -> Batch:
    zoom = np.exp(rng.uniform(*np.log(settings.zoom)))
    stretch = (1 + settings.stretch) ** (rng.uniform(-0.5, 0.5) * np.array([1, -1]))
    image = read_image(sample.image, zoom * size[0], zoom * size[1])
    extent = (_fitting_extent(image, size) * zoom * stretch).round().clip(1)
    corner = (rng.random(2) * (size - extent)).round()  # negative where the image is cropped
    canvas = _jitter_colours(_place(image, size, extent, corner), settings, rng)
    targets = _targets(sample, size, extent, corner, capacity)
    if rng.random() < settings.flip:
        canvas = cv2.flip(canvas, 1)
        targets = targets._replace(boxes=targets.boxes * np.array([-1, 1, 1, 1], np.float32))
        targets.boxes[:, 0] += size[0]
    return Batch(canvas, targets)


def _fitting_extent(image: np.ndarray, size: Size) -> np.ndarray:
    own = np.array(image.shape[1::-1])
    return (own * (size / own).min()).clip(1)


def _place(image: np.ndarray, size: Size, extent: np.ndarray, corner: np.ndarray) -> np.ndarray:
    """The image resized to `extent`, with its top left at `corner` of a grey canvas."""
    resized = cv2.resize(image, extent.astype(int).tolist())
    canvas = np.full((size[1], size[0], 3), PAD_VALUE, np.uint8)
    left, top = corner.clip(0).astype(int)
    skip_x, skip_y = (-corner).clip(0).astype(int)
    shown = resized[skip_y : skip_y + size[1] - top, skip_x : skip_x + size[0] - left]
    canvas[top : top + shown.shape[0], left : left + shown.shape[1]] = shown
    return canvas


def _targets(
    sample: Sample, size: Size, extent: np.ndarray, corner: np.ndarray, capacity: int
) -> Targets:
    """Keeps the boxes whose centre is on the canvas, unclipped: MOT scores whole bodies."""
    low, high = (corner + sample.boxes[:, at : at + 2] * extent for at in (0, 2))
    centres, sides = (low + high) / 2, high - low
    kept = ((centres > 0) & (centres < size) & (sides >= MIN_BOX_SIDE)).all(axis=1)

    def padded(values: np.ndarray, dtype: type, fill: int) -> Any:
        result: np.ndarray = np.full((capacity, *values.shape[1:]), fill, dtype)
        result[: kept.sum()] = values[kept]
        return result

    return Targets(
        padded(np.concatenate([centres, sides], axis=1), np.float32, 1),
        padded(sample.classes, np.int32, 0),
        padded(sample.identities, np.int32, -1),
        padded(kept, bool, 0),
    )


def _jitter_colours(
    image: np.ndarray, settings: AugmentationSettings, rng: np.random.Generator
) -> np.ndarray:
    turn, saturation, brightness = rng.uniform(-1, 1, 3)
    level = np.arange(256)
    table = np.stack(
        [
            (level + round(180 * settings.hue * turn)) % 180,  # OpenCV's hue runs to 180
            level * (1 + settings.saturation * saturation),
            level * (1 + settings.brightness * brightness),
        ],
        axis=-1,
    )
    hsv = cv2.LUT(cv2.cvtColor(image, cv2.COLOR_RGB2HSV), table.clip(0, 255).astype(np.uint8)[None])
    return cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB)


def draw_batch(path: Path, batch: Batch, columns: int = 4) -> None:
    """Green boxes carry their identity; red ones have none."""
    count, height, width, _ = batch.images.shape
    sheet = Image.new("RGB", (min(count, columns) * width, -(-count // columns) * height))
    for place, (image, boxes, _, identities, valid) in enumerate(
        zip(batch.images, *batch.targets, strict=True)
    ):
        tile = Image.fromarray(image)
        draw = ImageDraw.Draw(tile)
        for (x, y, w, h), identity in zip(boxes[valid], identities[valid], strict=True):
            colour = "lime" if identity >= 0 else "red"
            draw.rectangle((x - w / 2, y - h / 2, x + w / 2, y + h / 2), outline=colour)
            if identity >= 0:
                draw.text((x - w / 2 + 2, max(y - h / 2, 0)), str(identity), colour)
        sheet.paste(tile, (place % columns * width, place // columns * height))
    with replacing(path) as scratch:
        sheet.save(scratch, compress_level=1)
