"""What RGTrack adds to YOLOv5's detector: global context, RepConv and cross-correlation."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from cuetrack_jax.models.layers import Conv, ConvBlock, FeatureMap

NORM_EPSILON = 1e-5
LEAKY_SLOPE = 0.3
POOLED_ROWS, POOLED_COLUMNS = 6, 10


class GlobalContext(nnx.Module):
    """Adds a transform of the attention-weighted mean to every cell. It starts as the identity."""

    def __init__(self, channels: int, *, dtype: DTypeLike = jnp.float32, rngs: nnx.Rngs) -> None:
        hidden = channels // 16
        self.attention = Conv(channels, 1, dtype=dtype, rngs=rngs)
        self.squeeze = nnx.Linear(channels, hidden, rngs=rngs)
        self.norm = nnx.LayerNorm(hidden, epsilon=NORM_EPSILON, rngs=rngs)
        self.expand = nnx.Linear(hidden, channels, kernel_init=nnx.initializers.zeros, rngs=rngs)

    def __call__(self, x: FeatureMap) -> FeatureMap:
        weights = jax.nn.softmax(self.attention(x).astype(jnp.float32), axis=(1, 2))
        context = (weights * x).sum(axis=(1, 2))
        shift = self.expand(jax.nn.relu(self.norm(self.squeeze(context))))
        return x + shift[:, None, None].astype(x.dtype)


class RepConv(nnx.Module):
    """A 3x3 and a 1x1 branch in training, which `fuse` turns into one 3x3 convolution.

    RepVGG's identity branch needs stride 1, and the neck uses this block to downsample.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        size: int,
        stride: int,
        *,
        dtype: DTypeLike = jnp.float32,
        rngs: nnx.Rngs,
    ) -> None:
        branch = partial(ConvBlock, stride=stride, activate=False, dtype=dtype, rngs=rngs)
        self.dense = branch(in_channels, out_channels, size)
        pointwise = branch(in_channels, out_channels, 1)
        # Silent at first, so that pretrained weights in the 3x3 branch compute what they did.
        assert pointwise.bn is not None
        pointwise.bn.scale = nnx.Param(jnp.zeros(out_channels))
        self.pointwise: ConvBlock | None = pointwise

    def __call__(self, x: FeatureMap) -> FeatureMap:
        y = self.dense(x)
        return jax.nn.silu(y if self.pointwise is None else y + self.pointwise(x))

    def fuse(self) -> None:
        if self.pointwise is None:
            return
        self.dense.fold()
        self.pointwise.fold()
        dense, pointwise = self.dense.conv, self.pointwise.conv
        centre = dense.kernel.shape[0] // 2
        dense.kernel = nnx.Param(dense.kernel[...].at[centre, centre].add(pointwise.kernel[0, 0]))
        assert dense.bias is not None and pointwise.bias is not None
        dense.bias = nnx.Param(dense.bias[...] + pointwise.bias[...])
        self.pointwise = None


class CrossCorrelation(nnx.Module):
    """The CCN: from one map, one for detection and one for identity, by channel attention."""

    def __init__(self, channels: int, *, dtype: DTypeLike = jnp.float32, rngs: nnx.Rngs) -> None:
        # Both tasks' convolutions as one. The instance norm that follows would cancel a bias.
        self.project = Conv(channels, 2 * channels, 3, use_bias=False, dtype=dtype, rngs=rngs)
        self.own_share = nnx.Param(jnp.full(2, 0.5))

    def __call__(self, x: FeatureMap) -> tuple[FeatureMap, FeatureMap]:
        batch, _, _, channels = x.shape
        projected = self.project(adaptive_average_pool(x, POOLED_ROWS, POOLED_COLUMNS))
        cells = projected.reshape(batch, -1, 2 * channels).astype(jnp.float32)
        cells = jax.nn.leaky_relu(jax.nn.standardize(cells, 1, epsilon=NORM_EPSILON), LEAKY_SLOPE)
        detection, identity = jnp.split(cells, 2, axis=-1)

        def attend(own: Array, other: Array, share: Array) -> FeatureMap:
            weights = share * _affinity(own, own) + (1 - share) * _affinity(own, other)
            flat = x.reshape(batch, -1, channels)
            return x + jnp.einsum("bnd,bcd->bnc", flat, weights.astype(x.dtype)).reshape(x.shape)

        return (
            attend(detection, identity, self.own_share[0]),
            attend(identity, detection, self.own_share[1]),
        )


def _affinity(a: Float[Array, "B N C"], b: Float[Array, "B N C"]) -> Float[Array, "B C C"]:
    logits = jnp.einsum("bnc,bnd->bcd", a, b)
    return jax.nn.softmax(logits, axis=-1)


def adaptive_average_pool(x: FeatureMap, rows: int, columns: int) -> FeatureMap:
    """Bin i of n over a length L spans floor(iL/n) to ceil((i+1)L/n), as in PyTorch."""

    def bins(count: int, length: int) -> Array:
        index, cell = np.arange(count)[:, None], np.arange(length)
        inside = (cell >= index * length // count) & (cell * count < (index + 1) * length)
        return jnp.asarray(inside / inside.sum(axis=1, keepdims=True), x.dtype)

    return jnp.einsum("bhwc,ih,jw->bijc", x, bins(rows, x.shape[1]), bins(columns, x.shape[2]))
