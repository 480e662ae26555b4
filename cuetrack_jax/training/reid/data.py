"""Crops from several sources, split into people to train on and people to validate on."""

import dataclasses
import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from cuetrack_jax.errors import InputError
from cuetrack_jax.io.splits import find_sequences
from cuetrack_jax.training.reid.crops import (
    NO_CAMERA,
    Crop,
    cut_sequence,
    market_images,
    read_market_folder,
    read_track_folders,
    track_folders,
)
from cuetrack_jax.training.reid.recipe import ReIDRecipe

TRAINING, QUERIES, GALLERY = "bounding_box_train", "query", "bounding_box_test"


class CropFolder(NamedTuple):
    """Crops that share one numbering of identities. Only Market-1501 brings its own test."""

    folder: Path
    training: list[Crop]
    queries: Sequence[Crop] = ()
    gallery: Sequence[Crop] = ()


@dataclasses.dataclass(frozen=True)
class Dataset:
    people: list[list[Crop]]  # to train on; a person's place here is their class
    queries: list[Crop]
    gallery: list[Crop]  # it may be the same list as `queries`
    digests: dict[str, str]  # one for each source; moving the data changes none

    @property
    def training_crops(self) -> int:
        return sum(map(len, self.people))

    def summary(self) -> str:
        return (
            f"Found {self.training_crops:,} crops of {len(self.people):,} people to train on in "
            f"{len(self.digests)} source(s), and {len(self.queries):,} queries of "
            f"{len({crop.identity for crop in self.queries}):,} other people for validation."
        )


def load_dataset(paths: Sequence[Path], recipe: ReIDRecipe) -> Dataset:
    """Each path is Market-1501, a folder of crops, or a MOT benchmark, folder or sequence."""
    sources = [source for path in paths for source in _read_sources(path, recipe)]
    digests = {f"data source {n}": _digest(source) for n, source in enumerate(sources, start=1)}
    _reject_repeats(sources)
    by_identity: dict[int, list[Crop]] = {}
    queries: list[Crop] = []
    gallery: list[Crop] = []
    for source in _with_distinct_identities(sources):
        for crop in source.training:
            by_identity.setdefault(crop.identity, []).append(crop)
        queries += source.queries
        gallery += source.gallery
    people = [by_identity[identity] for identity in sorted(by_identity)]
    if not queries:
        kept = len(people) - min(recipe.data.held_out_identities, len(people) // 3)
        gallery = [crop for person in people[kept:] for crop in person if crop.camera != NO_CAMERA]
        people, queries = people[:kept], gallery
    dataset = Dataset(people, queries, gallery, digests)
    _check_usable(dataset, ", ".join(map(str, paths)))
    return dataset


def _read_sources(path: Path, recipe: ReIDRecipe) -> list[CropFolder]:
    if (path / TRAINING).is_dir():
        has_test = (path / QUERIES).is_dir() and (path / GALLERY).is_dir()
        parts = (TRAINING, QUERIES, GALLERY) if has_test else (TRAINING,)
        return [CropFolder(path, *(read_market_folder(path / part) for part in parts))]
    if market_images(path):
        return [CropFolder(path, read_market_folder(path))]
    if track_folders(path):
        return [CropFolder(path, read_track_folders(path))]
    if path.is_dir() and not any(any(path.glob("*/" * depth + "gt")) for depth in range(3)):
        raise InputError(f"{path}: holds neither {TRAINING}/, crops, nor sequences with a gt/")
    return [
        CropFolder(sequence.folder, cut_sequence(sequence, recipe.data, recipe.network))
        for sequence in find_sequences(path, recipe.data.split)
    ]


def _reject_repeats(sources: Sequence[CropFolder]) -> None:
    """People given twice would have two identities, and might be validated on."""
    seen: dict[bytes, CropFolder] = {}
    for source in sources:
        for crop in source.training[:1]:
            if (earlier := seen.setdefault(crop.encoded, source)) is not source:
                raise InputError(f"{source.folder}: repeats the crops of {earlier.folder}")


def _with_distinct_identities(sources: Sequence[CropFolder]) -> Iterator[CropFolder]:
    offset = 0
    for folder, *parts in sources:
        moved = [
            [dataclasses.replace(crop, identity=crop.identity + offset) for crop in part]
            for part in parts
        ]
        yield CropFolder(folder, *moved)
        offset = max((crop.identity + 1 for part in moved for crop in part), default=offset)


def _check_usable(dataset: Dataset, where: str) -> None:
    if len(dataset.people) < 2 or not dataset.queries:
        raise InputError(f"{where}: has too few people; it takes 2 to train on and 1 to validate")
    cameras: dict[int, set[int]] = {}
    for crop in dataset.gallery:
        cameras.setdefault(crop.identity, set()).add(crop.camera)
    if not any(cameras.get(query.identity, set()) - {query.camera} for query in dataset.queries):
        raise InputError(f"{where}: nobody kept for validation is seen by two cameras")


def _digest(source: CropFolder) -> str:
    digest = hashlib.sha256()
    for crop in (*source.training, *source.queries, *source.gallery):
        digest.update(f"{crop.identity} {crop.camera}".encode() + crop.encoded)
    return f"{len(source.training)} crops, digest {digest.hexdigest()[:12]}"
