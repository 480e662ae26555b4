"""Starting RGTrack's network from the best checkpoint of an earlier run."""

from pathlib import Path

import numpy as np
from flax import nnx

from cuetrack_jax.errors import InputError
from cuetrack_jax.models.rgtrack.network import RGTrackLayout, RGTrackNetwork
from cuetrack_jax.models.saved_weights import named_variables
from cuetrack_jax.training.checkpoints import best_checkpoint, read_average, read_description

# The settings that decide which weights there are. Input size and anchors may change.
_SHAPING = ("size", "embedding_size", "global_context", "repconv", "cross_correlation")


def read_network(run: Path, layout: RGTrackLayout) -> dict[str, np.ndarray]:
    """The unfused weights, by their path in the training model.

    The identity classifier is left out: it has a row for each person of that run.
    """
    checkpoint = best_checkpoint(run)
    saved = read_description(checkpoint)
    if "network.size" not in saved:
        raise InputError(f"{run}: is not a run of RGTrack's network")
    for name in _SHAPING:
        if (theirs := saved[f"network.{name}"]) != (ours := getattr(layout, name)):
            raise InputError(f"{run}: has network.{name} = {theirs}, and the recipe has {ours}")
    if len(classes := saved["network.classes"]) != len(layout.classes):
        raise InputError(f"{run}: has network.classes = {classes}; the recipe needs as many")
    network = nnx.eval_shape(lambda: RGTrackNetwork(layout, rngs=nnx.Rngs(0)))
    return read_average(checkpoint, (f"network.{name}" for name in named_variables(network)))
