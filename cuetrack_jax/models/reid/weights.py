"""Appearance networks from a name, a published checkpoint or one of our own runs."""

import re
from pathlib import Path

import huggingface_hub
import numpy as np
import safetensors
import safetensors.numpy

from cuetrack_jax.errors import InputError
from cuetrack_jax.models.downloads import DownloadError, fetch
from cuetrack_jax.models.reid.fastreid_weights import read_fastreid
from cuetrack_jax.models.reid.network import ReIDNetwork, load_reid
from cuetrack_jax.models.reid.osnet_weights import OSNET_RELEASE, OSNET_STEM, read_osnet
from cuetrack_jax.models.saved_weights import blank_network, named_variables
from cuetrack_jax.models.torch_checkpoint import read_checkpoint
from cuetrack_jax.models.torch_weights import assign_tensors, torch_name

OSNET = "osnet"


def open_reid(weights: str | Path) -> ReIDNetwork:
    """The network, set for inference, of a run folder, a weight file, `osnet` or `timm/NAME`."""
    path = _locate(str(weights))
    if path.is_dir() or (path.suffix == ".safetensors" and _is_ours(path)):
        return load_reid(path)
    tensors = _read_published(path)
    layout, tensors, renames = (
        read_osnet(tensors) if OSNET_STEM in tensors else read_fastreid(tensors, path.name)
    )
    network = blank_network(ReIDNetwork, layout)
    variables = {torch_name(name, renames): one for name, one in named_variables(network).items()}
    refusal = f"{path}: is no OSNet, ResNet or ResNeSt50 that is known. Read as {layout.backbone}"
    assign_tensors(variables, tensors, refusal)
    network.eval()
    return network


def _locate(weights: str) -> Path:
    if weights == OSNET:
        return fetch(OSNET_RELEASE)
    if Path(weights).exists():
        return Path(weights)
    if not re.fullmatch(r"timm/[\w.-]+", weights):
        raise InputError(
            f"{weights}: no such file or folder; give {OSNET}, a weight file, "
            "a run folder of train.reid, or a name such as timm/resnet18.a1_in1k"
        )
    try:
        return Path(huggingface_hub.hf_hub_download(weights, "model.safetensors"))
    except Exception as error:  # The client's failures share no base class.
        # The error's own text is long, and can hold a proxy's password.
        raise DownloadError(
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
    """The network's tensors, without their wrappers' prefixes and the optimiser's state."""
    is_safetensors = path.suffix == ".safetensors"
    tensors = safetensors.numpy.load_file(path) if is_safetensors else read_checkpoint(path)
    for prefix in ("state_dict.", "model.", "module."):
        inside = {
            key.removeprefix(prefix): tensors[key] for key in tensors if key.startswith(prefix)
        }
        tensors = inside or tensors
    return tensors
