"""Parity with timm. Optional: it needs torch and timm, and downloads ResNet-18's weights."""

import numpy as np
import pytest
from flax import nnx

from cuetrack_jax.models.imagenet import standardise
from cuetrack_jax.models.reid.weights import open_reid
from tests.models.reid_files import fastreid_checkpoint, resnest50_state

timm = pytest.importorskip("timm")
torch = pytest.importorskip("torch")


def tensors(state):
    return {key: torch.from_numpy(array) for key, array in state.items()}


def compare_maps(ours, theirs, height, width):
    """Returns the crops and timm's feature maps."""
    crops = np.random.default_rng(0).integers(256, size=(2, height, width, 3), dtype=np.uint8)
    pixels = (crops / 255 - timm.data.IMAGENET_DEFAULT_MEAN) / timm.data.IMAGENET_DEFAULT_STD
    with torch.no_grad():
        expected = theirs.eval().forward_features(torch.tensor(pixels).float().permute(0, 3, 1, 2))
    maps = nnx.jit(lambda network: network.backbone(standardise(crops)))(ours)
    difference = np.abs(maps - expected.permute(0, 2, 3, 1).numpy()).max()
    print(f"largest value {expected.max():.1f}, largest difference {difference:.1e}")
    assert expected.std() > 0.1 and difference < 1e-3
    return crops, expected


@pytest.mark.parametrize("size", [(128, 64), (224, 224)])
def test_resnet18_with_its_real_weights(size):
    theirs = timm.create_model("resnet18.a1_in1k", pretrained=True)
    compare_maps(open_reid("timm/resnet18.a1_in1k"), theirs, *size)


def test_resnest50_with_random_weights(tmp_path):
    theirs = timm.create_model("resnest50d", num_classes=0)
    theirs.load_state_dict(tensors(resnest50_state()))
    torch.save(theirs.state_dict(), tmp_path / "timm.pth")
    compare_maps(open_reid(tmp_path / "timm.pth"), theirs, 128, 64)


def test_fastreid_file_against_timm_with_its_last_stage_rebuilt(tmp_path):
    theirs, state = timm.create_model("resnest50d", num_classes=0), resnest50_state()
    theirs.load_state_dict(tensors(state))
    first, *others = theirs.layer4
    first.avd_last, first.downsample[0] = torch.nn.AvgPool2d(3, 1, 1), torch.nn.Identity()
    for block in others:
        block.conv2.conv.dilation = block.conv2.conv.padding = (2, 2)
    model = tensors(fastreid_checkpoint(state)["model"])
    torch.save({"model": model, "epoch": 59}, tmp_path / "sbs.pth")
    ours = open_reid(tmp_path / "sbs.pth")
    crops, maps = compare_maps(ours, theirs, 384, 128)

    power = model["heads.pool_layer.p"]
    neck = (
        model[f"heads.bottleneck.0.{name}"] for name in ("running_mean", "running_var", "weight")
    )
    pooled = maps.clamp(min=1e-6).pow(power).mean((2, 3)).pow(1 / power)
    expected = torch.nn.functional.normalize(torch.nn.functional.batch_norm(pooled, *neck))
    assert maps.shape == (2, 2048, 24, 8)
    np.testing.assert_allclose(nnx.jit(type(ours).__call__)(ours, crops), expected, atol=1e-5)
