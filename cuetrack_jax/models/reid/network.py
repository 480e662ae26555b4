"""The appearance network: a backbone under FastReID's GeM pooling and batch-norm neck."""

from pathlib import Path
from typing import Annotated, Literal

import jax.numpy as jnp
from flax import nnx
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Real
from pydantic import Field

from cuetrack_jax.models.config import ConfigTable
from cuetrack_jax.models.imagenet import standardise
from cuetrack_jax.models.layers import FeatureMap
from cuetrack_jax.models.reid.resnet import BACKBONES, batch_norm
from cuetrack_jax.models.saved_weights import load_weights, save_weights

KIND = "reid"

Side = Annotated[int, Field(gt=0, le=1024, multiple_of=32)]
Crops = Real[Array, "B H W 3"]  # RGB, 0 to 255


class ReIDLayout(ConfigTable, frozen=True):
    backbone: Literal["resnet18", "resnest50"] = "resnet18"
    input_height: Side = 128
    input_width: Side = 64
    last_stride: Literal[1, 2] = 2


class Head(nnx.Module):
    """Generalised-mean pooling and the neck, always in float32."""

    def __init__(self, channels: int, *, rngs: nnx.Rngs) -> None:
        self.power = nnx.Param(jnp.full(1, 3.0, jnp.float32))
        self.neck = batch_norm(channels, use_bias=False, rngs=rngs)

    def __call__(self, maps: FeatureMap) -> Float[Array, "B C"]:
        power = self.power[0]
        powers = jnp.maximum(maps.astype(jnp.float32), 1e-6) ** power
        return self.neck(powers.mean(axis=(1, 2)) ** (1 / power))


class ReIDNetwork(nnx.Module):
    def __init__(
        self, layout: ReIDLayout, *, dtype: DTypeLike = jnp.float32, rngs: nnx.Rngs
    ) -> None:
        self.layout = layout
        self.backbone = BACKBONES[layout.backbone](layout.last_stride, dtype, rngs)
        self.head = Head(self.backbone.channels, rngs=rngs)

    def __call__(self, crops: Crops) -> Float[Array, "B C"]:
        """Embeddings of unit length."""
        return unit_length(self.head(self.backbone(standardise(crops))))


def unit_length(rows: Float[Array, "B C"]) -> Float[Array, "B C"]:
    return rows / jnp.sqrt(jnp.square(rows).sum(axis=-1, keepdims=True) + 1e-12)


def save_reid(path: Path, network: ReIDNetwork) -> None:
    save_weights(path, network, KIND, network.layout)


def load_reid(path: Path) -> ReIDNetwork:
    """From a training run's folder, or its weights file."""
    return load_weights(
        path, KIND, ReIDLayout, lambda layout: ReIDNetwork(layout, rngs=nnx.Rngs(0))
    )
