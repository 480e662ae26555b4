"""OSNet (Zhou et al., 2019): each block mixes streams of one to four light convolutions."""

from functools import partial, reduce

import jax.numpy as jnp
from flax import nnx
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from cuetrack_jax.models.layers import Conv, FeatureMap
from cuetrack_jax.models.reid.backbone import Backbone, ConvNorm, batch_norm

STEM_WIDTHS = {"osnet_x0_25": 16, "osnet_x0_5": 32, "osnet_x0_75": 48, "osnet_x1_0": 64}
EMBEDDING_SIZE = 512
_STREAMS = 4


class LightConv(nnx.Module):
    def __init__(self, channels: int, *, dtype: DTypeLike, rngs: nnx.Rngs) -> None:
        conv = partial(Conv, channels, channels, use_bias=False, dtype=dtype, rngs=rngs)
        self.conv1 = conv()
        self.conv2 = conv(3, depthwise=True)
        self.bn = batch_norm(channels, dtype=dtype, rngs=rngs)

    def __call__(self, x: FeatureMap) -> FeatureMap:
        return nnx.relu(self.bn(self.conv2(self.conv1(x))))


class ChannelGate(nnx.Module):
    def __init__(self, channels: int, *, dtype: DTypeLike, rngs: nnx.Rngs) -> None:
        self.fc1 = Conv(channels, channels // 16, dtype=dtype, rngs=rngs)
        self.fc2 = Conv(channels // 16, channels, dtype=dtype, rngs=rngs)

    def __call__(self, x: FeatureMap) -> FeatureMap:
        context = x.mean(axis=(1, 2), keepdims=True)
        return x * nnx.sigmoid(self.fc2(nnx.relu(self.fc1(context))))


class OmniScaleBlock(nnx.Module):
    def __init__(
        self, in_channels: int, channels: int, *, dtype: DTypeLike, rngs: nnx.Rngs
    ) -> None:
        unit, width = partial(ConvNorm, dtype=dtype, rngs=rngs), channels // 4
        self.conv1 = unit(in_channels, width)
        self.streams = nnx.List(
            nnx.Sequential(*(LightConv(width, dtype=dtype, rngs=rngs) for _ in range(1 + stream)))
            for stream in range(_STREAMS)
        )
        self.gate = ChannelGate(width, dtype=dtype, rngs=rngs)
        self.conv3 = unit(width, channels)
        self.downsample = nnx.data(unit(in_channels, channels) if in_channels != channels else None)

    def __call__(self, x: FeatureMap) -> FeatureMap:
        narrow = nnx.relu(self.conv1(x))
        mixed = reduce(jnp.add, (self.gate(stream(narrow)) for stream in self.streams))
        return nnx.relu(self.conv3(mixed) + (x if self.downsample is None else self.downsample(x)))


class Transition(nnx.Module):
    def __init__(self, channels: int, *, halve: bool, dtype: DTypeLike, rngs: nnx.Rngs) -> None:
        self.unit, self.halve = ConvNorm(channels, channels, dtype=dtype, rngs=rngs), halve

    def __call__(self, x: FeatureMap) -> FeatureMap:
        x = nnx.relu(self.unit(x))
        return nnx.avg_pool(x, (2, 2), (2, 2)) if self.halve else x


class OSNetHead(nnx.Module):
    """Average pooling and one dense layer, always in float32."""

    def __init__(self, channels: int, *, rngs: nnx.Rngs) -> None:
        self.dense = nnx.Linear(channels, EMBEDDING_SIZE, rngs=rngs)
        self.neck = batch_norm(EMBEDDING_SIZE, rngs=rngs)

    def __call__(self, maps: FeatureMap) -> Float[Array, "B E"]:
        return nnx.relu(self.neck(self.dense(maps.astype(jnp.float32).mean(axis=(1, 2)))))


def osnet(name: str, *, dtype: DTypeLike, rngs: nnx.Rngs) -> Backbone:
    block = partial(OmniScaleBlock, dtype=dtype, rngs=rngs)
    channels = STEM_WIDTHS[name]
    stages: list[list[nnx.Module]] = [[ConvNorm(3, channels, 7, 2, dtype=dtype, rngs=rngs)]]
    for factor, halve in ((4, True), (6, True), (8, False)):
        width = factor * STEM_WIDTHS[name]
        blocks = block(channels, width), block(width, width)
        stages.append([*blocks, Transition(width, halve=halve, dtype=dtype, rngs=rngs)])
        channels = width
    return Backbone(stages, channels)
