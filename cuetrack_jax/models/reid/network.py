"""The appearance network: a backbone, and a head that pools its map into an embedding."""

from pathlib import Path
from typing import Annotated, Literal

import jax.numpy as jnp
from flax import nnx
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Real
from pydantic import Field, field_validator

from cuetrack_jax.errors import reject_unknown
from cuetrack_jax.models.config import ConfigTable
from cuetrack_jax.models.imagenet import standardise
from cuetrack_jax.models.layers import FeatureMap
from cuetrack_jax.models.reid import osnet, resnet
from cuetrack_jax.models.reid.backbone import batch_norm
from cuetrack_jax.models.saved_weights import load_weights, save_weights

KIND = "reid"

Side = Annotated[int, Field(gt=0, le=1024, multiple_of=32)]
Crops = Real[Array, "B H W 3"]  # RGB, 0 to 255


class ReIDLayout(ConfigTable, frozen=True):
    backbone: str = "resnet18"  # an architecture and any of `resnet.TRAITS`, as in "resnet50+ibn"
    input_height: Side = 128
    input_width: Side = 64
    last_stride: Literal[1, 2] = 2  # OSNet has none

    @field_validator("backbone")
    @classmethod
    def _is_known(cls, backbone: str) -> str:
        name, *traits = backbone.split("+")
        reject_unknown([name], [*resnet.STAGE_DEPTHS, *osnet.STEM_WIDTHS], "the architecture")
        reject_unknown(traits, resnet.TRAITS, "the trait")
        return backbone


class Head(nnx.Module):
    """FastReID's generalised-mean pooling and batch-norm neck, always in float32."""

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
        name, *traits = layout.backbone.split("+")
        self.head: Head | osnet.OSNetHead
        if name in osnet.STEM_WIDTHS:
            self.backbone = osnet.osnet(name, dtype=dtype, rngs=rngs)
            self.head = osnet.OSNetHead(self.backbone.channels, rngs=rngs)
        else:
            build = resnet.resnest if name == "resnest50" else resnet.resnet
            self.backbone = build(name, traits, layout.last_stride, dtype=dtype, rngs=rngs)
            self.head = Head(self.backbone.channels, rngs=rngs)
        self.embedding_size: int = self.head.neck.num_features

    def __call__(self, crops: Crops) -> Float[Array, "B C"]:
        """Embeddings of unit length."""
        return unit_length(self.head(self.backbone(standardise(crops))))


def unit_length(rows: Float[Array, "B C"]) -> Float[Array, "B C"]:
    return rows / jnp.sqrt(jnp.square(rows).sum(axis=-1, keepdims=True) + 1e-12)


def save_reid(path: Path, network: ReIDNetwork) -> None:
    save_weights(path, network, KIND, network.layout)


def load_reid(path: Path) -> ReIDNetwork:
    """From a training run's folder, or its weights file."""
    return load_weights(path, KIND, ReIDLayout, ReIDNetwork)
