"""YOLOX as a `Detector`: letterbox, network, decoding and suppression, all compiled."""

import dataclasses
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from cuetrack_jax.detectors.batching import run_in_batches
from cuetrack_jax.detectors.coco import guessed_names
from cuetrack_jax.detectors.letterbox import Size, fitted_size, frame_scale, letterbox, padded_size
from cuetrack_jax.detectors.protocol import Detector, FrameDetections, class_indices
from cuetrack_jax.detectors.selection import DENSE_OVERLAP, select_boxes, without_padding
from cuetrack_jax.models.imagenet import standardise
from cuetrack_jax.models.inference import compile_with_weights
from cuetrack_jax.models.yolox.network import Yolox, decode
from cuetrack_jax.models.yolox.weights import load_yolox

_NORMALISED_STEM_GAIN = 0.75
_CLOSE_UP_SIDE = 256  # pixels of the network's input; a box is large from this square's area up

_letterbox = jax.jit(letterbox, static_argnames="size")


@dataclasses.dataclass(frozen=True)
class YoloxProfile:
    """How one set of weights is run."""

    class_names: tuple[str, ...]
    input_size: Size  # frames are scaled to fit within it
    normalised: bool  # ImageNet-normalised RGB, as ByteTrack has it, or else raw BGR
    max_overlap: float  # IoU with a better box, above which a box is suppressed
    voting: bool = False  # whether a box is averaged with those that it suppresses
    close_ups: bool = False  # whether a second pass at half the size looks for large objects

    @classmethod
    def suiting(cls, model: Yolox, file_name: str) -> "YoloxProfile":
        normalised = _takes_normalised_pixels(model)
        if normalised and model.classes == 1:  # ByteTrack's
            size = (800, 1440) if model.size in ("m", "l", "x") else (608, 1088)
            size = (896, 1600) if "mot20" in file_name.lower() else size
            return cls(("person",), size, normalised, max_overlap=0.7)
        names = guessed_names(model.classes)
        # Objects in video are smaller than in photographs, hence more than the makers' 416 or 640.
        return cls(names, (832, 832), normalised, DENSE_OVERLAP, voting=True, close_ups=True)


def _takes_normalised_pixels(model: Yolox) -> bool:
    """No file records its preprocessing, but the first batch norm has measured it.

    Folded in, it leaves filters of length near 0.1 for pixels in 0..255, and 57 times that for
    normalised ones.
    """
    kernel = np.asarray(model.backbone.stem.conv.kernel[...])
    return bool(np.sqrt(np.square(kernel).sum() / kernel.shape[-1]) > _NORMALISED_STEM_GAIN)


class YoloxDetector(Detector):
    """Finds the `classes` named, or all of them."""

    def __init__(self, model: Yolox, profile: YoloxProfile, classes: Sequence[str] = ()) -> None:
        self.profile, self.class_names = profile, profile.class_names
        wanted = np.isin(np.arange(model.classes), class_indices(classes, self.class_names))
        self._find = compile_with_weights(
            model, lambda net, images: detect(net, jnp.concatenate(images), profile, wanted)
        )

    def __call__(self, frames: Sequence[np.ndarray]) -> list[FrameDetections]:
        sizes = [fitted_size(frame.shape[:2], self.profile.input_size) for frame in frames]

        def run(batch: list[int]) -> np.ndarray:
            return np.asarray(self._find([_letterbox(frames[i][None], sizes[i]) for i in batch]))

        selected = run_in_batches([padded_size(size) for size in sizes], run)
        return list(map(_in_frame_pixels, selected, frames, sizes))


def detect(
    model: Yolox, images: Float[Array, "B H W 3"], profile: YoloxProfile, wanted: np.ndarray
) -> Float[Array, "B MAX_BOXES 6"]:
    """Letterboxed RGB in 0..255 to rows of x1, y1, x2, y2, score, class. Padding scores 0.

    `wanted` is a mask over the classes.
    """

    boxes, scores, classes = _candidates(model, images, profile.normalised)
    if profile.close_ups:
        parts = zip((boxes, scores, classes), _close_ups(model, images, profile), strict=True)
        boxes, scores, classes = (jnp.concatenate(pair, axis=1) for pair in parts)
    scores *= jnp.asarray(wanted)[classes]
    select = partial(select_boxes, max_overlap=profile.max_overlap, voting=profile.voting)
    return jax.vmap(select)(boxes, scores, classes)


def _candidates(model: Yolox, images: Array, normalised: bool) -> tuple[Array, Array, Array]:
    """Each anchor point's box [B, A, 4], best score [B, A] and best class [B, A]."""
    pixels = standardise(images) if normalised else images[..., ::-1]
    size = (images.shape[1], images.shape[2])
    boxes, class_scores = jax.vmap(lambda outputs: decode(outputs, size))(model(pixels))
    return boxes, class_scores.max(axis=-1), class_scores.argmax(axis=-1)


def _close_ups(model: Yolox, images: Array, profile: YoloxProfile) -> tuple[Array, Array, Array]:
    """The large candidates of a second look at half the size.

    The network is unsure of anything larger than it met in training, such as a person who fills
    a web camera's picture. Small boxes are left to the full size, which places them better.
    """
    half = letterbox(images, (images.shape[1] // 2, images.shape[2] // 2))
    boxes, scores, classes = _candidates(model, half, profile.normalised)
    boxes *= 2
    large = (boxes[..., 2:] - boxes[..., :2]).prod(axis=-1) > _CLOSE_UP_SIDE**2
    return boxes, jnp.where(large, scores, 0), classes


def _in_frame_pixels(rows: np.ndarray, frame: np.ndarray, fitted: Size) -> FrameDetections:
    found = without_padding(rows)
    return found._replace(boxes=found.boxes * frame_scale(frame.shape[:2], fitted))


def load_yolox_detector(
    path: Path, *, classes: Sequence[str] = (), input_size: Size | None = None
) -> YoloxDetector:
    model = load_yolox(path)
    profile = YoloxProfile.suiting(model, path.name)
    if input_size:
        profile = dataclasses.replace(profile, input_size=input_size, close_ups=False)
    return YoloxDetector(model, profile, classes)
