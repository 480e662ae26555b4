"""Both networks' bfloat16 gradients compile for an H100. Skipped without the CUDA compiler."""

import numpy as np
import pytest

from benchmarks import h100
from cuetrack_jax.training.devices import Devices
from cuetrack_jax.training.step import Stepper
from tests.gpu.training_tasks import reid_task, rgtrack_task

pytestmark = pytest.mark.skipif(not h100.is_available(), reason="needs JAX's CUDA plugin")


@pytest.mark.parametrize("make_task", [rgtrack_task, reid_task])
def test_the_gradients_compile_to_bfloat16_convolutions(make_task, tmp_path):
    task = make_task(tmp_path)
    devices = Devices(task.loop.batch_size)
    stepper = Stepper(task, task.build(), devices)
    state, batch = stepper.initial_state(), task.batch(0, devices.rows)
    arguments = state.trained, state.others, batch, np.int32(0)
    program = h100.compile_for_h100(stepper._batch_gradients, *arguments).as_text()
    assert any("bf16" in line and "cudnn$conv" in line for line in program.splitlines())
