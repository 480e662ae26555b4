"""Reading FastReID's checkpoints, and timm's ImageNet weights, which share their names."""

import re
from collections.abc import Mapping

import numpy as np

from cuetrack_jax.models.reid import resnet
from cuetrack_jax.models.reid.network import ReIDLayout
from cuetrack_jax.models.torch_weights import Renames

_RESNET_NAMES = (
    (r"stages\.0\.0\.", "conv1."),
    (r"shortcut\.bn", "downsample.1"),
    (r"shortcut", "downsample.0"),
)
_RESNEST_NAMES = (
    (r"stages\.0\.0\.bn", "conv1.1"),
    (r"stages\.0\.1\.bn", "conv1.4"),
    (r"stages\.0\.2\.bn", "bn1"),
    (r"stages\.0\.0", "conv1.0"),
    (r"stages\.0\.1", "conv1.3"),
    (r"stages\.0\.2", "conv1.6"),
    (r"conv2\.conv\.bn", "conv2.bn0"),
    (r"shortcut\.bn", "downsample.2"),
    (r"shortcut", "downsample.1"),
)
_COMMON_NAMES = (
    (r"stages\.", "layer"),
    (r"conv(\d)\.bn\.", r"bn\1."),
    (r"\.instance\.", ".IN."),
    (r"\.batch\.", ".BN."),
    (r"non_local\.", "NL_"),
    (r"\.expand\.", ".W.0."),
    (r"\.norm\.", ".W.1."),
    (r"head\.power", "heads.pool_layer.p"),
    (r"head\.neck", "heads.bottleneck.0"),
)
# Classifiers, and the neck's bias, which FastReID holds at zero.
_UNUSED = re.compile(r"backbone\.fc\..*|heads\.(weight|classifier\..*|bottleneck\.0\.bias)")


def read_fastreid(
    tensors: Mapping[str, np.ndarray], file_name: str
) -> tuple[ReIDLayout, dict[str, np.ndarray], Renames]:
    """The network that the tensors belong to, those that it uses, and its names for them."""
    if "conv1.weight" in tensors or "conv1.0.weight" in tensors:  # a bare backbone, as timm's are
        tensors = {f"backbone.{key}": tensor for key, tensor in tensors.items()}
    own = {key: tensor for key, tensor in tensors.items() if re.match(r"(backbone|heads)\.", key)}
    # The model zoo is older than this name for the neck, though some files keep only its counter.
    from_zoo = any(key.startswith("heads.bnneck.") for key in own)
    own = {re.sub(r"^heads\.bnneck(\.0)?", "heads.bottleneck.0", key): own[key] for key in own}
    has_head = any(key.startswith("heads.") for key in own)
    name = _architecture(own)
    traits = {
        "ceil": has_head and name != "resnest50",
        "ibn": "backbone.layer1.0.bn1.IN.weight" in own,
        "nl": "backbone.NL_2.0.g.weight" in own,
        "undilated": from_zoo and name == "resnest50",
    }
    backbone = "+".join([name, *(trait for trait in resnet.TRAITS if traits[trait])])
    if has_head:
        height, width = _crop_size(file_name.lower(), "heads.pool_layer.p" in own)
        layout = ReIDLayout(
            backbone=backbone, input_height=height, input_width=width, last_stride=1
        )
        own.setdefault("heads.pool_layer.p", np.ones(1))  # the plain mean
    else:
        layout = ReIDLayout(backbone=backbone)
        own |= _untrained_head(resnet.STAGE_WIDTHS[-1] * resnet.expansion_of(name))
    used = {key: tensor for key, tensor in own.items() if not _UNUSED.fullmatch(key)}
    return layout, used, (_RESNEST_NAMES if name == "resnest50" else _RESNET_NAMES) + _COMMON_NAMES


def _architecture(tensors: Mapping[str, np.ndarray]) -> str:
    if "backbone.layer1.0.conv2.fc1.weight" in tensors:
        return "resnest50"
    if "backbone.layer1.0.conv3.weight" in tensors:
        return "resnet101" if "backbone.layer3.6.conv1.weight" in tensors else "resnet50"
    return "resnet34" if "backbone.layer3.2.conv1.weight" in tensors else "resnet18"


def _crop_size(file_name: str, learnt_pooling: bool) -> tuple[int, int]:
    """No file states it. These are the sizes of FastReID's recipes, which its file names tell."""
    if re.match(r"veri_|veriwild_|vehicleid_", file_name):
        return 256, 256
    is_sbs = learnt_pooling and "agw" not in file_name
    return (384, 128) if is_sbs else (256, 128)


def _untrained_head(channels: int) -> dict[str, np.ndarray]:
    return {
        "heads.pool_layer.p": np.full(1, 3.0),
        "heads.bottleneck.0.weight": np.ones(channels),
        "heads.bottleneck.0.running_mean": np.zeros(channels),
        "heads.bottleneck.0.running_var": np.ones(channels),
    }
