"""OSNet against its ONNX export. The two test files hold different training runs, so each
comparison first gives both sides the same weights."""

import hashlib
import itertools

import huggingface_hub.constants
import numpy as np
import onnx
import platformdirs
import pytest
from onnx import numpy_helper

from cuetrack_jax.io.video import open_video
from cuetrack_jax.models.downloads import DownloadError, Release
from cuetrack_jax.models.reid import files, weights
from cuetrack_jax.models.torch_checkpoint import read_checkpoint
from cuetrack_jax.pipeline.embedder import Embedder, load_embedder
from cuetrack_jax.training.reid.recipe import ReIDRecipe
from tests.models.torch_files import save_checkpoint
from tests.pipeline.media import serving

NORM = ("weight", "bias", "running_mean", "running_var")


@pytest.fixture(scope="module")
def checkpoint(real_data):
    return real_data / "weights" / "osnet_x0_25_msmt17.pth"


@pytest.fixture(scope="module")
def scene(real_data):
    folder = real_data / "MOT15/train/TUD-Stadtmitte"
    truth = np.loadtxt(folder / "gt/gt.txt", delimiter=",")
    corner, size = np.hsplit(truth[truth[:, 0] == 1, 2:6], 2)
    return next(open_video(folder / "video.mp4").read()).image, np.c_[corner, corner + size]


def folded_convolutions(graph, state):
    """For each convolution with a norm folded in: its two tensors, and the keys of their parts."""
    stored = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Conv" and node.input[1] not in state:
            scopes = itertools.pairwise(node.name.strip("/").split("/"))
            *block, conv = (name for name, inner in scopes if not inner.startswith(f"{name}."))
            block = ".".join(block)
            norm = [f"{block}.bn.{part}" for part in NORM]
            yield *(stored[name] for name in node.input[1:]), f"{block}.{conv}.weight", norm


def test_the_checkpoint_equals_the_onnx_graph_with_its_weights(checkpoint, scene, tmp_path):
    model, state = onnx.load(checkpoint.with_suffix(".onnx")), read_checkpoint(checkpoint)
    values = dict(state)
    for kernel, bias, key, norm in folded_convolutions(model.graph, state):
        scale, shift, mean, variance = (state[part] for part in norm)
        gain = scale / np.sqrt(variance + np.float32(1e-5))
        values[kernel.name] = state[key] * gain[:, None, None, None]
        values[bias.name] = shift - gain * mean
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT:
            tensor.CopyFrom(numpy_helper.from_array(values[tensor.name], tensor.name))
    onnx.save(model, tmp_path / "same.onnx")
    ours, theirs = (load_embedder(path)(*scene) for path in (checkpoint, tmp_path / "same.onnx"))
    np.testing.assert_allclose(ours, theirs, atol=1e-5)
    np.testing.assert_allclose(Embedder.of(weights.open_reid(checkpoint))(*scene), ours, atol=1e-5)
    assert (ours @ ours.T)[np.triu_indices(len(ours), 1)].mean() < 0.7


def test_the_onnx_file_equals_a_training_checkpoint_with_its_weights(checkpoint, scene, tmp_path):
    export, state = checkpoint.with_suffix(".onnx"), read_checkpoint(checkpoint)
    graph = onnx.load(export).graph
    state |= {t.name: numpy_helper.to_array(t) for t in graph.initializer if t.name in state}
    for kernel, bias, key, norm in folded_convolutions(graph, state):
        state[key], shift = map(numpy_helper.to_array, (kernel, bias))
        zeros = np.zeros_like(shift)
        state.update(zip(norm, (zeros + 1, shift, zeros, zeros + 1 - 1e-5), strict=True))
    wrapped = {"state_dict": {f"module.{key}": state[key] for key in state}, "rank1": np.float32(1)}
    save_checkpoint(tmp_path / "same.pth", wrapped | {"optimizer": {0: zeros}}, zipped=False)
    ours, theirs = (load_embedder(path)(*scene) for path in (tmp_path / "same.pth", export))
    np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_the_name_is_fetched_once_and_suits_a_recipe(checkpoint, tmp_path, monkeypatch):
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda name: tmp_path)
    digest = hashlib.sha256(checkpoint.read_bytes()).hexdigest()
    with serving(checkpoint.parent) as url:
        monkeypatch.setattr(files, "OSNET_RELEASE", Release(f"{url}/{checkpoint.name}", digest))
        assert load_embedder("osnet").size == 512
    recipe = ReIDRecipe().suiting(weights.open_reid("osnet").layout)
    assert (recipe.network.backbone, recipe.network.input_height) == ("osnet_x0_25", 256)
    assert recipe.optimizer.learning_rate < 1e-3


def test_the_name_fails_at_once_in_offline_mode(tmp_path, monkeypatch):
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda name: tmp_path)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(DownloadError, match=r"kaiyangzhou/osnet.*HF_HUB_OFFLINE"):
        load_embedder("osnet")
