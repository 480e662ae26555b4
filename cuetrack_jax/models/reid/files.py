"""Finding and reading the files of appearance networks, without loading Flax."""

import re
from pathlib import Path

import huggingface_hub
import numpy as np
import safetensors
import safetensors.numpy
from huggingface_hub import constants as hub_settings

from cuetrack_jax.errors import InputError
from cuetrack_jax.models.downloads import DownloadError, Release, fetch
from cuetrack_jax.models.torch_checkpoint import read_checkpoint

OSNET = "osnet"
# The narrowest OSNet, trained on all of MSMT17.
OSNET_RELEASE = Release(
    f"{hub_settings.ENDPOINT}/kaiyangzhou/osnet/resolve/a5c5cc037c24235cda3b21085b93ad77c9616224/"
    "osnet_x0_25_msmt17_combineall_256x128_amsgrad_ep150_stp60_lr0.0015_b64_fb10_softmax_"
    "labelsmooth_flip_jitter.pth",
    "cf55163d78fc44c62c82f85ab62d39f10438679b5abe8c698ae08cfa84aa6e18",
)
OSNET_STEM = "conv1.conv.weight"


def locate(weights: str) -> Path:
    """The file or folder of a path, of `osnet` or of `timm/NAME`."""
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


def is_ours(path: Path) -> bool:
    """Whether it is the folder or the weights of a run of `train.reid`."""
    if path.is_dir() or path.suffix != ".safetensors":
        return path.is_dir()
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            return "kind" in (file.metadata() or {})
    except safetensors.SafetensorError as error:
        raise InputError(f"{path}: is damaged or not a safetensors file ({error})") from error


def read_published(path: Path) -> dict[str, np.ndarray]:
    """The network's tensors, without their wrappers' prefixes and the optimiser's state."""
    is_safetensors = path.suffix == ".safetensors"
    tensors = safetensors.numpy.load_file(path) if is_safetensors else read_checkpoint(path)
    for prefix in ("state_dict.", "model.", "module."):
        inside = {
            key.removeprefix(prefix): tensors[key] for key in tensors if key.startswith(prefix)
        }
        tensors = inside or tensors
    return tensors
