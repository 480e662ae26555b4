"""The layers that YOLOX and RGTrack's YOLOv5 body share. Feature maps are [B, H, W, C].

Parameters are float32; `dtype` is what a layer computes in. A new layer is in training mode:
`module.eval()` switches to the running statistics, and `fold_batch_norms` removes the norms.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce

import jax
import jax.numpy as jnp
from flax import nnx
from jax.typing import DTypeLike
from jaxtyping import Array, Float

FeatureMap = Float[Array, "B H W C"]
Layer = Callable[[FeatureMap], FeatureMap]

BATCH_NORM_EPSILON = 1e-3
BATCH_NORM_MOMENTUM = 0.97  # PyTorch's 0.03
# With fewer, XLA pads a map cell by cell, and a dense kernel that is mostly zeros is faster.
_FEWEST_VECTORISED_CHANNELS = 32


@partial(jax.jit, static_argnames="stride")
def convolve(x: FeatureMap, kernel: Float[Array, "K K I O"], stride: int = 1) -> FeatureMap:
    """A dense convolution, padded by (K - 1) // 2 on every side as in PyTorch."""
    padding = [((kernel.shape[0] - 1) // 2,) * 2] * 2

    def as_convolution(x: FeatureMap, kernel: Array) -> FeatureMap:
        return jax.lax.conv_general_dilated(
            x, kernel, (stride, stride), padding, dimension_numbers=("NHWC", "HWIO", "NHWC")
        )

    def as_product(x: FeatureMap, kernel: Array) -> FeatureMap:
        x = x[:, ::stride, ::stride]
        return (x.reshape(-1, x.shape[-1]) @ kernel[0, 0]).reshape(*x.shape[:-1], -1)

    if kernel.shape[0] > 1:
        return as_convolution(x, kernel)
    # On a CPU, XLA's matrix product is several times faster than its 1x1 convolution. The GPU
    # compiler of jax 0.10 fails on such products once it has fused a slice or a join into them.
    return jax.lax.platform_dependent(x, kernel, cpu=as_product, default=as_convolution)


def convolve_depthwise(
    x: FeatureMap, kernel: Float[Array, "K K 1 C"], stride: int = 1
) -> FeatureMap:
    """One filter per channel, as shifted multiply-adds: XLA's grouped form is slow on a CPU."""
    size, channels = kernel.shape[0], kernel.shape[-1]
    if stride > 1 and channels < _FEWEST_VECTORISED_CHANNELS:
        return convolve(x, kernel * jnp.eye(channels, dtype=kernel.dtype)[None, None], stride)
    margin = (size - 1) // 2
    height, width = x.shape[1:3]
    padded = jnp.pad(x, ((0, 0), (margin, margin), (margin, margin), (0, 0)))
    taps = (
        padded[:, row : row + height : stride, column : column + width : stride]
        * kernel[row, column][None, None]
        for row in range(size)
        for column in range(size)
    )
    return reduce(jnp.add, taps)


def upsample(x: FeatureMap) -> FeatureMap:
    """Doubles height and width by repeating each cell."""
    return x.repeat(2, axis=1).repeat(2, axis=2)


def max_pool(x: FeatureMap, size: int) -> FeatureMap:
    """A size x size maximum at stride 1, taken down the columns and then along the rows."""
    x = nnx.max_pool(x, (size, 1), padding="SAME")
    return nnx.max_pool(x, (1, size), padding="SAME")


@partial(jax.custom_jvp, nondiff_argnums=(1,))
def peak(x: Array, axis: int | tuple[int, ...]) -> Array:
    """`x.max(axis)`, with a gradient that stays finite.

    JAX's own divides by the number of elements that equal the maximum. That is 0 when XLA computes
    `x` again for the comparison and rounds it differently.
    """
    return x.max(axis)


@peak.defjvp
def _peak_jvp(axis: int | tuple[int, ...], primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    (x,), (tangent,) = primals, tangents
    highest = x.max(axis, keepdims=True)
    at_peak = (x >= highest - jnp.finfo(x.dtype).eps * jnp.abs(highest)).astype(x.dtype)
    return highest.squeeze(axis), (at_peak * tangent).sum(axis) / at_peak.sum(axis).clip(1)


class Conv(nnx.Module):
    """A bare convolution. `kernel` is [K, K, in, out], or [K, K, 1, out] when depthwise."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        size: int = 1,
        stride: int = 1,
        *,
        use_bias: bool = True,
        depthwise: bool = False,
        dtype: DTypeLike = jnp.float32,
        rngs: nnx.Rngs,
    ) -> None:
        shape = (size, size, 1 if depthwise else in_channels, out_channels)
        # PyTorch's default, which the published recipes were tuned with. Drawn flat, it compiles
        # three times faster.
        bound = math.prod(shape[:-1]) ** -0.5
        values = jax.random.uniform(rngs.params(), (math.prod(shape),), minval=-bound, maxval=bound)
        self.kernel = nnx.Param(values.reshape(shape))
        self.bias = nnx.data(nnx.Param(jnp.zeros(out_channels)) if use_bias else None)
        self.stride, self.depthwise, self.dtype = stride, depthwise, dtype

    def __call__(self, x: FeatureMap) -> FeatureMap:
        apply = convolve_depthwise if self.depthwise else convolve
        y = apply(x.astype(self.dtype), self.kernel[...].astype(self.dtype), self.stride)
        return y if self.bias is None else y + self.bias[...].astype(self.dtype)[None, None, None]


class ConvBlock(nnx.Module):
    """Convolution, batch norm and, unless `activate` is off, SiLU."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        size: int = 1,
        stride: int = 1,
        *,
        depthwise: bool = False,
        activate: bool = True,
        dtype: DTypeLike = jnp.float32,
        rngs: nnx.Rngs,
    ) -> None:
        layout = (in_channels, out_channels, size, stride)
        self.conv = Conv(*layout, use_bias=False, depthwise=depthwise, dtype=dtype, rngs=rngs)
        self.bn: nnx.BatchNorm | None = nnx.BatchNorm(
            out_channels,
            momentum=BATCH_NORM_MOMENTUM,
            epsilon=BATCH_NORM_EPSILON,
            dtype=dtype,
            rngs=rngs,
        )
        self.activate = activate

    def __call__(self, x: FeatureMap) -> FeatureMap:
        x = self.conv(x)
        if self.bn is not None:
            x = self.bn(x)
        return jax.nn.silu(x) if self.activate else x

    def fold(self) -> None:
        """Moves the norm's running statistics into the convolution, which gains a bias."""
        if self.bn is None:
            return
        assert self.bn.scale is not None and self.bn.bias is not None
        gain = self.bn.scale[...] / (self.bn.var[...] + self.bn.epsilon) ** 0.5
        self.conv.kernel = nnx.Param(self.conv.kernel[...] * gain[None, None, None])
        self.conv.bias = nnx.Param(self.bn.bias[...] - gain * self.bn.mean[...])
        self.bn = None


def fold_batch_norms(model: nnx.Module) -> None:
    """Folds every `ConvBlock` of the model, in place, for inference."""
    for block in [module for _, module in nnx.iter_modules(model) if isinstance(module, ConvBlock)]:
        block.fold()


class SeparableConvBlock(nnx.Module):
    """A depthwise block and then a pointwise one, which YOLOX-nano has for each 3x3 block."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        size: int,
        stride: int = 1,
        *,
        dtype: DTypeLike = jnp.float32,
        rngs: nnx.Rngs,
    ) -> None:
        block = partial(ConvBlock, dtype=dtype, rngs=rngs)
        self.dconv = block(in_channels, in_channels, size, stride, depthwise=True)
        self.pconv = block(in_channels, out_channels)

    def __call__(self, x: FeatureMap) -> FeatureMap:
        return self.pconv(self.dconv(x))


# Called as (in_channels, out_channels, size, stride, dtype=, rngs=), like `ConvBlock`.
BlockType = Callable[..., Layer]


class Bottleneck(nnx.Module):
    def __init__(
        self,
        channels: int,
        *,
        residual: bool,
        spatial_block: BlockType = ConvBlock,
        dtype: DTypeLike = jnp.float32,
        rngs: nnx.Rngs,
    ) -> None:
        self.conv1 = ConvBlock(channels, channels, dtype=dtype, rngs=rngs)
        self.conv2 = spatial_block(channels, channels, 3, 1, dtype=dtype, rngs=rngs)
        self.residual = residual

    def __call__(self, x: FeatureMap) -> FeatureMap:
        y = self.conv2(self.conv1(x))
        return x + y if self.residual else y


class C3(nnx.Module):
    """A cross-stage partial block: half of the channels pass through the bottlenecks `m`.

    The children have YOLOX's names; YOLOv5 calls conv1, conv2 and conv3 cv1, cv2 and cv3.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        repeats: int,
        *,
        residual: bool = True,
        spatial_block: BlockType = ConvBlock,
        dtype: DTypeLike = jnp.float32,
        rngs: nnx.Rngs,
    ) -> None:
        half = out_channels // 2
        self.conv1 = ConvBlock(in_channels, half, dtype=dtype, rngs=rngs)
        self.conv2 = ConvBlock(in_channels, half, dtype=dtype, rngs=rngs)
        self.m = nnx.List(
            Bottleneck(half, residual=residual, spatial_block=spatial_block, dtype=dtype, rngs=rngs)
            for _ in range(repeats)
        )
        self.conv3 = ConvBlock(2 * half, out_channels, dtype=dtype, rngs=rngs)

    def __call__(self, x: FeatureMap) -> FeatureMap:
        deep, shallow = self.conv1(x), self.conv2(x)
        for bottleneck in self.m:
            deep = bottleneck(deep)
        return self.conv3(jnp.concatenate([deep, shallow], axis=-1))


class SPPF(nnx.Module):
    """Spatial pyramid pooling. Three chained 5x5 pools equal YOLOX's pools of 5, 9 and 13."""

    def __init__(self, channels: int, *, dtype: DTypeLike = jnp.float32, rngs: nnx.Rngs) -> None:
        self.conv1 = ConvBlock(channels, channels // 2, dtype=dtype, rngs=rngs)
        self.conv2 = ConvBlock(4 * (channels // 2), channels, dtype=dtype, rngs=rngs)

    def __call__(self, x: FeatureMap) -> FeatureMap:
        pyramid = [self.conv1(x)]
        for _ in range(3):
            pyramid.append(max_pool(pyramid[-1], 5))
        return self.conv2(jnp.concatenate(pyramid, axis=-1))


class Neck(nnx.Module):
    """Path aggregation over the maps at strides 8, 16 and 32: top-down, then bottom-up.

    In order, the children are YOLOv5's layers 10, 13, 14, 17, 18, 20, 21 and 23. The outputs
    have the inputs' `channels`. `downsampling_block` builds layers 18 and 21.
    """

    def __init__(
        self,
        channels: Sequence[int],
        repeats: int,
        *,
        spatial_block: BlockType = ConvBlock,
        downsampling_block: BlockType = ConvBlock,
        dtype: DTypeLike = jnp.float32,
        rngs: nnx.Rngs,
    ) -> None:
        c3, c4, c5 = channels
        merge = partial(
            C3, repeats=repeats, residual=False, spatial_block=spatial_block, dtype=dtype, rngs=rngs
        )
        self.reduce5 = ConvBlock(c5, c4, dtype=dtype, rngs=rngs)
        self.top_down4 = merge(2 * c4, c4)
        self.reduce4 = ConvBlock(c4, c3, dtype=dtype, rngs=rngs)
        self.top_down3 = merge(2 * c3, c3)
        self.downsample3 = downsampling_block(c3, c3, 3, 2, dtype=dtype, rngs=rngs)
        self.bottom_up4 = merge(2 * c3, c4)
        self.downsample4 = downsampling_block(c4, c4, 3, 2, dtype=dtype, rngs=rngs)
        self.bottom_up5 = merge(2 * c4, c5)

    def __call__(self, maps: Sequence[FeatureMap]) -> tuple[FeatureMap, FeatureMap, FeatureMap]:
        x3, x4, x5 = maps
        join = partial(jnp.concatenate, axis=-1)
        lateral5 = self.reduce5(x5)
        lateral4 = self.reduce4(self.top_down4(join([upsample(lateral5), x4])))
        p3 = self.top_down3(join([upsample(lateral4), x3]))
        p4 = self.bottom_up4(join([self.downsample3(p3), lateral4]))
        p5 = self.bottom_up5(join([self.downsample4(p4), lateral5]))
        return p3, p4, p5
