"""ResNets and ResNeSt50 as timm and FastReID build them, with no classifier."""

from collections.abc import Collection
from functools import partial

import jax
import jax.numpy as jnp
from flax import nnx
from jax.typing import DTypeLike

from cuetrack_jax.models.layers import Conv, FeatureMap
from cuetrack_jax.models.reid.backbone import Backbone, ConvNorm, batch_norm

STAGE_WIDTHS = (64, 128, 256, 512)
STAGE_DEPTHS = {
    "resnet18": (2, 2, 2, 2),
    "resnet34": (3, 4, 6, 3),
    "resnet50": (3, 4, 6, 3),
    "resnet101": (3, 4, 23, 3),
    "resnest50": (3, 4, 6, 3),
}
# What FastReID's files may differ by.
TRAITS = (
    "ceil",  # the stem pools without padding, as all of its ResNets do
    "ibn",  # the first three stages normalise half of their channels crop by crop
    "nl",  # non-local blocks
    "undilated",  # ResNeSt's last stage, as it was for the model zoo
)


class InstanceBatchNorm(nnx.Module):
    def __init__(self, channels: int, *, dtype: DTypeLike, rngs: nnx.Rngs) -> None:
        half = channels // 2
        self.instance = nnx.GroupNorm(half, half, epsilon=1e-5, dtype=dtype, rngs=rngs)
        self.batch = batch_norm(half, dtype=dtype, rngs=rngs)

    def __call__(self, x: FeatureMap) -> FeatureMap:
        first, second = jnp.split(x, 2, axis=-1)
        return jnp.concatenate([self.instance(first), self.batch(second)], axis=-1)


class NonLocal(nnx.Module):
    """FastReID's has one inner channel and no softmax, so its attention is a mean."""

    def __init__(self, channels: int, *, dtype: DTypeLike, rngs: nnx.Rngs) -> None:
        conv = partial(Conv, dtype=dtype, rngs=rngs)
        self.theta, self.phi, self.g = conv(channels, 1), conv(channels, 1), conv(channels, 1)
        self.expand = conv(1, channels)
        self.norm = batch_norm(
            channels, scale_init=jax.nn.initializers.zeros, dtype=dtype, rngs=rngs
        )

    def __call__(self, x: FeatureMap) -> FeatureMap:
        context = (self.phi(x) * self.g(x)).mean(axis=(1, 2), keepdims=True)
        return x + self.norm(self.expand(self.theta(x) * context))


class ResidualBlock(nnx.Module):
    """Two 3x3 convolutions or, with an `expansion` above 1, a bottleneck of three."""

    def __init__(
        self,
        in_channels: int,
        width: int,
        stride: int,
        *,
        expansion: int,
        ibn: bool,
        dtype: DTypeLike,
        rngs: nnx.Rngs,
    ) -> None:
        unit = partial(ConvNorm, dtype=dtype, rngs=rngs)
        first = partial(unit, norm=InstanceBatchNorm if ibn else batch_norm)
        narrow, out_channels = expansion > 1, expansion * width
        self.conv1 = first(in_channels, width) if narrow else first(in_channels, width, 3, stride)
        self.conv2 = unit(width, width, 3, stride if narrow else 1)
        self.conv3 = nnx.data(unit(width, out_channels) if narrow else None)
        self.shortcut = nnx.data(
            unit(in_channels, out_channels, 1, stride) if in_channels != out_channels else None
        )

    def __call__(self, x: FeatureMap) -> FeatureMap:
        y = self.conv2(nnx.relu(self.conv1(x)))
        if self.conv3 is not None:
            y = self.conv3(nnx.relu(y))
        return nnx.relu(y + (x if self.shortcut is None else self.shortcut(x)))


class SplitAttention(nnx.Module):
    """Two 3x3 branches, mixed channel by channel with weights drawn from the whole map."""

    def __init__(self, width: int, dilation: int, *, dtype: DTypeLike, rngs: nnx.Rngs) -> None:
        hidden = max(width // 2, 32)
        self.conv = ConvNorm(
            width, 2 * width, 3, dilation=dilation, groups=2, dtype=dtype, rngs=rngs
        )
        self.fc1 = Conv(width, hidden, dtype=dtype, rngs=rngs)
        self.bn1 = batch_norm(hidden, dtype=dtype, rngs=rngs)
        self.fc2 = Conv(hidden, 2 * width, dtype=dtype, rngs=rngs)

    def __call__(self, x: FeatureMap) -> FeatureMap:
        first, second = jnp.split(nnx.relu(self.conv(x)), 2, axis=-1)
        context = (first + second).mean(axis=(1, 2), keepdims=True)
        logits = jnp.split(self.fc2(nnx.relu(self.bn1(self.fc1(context)))), 2, axis=-1)
        share = nnx.sigmoid(logits[0] - logits[1])  # a softmax over two
        return share * first + (1 - share) * second


class SplitAttentionBlock(nnx.Module):
    """ResNeSt's bottleneck. With `pooled`, a 3x3 average carries the stride, even a stride of 1."""

    def __init__(
        self,
        in_channels: int,
        width: int,
        stride: int = 1,
        *,
        pooled: bool = False,
        dilation: int = 1,
        dtype: DTypeLike,
        rngs: nnx.Rngs,
    ) -> None:
        unit = partial(ConvNorm, dtype=dtype, rngs=rngs)
        self.conv1 = unit(in_channels, width)
        self.conv2 = SplitAttention(width, dilation, dtype=dtype, rngs=rngs)
        self.conv3 = unit(width, 4 * width)
        self.shortcut = nnx.data(unit(in_channels, 4 * width) if in_channels != 4 * width else None)
        self.stride, self.pooled = stride, pooled

    def __call__(self, x: FeatureMap) -> FeatureMap:
        strides = (self.stride, self.stride)
        y = self.conv2(nnx.relu(self.conv1(x)))
        if self.pooled:
            y = nnx.avg_pool(y, (3, 3), strides, padding=((1, 1), (1, 1)))
        if self.shortcut is not None:
            # Input sides are multiples of 32, so no window hangs over the edge.
            x = self.shortcut(nnx.avg_pool(x, strides, strides))
        return nnx.relu(self.conv3(y) + x)


def expansion_of(name: str) -> int:
    """A block's output channels over its width."""
    return 1 if name in ("resnet18", "resnet34") else 4


def resnet(
    name: str, traits: Collection[str], last_stride: int, *, dtype: DTypeLike, rngs: nnx.Rngs
) -> Backbone:
    channels, expansion = STAGE_WIDTHS[0], expansion_of(name)
    stages: list[list[nnx.Module]] = [[ConvNorm(3, channels, 7, 2, dtype=dtype, rngs=rngs)]]
    strides = (1, 2, 2, last_stride)
    for width, depth, stride in zip(STAGE_WIDTHS, STAGE_DEPTHS[name], strides, strict=True):
        ibn = "ibn" in traits and width < STAGE_WIDTHS[-1]
        block = partial(ResidualBlock, expansion=expansion, ibn=ibn, dtype=dtype, rngs=rngs)
        first, channels = block(channels, width, stride), expansion * width
        stages.append([first, *(block(channels, width, 1) for _ in range(1, depth))])
    non_local = _non_local(name, dtype, rngs) if "nl" in traits else ()
    return Backbone(stages, channels, non_local=non_local, ceil_pooling="ceil" in traits)


def resnest(
    name: str, traits: Collection[str], last_stride: int, *, dtype: DTypeLike, rngs: nnx.Rngs
) -> Backbone:
    unit = partial(ConvNorm, size=3, dtype=dtype, rngs=rngs)
    block = partial(SplitAttentionBlock, dtype=dtype, rngs=rngs)
    stages: list[list[nnx.Module]] = [[unit(3, 32, stride=2), unit(32, 32), unit(32, 64)]]
    channels = 64
    strides = (1, 2, 2, last_stride)
    dilations = (1, 1, 1, 1 if "undilated" in traits else 2 // last_stride)
    for width, depth, stride, dilation in zip(
        STAGE_WIDTHS, STAGE_DEPTHS[name], strides, dilations, strict=True
    ):
        first = block(channels, width, stride, pooled=width > STAGE_WIDTHS[0])
        channels = 4 * width
        stages.append(
            [first, *(block(channels, width, dilation=dilation) for _ in range(1, depth))]
        )
    non_local = _non_local(name, dtype, rngs) if "nl" in traits else ()
    return Backbone(stages, channels, non_local=non_local)


def _non_local(name: str, dtype: DTypeLike, rngs: nnx.Rngs) -> list[list[NonLocal]]:
    counts = (0, 2, 9 if name == "resnet101" else 3, 0)
    stages = [
        [NonLocal(expansion_of(name) * width, dtype=dtype, rngs=rngs) for _ in range(count)]
        for width, count in zip(STAGE_WIDTHS, counts, strict=True)
    ]
    return [[], *stages]
