"""Reading the OSNet checkpoints that its author publishes."""

from collections.abc import Mapping

import numpy as np

from cuetrack_jax.models.reid.files import OSNET_STEM
from cuetrack_jax.models.reid.network import ReIDLayout
from cuetrack_jax.models.reid.osnet import STEM_WIDTHS
from cuetrack_jax.models.torch_weights import Renames

_RENAMES = (
    (r"^backbone\.stages\.0\.0", "conv1"),
    (r"^backbone\.stages\.3\.2\.unit", "conv5"),
    (r"^backbone\.stages\.3", "conv4"),
    (r"^backbone\.stages\.2", "conv3"),
    (r"^backbone\.stages\.1", "conv2"),
    (r"\.unit\.", ".0."),
    (r"(?<!layers\.\d)\.(conv\d|downsample|2\.0)\.kernel$", r".\1.conv.kernel"),
    (r"^(conv\d)\.kernel$", r"\1.conv.kernel"),
    (r"streams\.0\.layers\.0", "conv2a"),
    (r"streams\.1\.layers", "conv2b"),
    (r"streams\.2\.layers", "conv2c"),
    (r"streams\.3\.layers", "conv2d"),
    (r"^head\.dense", "fc.0"),
    (r"^head\.neck", "fc.1"),
)


def read_osnet(
    tensors: Mapping[str, np.ndarray],
) -> tuple[ReIDLayout, dict[str, np.ndarray], Renames]:
    """The network that the tensors belong to, those that it uses, and its names for them."""
    name = min(STEM_WIDTHS, key=lambda name: abs(STEM_WIDTHS[name] - len(tensors[OSNET_STEM])))
    used = {key: tensor for key, tensor in tensors.items() if not key.startswith("classifier.")}
    return ReIDLayout(backbone=name, input_height=256, input_width=128), used, _RENAMES
