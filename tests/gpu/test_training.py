"""Both networks must learn in bfloat16, which is what an accelerator trains in."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from cuetrack_jax.training.devices import Devices
from cuetrack_jax.training.step import Stepper
from tests.gpu.training_tasks import reid_task, rgtrack_task

pytestmark = pytest.mark.skipif(jax.default_backend() != "gpu", reason="needs a GPU")


def fit_one_batch(task):
    """The scalars of the first and of the last step."""
    devices = Devices(task.loop.batch_size)
    stepper = Stepper(task, task.build(), devices)
    state, batches, rows = (
        stepper.initial_state(),
        itertools.repeat(task.batch(0, devices.rows)),
        [],
    )
    for step in range(task.steps):
        state, scalars = stepper.step(state, batches, step)
        assert scalars is not None, f"step {step} was not finite"
        rows.append(scalars)
    assert task.loop.dtype == jnp.bfloat16
    assert {array.dtype for array in state.trained.values()} == {np.dtype("float32")}
    return rows[0], rows[-1]


def test_rgtracks_losses_fall(tmp_path):
    first, last = fit_one_batch(rgtrack_task(tmp_path))
    assert last["box"] < first["box"]
    for name in ("objectness", "identity"):
        assert last[name] < 0.7 * first[name], name


@pytest.mark.parametrize("backbone", ["resnet18", "resnest50"])
def test_the_embedders_loss_falls(backbone, tmp_path):
    first, last = fit_one_batch(reid_task(tmp_path, **{"network.backbone": backbone}))
    assert last["loss"] < 0.7 * first["loss"]
