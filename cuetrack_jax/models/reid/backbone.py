"""What the appearance networks' backbones are made of."""

from collections.abc import Callable, Sequence
from functools import partial

import jax
import jax.numpy as jnp
from flax import nnx
from jax.typing import DTypeLike

from cuetrack_jax.models.layers import FeatureMap, convolve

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
    """A bias-free convolution and its norm. `kernel` is [K, K, in / groups, out]."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        size: int = 1,
        stride: int = 1,
        *,
        dilation: int = 1,
        groups: int = 1,
        norm: Callable[..., nnx.Module] = batch_norm,
        dtype: DTypeLike,
        rngs: nnx.Rngs,
    ) -> None:
        shape = (size, size, in_channels // groups, out_channels)
        self.kernel = nnx.Param(nnx.initializers.he_uniform()(rngs.params(), shape))
        self.bn = norm(out_channels, dtype=dtype, rngs=rngs)
        self.stride, self.dilation, self.groups, self.dtype = stride, dilation, groups, dtype

    def __call__(self, x: FeatureMap) -> FeatureMap:
        # Group by group, because XLA's own grouped convolution is slow on a CPU.
        inputs = jnp.split(x.astype(self.dtype), self.groups, axis=-1)
        kernels = jnp.split(self.kernel[...].astype(self.dtype), self.groups, axis=-1)
        apply = partial(convolve_dilated, stride=self.stride, dilation=self.dilation)
        return self.bn(jnp.concatenate(list(map(apply, inputs, kernels)), axis=-1))


class Backbone(nnx.Module):
    """`stages[0]` is the stem, and the others are the published layers of those numbers.

    Each of `non_local[s]` follows one of the last blocks of stage s. With `ceil_pooling`, the
    stem's pool pads only below and to the right, as FastReID's ResNets do.
    """

    def __init__(
        self,
        stages: Sequence[Sequence[nnx.Module]],
        channels: int,
        *,
        non_local: Sequence[Sequence[nnx.Module]] = (),
        ceil_pooling: bool = False,
    ) -> None:
        self.stages = nnx.List(nnx.List(stage) for stage in stages)
        self.non_local = nnx.List(nnx.List(stage) for stage in non_local or [()] * len(stages))
        self.channels, self.ceil_pooling = channels, ceil_pooling

    def __call__(self, x: FeatureMap) -> FeatureMap:
        for unit in self.stages[0]:
            x = nnx.relu(unit(x))
        x = nnx.max_pool(x, (3, 3), (2, 2), padding=[(0, 1) if self.ceil_pooling else (1, 1)] * 2)
        for stage, non_local in [*zip(self.stages, self.non_local, strict=True)][1:]:
            for index, block in enumerate(stage, start=len(non_local) - len(stage)):
                x = block(x) if index < 0 else non_local[index](block(x))
        return x
