"""Appearance networks from a name, a published checkpoint or one of our own runs."""

from pathlib import Path

from cuetrack_jax.errors import InputError
from cuetrack_jax.models.reid.fastreid_weights import read_fastreid
from cuetrack_jax.models.reid.files import OSNET_STEM, is_ours, locate, read_published
from cuetrack_jax.models.reid.network import ReIDNetwork, load_reid
from cuetrack_jax.models.reid.osnet_weights import read_osnet
from cuetrack_jax.models.saved_weights import blank_network, named_variables
from cuetrack_jax.models.torch_weights import assign_tensors, torch_name


def open_reid(weights: str | Path) -> ReIDNetwork:
    """The network, set for inference, of a run folder, a weight file, `osnet` or `timm/NAME`."""
    path = locate(str(weights))
    if is_ours(path):
        return load_reid(path)
    if path.suffix.lower() == ".onnx":
        raise InputError(f"{path}: an ONNX file can only be run; to train it, give its checkpoint")
    tensors = read_published(path)
    layout, tensors, renames = (
        read_osnet(tensors) if OSNET_STEM in tensors else read_fastreid(tensors, path.name)
    )
    network = blank_network(ReIDNetwork, layout)
    variables = {torch_name(name, renames): one for name, one in named_variables(network).items()}
    refusal = f"{path}: is no OSNet, ResNet or ResNeSt50 that is known. Read as {layout.backbone}"
    assign_tensors(variables, tensors, refusal)
    network.eval()
    return network
