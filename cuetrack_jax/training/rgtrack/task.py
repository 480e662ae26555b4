"""RGTrack as a task for the training loop."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx

from cuetrack_jax.errors import InputError
from cuetrack_jax.models.rgtrack.network import STRIDES, RGTrackNetwork, save_rgtrack
from cuetrack_jax.models.rgtrack.yolov5_weights import import_yolov5
from cuetrack_jax.models.saved_weights import named_variables
from cuetrack_jax.training.loading import shuffled_index
from cuetrack_jax.training.rgtrack import batches, losses
from cuetrack_jax.training.rgtrack.data import Dataset
from cuetrack_jax.training.rgtrack.earlier_run import read_network
from cuetrack_jax.training.rgtrack.recipe import RGTrackRecipe
from cuetrack_jax.training.rgtrack.suiting import suited
from cuetrack_jax.training.rgtrack.validation import validate


class TrainingModel(nnx.Module):
    """The network with the parts that only training needs."""

    def __init__(self, recipe: RGTrackRecipe, identities: int, *, rngs: nnx.Rngs) -> None:
        self.network = RGTrackNetwork(recipe.network, dtype=recipe.loop.dtype, rngs=rngs)
        self.identity_loss = losses.IdentityLoss(
            recipe.network.embedding_size, identities, recipe.loss.identity_smoothing, rngs=rngs
        )
        self.uncertainty = losses.UncertaintyWeights()
        for layer in range(recipe.optimizer.frozen_layers):
            self.network.backbone.layers[layer].eval()


class RGTrackTask:
    def __init__(
        self,
        recipe: RGTrackRecipe,
        dataset: Dataset,
        init: Path | None = None,
        report: Callable[[str], None] = print,
    ) -> None:
        if recipe.optimizer.frozen_layers and init is None:
            raise InputError(
                "optimizer.frozen_layers would freeze random weights; give --init, or set it to 0"
            )
        recipe = suited(recipe, dataset, report)
        self.recipe, self.dataset, self._init, self._report = recipe, dataset, init, report
        self.loop = recipe.loop
        self.steps = recipe.loop.total_steps(len(dataset.training))
        self.trainable: nnx.filterlib.Filter = nnx.All(nnx.Param, self._is_thawed)
        self._capacity = max(len(sample.boxes) for sample in dataset.training)
        if init and init.suffix == ".safetensors":
            raise InputError(
                f"{init}: is fused for inference and cannot train; give its run folder"
            )
        self._earlier = read_network(init, recipe.network) if init and init.is_dir() else {}

    def describe(self) -> dict[str, Any]:
        init = self._init and self._digest(self._init)
        return self.recipe.flat() | self.dataset.digests | {"the digest of --init": init}

    def build(self) -> TrainingModel:
        return TrainingModel(self.recipe, self.dataset.identities, rngs=nnx.Rngs(self.loop.seed))

    def initialise(self, model: TrainingModel) -> None:
        if self._earlier:
            variables = named_variables(model)
            for name, array in self._earlier.items():
                variables[name].set_value(jnp.asarray(array))
            self._report(
                f"Loaded from {self._init}: the whole network. New: the identity classifier."
            )
        elif self._init:
            self._report(str(import_yolov5(model.network, self._init)))
        else:
            self._report("No --init: every weight starts at random.")

    def optimizer(self) -> optax.GradientTransformation:
        settings = self.recipe.optimizer

        def decayed(weights: dict[str, jax.Array]) -> dict[str, bool]:
            return {key: key.startswith("network.") and key.endswith(".kernel") for key in weights}

        def for_identity(weights: dict[str, jax.Array]) -> dict[str, bool]:
            return {key: key.startswith(("network.embedder.", "identity_loss.")) for key in weights}

        return optax.chain(
            optax.clip_by_global_norm(settings.max_gradient_norm),
            optax.add_decayed_weights(settings.weight_decay, decayed),
            optax.sgd(self.learning_rate, settings.momentum, nesterov=True),
            optax.masked(optax.scale(settings.identity_rate_gain), for_identity),
        )

    def learning_rate(self, step: jax.typing.ArrayLike) -> jax.typing.ArrayLike:
        settings = self.recipe.optimizer
        warmup = min(settings.warmup_steps, self.steps // 5)
        peak, final = settings.learning_rate, settings.final_learning_rate
        first = peak / (warmup + 1)
        return optax.warmup_cosine_decay_schedule(first, peak, warmup, self.steps, final)(step)

    def batch(self, index: int, rows: range) -> batches.Batch:
        samples, settings, seed = self.dataset.training, self.recipe.augmentation, self.loop.seed
        size = self.image_size(settings.scales[index % len(settings.scales)])
        items = []
        for row in rows:
            position = index * self.loop.batch_size + row
            sample = samples[shuffled_index(position, len(samples), seed)]
            rng = np.random.default_rng([seed, position])
            items.append(batches.augmented(sample, size, self._capacity, settings, rng))
        return batches.stack(items)

    def image_size(self, scale: float) -> batches.Size:
        layout, unit = self.recipe.network, STRIDES[-1]
        width, height = (
            unit * max(1, round(scale * side / unit))
            for side in (layout.input_width, layout.input_height)
        )
        return width, height

    def loss(
        self, model: TrainingModel, batch: batches.Batch, step: jax.Array
    ) -> tuple[jax.Array, dict[str, jax.Array]]:
        gains, targets = self.recipe.loss, batch.targets
        outputs = model.network(batch.images)
        parts = losses.detection_losses(outputs.logits, targets, self.recipe.network.anchor_sizes())
        scalars = {
            "box": gains.box_gain * parts.box,
            "objectness": gains.objectness_gain * parts.objectness,
        }
        if len(self.recipe.network.classes) > 1:
            scalars["class"] = gains.class_gain * parts.classes
        detection = sum(scalars.values())
        centres = targets.boxes[..., :2]
        embeddings = model.network.embedder(outputs.identity_maps, centres, targets.valid)
        identity = model.identity_loss(embeddings, targets.identities)
        has_identities = (targets.identities >= 0).any() & (self.dataset.identities > 1)
        total = model.uncertainty(
            jnp.array([detection, identity]), jnp.array([True, has_identities])
        )
        weights = jnp.exp(-model.uncertainty.log_variances[...]) / 2
        return total, scalars | {
            "identity": identity,
            "detection_weight": weights[0],
            "identity_weight": weights[1],
        }

    def validate(self, model: TrainingModel) -> dict[str, float]:
        return validate(model.network, self.dataset.validation)

    def export(self, model: TrainingModel, path: Path) -> None:
        save_rgtrack(path, model.network)

    def _digest(self, init: Path) -> str:
        arrays = [array.tobytes() for _, array in sorted(self._earlier.items())]
        return hashlib.sha256(b"".join(arrays) or init.read_bytes()).hexdigest()[:12]

    def _is_thawed(self, path: tuple[Any, ...], _: Any) -> bool:
        in_layers = path[:3] == ("network", "backbone", "layers")
        return not (in_layers and path[3] < self.recipe.optimizer.frozen_layers)
