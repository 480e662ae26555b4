"""RGTrack's training settings. The defaults fine-tune size n on one machine."""

from typing import Annotated, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from cuetrack_jax.models.config import ConfigTable
from cuetrack_jax.models.rgtrack.network import RGTrackLayout
from cuetrack_jax.training.task import Fraction, LoopSettings


class DataSettings(ConfigTable, frozen=True):
    split: Literal["train_half", "train"] = "train_half"
    mot_classes: tuple[int, ...] = (1,)  # the ground truth's number for each of network.classes
    min_visibility: Fraction = 0.1  # more hidden people are left out
    min_identity_visibility: Fraction = 0.3  # more hidden people train detection only
    validation_share: Annotated[float, Field(gt=0, lt=1)] = 0.1  # the end of each source
    validation_images: PositiveInt = 1000  # at most; the rest of that share is trained on


class AugmentationSettings(ConfigTable, frozen=True):
    # Each batch has one of these sizes, relative to the network's input. Each compiles once.
    scales: Annotated[tuple[PositiveFloat, ...], Field(min_length=1)] = (0.8, 1.0, 1.2)
    zoom: tuple[PositiveFloat, PositiveFloat] = (0.8, 1.4)  # 1 just fits; more is a crop
    stretch: Fraction = 0.1  # the most that the aspect ratio changes
    flip: Fraction = 0.5
    hue: Fraction = 0.015
    saturation: Fraction = 0.5
    brightness: Fraction = 0.4


class LossSettings(ConfigTable, frozen=True):
    box_gain: NonNegativeFloat = 0.05
    objectness_gain: NonNegativeFloat = 1.0
    class_gain: NonNegativeFloat = 0.5
    # Keeps the identity loss off zero, where its learned weight would grow without limit.
    identity_smoothing: Fraction = 0.1


class OptimizerSettings(ConfigTable, frozen=True):
    learning_rate: PositiveFloat = 5e-3
    final_learning_rate: NonNegativeFloat = 5e-4
    identity_rate_gain: PositiveFloat = 1.0  # on the rate of the SAAN and the identity classifier
    warmup_steps: NonNegativeInt = 1000  # at most a fifth of the run
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.95
    weight_decay: NonNegativeFloat = 5e-4
    max_gradient_norm: PositiveFloat = 20.0
    frozen_layers: Annotated[int, Field(ge=0, le=10)] = 0  # of the backbone, from the input


class RGTrackRecipe(ConfigTable, frozen=True):
    network: RGTrackLayout = RGTrackLayout()
    data: DataSettings = DataSettings()
    augmentation: AugmentationSettings = AugmentationSettings()
    loss: LossSettings = LossSettings()
    optimizer: OptimizerSettings = OptimizerSettings()
    loop: LoopSettings = LoopSettings()

    @model_validator(mode="after")
    def _zoom_rises(self) -> Self:
        if self.augmentation.zoom[0] > self.augmentation.zoom[1]:
            raise ValueError("augmentation.zoom must be [smallest, largest]")
        return self
