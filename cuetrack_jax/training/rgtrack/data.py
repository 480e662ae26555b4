"""Labelled images from MOT and DanceTrack folders, and their split for validation."""

import dataclasses
import hashlib
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from cuetrack_jax.errors import InputError
from cuetrack_jax.io.sequences import SequenceFolder
from cuetrack_jax.io.splits import find_sequences
from cuetrack_jax.table import Table
from cuetrack_jax.training.rgtrack.jde import read_jde
from cuetrack_jax.training.rgtrack.recipe import DataSettings
from cuetrack_jax.training.rgtrack.samples import Sample, SampleGroup

_MOT_CLASS = "person"
_NO_NUMBER = -2  # for a class that a sequence does not have


@dataclasses.dataclass(frozen=True)
class Dataset:
    """Training identities are numbered from 0 over all sources; validation keeps each source's."""

    training: list[Sample]
    validation: list[SampleGroup]
    identities: int
    digests: dict[str, str]  # one for each source; moving the data changes none
    class_names: tuple[str, ...] = ()  # if the data name their own, as exported sequences do

    def summary(self) -> str:
        boxes = sum(len(sample.boxes) for sample in self.training)
        nameless = sum((sample.identities < 0).sum() for sample in self.training)
        held_out = sum(len(source.samples) for source in self.validation)
        return (
            f"Found {len(self.training):,} images, {boxes:,} boxes ({nameless:,} without identity) "
            f"and {self.identities:,} identities to train on in {len(self.digests)} source(s), "
            f"and {held_out:,} more images for validation."
        )


def load_dataset(paths: Sequence[Path], settings: DataSettings, classes: int) -> Dataset:
    """Each path is a benchmark, a folder of sequences, a sequence, or a JDE list or JSON file."""
    sequences = {path: find_sequences(path, settings.split) for path in paths if not path.is_file()}
    names = _own_classes([one for found in sequences.values() for one in found], settings)
    sources: list[SampleGroup] = []
    for path in paths:
        if path.is_file():
            sources += read_jde(path, len(names) or classes)
        elif names or len(settings.mot_classes) == classes:
            sources += [_read_sequence(one, settings, names) for one in sequences[path]]
        else:
            message = "data.mot_classes needs one number for each of network.classes"
            raise InputError(f"{path}: {message}")
    _reject_repeats(sources)
    total = sum(len(source.samples) for source in sources)
    share = min(settings.validation_share, settings.validation_images / total)
    training: list[Sample] = []
    validation, identities = [], 0
    for source in sources:
        cut = max(1, len(source.samples) - math.ceil(share * len(source.samples)))
        renumbered, count = _renumber(source.samples[:cut], first=identities)
        training += renumbered
        identities += count
        validation.append(SampleGroup(source.path, source.samples[cut:]))
    named = ", ".join(map(str, paths))
    if not any(len(sample.boxes) for sample in training):
        raise InputError(f"{named}: no boxes to train on")
    if not any(len(sample.boxes) for source in validation for sample in source.samples):
        raise InputError(f"{named}: no boxes to validate on; raise data.validation_share")
    digests = {f"data source {n}": _digest(source) for n, source in enumerate(sources, start=1)}
    return Dataset(training, validation, identities, digests, names)


def _own_classes(sequences: Sequence[SequenceFolder], settings: DataSettings) -> tuple[str, ...]:
    """All that exported sequences name, unless the recipe chooses by number. MOT's is a person."""
    named = [sequence.own_classes for sequence in sequences]
    if not any(named) or settings.mot_classes != DataSettings().mot_classes:
        return ()
    return tuple(dict.fromkeys(name for own in named for name in own or [_MOT_CLASS]))


def _read_sequence(
    sequence: SequenceFolder, settings: DataSettings, names: Sequence[str]
) -> SampleGroup:
    """An exported sequence is taken whole, but for frames that were never labelled."""
    own = sequence.own_classes
    sequence = sequence.whole() if own else sequence
    images = sequence.image_paths()
    if names:
        numbers = {name: number for number, name in enumerate(own or [_MOT_CLASS], start=1)}
        chosen = tuple(numbers.get(name, _NO_NUMBER) for name in names)
        settings = settings.model_copy(update={"mot_classes": chosen})
    rows = _training_rows(sequence, settings)
    with Image.open(images[0]) as first:
        size = np.tile(first.size, 2)
    samples = [
        Sample(
            image,
            (frame.boxes / size).astype(np.float32),
            frame.classes.astype(np.int32),
            frame.ids,
        )
        for image, frame in zip(images, rows.by_frame(np.arange(1, len(images) + 1)), strict=True)
        if len(frame) or not own
    ]
    if not samples:
        raise InputError(f"{sequence.folder}: no boxes to train on")
    return SampleGroup(sequence.folder, samples)


def _training_rows(sequence: SequenceFolder, settings: DataSettings) -> Table:
    """The rows to learn from, with the network's class indices and -1 for a hidden identity."""
    rows = sequence.ground_truth()
    labels = rows.classes
    if (labels < 0).all():  # MOT15: no classes
        labels = np.full(len(rows), next(n for n in settings.mot_classes if n != _NO_NUMBER))
    matches = labels[:, None] == np.array(settings.mot_classes)
    if len(rows) and not matches.any():
        raise InputError(
            f"{sequence.ground_truth_path}: has classes {np.unique(labels).tolist()}, "
            f"and none of data.mot_classes {list(settings.mot_classes)}"
        )
    visibility = np.nan_to_num(rows.visibility, nan=1)
    ids = np.where(visibility < settings.min_identity_visibility, -1, rows.ids)
    wanted = matches.any(axis=1) & rows.scored & (visibility >= settings.min_visibility)
    wanted &= (rows.boxes[:, 2:] > rows.boxes[:, :2]).all(axis=1)
    return rows.replace(classes=matches.argmax(axis=1), ids=ids)[wanted]


def _reject_repeats(sources: Sequence[SampleGroup]) -> None:
    """An image given twice would have two sets of identities, and might be validated on."""
    seen: dict[Path, SampleGroup] = {}
    for source in sources:
        for sample in source.samples:
            if (earlier := seen.setdefault(sample.image.resolve(), source)) is not source:
                raise InputError(f"{source.path}: repeats {sample.image} of {earlier.path}")


def _renumber(samples: Sequence[Sample], first: int) -> tuple[list[Sample], int]:
    known = np.unique(np.concatenate([sample.identities for sample in samples]))
    known = known[known >= 0]
    renumbered = [
        dataclasses.replace(
            sample,
            identities=np.where(
                sample.identities < 0, -1, first + np.searchsorted(known, sample.identities)
            ),
        )
        for sample in samples
    ]
    return renumbered, len(known)


def _digest(source: SampleGroup) -> str:
    """Covers the labels, and the images by name and length: reading them all would be slow."""
    digest = hashlib.sha256()
    for sample in source.samples:
        digest.update(f"{sample.image.name} {sample.image.stat().st_size}".encode())
        for array in (sample.boxes, sample.classes, sample.identities):
            digest.update(array.tobytes())
    boxes = sum(len(sample.boxes) for sample in source.samples)
    counts = f"{len(source.samples)} images, {boxes} boxes"
    return f"{source.path.name} ({counts}, digest {digest.hexdigest()[:12]})"
