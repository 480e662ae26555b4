"""The report's video, its still of the empty scene, and its heat map."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from PIL import Image
from scipy.ndimage import gaussian_filter

from cuetrack_jax.io.pictures import Picture, PictureReader, Pictures
from cuetrack_jax.io.video_writer import Preview, writing_video
from cuetrack_jax.pipeline.blur import blur
from cuetrack_jax.table import Table

_PREVIEW = Preview(longest_side=1280, key_interval=30)
_STILL_SAMPLES = 15
_HEAT_CELLS = 320  # along the longer side
_HEAT_BLUR = 2.5  # cells


def blurred(
    pictures: PictureReader, hidden: Table, first: int, size: tuple[int, int]
) -> PictureReader:
    """Without the `hidden` boxes, which lie in a picture of `size` and count from frame `first`."""
    hidden = hidden.in_frame_order()

    def read() -> Pictures:
        for frame, picture in enumerate(pictures.read(), start=first):
            boxes = hidden.boxes[slice(*hidden.frames.searchsorted([frame, frame + 1]))]
            scale = np.tile(np.divide(picture.size, size), 2)
            yield Picture(picture.number, picture.time, blur(picture.image, boxes * scale))

    return dataclasses.replace(pictures, read=read)


def write_video(
    folder: Path, pictures: PictureReader, fps: float, advance: Callable[[int], None]
) -> np.ndarray:
    """Returns each frame's own time. In the copy they are evenly spaced, to be easy to seek."""
    samples: list[Image.Image] = []
    times, spacing = [], 1
    with writing_video(folder / "video.mp4", fps, preview=_PREVIEW) as write:
        for count, picture in enumerate(pictures.read(), start=1):
            write(picture.image, (count - 1) / fps)
            times.append(picture.time)
            if count % spacing == 0:
                samples.append(Image.fromarray(picture.image))
                samples[-1].thumbnail((_PREVIEW.longest_side // 2,) * 2)
            if len(samples) == 2 * _STILL_SAMPLES:
                samples, spacing = samples[1::2], 2 * spacing
            advance(1)
    stack = [np.asarray(sample.resize(samples[0].size)) for sample in samples]
    Image.fromarray(np.median(stack, axis=0).astype(np.uint8)).save(folder / "still.jpg")
    return np.array(times)


def write_heat_map(folder: Path, points: np.ndarray, size: tuple[int, int]) -> None:
    cells = [max(round(_HEAT_CELLS * side / max(size)), 1) for side in size]
    x, y = points.clip(0, size).T
    heat = np.histogram2d(x, y, cells, [(0, side) for side in size])[0].T
    # The root keeps a path visible beside a place where somebody stood for long.
    heat = np.sqrt(gaussian_filter(heat, _HEAT_BLUR))
    heat /= heat.max() or 1
    colours = colormaps["inferno"](0.2 + 0.8 * heat, alpha=(3 * heat).clip(0, 0.9), bytes=True)
    Image.fromarray(colours).save(folder / "heat.png")
