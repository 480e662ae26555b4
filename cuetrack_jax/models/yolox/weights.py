"""Loads YOLOX from the makers' ONNX exports and PyTorch checkpoints, ByteTrack's included."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import nnx

from cuetrack_jax.errors import InputError
from cuetrack_jax.models.layers import C3, Conv, fold_batch_norms
from cuetrack_jax.models.saved_weights import blank_network, named_variables
from cuetrack_jax.models.torch_checkpoint import is_checkpoint, read_checkpoint
from cuetrack_jax.models.torch_weights import assign_tensors, from_torch, torch_name
from cuetrack_jax.models.yolox.export import read_convolutions
from cuetrack_jax.models.yolox.network import SIZES, Yolox

_RENAMES = (
    (r"\.layers\.", "."),
    (r"^backbone\.stem", "backbone.stem.conv"),
    (r"^backbone", "backbone.backbone"),
    (r"^neck\.reduce5", "backbone.lateral_conv0"),
    (r"^neck\.top_down(\d)", r"backbone.C3_p\1"),
    (r"^neck\.reduce4", "backbone.reduce_conv1"),
    (r"^neck\.downsample3", "backbone.bu_conv2"),
    (r"^neck\.bottom_up4", "backbone.C3_n3"),
    (r"^neck\.downsample4", "backbone.bu_conv1"),
    (r"^neck\.bottom_up5", "backbone.C3_n4"),
    (r"^heads\.(\d)\.(\w+)", r"head.\2.\1"),
)
_TORCH_STEM = "backbone.backbone.stem.conv.conv.weight"
_TORCH_CLASSES = "head.cls_preds.0.bias"


def load_yolox(path: Path) -> Yolox:
    """The network in the file, with its norms folded. Size and classes follow from the tensors."""
    model = _from_checkpoint(path) if is_checkpoint(path) else _from_onnx(path)
    state = nnx.state(model)
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(state)):
        raise InputError(f"{path}: some weights are not finite; the file or its training is broken")
    nnx.update(model, jax.device_put(state))
    return model


def _blank_model(path: Path, stem_kernel: np.ndarray, classes: int) -> Yolox:
    for name, size in SIZES.items():
        if stem_kernel.shape == (size.channels, 12, 3, 3):
            return blank_network(Yolox, name, classes)
    raise InputError(f"{path}: not YOLOX nano to x: its first kernel is {stem_kernel.shape}")


def _fitted(tensor: np.ndarray, shape: tuple[int, ...], where: str) -> np.ndarray:
    """A PyTorch tensor in our layout, which must have the given shape."""
    ours = from_torch(tensor)
    if ours.shape != shape:
        raise InputError(f"{where} has shape {tensor.shape}, which does not fit YOLOX")
    return ours


def _from_checkpoint(path: Path) -> Yolox:
    tensors = _network_tensors(path)
    model = _blank_model(path, tensors[_TORCH_STEM], tensors[_TORCH_CLASSES].size)
    variables = {torch_name(name, _RENAMES): one for name, one in named_variables(model).items()}
    assign_tensors(variables, tensors, f"{path}: does not fit YOLOX-{model.size}")
    fold_batch_norms(model)
    return model


def _network_tensors(path: Path) -> dict[str, np.ndarray]:
    """The network's own tensors, without their prefix and the optimiser's state."""
    tensors = read_checkpoint(path)
    for prefix in ("model.", "model.module.", ""):
        if prefix + _TORCH_STEM in tensors and prefix + _TORCH_CLASSES in tensors:
            return {
                key.removeprefix(prefix): tensor
                for key, tensor in tensors.items()
                if key.startswith(prefix)
            }
    raise InputError(
        f"{path}: not a YOLOX checkpoint: {_TORCH_STEM} or {_TORCH_CLASSES} is missing; "
        "export any other detector to ONNX (with Ultralytics: yolo export format=onnx)"
    )


def _from_onnx(path: Path) -> Yolox:
    found = read_convolutions(path)
    model = _blank_model(path, found[0].kernel, classes=len(found[-1].kernel))
    ours = list(_in_dependency_order(model))
    if len(found) != len(ours):
        raise InputError(
            f"{path}: has {len(found)} convolutions where YOLOX-{model.size} has {len(ours)}"
        )
    for conv, theirs in zip(ours, found, strict=True):
        where = f"{path}: convolution {theirs.name}"
        if theirs.stride != conv.stride:
            raise InputError(f"{where} has stride {theirs.stride}, which does not fit YOLOX")
        shapes = conv.kernel.shape, conv.kernel.shape[-1:]
        conv.kernel = nnx.Param(jax.device_put(_fitted(theirs.kernel, shapes[0], where)))
        conv.bias = nnx.Param(jax.device_put(_fitted(theirs.bias, shapes[1], where)))
    for _, module in nnx.iter_modules(model):
        if hasattr(module, "bn"):  # The export has folded the norms already.
            module.bn = None
    return model


def _in_dependency_order(model: Yolox) -> Iterator[Conv]:
    """Our convolutions in the order of `read_convolutions`: each as late as the outputs allow."""
    body, neck = model.backbone, model.neck
    trunk = [body.stem, body.dark2, body.dark3, body.dark4, body.dark5]
    needed_by_level: list[list[Any]] = [
        [*trunk, neck.reduce5, neck.top_down4, neck.reduce4, neck.top_down3],
        [neck.downsample3, neck.bottom_up4],
        [neck.downsample4, neck.bottom_up5],
    ]
    for needed, head in zip(needed_by_level, model.heads, strict=True):
        box_branch = [head.stems, head.reg_convs, head.reg_preds, head.obj_preds]
        for module in [*needed, *box_branch, head.cls_convs, head.cls_preds]:
            yield from _convolutions(module)


def _convolutions(module: Any) -> Iterator[Conv]:
    if isinstance(module, Conv):
        yield module
        return
    children: list[Any]
    if isinstance(module, C3):
        children = [module.conv1, *module.m, module.conv2, module.conv3]
    elif isinstance(module, nnx.Sequential):
        children = list(module.layers)
    else:  # Other blocks call their children in the order in which they made them.
        children = [child for child in vars(module).values() if isinstance(child, nnx.Module)]
    for child in children:
        yield from _convolutions(child)
