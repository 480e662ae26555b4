import cv2
import huggingface_hub
import jax
import numpy as np
import pytest
from flax import nnx
from scipy.signal import correlate

from cuetrack_jax.errors import InputError
from cuetrack_jax.models.reid import resnet
from cuetrack_jax.models.reid.backbone import Backbone, convolve_dilated
from cuetrack_jax.models.reid.network import Head, save_reid
from cuetrack_jax.models.reid.weights import open_reid
from cuetrack_jax.models.saved_weights import named_variables
from cuetrack_jax.pipeline.embedder import load_embedder
from tests.models.reid_files import (
    fastreid_checkpoint,
    resnest50_state,
    resnet18_state,
    resnet50_ibn_nl_state,
    save_resnet18,
)
from tests.models.torch_files import save_checkpoint

SLIM = (8, 16, 24, 32)
FRAME = cv2.resize(np.random.default_rng(0).integers(256, size=(12, 16, 3), dtype="u1"), (160, 120))


@pytest.fixture
def slim(monkeypatch):
    monkeypatch.setattr(resnet, "STAGE_WIDTHS", SLIM)


@pytest.fixture(scope="module")
def embedder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(resnet, "STAGE_WIDTHS", SLIM)
        return load_embedder(save_resnet18(tmp_path_factory.mktemp("w") / "r.safetensors", SLIM))


@pytest.mark.parametrize(
    ("width", "stride", "dilation"), [(2, 1, 1), (7, 2, 1), (4, 1, 2), (9, 1, 2)]
)
def test_convolution_on_narrow_and_wide_maps_matches_scipy(width, stride, dilation):
    rng = np.random.default_rng(width)
    x, kernel = rng.normal(size=(1, 6, width, 3)), rng.normal(size=(3, 3, 3, 1))
    spread = np.zeros((2 * dilation + 1, 2 * dilation + 1, 3))
    spread[::dilation, ::dilation] = kernel[..., 0]
    padded = np.pad(x[0], [(dilation, dilation)] * 2 + [(0, 0)])
    result = jax.jit(convolve_dilated, static_argnums=(2, 3))(x, kernel, stride, dilation)
    expected = correlate(padded, spread, "valid")[::stride, ::stride]
    np.testing.assert_allclose(result[0], expected, atol=1e-4)


def test_head_is_a_generalised_mean_and_a_norm_without_bias():
    maps = np.random.default_rng(0).normal(size=(5, 4, 2, 6)).astype("f4")
    pooled = np.cbrt((maps.clip(1e-6) ** 3).mean(axis=(1, 2)))
    expected = (pooled - pooled.mean(axis=0)) / np.sqrt(pooled.var(axis=0) + 1e-5)
    result = nnx.jit(Head.__call__)(Head(6, rngs=nnx.Rngs(0)), maps)
    np.testing.assert_allclose(result, expected, atol=1e-3)


def test_every_tensor_of_a_fastreid_checkpoint_is_used(tmp_path):
    checkpoint = fastreid_checkpoint(resnest50_state())
    save_checkpoint(tmp_path / "mot17_sbs_S50.pth", checkpoint)
    network = open_reid(tmp_path / "mot17_sbs_S50.pth")
    crops = jax.ShapeDtypeStruct(
        (1, network.layout.input_height, network.layout.input_width, 3), "f4"
    )
    assert jax.eval_shape(lambda x: network.backbone(x), crops).shape == (1, 24, 8, 2048)
    variables = named_variables(network)
    for ours, theirs in {
        "head.power": "heads.pool_layer.p",
        "head.neck.var": "heads.bottleneck.0.running_var",
        "backbone.stages.0.2.bn.scale": "backbone.bn1.weight",
        "backbone.stages.3.5.conv2.conv.bn.mean": "backbone.layer3.5.conv2.bn0.running_mean",
    }.items():
        np.testing.assert_array_equal(variables[ours][...], checkpoint["model"][theirs])
    # timm lists 27,483,240 for resnest50d, with a classifier of 2,049,000.
    assert (
        sum(p.size for p in jax.tree.leaves(nnx.state(network.backbone, nnx.Param))) == 25_434_240
    )


def test_the_model_zoos_resnest_has_another_neck_and_no_dilation(tmp_path):
    checkpoint = fastreid_checkpoint(resnest50_state(), neck="heads.bnneck")
    save_checkpoint(tmp_path / "market_sbs_S50.pth", checkpoint, zipped=False)
    network = open_reid(tmp_path / "market_sbs_S50.pth")
    assert [block.conv2.conv.dilation for block in network.backbone.stages[4]] == [1, 1, 1]
    variances = checkpoint["model"]["heads.bnneck.running_var"]
    np.testing.assert_array_equal(network.head.neck.var[...], variances)


@pytest.mark.parametrize(
    ("name", "state", "backbone", "size", "power"),
    [
        ("own_sbs", resnet18_state, "resnet18+ceil", (384, 128), 2.6),
        ("own_bot", resnet18_state, "resnet18+ceil", (256, 128), 1),
        ("veri_sbs_R50-ibn", resnet50_ibn_nl_state, "resnet50+ceil+ibn+nl", (256, 256), 2.6),
    ],
)
def test_fastreids_resnets_are_recognised(slim, tmp_path, name, state, backbone, size, power):
    checkpoint = fastreid_checkpoint(state(SLIM), SLIM[-1] * (4 if "50" in name else 1))
    if power == 1:
        del checkpoint["model"]["heads.pool_layer.p"]
    save_checkpoint(tmp_path / f"{name}.pth", checkpoint)
    network = open_reid(tmp_path / f"{name}.pth")
    assert network.layout.backbone == backbone and network.backbone.ceil_pooling
    assert (network.layout.input_height, network.layout.input_width) == size
    assert network.head.power[0] == pytest.approx(power)


@pytest.mark.parametrize(("ceil", "start"), [(False, -1), (True, 0)])
def test_the_stems_windows_start_where_pytorchs_do(ceil, start):
    x = np.random.default_rng(0).normal(size=(1, 6, 4, 1)).astype("f4")
    rows, columns = ([slice(max(i, 0), i + 3) for i in range(start, n - 1, 2)] for n in (6, 4))
    expected = [[x[0, row, column].max() for column in columns] for row in rows]
    np.testing.assert_array_equal(Backbone([[]], 1, ceil_pooling=ceil)(x)[0, ..., 0], expected)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"layer2.0.bn1.bias": None}, "it lacks backbone.layer2.0.bn1.bias"),
        ({"layer1.2.bn1.bias": np.ones(8, "f4")}, "it also has backbone.layer1.2.bn1.bias"),
        ({"bn1.bias": np.ones(9, "f4")}, r"backbone.bn1.bias has the shape \(9,\)"),
    ],
)
def test_another_network_is_refused(slim, tmp_path, changes, cause):
    with pytest.raises(InputError, match=f"other.safetensors: is no .* Read as resnet18: {cause}"):
        open_reid(save_resnet18(tmp_path / "other.safetensors", SLIM, **changes))


def test_missing_and_damaged_weights_are_named(tmp_path):
    with pytest.raises(InputError, match="runs/typo: no such file or folder"):
        open_reid("runs/typo")
    with pytest.raises(InputError, match=r"has no weights\.safetensors"):
        open_reid(tmp_path)
    for name in ("cut.safetensors", "cut.pth"):
        (tmp_path / name).write_bytes(b"half a file")
        with pytest.raises(InputError, match=name):
            open_reid(tmp_path / name)


def test_a_timm_name_is_fetched_and_a_failure_shows_no_secret(slim, tmp_path, monkeypatch):
    def download(name, file):
        if name != "timm/resnet18.a1_in1k":
            raise OSError("via user:secret@proxy")
        return save_resnet18(tmp_path / file, SLIM)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    assert open_reid("timm/resnet18.a1_in1k").layout.backbone == "resnet18"
    with pytest.raises(InputError, match="timm/other: cannot be downloaded") as caught:
        open_reid("timm/other")
    assert "secret" not in str(caught.value)


def test_saved_weights_come_back(slim, tmp_path):
    network = open_reid(save_resnet18(tmp_path / "timm.safetensors", SLIM))
    save_reid(tmp_path / "weights.safetensors", network)
    for path in (tmp_path, tmp_path / "weights.safetensors"):
        loaded = open_reid(path)
        assert loaded.layout == network.layout
        jax.tree.map(np.testing.assert_array_equal, nnx.state(loaded), nnx.state(network))


def test_an_embedding_depends_on_its_box_alone(embedder):
    corners = np.random.default_rng(2).uniform(0, 70, (45, 2))
    boxes = np.hstack([corners, corners + np.array([20, 50])])
    together = embedder(FRAME, boxes)
    np.testing.assert_allclose(np.linalg.norm(together, axis=1), 1, atol=1e-5)
    assert np.abs(together[1:] - together[0]).max(axis=1).min() > 1e-4
    for count in range(13):
        np.testing.assert_allclose(embedder(FRAME, boxes[:count]), together[:count], atol=1e-5)
    assert embedder.network.func._cache_size() == len(embedder.batch_sizes)


def test_boxes_outside_the_frame_are_clipped_or_get_no_embedding(embedder):
    nothing = [[200, 0, 260, 90], [-50, -50, -1, -1], [30, 30, 10, 90], [5, 5, 5.5, 50]]
    broken = [[np.nan, 0, 20, 50], [0, 0, np.inf, 50]]
    rows = embedder(FRAME, [[-30, 60, 40, 1e30], *nothing, *broken, [0, 60, 40, 120]])
    assert rows[0].any() and not rows[1:-1].any()
    np.testing.assert_allclose(rows[0], rows[-1], atol=1e-6)
    assert embedder(FRAME, []).shape == (0, embedder.size)


@pytest.mark.parametrize("frame", [FRAME / 255, FRAME[..., 0]])
def test_a_frame_that_is_not_rgb_bytes_is_refused(embedder, frame):
    with pytest.raises(InputError, match="RGB bytes"):
        embedder(frame, [[0, 0, 20, 50]])
