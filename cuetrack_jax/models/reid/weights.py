"""Appearance networks from FastReID checkpoints, timm's ImageNet weights and our own runs."""

import re
from pathlib import Path

import huggingface_hub
import numpy as np
import safetensors
import safetensors.numpy
from flax import nnx

from cuetrack_jax.errors import InputError
from cuetrack_jax.models.reid.network import ReIDLayout, ReIDNetwork, load_reid
from cuetrack_jax.models.saved_weights import named_variables
from cuetrack_jax.models.torch_checkpoint import read_checkpoint
from cuetrack_jax.models.torch_weights import assign_tensors, torch_name

# A FastReID file does not state these. They are those of BoT-SORT's MOT17 and MOT20 models.
FASTREID_GEOMETRY = {"input_height": 384, "input_width": 128, "last_stride": 1}

# Our name to theirs; the rules apply in order.
_BACKBONE_NAMES = {
    "resnet18": [
        (r"stages\.0\.0\.", "conv1."),
        (r"shortcut\.bn", "downsample.1"),
        (r"shortcut", "downsample.0"),
    ],
    "resnest50": [
        (r"stages\.0\.0\.bn", "conv1.1"),
        (r"stages\.0\.1\.bn", "conv1.4"),
        (r"stages\.0\.2\.bn", "bn1"),
        (r"stages\.0\.0", "conv1.0"),
        (r"stages\.0\.1", "conv1.3"),
        (r"stages\.0\.2", "conv1.6"),
        (r"conv2\.conv\.bn", "conv2.bn0"),
        (r"shortcut\.bn", "downsample.2"),
        (r"shortcut", "downsample.1"),
    ],
}
_COMMON_NAMES = [
    (r"stages\.", "layer"),
    (r"conv(\d)\.bn\.", r"bn\1."),
    (r"head\.power", "heads.pool_layer.p"),
    (r"head\.neck", "heads.bottleneck.0"),
]
# Classifiers, and the neck's bias, which FastReID holds at zero.
_UNUSED = re.compile(r"backbone\.fc\..*|heads\.(weight|classifier\..*|bottleneck\.0\.bias)")


def open_reid(weights: str | Path) -> ReIDNetwork:
    """The network, set for inference, in a run folder, a weight file or a `timm/NAME` model."""
    path = _locate(str(weights))
    if path.is_dir() or (path.suffix == ".safetensors" and _is_ours(path)):
        return load_reid(path)
    tensors = _read_published(path)
    has_head = any(name.startswith("heads.") for name in tensors)
    backbone = "resnest50" if "backbone.layer1.0.conv2.fc1.weight" in tensors else "resnet18"
    layout = ReIDLayout.parse(
        {"backbone": backbone, **(FASTREID_GEOMETRY if has_head else {})}, source=str(path)
    )
    network = nnx.eval_shape(lambda: ReIDNetwork(layout, rngs=nnx.Rngs(0)))
    if not has_head:
        tensors |= _untrained_head(network.backbone.channels)
    _assign(network, tensors, path)
    network.eval()
    return network


def _locate(weights: str) -> Path:
    if Path(weights).exists():
        return Path(weights)
    if not re.fullmatch(r"timm/[\w.-]+", weights):
        raise InputError(
            f"{weights}: no such file or folder; give a run folder of train.reid, "
            "a FastReID checkpoint, or a name such as timm/resnet18.a1_in1k"
        )
    try:
        return Path(huggingface_hub.hf_hub_download(weights, "model.safetensors"))
    except Exception as error:  # The client's failures share no base class.
        # The error's own text is long, and can hold a proxy's password.
        raise InputError(
            f"{weights}: cannot be downloaded from Hugging Face ({type(error).__name__}); "
            "check the name, or fetch its model.safetensors another way and give that file"
        ) from None


def _is_ours(path: Path) -> bool:
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            return "kind" in (file.metadata() or {})
    except safetensors.SafetensorError as error:
        raise InputError(f"{path}: is damaged or not a safetensors file ({error})") from error


def _read_published(path: Path) -> dict[str, np.ndarray]:
    """The network's tensors under FastReID's names, without any optimiser state."""
    is_safetensors = path.suffix == ".safetensors"
    tensors = safetensors.numpy.load_file(path) if is_safetensors else read_checkpoint(path)
    if "conv1.weight" in tensors or "conv1.0.weight" in tensors:  # a bare backbone, as timm's are
        return {f"backbone.{name}": tensor for name, tensor in tensors.items()}
    names = (re.fullmatch(r"(?:model\.)?(?:module\.)?((?:backbone|heads)\..*)", n) for n in tensors)
    return {name[1]: tensors[name[0]] for name in names if name}


def _untrained_head(channels: int) -> dict[str, np.ndarray]:
    return {
        "heads.pool_layer.p": np.full(1, 3.0),
        "heads.bottleneck.0.weight": np.ones(channels),
        "heads.bottleneck.0.running_mean": np.zeros(channels),
        "heads.bottleneck.0.running_var": np.ones(channels),
    }


def _assign(network: ReIDNetwork, tensors: dict[str, np.ndarray], path: Path) -> None:
    renames = _BACKBONE_NAMES[network.layout.backbone] + _COMMON_NAMES
    variables = {torch_name(name, renames): one for name, one in named_variables(network).items()}
    used = {key: tensor for key, tensor in tensors.items() if not _UNUSED.fullmatch(key)}
    assign_tensors(variables, used, f"{path}: is not a ResNet-18 or ResNeSt50 of FastReID or timm")
