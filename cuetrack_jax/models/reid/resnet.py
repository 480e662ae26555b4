"""ResNet-18 and ResNeSt50 as FastReID builds them: a stem and four stages, with no classifier."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from flax import nnx
from jax.typing import DTypeLike

from cuetrack_jax.models.layers import Conv, FeatureMap, convolve

STAGE_WIDTHS = (64, 128, 256, 512)
# Up to here a matrix product of patches trains faster on a CPU than XLA's convolution,
# which is a hundred times slower once the map is narrower than the kernel.
_WIDEST_MAP_AS_PATCHES = 4

batch_norm = partial(nnx.BatchNorm, momentum=0.9, epsilon=1e-5)  # PyTorch's defaults


def convolve_dilated(x: FeatureMap, kernel: jax.Array, stride: int, dilation: int) -> FeatureMap:
    """A dense convolution that keeps the map's size at stride 1."""
    size, (height, width) = kernel.shape[0], x.shape[1:3]
    margin = dilation * (size - 1) // 2
    if size == 1:
        return convolve(x, kernel, stride)
    if width > stride * _WIDEST_MAP_AS_PATCHES:
        layouts = ("NHWC", "HWIO", "NHWC")
        return jax.lax.conv_general_dilated(
            x, kernel, (stride,) * 2, [(margin, margin)] * 2, None, (dilation,) * 2, layouts
        )
    padded = jnp.pad(x, ((0, 0), (margin, margin), (margin, margin), (0, 0)))
    offsets = range(0, size * dilation, dilation)
    patches = [
        padded[:, row : row + height : stride, column : column + width : stride]
        for row in offsets
        for column in offsets
    ]
    return convolve(jnp.concatenate(patches, axis=-1), kernel.reshape(1, 1, -1, kernel.shape[-1]))


class ConvNorm(nnx.Module):
    """A bias-free convolution and its batch norm. `kernel` is [K, K, in / groups, out]."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        size: int = 1,
        stride: int = 1,
        *,
        dilation: int = 1,
        groups: int = 1,
        dtype: DTypeLike,
        rngs: nnx.Rngs,
    ) -> None:
        shape = (size, size, in_channels // groups, out_channels)
        self.kernel = nnx.Param(nnx.initializers.he_uniform()(rngs.params(), shape))
        self.bn = batch_norm(out_channels, dtype=dtype, rngs=rngs)
        self.stride, self.dilation, self.groups, self.dtype = stride, dilation, groups, dtype

    def __call__(self, x: FeatureMap) -> FeatureMap:
        # Group by group, because XLA's own grouped convolution is slow on a CPU.
        inputs = jnp.split(x.astype(self.dtype), self.groups, axis=-1)
        kernels = jnp.split(self.kernel[...].astype(self.dtype), self.groups, axis=-1)
        apply = partial(convolve_dilated, stride=self.stride, dilation=self.dilation)
        return self.bn(jnp.concatenate(list(map(apply, inputs, kernels)), axis=-1))


class BasicBlock(nnx.Module):
    def __init__(
        self, in_channels: int, width: int, stride: int, *, dtype: DTypeLike, rngs: nnx.Rngs
    ) -> None:
        unit = partial(ConvNorm, dtype=dtype, rngs=rngs)
        self.conv1 = unit(in_channels, width, 3, stride)
        self.conv2 = unit(width, width, 3)
        self.shortcut = nnx.data(
            unit(in_channels, width, 1, stride) if in_channels != width else None
        )

    def __call__(self, x: FeatureMap) -> FeatureMap:
        y = self.conv2(nnx.relu(self.conv1(x)))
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


class Backbone(nnx.Module):
    """`stages[0]` is the stem, and 1 to 4 are the published layers of those numbers."""

    def __init__(self, stages: list[list[nnx.Module]], channels: int) -> None:
        self.stages = nnx.List(nnx.List(stage) for stage in stages)
        self.channels = channels

    def __call__(self, x: FeatureMap) -> FeatureMap:
        stem, *stages = self.stages
        for unit in stem:
            x = nnx.relu(unit(x))
        x = nnx.max_pool(x, (3, 3), (2, 2), padding=((1, 1), (1, 1)))
        for stage in stages:
            for block in stage:
                x = block(x)
        return x


def resnet18(last_stride: int, dtype: DTypeLike, rngs: nnx.Rngs) -> Backbone:
    block = partial(BasicBlock, dtype=dtype, rngs=rngs)
    channels = STAGE_WIDTHS[0]
    stages: list[list[nnx.Module]] = [[ConvNorm(3, channels, 7, 2, dtype=dtype, rngs=rngs)]]
    for width, stride in zip(STAGE_WIDTHS, (1, 2, 2, last_stride), strict=True):
        stages.append([block(channels, width, stride), block(width, width, 1)])
        channels = width
    return Backbone(stages, channels)


def resnest50(last_stride: int, dtype: DTypeLike, rngs: nnx.Rngs) -> Backbone:
    unit = partial(ConvNorm, size=3, dtype=dtype, rngs=rngs)
    block = partial(SplitAttentionBlock, dtype=dtype, rngs=rngs)
    stages: list[list[nnx.Module]] = [[unit(3, 32, stride=2), unit(32, 32), unit(32, 64)]]
    channels = 64
    strides, dilations = (1, 2, 2, last_stride), (1, 1, 1, 2 // last_stride)
    for width, depth, stride, dilation in zip(
        STAGE_WIDTHS, (3, 4, 6, 3), strides, dilations, strict=True
    ):
        first = block(channels, width, stride, pooled=width > STAGE_WIDTHS[0])
        channels = 4 * width
        stages.append(
            [first, *(block(channels, width, dilation=dilation) for _ in range(1, depth))]
        )
    return Backbone(stages, channels)


BACKBONES: dict[str, Callable[[int, DTypeLike, nnx.Rngs], Backbone]] = {
    "resnet18": resnet18,
    "resnest50": resnest50,
}
