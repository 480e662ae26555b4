"""Starts an RGTrack network from an Ultralytics YOLOv5 v6.0 checkpoint."""

import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path

import jax.numpy as jnp
import numpy as np
from flax import nnx

from cuetrack_jax.errors import InputError
from cuetrack_jax.models.coco import guessed_names
from cuetrack_jax.models.rgtrack.network import (
    ANCHORS_PER_LEVEL,
    OBJECTNESS,
    STRIDES,
    RGTrackNetwork,
)
from cuetrack_jax.models.saved_weights import named_variables
from cuetrack_jax.models.torch_checkpoint import read_checkpoint
from cuetrack_jax.models.torch_weights import from_torch, torch_name

_HEAD_LAYER = 24
# From our names to YOLOv5's, applied in order.
_RENAMES = (
    (r"^backbone\.layers\.", ""),
    (r"^neck\.reduce5", "10"),
    (r"^neck\.top_down4", "13"),
    (r"^neck\.reduce4", "14"),
    (r"^neck\.top_down3", "17"),
    (r"^neck\.downsample3(\.dense)?", "18"),
    (r"^neck\.bottom_up4", "20"),
    (r"^neck\.downsample4(\.dense)?", "21"),
    (r"^neck\.bottom_up5", "23"),
    (r"^heads", f"{_HEAD_LAYER}.m"),
    (r"\.conv(\d)", r".cv\1"),
)
_NEW_PARTS = {
    "global context": r"backbone\.context\.",
    "RepConv's 1x1 branches": r"neck\.downsample\d\.pointwise\.",
    "CCN": r"splitters\.",
    "SAAN": r"embedder\.",
}


@dataclasses.dataclass(frozen=True)
class ImportReport:
    path: Path
    loaded: int  # parameters
    new: dict[str, int]  # parameters of each part that keeps its fresh values

    def __str__(self) -> str:
        new = ", ".join(f"{part} ({count:,})" for part, count in self.new.items())
        return (
            f"Loaded from {self.path}: backbone, neck and detection head "
            f"({self.loaded:,} parameters). New: {new}."
        )


def import_yolov5(network: RGTrackNetwork, path: Path) -> ImportReport:
    """Fills the body and the detection head in place. A tensor that does not fit is an error."""
    tensors = _read_layers(path)
    anchors = tensors.pop(f"{_HEAD_LAYER}.anchors")
    loaded, new = 0, dict[str, int]()
    for name, variable in named_variables(network).items():
        parameters = variable.size * isinstance(variable, nnx.Param)
        if part := next((part for part, at in _NEW_PARTS.items() if re.match(at, name)), None):
            new[part] = new.get(part, 0) + parameters
            continue
        key = torch_name(name, _RENAMES)
        if (tensor := tensors.pop(key, None)) is not None:
            tensor = from_torch(tensor)
            if name.startswith("heads."):
                tensor = _adapt_head(tensor, network, int(name.split(".")[1]), anchors)
        if tensor is None or tensor.shape != variable.shape:
            raise _misfit(path, network, key)
        variable.set_value(jnp.asarray(tensor))
        loaded += parameters
    if tensors:
        raise _misfit(path, network, min(tensors))
    return ImportReport(path, loaded, new)


def _read_layers(path: Path) -> dict[str, np.ndarray]:
    """The tensors by layer number. Of a checkpoint in mid-training, the averaged ones."""
    tensors = read_checkpoint(path)
    anchor_keys = [key for key in tensors if key.endswith(f"model.{_HEAD_LAYER}.anchors")]
    if not anchor_keys:
        raise InputError(f"{path}: is not a YOLOv5 v6.0 checkpoint, such as yolov5n.pt")
    chosen = max(anchor_keys, key=lambda key: key.startswith("ema."))
    prefix = chosen.removesuffix(f"{_HEAD_LAYER}.anchors")
    return {
        key.removeprefix(prefix): tensor
        for key, tensor in tensors.items()
        if key.startswith(prefix) and key.endswith(("weight", "bias", "mean", "var", "anchors"))
    }


def _adapt_head(
    tensor: np.ndarray, network: RGTrackNetwork, level: int, their_anchors: np.ndarray
) -> np.ndarray:
    """Each of our anchors starts from their nearest one, and each class from its namesake."""
    theirs = their_anchors[level].astype(np.float32) * STRIDES[level]
    ours = network.layout.anchor_sizes()[level]
    nearest = np.square(np.log(ours[:, None] / theirs)).sum(axis=-1).argmin(axis=1)
    per_anchor = tensor.reshape(*tensor.shape[:-1], ANCHORS_PER_LEVEL, -1)[..., nearest, :]
    their_names = guessed_names(per_anchor.shape[-1] - OBJECTNESS - 1)
    classes = OBJECTNESS + 1 + _namesakes(network.layout.classes, their_names)
    outputs = np.concatenate([np.arange(OBJECTNESS + 1), classes])
    return per_anchor[..., outputs].reshape(*tensor.shape[:-1], -1)


def _namesakes(ours: Sequence[str], theirs: Sequence[str]) -> np.ndarray:
    """For each of our classes, the index of theirs with that name, or else with that position."""
    indices = {name: index for index, name in enumerate(theirs)}
    return np.array([indices.get(name.lower(), at % len(theirs)) for at, name in enumerate(ours)])


def _misfit(path: Path, network: RGTrackNetwork, key: str) -> InputError:
    size = network.layout.size
    return InputError(
        f"{path}: does not fit a network of size {size} at tensor {key}; "
        f"use yolov5{size}.pt of v6.0 or later, or change network.size"
    )
