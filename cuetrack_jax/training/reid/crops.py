"""Pictures of one person each, from Market-1501 folders and from MOT ground truth."""

import dataclasses
import io
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from natsort import natsorted
from PIL import Image

from cuetrack_jax.errors import InputError
from cuetrack_jax.io.images import read_image
from cuetrack_jax.io.sequences import SequenceFolder
from cuetrack_jax.models.reid.network import ReIDLayout
from cuetrack_jax.table import Table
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


def track_folders(folder: Path) -> list[Path]:
    """Those that are named by a number and hold pictures, as `cuetrack convert` writes crops."""
    return [path for path in folder.glob("[0-9]*") if path.name.isdecimal() and market_images(path)]


def read_track_folders(folder: Path) -> list[Crop]:
    """A folder for each identity. Its first and last third stand for two cameras."""
    files = [
        (path, identity)
        for identity, track in enumerate(natsorted(track_folders(folder)))
        for path in natsorted(market_images(track))
    ]
    ids, places = [identity for _, identity in files], np.arange(len(files))
    cameras = _thirds_as_cameras(Table(np.zeros((len(files), 4)), frames=places, ids=ids))
    crops = []
    for (path, identity), camera in zip(files, cameras.tolist(), strict=True):
        if min(read_image(path).shape[:2]) >= MIN_SIDE:
            crops.append(Crop(path.read_bytes(), identity, camera))
    return crops


def cut_sequence(
    sequence: SequenceFolder, settings: DataSettings, layout: ReIDLayout
) -> list[Crop]:
    """One camera films it all, so the first and last third of a track stand for two cameras."""
    sequence = sequence.whole() if sequence.own_classes else sequence
    rows = _visible_people(sequence, settings)
    cameras = _thirds_as_cameras(rows)
    paths, frames = sequence.image_paths(), np.unique(rows.frames)

    def cut_frame(frame: int) -> list[Crop]:
        here = rows.frames == frame
        return list(_cut(read_image(paths[frame - 1]), rows[here], cameras[here], layout))

    with ThreadPoolExecutor() as pool:
        by_frame = pool.map(cut_frame, frames)
        return [crop for crops in by_frame for crop in crops]


def _visible_people(sequence: SequenceFolder, settings: DataSettings) -> Table:
    rows = sequence.ground_truth()
    step = max(1, round(sequence.fps / settings.frames_per_second))
    wanted = ((rows.frames - 1) % step == 0) & rows.scored
    if (rows.classes >= 0).any():  # MOT15 has neither classes nor visibility
        hidden = rows.visibility < settings.min_visibility
        takes_all = sequence.own_classes and settings.mot_classes == DataSettings().mot_classes
        wanted &= ~hidden & (bool(takes_all) | np.isin(rows.classes, settings.mot_classes))
    return rows[wanted]


def _thirds_as_cameras(rows: Table) -> np.ndarray:
    cameras = np.full(len(rows), NO_CAMERA)
    for identity in np.unique(rows.ids):
        track = np.flatnonzero(rows.ids == identity)
        first, _, last = np.array_split(track[np.argsort(rows.frames[track])], 3)
        cameras[first], cameras[last] = 0, 1
    return cameras


def _cut(
    image: np.ndarray, people: Table, cameras: np.ndarray, layout: ReIDLayout
) -> Iterator[Crop]:
    boxes = people.boxes.clip(0, np.tile(image.shape[1::-1], 2)).astype(int)
    for (left, top, right, bottom), identity, camera in zip(
        boxes, people.ids, cameras, strict=True
    ):
        if min(right - left, bottom - top) >= MIN_SIDE:
            size = (min(right - left, layout.input_width), min(bottom - top, layout.input_height))
            file = io.BytesIO()
            Image.fromarray(image[top:bottom, left:right]).resize(size).save(
                file, "JPEG", quality=95
            )
            yield Crop(file.getvalue(), int(identity), int(camera))
