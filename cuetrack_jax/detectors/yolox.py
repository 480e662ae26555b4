"""YOLOX as a `Detector`."""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from cuetrack_jax.detectors.batching import ACCELERATOR_BATCH_SIZES, CPU_BATCH_SIZES, run_in_batches
from cuetrack_jax.detectors.canvas import Canvas, Size, float_planes
from cuetrack_jax.detectors.protocol import Detector, FrameDetections, class_indices
from cuetrack_jax.detectors.selection import DENSE_OVERLAP, pairwise_iou, select_boxes, sigmoid
from cuetrack_jax.models.coco import guessed_names
from cuetrack_jax.models.imagenet import PIXEL_MEAN, PIXEL_STD
from cuetrack_jax.models.yolox.runners import STRIDES, YoloxRunner, open_yolox

_NORMALISED_STEM_GAIN = 0.75
_WIDE_STEM = 48  # channels of YOLOX-m's first convolution
# A box's side is the square root of its area, in pixels of the network's input.
_CLOSE_UP_SIDE = 256
_HINT_SIDE, _HINT_SCORE, _SURE_SCORE = 200, 0.05, 0.8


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
    def suiting(cls, network: YoloxRunner, file_name: str) -> "YoloxProfile":
        normalised = _takes_normalised_pixels(network.stem_kernel)
        if normalised and network.classes == 1:  # ByteTrack's
            size = (800, 1440) if len(network.stem_kernel) >= _WIDE_STEM else (608, 1088)
            size = (896, 1600) if "mot20" in file_name.lower() else size
            return cls(("person",), size, normalised, max_overlap=0.7)
        return cls.usual(network.classes, normalised)

    @classmethod
    def usual(cls, classes: int, normalised: bool = False) -> "YoloxProfile":
        # Objects in video are smaller than in photographs, hence more than the makers' 416 or 640.
        names = guessed_names(classes)
        return cls(names, (832, 832), normalised, DENSE_OVERLAP, voting=True, close_ups=True)


def _takes_normalised_pixels(stem_kernel: np.ndarray) -> bool:
    """No file records its preprocessing, but the first batch norm has measured it.

    Folded in, it leaves filters of length near 0.1 for pixels in 0..255, and 57 times that for
    normalised ones.
    """
    length = np.linalg.norm(stem_kernel.astype(np.float32)) / np.sqrt(len(stem_kernel))
    return bool(length > _NORMALISED_STEM_GAIN)


class YoloxDetector(Detector):
    """Finds the `classes` named, or all of them."""

    def __init__(
        self, network: YoloxRunner, profile: YoloxProfile, classes: Sequence[str] = ()
    ) -> None:
        self._network, self.profile, self.class_names = network, profile, profile.class_names
        self.input_size: Size = profile.input_size
        self.device, self.is_reentrant = network.device, network.is_reentrant
        self._wanted = np.isin(np.arange(network.classes), class_indices(classes, self.class_names))

    def __call__(self, frames: Sequence[np.ndarray]) -> list[FrameDetections]:
        profile = self.profile
        canvases = [Canvas.cornered(frame.shape[:2], self.input_size) for frame in frames]
        images = [canvas.paint(frame) for canvas, frame in zip(canvases, frames, strict=True)]
        candidates = self._candidates(images)
        if profile.close_ups:
            candidates = self._with_close_ups(images, candidates)
        results = []
        for own, canvas, frame in zip(candidates, canvases, frames, strict=True):
            wanted = own.select(self._wanted[own.classes])
            found = select_boxes(wanted, max_overlap=profile.max_overlap, voting=profile.voting)
            results.append(found._replace(boxes=canvas.to_frame(found.boxes, frame.shape[:2])))
        return results

    def _candidates(self, images: Sequence[np.ndarray]) -> list[FrameDetections]:
        def run(batch: list[int]) -> Iterator[FrameDetections]:
            planes = [self._planes(images[index]) for index in batch]
            maps = self._network.run(planes[0][None] if len(batch) == 1 else np.stack(planes))
            return map(decode, zip(*maps, strict=True))

        sizes = CPU_BATCH_SIZES if self._network.on_cpu else ACCELERATOR_BATCH_SIZES
        return run_in_batches([image.shape for image in images], run, sizes)

    def _planes(self, image: np.ndarray) -> np.ndarray:
        if self.profile.normalised:
            return float_planes(image, PIXEL_MEAN, PIXEL_STD)
        return float_planes(cv2.cvtColor(image, cv2.COLOR_RGB2BGR))

    def _with_close_ups(
        self, images: Sequence[np.ndarray], candidates: Sequence[FrameDetections]
    ) -> list[FrameDetections]:
        """Adds the large candidates of a second pass at half the size.

        The network is unsure of anything larger than it met in training, such as a person who fills
        a web camera's picture. Small boxes are left to the full size, which places them better.
        """
        again = [index for index, own in enumerate(candidates) if self._hints_at_close_up(own)]
        halves = []
        for index in again:
            height, width = images[index].shape[:2]
            half = Canvas.cornered((height, width), (height // 2, width // 2))
            halves.append(half.paint(images[index]))
        results = list(candidates)
        for index, found in zip(again, self._candidates(halves), strict=True):
            found = found._replace(boxes=2 * found.boxes)
            large = found.select(_sides(found.boxes) > _CLOSE_UP_SIDE)
            results[index] = FrameDetections.concatenate([results[index], large])
        return results

    def _hints_at_close_up(self, candidates: FrameDetections) -> bool:
        """Whether a fairly large candidate belongs to no object that the network is sure of."""
        boxes, scores, classes = candidates[:3]
        hints = (_sides(boxes) > _HINT_SIDE) & (scores > _HINT_SCORE) & self._wanted[classes]
        overlaps = pairwise_iou(boxes[hints], boxes[scores > _SURE_SCORE])
        return bool((overlaps.max(axis=1, initial=0) < DENSE_OVERLAP).any())


def decode(maps: Sequence[np.ndarray]) -> FrameDetections:
    """One image's nine maps [channels, h, w] to its candidates, in the network's pixels."""
    levels = []
    for level, stride in enumerate(STRIDES):
        box, objectness, classes = maps[3 * level : 3 * level + 3]
        rows, columns = np.nonzero(sigmoid(objectness[0]) >= _HINT_SCORE)
        box, objectness, classes = (
            one[:, rows, columns].T.astype(np.float32) for one in (box, objectness, classes)
        )
        centres = (box[:, :2] + np.stack([columns, rows], axis=1, dtype=np.float32)) * stride
        halves = np.exp(box[:, 2:]) * stride / 2
        boxes = np.hstack([centres - halves, centres + halves])
        scores = sigmoid(objectness[:, 0]) * sigmoid(classes.max(axis=1))
        levels.append(FrameDetections(boxes, scores, classes.argmax(axis=1)))
    return FrameDetections.concatenate(levels)


def _sides(boxes: np.ndarray) -> np.ndarray:
    return np.sqrt((boxes[:, 2:] - boxes[:, :2]).prod(axis=1))


def load_yolox_detector(
    path: Path,
    *,
    classes: Sequence[str] = (),
    input_size: Size | None = None,
    is_release: bool = False,
) -> YoloxDetector:
    """`is_release` tells that the file is one of the makers' own, which all take raw BGR."""
    network = open_yolox(path)
    if is_release:
        profile = YoloxProfile.usual(network.classes)
    else:
        profile = YoloxProfile.suiting(network, path.name)
    if input_size:
        profile = dataclasses.replace(profile, input_size=input_size, close_ups=False)
    return YoloxDetector(network, profile, classes)
