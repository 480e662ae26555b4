"""Parity with timm. Optional: it needs torch and timm, and downloads ResNet-18's weights."""

import numpy as np
import pytest
from flax import nnx
from huggingface_hub.constants import HF_HUB_OFFLINE

from cuetrack_jax.models.imagenet import standardise
from cuetrack_jax.models.reid.weights import open_reid
from tests.models.reid_files import (
    fastreid_checkpoint,
    resnest50_state,
    resnet18_state,
    resnet50_ibn_nl_state,
)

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


@pytest.mark.skipif(HF_HUB_OFFLINE, reason="it downloads; set HF_HUB_OFFLINE=0")
@pytest.mark.parametrize("size", [(128, 64), (224, 224)])
def test_resnet18_with_its_real_weights(size):
    theirs = timm.create_model("resnet18.a1_in1k", pretrained=True)
    compare_maps(open_reid("timm/resnet18.a1_in1k"), theirs, *size)


def test_resnest50_with_random_weights(tmp_path):
    theirs = timm.create_model("resnest50d", num_classes=0)
    theirs.load_state_dict(tensors(resnest50_state()))
    torch.save(theirs.state_dict(), tmp_path / "timm.pth")
    compare_maps(open_reid(tmp_path / "timm.pth"), theirs, 128, 64)


class InstanceBatchNorm(torch.nn.Module):
    def __init__(self, half):
        super().__init__()
        self.IN, self.BN = torch.nn.InstanceNorm2d(half, affine=True), torch.nn.BatchNorm2d(half)

    def forward(self, x):
        return torch.cat(
            [n(part) for n, part in zip((self.IN, self.BN), x.chunk(2, 1), strict=True)], 1
        )


class NonLocal(torch.nn.Module):
    """Dot-product attention between all cells, as Wang et al. define it."""

    def __init__(self, channels):
        super().__init__()
        self.theta, self.phi, self.g = (torch.nn.Conv2d(channels, 1, 1) for _ in range(3))
        self.W = torch.nn.Sequential(
            torch.nn.Conv2d(1, channels, 1), torch.nn.BatchNorm2d(channels)
        )

    def forward(self, x):
        theta, phi, g = (conv(x).flatten(1) for conv in (self.theta, self.phi, self.g))
        attention = theta[:, :, None] * phi[:, None] / g.shape[1]
        return x + self.W((attention @ g[:, :, None]).reshape(len(x), 1, *x.shape[2:]))


@pytest.mark.parametrize("name", ["resnet18", "resnet50"])
def test_fastreids_resnets_against_timms_rebuilt(tmp_path, name):
    theirs = timm.create_model(name)
    state = resnet18_state() if name == "resnet18" else resnet50_ibn_nl_state()
    theirs.maxpool = torch.nn.MaxPool2d(3, 2, ceil_mode=True)
    for module in theirs.layer4[0].modules():
        module.stride = (1, 1)
    if name == "resnet50":
        for block in (*theirs.layer1, *theirs.layer2, *theirs.layer3):
            block.bn1 = InstanceBatchNorm(block.bn1.num_features // 2)
        theirs.NL_2 = torch.nn.ModuleList(NonLocal(512) for _ in range(2))
        theirs.NL_3 = torch.nn.ModuleList(NonLocal(1024) for _ in range(3))
        blocks = zip(
            (*theirs.layer2[-2:], *theirs.layer3[-3:]), (*theirs.NL_2, *theirs.NL_3), strict=True
        )
        for block, after in blocks:
            block.register_forward_hook(lambda _, __, y, after=after: after(y))
    assert not theirs.load_state_dict(tensors(state), strict=False).unexpected_keys
    model = tensors(fastreid_checkpoint(state, theirs.num_features)["model"])
    torch.save({"model": model}, tmp_path / "sbs.pth")
    compare_maps(open_reid(tmp_path / "sbs.pth"), theirs, 128, 64)


@pytest.mark.parametrize(("neck", "dilation"), [("heads.bottleneck.0", 2), ("heads.bnneck", 1)])
def test_fastreid_file_against_timm_with_its_last_stage_rebuilt(tmp_path, neck, dilation):
    theirs, state = timm.create_model("resnest50d", num_classes=0), resnest50_state()
    theirs.load_state_dict(tensors(state))
    first, *others = theirs.layer4
    first.avd_last, first.downsample[0] = torch.nn.AvgPool2d(3, 1, 1), torch.nn.Identity()
    for block in others:
        block.conv2.conv.dilation = block.conv2.conv.padding = (dilation, dilation)
    model = tensors(fastreid_checkpoint(state, neck=neck)["model"])
    torch.save(
        {"model": model, "epoch": 59},
        tmp_path / "sbs.pth",
        _use_new_zipfile_serialization=dilation == 2,
    )
    ours = open_reid(tmp_path / "sbs.pth")
    crops, maps = compare_maps(ours, theirs, 384, 128)

    power = model["heads.pool_layer.p"]
    norm = (model[f"{neck}.{name}"] for name in ("running_mean", "running_var", "weight"))
    pooled = maps.clamp(min=1e-6).pow(power).mean((2, 3)).pow(1 / power)
    expected = torch.nn.functional.normalize(torch.nn.functional.batch_norm(pooled, *norm))
    assert maps.shape == (2, 2048, 24, 8)
    np.testing.assert_allclose(nnx.jit(type(ours).__call__)(ours, crops), expected, atol=1e-5)
