"""Pictures of one person each, from Market-1501 folders and from MOT ground truth."""

import dataclasses
import io
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

from cuetrack_jax import rows as mot
from cuetrack_jax.errors import InputError
from cuetrack_jax.io.images import read_image
from cuetrack_jax.io.sequences import Sequence
from cuetrack_jax.models.reid.network import ReIDLayout
from cuetrack_jax.training.reid.recipe import DataSettings

MARKET_NAME = re.compile(r"(?P<identity>-1|\d+)_c(?P<camera>\d+)")
JUNK = -1  # Market-1501's identity for crops that count neither as right nor as wrong
NO_CAMERA = -1  # such a crop is never validated on
MIN_SIDE = 4  # pixels


@dataclasses.dataclass(frozen=True)
class Crop:
    encoded: bytes  # an image file's bytes: a tenth of the memory of its pixels
    identity: int
    camera: int

    def pixels(self, layout: ReIDLayout) -> np.ndarray:
        """RGB bytes, stretched to the network's input."""
        size = (layout.input_width, layout.input_height)
        with Image.open(io.BytesIO(self.encoded)) as image:
            return np.asarray(image.convert("RGB").resize(size, Image.Resampling.BICUBIC))


def market_images(folder: Path) -> list[Path]:
    paths = folder.glob("[!.]*")
    return sorted(path for path in paths if path.suffix.lower() in (".jpg", ".jpeg", ".png"))


def read_market_folder(folder: Path) -> list[Crop]:
    crops = []
    for path in market_images(folder):
        if not (name := MARKET_NAME.match(path.name)):
            raise InputError(f"{path}: is not named IDENTITY_cCAMERA..., like 0002_c1s1_000451.jpg")
        if int(name["identity"]) != JUNK:
            read_image(path)  # a damaged file must show now, not hours into the run
            crops.append(Crop(path.read_bytes(), int(name["identity"]), int(name["camera"])))
    if not crops:
        raise InputError(f"{folder}: holds no crops")
    return crops


def cut_sequence(sequence: Sequence, settings: DataSettings, layout: ReIDLayout) -> list[Crop]:
    """One camera films it all, so the first and last third of a track stand for two cameras."""
    rows = _visible_people(sequence, settings)
    rows = np.column_stack([rows, _thirds_as_cameras(rows)])
    paths, frames = sequence.image_paths(), np.unique(rows[:, mot.FRAME]).astype(int)

    def cut_frame(frame: int, people: np.ndarray) -> list[Crop]:
        return list(_cut(read_image(paths[frame - 1]), people, layout))

    with ThreadPoolExecutor() as pool:
        by_frame = pool.map(cut_frame, frames, mot.by_frame(rows, frames))
        return [crop for crops in by_frame for crop in crops]


def _visible_people(sequence: Sequence, settings: DataSettings) -> np.ndarray:
    rows = sequence.ground_truth()
    step = max(1, round(sequence.fps / settings.frames_per_second))
    wanted = ((rows[:, mot.FRAME] - 1) % step == 0) & (rows[:, mot.SCORE] != 0)  # 0: ignore it
    labels = mot.classes(rows)
    if (labels >= 0).any():  # MOT15 has neither classes nor visibility
        hidden = (rows[:, mot.VISIBILITY] >= 0) & (
            rows[:, mot.VISIBILITY] < settings.min_visibility
        )
        wanted &= np.isin(labels, settings.mot_classes) & ~hidden
    return rows[wanted & (rows[:, mot.ID] >= 0)]


def _thirds_as_cameras(rows: np.ndarray) -> np.ndarray:
    cameras = np.full(len(rows), NO_CAMERA)
    for identity in np.unique(rows[:, mot.ID]):
        track = np.flatnonzero(rows[:, mot.ID] == identity)
        first, _, last = np.array_split(track[np.argsort(rows[track, mot.FRAME])], 3)
        cameras[first], cameras[last] = 0, 1
    return cameras


def _cut(image: np.ndarray, people: np.ndarray, layout: ReIDLayout) -> Iterator[Crop]:
    boxes = mot.corners(people).clip(0, np.tile(image.shape[1::-1], 2)).astype(int)
    for (left, top, right, bottom), row in zip(boxes, people, strict=True):
        if min(right - left, bottom - top) >= MIN_SIDE:
            size = (min(right - left, layout.input_width), min(bottom - top, layout.input_height))
            file = io.BytesIO()
            Image.fromarray(image[top:bottom, left:right]).resize(size).save(
                file, "JPEG", quality=95
            )
            yield Crop(file.getvalue(), int(row[mot.ID]), int(row[-1]))
