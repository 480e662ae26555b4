"""From tracks to other files, and with their footage to data sets for training."""

from cuetrack_jax.export.datasets import write_dataset
from cuetrack_jax.export.files import convert_tracks

__all__ = ["convert_tracks", "write_dataset"]
