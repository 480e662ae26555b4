"""Data sets in JDE's format: lists of images, with a label file for each."""

import json
from pathlib import Path

import numpy as np

from cuetrack_jax.errors import InputError
from cuetrack_jax.io.files import read_text
from cuetrack_jax.io.number_rows import read_number_rows
from cuetrack_jax.training.rgtrack.samples import Sample, SampleGroup

_LAYOUT = "class, identity, centre x, centre y, width, height, with the box as shares of the image"
_LARGEST_SHARE = 5  # a box may reach outside its image, but anything past this is in pixels


def read_jde(path: Path, classes: int) -> list[SampleGroup]:
    """`path` is one list, or a JSON file with a "root" and named lists under "train"."""
    if path.suffix.lower() != ".json":
        return [_read_list(path, _folders_around(path), classes)]
    try:
        index = json.loads(read_text(path))
        root, lists = Path(index["root"]), [Path(name) for name in index["train"].values()]
    except (json.JSONDecodeError, KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f'{path}: must be JSON like {{"root": "DIR", "train": {{"name": "LIST"}}}} ({error})'
        ) from error
    around = _folders_around(path)
    roots = [_base_of(root, around, path) / root]
    return [_read_list(_base_of(name, around, path) / name, roots, classes) for name in lists]


def _folders_around(path: Path) -> list[Path]:
    """JDE's own files are relative to the working folder; other people's to the file."""
    return [path.parent, path.resolve().parent.parent, Path()]


def _base_of(name: Path, bases: list[Path], named_in: Path) -> Path:
    for base in bases:
        if (base / name).exists():
            return base
    raise InputError(f"{named_in}: {name} is not under {' or '.join(map(str, bases))}")


def _read_list(path: Path, roots: list[Path], classes: int) -> SampleGroup:
    lines = [line.strip().strip('"').replace("\\", "/") for line in read_text(path).split("\n")]
    names = {Path(line): number for number, line in enumerate(lines, 1) if line and line[0] != "#"}
    if not names:
        raise InputError(f"{path}: lists no images")
    root = _base_of(next(iter(names)), roots, path)
    samples = []
    for name, number in names.items():
        image = root / name
        if not image.is_file():
            raise InputError(f"{path}, line {number}: {image} does not exist")
        if "images" not in image.absolute().parts:
            raise InputError(f"{path}, line {number}: {image} is not in a folder named images")
        samples.append(_read_labels(image, classes))
    return SampleGroup(path, samples)


def _read_labels(image: Path, classes: int) -> Sample:
    parts = list(image.absolute().with_suffix(".txt").parts)
    parts[max(at for at, part in enumerate(parts) if part == "images")] = "labels_with_ids"
    path = Path(*parts)
    if not path.is_file():
        raise InputError(f"{path}: is missing; an image with no objects needs an empty label file")
    values, origin = read_number_rows(
        read_text(path), path, min_columns=6, max_columns=6, layout=_LAYOUT
    )
    labels, identities, centres, sizes = np.split(values, (1, 2, 4), axis=1)
    origin.require(
        np.isin(labels[:, 0], range(classes)),
        f"the class is not one of the {classes} in network.classes, counted from 0",
    )
    origin.whole(values[:, 1], "identity")
    in_range = np.abs(values[:, 2:]).max(axis=1) <= _LARGEST_SHARE
    origin.require(in_range, f"the box is out of range; rows are {_LAYOUT}")
    origin.require(sizes.min(axis=1) >= 0, "the box's width or height is negative")
    boxes = np.concatenate([centres - sizes / 2, centres + sizes / 2], axis=1, dtype=np.float32)
    return Sample(image, boxes, labels[:, 0].astype(np.int32), identities[:, 0].astype(np.int64))
