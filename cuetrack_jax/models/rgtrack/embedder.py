"""The scale-aware attention network (SAAN), which gives each box an embedding."""

from collections.abc import Sequence
from functools import partial, reduce

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float

from cuetrack_jax.models.layers import Conv, ConvBlock, FeatureMap, peak
from cuetrack_jax.models.rgtrack.blocks import LEAKY_SLOPE, NORM_EPSILON

STRIDE = 8


class ScaleAwareEmbedder(nnx.Module):
    """The last two convolutions run only at the cells that are asked for.

    In inference this equals reading those cells from a whole embedding map, at a fraction of the
    work. In training, the last batch norm sees the people's cells and not the background.
    """

    def __init__(
        self,
        channels: Sequence[int],
        embedding_size: int,
        *,
        dtype: DTypeLike = jnp.float32,
        rngs: nnx.Rngs,
    ) -> None:
        width = channels[0]
        self.levels = nnx.List(
            ScaleBranch(in_channels, width, 2**level, dtype=dtype, rngs=rngs)
            for level, in_channels in enumerate(channels)
        )
        self.channel_gate = ChannelGate(len(channels) * width, rngs=rngs)
        # A 3x3 convolution, applied to gathered 3x3 patches.
        self.mix = ConvBlock(9 * len(channels) * width, width, dtype=dtype, rngs=rngs)
        self.project = Conv(width, embedding_size, rngs=rngs)

    def __call__(
        self,
        maps: Sequence[FeatureMap],
        centres: Float[Array, "B N 2"],
        valid: Bool[Array, "B N"],
    ) -> Float[Array, "B N E"]:
        """Unit vectors for `centres`: x, y in the network's pixels, clamped to the image."""
        levels = [branch(x) for branch, x in zip(self.levels, maps, strict=True)]
        gate = self.channel_gate(levels)
        patches = jnp.concatenate([gather_patches(x, centres) for x in levels], axis=-1)
        patches *= gate[:, None, None].astype(patches.dtype)
        x = self.mix.conv(patches.reshape(*valid.shape, 1, -1))
        if self.mix.bn is not None:
            counted = valid | ~valid.any()  # statistics over nothing would be NaN
            x = self.mix.bn(x, mask=counted[:, :, None, None])
        x = self.project(jax.nn.silu(x))[:, :, 0]
        return x * jax.lax.rsqrt(jnp.square(x).sum(axis=-1, keepdims=True) + 1e-12)


class ScaleBranch(nnx.Module):
    """Brings one level to stride 8 and applies its spatial attention."""

    def __init__(
        self, in_channels: int, width: int, factor: int, *, dtype: DTypeLike, rngs: nnx.Rngs
    ) -> None:
        block = partial(ConvBlock, dtype=dtype, rngs=rngs)
        self.reduce = block(in_channels, width, 3)
        self.upsample = nnx.data(nnx.Param(_bilinear_kernel(factor, width)) if factor > 1 else None)
        self.summarise = block(width, width // 4)
        self.attention = Conv(2, 1, 7, use_bias=False, dtype=dtype, rngs=rngs)

    def __call__(self, x: FeatureMap) -> FeatureMap:
        x = self.reduce(x)
        if self.upsample is not None:
            x = transposed_depthwise(x, self.upsample[...].astype(x.dtype))
        summary = self.summarise(x)
        pooled = jnp.stack([summary.mean(axis=-1), peak(summary, -1)], axis=-1)
        return x * (1 + jax.nn.sigmoid(self.attention(pooled)))


class ChannelGate(nnx.Module):
    """One gain from 1 to 2 for each channel of the levels laid side by side."""

    def __init__(self, channels: int, *, rngs: nnx.Rngs) -> None:
        self.taps = nnx.Param(jax.random.uniform(rngs.params(), (3,), minval=-0.5, maxval=0.5))
        self.norm = nnx.LayerNorm(channels, epsilon=NORM_EPSILON, rngs=rngs)
        self.linear = nnx.Linear(channels, channels, use_bias=False, rngs=rngs)

    def __call__(self, levels: Sequence[FeatureMap]) -> Float[Array, "B C"]:
        pooled = jnp.concatenate(
            [jnp.stack([x.mean(axis=(1, 2)), peak(x, (1, 2))]) for x in levels], axis=-1
        )
        padded = jnp.pad(pooled.astype(jnp.float32), ((0, 0), (0, 0), (1, 1)))
        mixed = sum(self.taps[tap] * padded[..., tap : tap + pooled.shape[-1]] for tap in range(3))
        logits = self.linear(jax.nn.leaky_relu(self.norm(mixed), LEAKY_SLOPE))
        return 1 + jax.nn.sigmoid(logits.sum(axis=0))


def gather_patches(x: FeatureMap, centres: Float[Array, "B N 2"]) -> Float[Array, "B N 9 C"]:
    """The 3x3 cells around each centre, row by row, with zeros outside the map."""
    batch, height, width, _ = x.shape
    cells = jnp.floor(centres / STRIDE).astype(jnp.int32)
    down, across = np.divmod(np.arange(9)[None, None], 3)
    rows = cells[..., 1:].clip(0, height - 1) + down - 1
    columns = cells[..., :1].clip(0, width - 1) + across - 1
    patches = x.at[jnp.arange(batch)[:, None, None], rows, columns]
    return patches.get(mode="fill", fill_value=0, wrap_negative_indices=False)


def transposed_depthwise(x: FeatureMap, kernel: Float[Array, "K K C"]) -> FeatureMap:
    """A depthwise transposed convolution of stride K/2 and padding K/4.

    Each output block is a sum over 2x2 input cells, which is far faster on a CPU than XLA's
    grouped convolution.
    """
    batch, height, width, channels = x.shape
    factor = kernel.shape[0] // 2
    quarters = kernel.reshape(2, factor, 2, factor, channels)
    padded = jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
    terms = (
        padded[:, 1 - row : height + 2 - row, None, 1 - column : width + 2 - column, None]
        * quarters[None, None, row, :, None, column]
        for row in range(2)
        for column in range(2)
    )
    blocks = reduce(jnp.add, terms).reshape(batch, (height + 1) * factor, -1, channels)
    margin = factor // 2
    return blocks[:, margin:-margin, margin:-margin]


def _bilinear_kernel(factor: int, channels: int) -> Float[Array, "K K C"]:
    ramp = 1 - np.abs(np.arange(2 * factor) + 0.5 - factor) / factor
    return jnp.asarray(np.outer(ramp, ramp)[..., None].repeat(channels, axis=-1), jnp.float32)
