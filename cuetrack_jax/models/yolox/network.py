"""YOLOX (Ge et al., 2021), nano to x, in Flax."""

from functools import partial
from typing import NamedTuple

from flax import nnx

from cuetrack_jax.models.layers import (
    C3,
    SPPF,
    BlockType,
    Conv,
    ConvBlock,
    FeatureMap,
    Neck,
    SeparableConvBlock,
)


class YoloxSize(NamedTuple):
    channels: int  # of the stem; every other width is a multiple
    repeats: int  # bottlenecks in the shortest C3 block
    separable: bool = False


SIZES = {
    "nano": YoloxSize(16, 1, separable=True),
    "tiny": YoloxSize(24, 1),
    "s": YoloxSize(32, 1),
    "m": YoloxSize(48, 2),
    "l": YoloxSize(64, 3),
    "x": YoloxSize(80, 4),
}


class Backbone(nnx.Module):
    """CSPDarknet. Returns the maps at strides 8, 16 and 32."""

    def __init__(self, size: YoloxSize, block: BlockType, *, rngs: nnx.Rngs) -> None:
        c, n = size.channels, size.repeats
        halve = partial(block, size=3, stride=2, rngs=rngs)
        c3 = partial(C3, spatial_block=block, rngs=rngs)
        self.stem = ConvBlock(12, c, 3, rngs=rngs)
        self.dark2 = nnx.Sequential(halve(c, 2 * c), c3(2 * c, 2 * c, n))
        self.dark3 = nnx.Sequential(halve(2 * c, 4 * c), c3(4 * c, 4 * c, 3 * n))
        self.dark4 = nnx.Sequential(halve(4 * c, 8 * c), c3(8 * c, 8 * c, 3 * n))
        self.dark5 = nnx.Sequential(
            halve(8 * c, 16 * c), SPPF(16 * c, rngs=rngs), c3(16 * c, 16 * c, n, residual=False)
        )

    def __call__(self, images: FeatureMap) -> tuple[FeatureMap, FeatureMap, FeatureMap]:
        x3 = self.dark3(self.dark2(self.stem(_focus(images))))
        x4 = self.dark4(x3)
        return x3, x4, self.dark5(x4)


def _focus(images: FeatureMap) -> FeatureMap:
    """Stacks each 2x2 patch along the channels, column by column."""
    batch, height, width, channels = images.shape
    patches = images.reshape(batch, height // 2, 2, width // 2, 2, channels)
    return patches.transpose(0, 1, 3, 4, 2, 5).reshape(batch, height // 2, width // 2, -1)


class Head(nnx.Module):
    """One level's predictions, from one tower for the box and another for the classes."""

    def __init__(
        self, in_channels: int, channels: int, classes: int, block: BlockType, *, rngs: nnx.Rngs
    ) -> None:
        tower_block = partial(block, channels, channels, 3, rngs=rngs)
        self.stems = ConvBlock(in_channels, channels, rngs=rngs)
        self.reg_convs = nnx.Sequential(tower_block(), tower_block())
        self.cls_convs = nnx.Sequential(tower_block(), tower_block())
        self.reg_preds = Conv(channels, 4, rngs=rngs)
        self.obj_preds = Conv(channels, 1, rngs=rngs)
        self.cls_preds = Conv(channels, classes, rngs=rngs)

    def __call__(self, x: FeatureMap) -> list[FeatureMap]:
        x = self.stems(x)
        box_features = self.reg_convs(x)
        classes = self.cls_preds(self.cls_convs(x))
        return [self.reg_preds(box_features), self.obj_preds(box_features), classes]


class Yolox(nnx.Module):
    """Maps images, whose sides are multiples of 32, to three maps for each of the strides 8, 16
    and 32: four undecoded box values, the logit of the objectness and those of the classes."""

    def __init__(self, size: str = "nano", classes: int = 80, *, rngs: nnx.Rngs) -> None:
        shape = SIZES[size]
        block = SeparableConvBlock if shape.separable else ConvBlock
        widths = [factor * shape.channels for factor in (4, 8, 16)]
        self.size, self.classes = size, classes
        self.backbone = Backbone(shape, block, rngs=rngs)
        self.neck = Neck(
            widths, shape.repeats, spatial_block=block, downsampling_block=block, rngs=rngs
        )
        self.heads = nnx.List(Head(width, widths[0], classes, block, rngs=rngs) for width in widths)

    def __call__(self, images: FeatureMap) -> list[FeatureMap]:
        maps = self.neck(self.backbone(images))
        return [one for head, x in zip(self.heads, maps, strict=True) for one in head(x)]
