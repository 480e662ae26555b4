"""Putting PyTorch's tensors into our networks: their names, and their order of axes."""

import re
from collections.abc import Mapping, Sequence

import jax
import numpy as np
from flax import nnx

from cuetrack_jax.errors import InputError

Renames = Sequence[tuple[str, str]]  # a pattern in our name and its replacement; applied in order

_LEAF_NAMES = ((r"\.(kernel|scale)$", ".weight"), (r"\.(mean|var)$", r".running_\1"))
_KERNEL_AXES = {4: (2, 3, 1, 0), 2: (1, 0)}  # from PyTorch's [out, in, ...] to [..., in, out]


def torch_name(name: str, renames: Renames) -> str:
    """The key in a state dict for one of our variables, given by its dotted path."""
    for pattern, replacement in (*renames, *_LEAF_NAMES):
        name = re.sub(pattern, replacement, name)
    return name


def from_torch(tensor: np.ndarray) -> np.ndarray:
    """In float32, with a kernel's axes in Flax's order."""
    return tensor.transpose(_KERNEL_AXES.get(tensor.ndim)).astype(np.float32)


def assign_tensors(
    variables: Mapping[str, nnx.Variable], tensors: Mapping[str, np.ndarray], refusal: str
) -> None:
    """Every variable gets the tensor of its key and every tensor a variable, or this raises.

    `refusal` opens the message, as in `FILE: is not a ResNet`.
    """
    if missing := variables.keys() - tensors.keys():
        raise InputError(f"{refusal}: it lacks {min(missing)}")
    extra = {key for key in tensors.keys() - variables.keys() if "num_batches_tracked" not in key}
    if extra:
        raise InputError(f"{refusal}: it also has {min(extra)}")
    for key, variable in variables.items():
        tensor = from_torch(tensors[key])
        if tensor.shape != variable.shape:
            raise InputError(f"{refusal}: {key} has the shape {tensors[key].shape}")
        if not np.isfinite(tensor).all():
            raise InputError(f"{refusal}: {key} is not finite; the file or its training is broken")
        variable.set_value(jax.device_put(tensor))
