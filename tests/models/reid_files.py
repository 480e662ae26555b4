"""Random weights under timm's and FastReID's published key names, written without torch."""

import re

import numpy as np
import safetensors.numpy

WIDTHS = (64, 128, 256, 512)


class _State(dict):
    def __init__(self):
        self.rng = np.random.default_rng(0)

    def conv(self, key, outputs, inputs, size=1, bias=False):
        spread = np.float32(3 / (inputs * size * size) ** 0.5)
        self[f"{key}.weight"] = (
            self.rng.random((outputs, inputs, size, size), "f4") - 0.5
        ) * spread
        if bias:
            self[f"{key}.bias"] = self.rng.normal(0, 0.1, outputs).astype("f4")

    def norm(self, key, channels):
        for name, middle in (("weight", 1), ("bias", 0), ("running_mean", 0), ("running_var", 1)):
            self[f"{key}.{name}"] = middle + self.rng.uniform(-0.2, 0.2, channels).astype("f4")
        self[f"{key}.num_batches_tracked"] = np.array(7)


def resnet18_state(widths=WIDTHS):
    state, channels = _State(), widths[0]
    state.conv("conv1", channels, 3, 7)
    state.norm("bn1", channels)
    for layer, width in enumerate(widths, start=1):
        for block in range(2):
            key = f"layer{layer}.{block}"
            for index, inputs in ((1, channels), (2, width)):
                state.conv(f"{key}.conv{index}", width, inputs, 3)
                state.norm(f"{key}.bn{index}", width)
            if channels != width:
                state.conv(f"{key}.downsample.0", width, channels)
                state.norm(f"{key}.downsample.1", width)
            channels = width
    return {**state, "fc.weight": np.zeros((1000, channels), "f4"), "fc.bias": np.zeros(1000, "f4")}


def resnet50_ibn_nl_state(widths=WIDTHS):
    """The backbone of FastReID's SBS(R50-ibn)."""
    state, channels = _State(), widths[0]
    state.conv("conv1", channels, 3, 7)
    state.norm("bn1", channels)
    for layer, (width, depth) in enumerate(zip(widths, (3, 4, 6, 3), strict=True), start=1):
        for block in range(depth):
            key = f"layer{layer}.{block}"
            state.conv(f"{key}.conv1", width, channels)
            state.conv(f"{key}.conv2", width, width, 3)
            state.conv(f"{key}.conv3", 4 * width, width)
            norms = {"bn1.BN": width // 2, "bn1.IN": width // 2} if layer < 4 else {"bn1": width}
            for name, size in (norms | {"bn2": width, "bn3": 4 * width}).items():
                state.norm(f"{key}.{name}", size)
            if block == 0:
                state.conv(f"{key}.downsample.0", 4 * width, channels)
                state.norm(f"{key}.downsample.1", 4 * width)
            channels = 4 * width
        for key in (f"NL_{layer}.{index}" for index in range({2: 2, 3: 3}.get(layer, 0))):
            for name in ("g", "theta", "phi"):
                state.conv(f"{key}.{name}", 1, channels, bias=True)
            state.conv(f"{key}.W.0", channels, 1, bias=True)
            state.norm(f"{key}.W.1", channels)
            state[f"{key}.W.1.weight"] *= 0.01
    return {key: one for key, one in state.items() if not re.search(r"IN\.(running|num)", key)}


def resnest50_state():
    state, channels = _State(), 3
    for conv, norm, width in ((0, "conv1.1", 32), (3, "conv1.4", 32), (6, "bn1", 64)):
        state.conv(f"conv1.{conv}", width, channels, 3)
        state.norm(norm, channels := width)
    for layer, (width, depth) in enumerate(zip(WIDTHS, (3, 4, 6, 3), strict=True), start=1):
        for block in range(depth):
            key, hidden = f"layer{layer}.{block}", max(width // 2, 32)
            state.conv(f"{key}.conv1", width, channels)
            state.conv(f"{key}.conv2.conv", 2 * width, width // 2, 3)
            state.conv(f"{key}.conv2.fc1", hidden, width, bias=True)
            state.conv(f"{key}.conv2.fc2", 2 * width, hidden, bias=True)
            state.conv(f"{key}.conv3", 4 * width, width)
            norms = {"bn1": width, "conv2.bn0": 2 * width, "conv2.bn1": hidden, "bn3": 4 * width}
            for name, size in norms.items():
                state.norm(f"{key}.{name}", size)
            if block == 0:
                state.conv(f"{key}.downsample.1", 4 * width, channels)
                state.norm(f"{key}.downsample.2", 4 * width)
            channels = 4 * width
    return dict(state)


def fastreid_checkpoint(backbone, channels=2048, neck="heads.bottleneck.0"):
    head = _State()
    head.norm(neck, channels)
    head[f"{neck}.bias"] *= 0
    head["heads.pool_layer.p"] = np.array([2.6], "f4")
    head["heads.weight"] = np.zeros((487, channels), "f4")
    head["pixel_mean"] = np.array([123.675, 116.28, 103.53], "f4").reshape(1, 3, 1, 1)
    backbone = {key: tensor for key, tensor in backbone.items() if not key.startswith("fc.")}
    model = {f"backbone.{key}": tensor for key, tensor in backbone.items()} | head
    return {"model": model, "optimizer": {"state": {0: {"exp_avg": np.ones(3, "f4")}}}, "epoch": 59}


def save_resnet18(path, widths=WIDTHS, **changes):
    state = resnet18_state(widths) | changes
    safetensors.numpy.save_file({k: v for k, v in state.items() if v is not None}, path)
    return path
