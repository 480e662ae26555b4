"""Checkpoints in PyTorch's formats, and YOLOX's key names, written without torch."""

import io
import pickle
import sys
import types
import zipfile
from typing import NamedTuple
from unittest import mock

import numpy as np

_STORAGES = {"float32": "FloatStorage", "float16": "HalfStorage", "int64": "LongStorage"}


class Strided(NamedTuple):
    storage: np.ndarray
    offset: int
    shape: tuple
    strides: tuple


def save_checkpoint(path, content, zipped=True):
    """Without `zipped`, as PyTorch wrote before version 1.6."""
    modules = {name: types.ModuleType(name) for name in ("torch", "torch._utils")}
    storages = []

    def named(module, name):
        return vars(modules[module]).setdefault(name, type(name, (), {"__module__": module}))

    class Pickler(pickle.Pickler):
        def persistent_id(self, item):
            if isinstance(item, types.SimpleNamespace):
                storages.append(item.data)
                kind = named("torch", _STORAGES[item.data.dtype.name])
                return "storage", kind, str(len(storages) - 1), "cuda:0", item.data.size
            return None

        def reducer_override(self, item):
            if isinstance(item, np.ndarray):
                strides = tuple(step // item.itemsize for step in item.copy().strides)
                item = Strided(item.ravel(), 0, item.shape, strides)
            if isinstance(item, Strided):
                arguments = (types.SimpleNamespace(data=item.storage), *item[1:], False, {})
                return named("torch._utils", "_rebuild_tensor_v2"), arguments
            return NotImplemented

    with mock.patch.dict(sys.modules, modules):
        Pickler(data := io.BytesIO(), protocol=2).dump(content)
    if not zipped:
        header = [pickle.dumps(part, 2) for part in (0x1950A86A20F9469CFC6C, 1001, {})]
        keys = pickle.dumps([str(key) for key in range(len(storages))][::-1], 2)
        bodies = [np.int64(one.size).tobytes() + one.tobytes() for one in storages[::-1]]
        path.write_bytes(b"".join([*header, data.getvalue(), keys, *bodies]))
        return
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("archive/data.pkl", data.getvalue())
        for key, storage in enumerate(storages):
            archive.writestr(f"archive/data/{key}", storage.tobytes())


def yolox_convolutions(c, n, classes, separable):
    """Key and kernel shape of each convolution, in the order of the makers' forward pass."""

    def conv(key, inputs, outputs, size=1):
        if size == 3 and separable:
            yield f"{key}.dconv.conv", (inputs, 1, 3, 3)
            yield f"{key}.pconv.conv", (outputs, inputs, 1, 1)
        else:
            yield f"{key}.conv", (outputs, inputs, size, size)

    def c3(key, inputs, outputs, repeats):
        half = outputs // 2
        yield from conv(f"{key}.conv1", inputs, half)
        yield from conv(f"{key}.conv2", inputs, half)
        for index in range(repeats):
            yield from conv(f"{key}.m.{index}.conv1", half, half)
            yield from conv(f"{key}.m.{index}.conv2", half, half, 3)
        yield from conv(f"{key}.conv3", outputs, outputs)

    yield "backbone.backbone.stem.conv.conv", (c, 12, 3, 3)
    for stage, repeats in ((2, n), (3, 3 * n), (4, 3 * n), (5, n)):
        key, width = f"backbone.backbone.dark{stage}", c * 2 ** (stage - 1)
        yield from conv(f"{key}.0", width // 2, width, 3)
        if stage == 5:
            yield from conv(f"{key}.1.conv1", width, width // 2)
            yield from conv(f"{key}.1.conv2", 2 * width, width)
        yield from c3(f"{key}.{2 if stage == 5 else 1}", width, width, repeats)
    yield from conv("backbone.lateral_conv0", 16 * c, 8 * c)
    yield from c3("backbone.C3_p4", 16 * c, 8 * c, n)
    yield from conv("backbone.reduce_conv1", 8 * c, 4 * c)
    yield from c3("backbone.C3_p3", 8 * c, 4 * c, n)
    yield from conv("backbone.bu_conv2", 4 * c, 4 * c, 3)
    yield from c3("backbone.C3_n3", 8 * c, 8 * c, n)
    yield from conv("backbone.bu_conv1", 8 * c, 8 * c, 3)
    yield from c3("backbone.C3_n4", 16 * c, 16 * c, n)
    for level in range(3):
        yield from conv(f"head.stems.{level}", 4 * c * 2**level, 4 * c)
        for tower, predictions in (("cls", {"cls": classes}), ("reg", {"reg": 4, "obj": 1})):
            for index in range(2):
                yield from conv(f"head.{tower}_convs.{level}.{index}", 4 * c, 4 * c, 3)
            for name, outputs in predictions.items():
                yield f"head.{name}_preds.{level}", (outputs, 4 * c, 1, 1)


def yolox_state_dict(c=16, n=1, classes=80, separable=True, folded=None):
    """Random weights or, given `folded` kernels and biases, random norms that fold to those."""
    rng, state = np.random.default_rng(0), {}
    for index, (key, shape) in enumerate(yolox_convolutions(c, n, classes, separable)):
        random = rng.standard_normal(shape, "f4") / 100, np.zeros(shape[0], "f4")
        kernel, bias = folded[index] if folded else random
        if "_preds" in key:
            state |= {f"{key}.weight": kernel, f"{key}.bias": bias}
            continue
        scale, variance, mean = rng.uniform(0.5, 2, (3, shape[0])).astype("f4")
        gain, norm = scale / np.sqrt(variance + 1e-3), key.removesuffix("conv") + "bn"
        state |= {
            f"{key}.weight": kernel / gain[:, None, None, None],
            f"{norm}.weight": scale,
            f"{norm}.bias": bias + gain * mean,
            f"{norm}.running_mean": mean,
            f"{norm}.running_var": variance,
            f"{norm}.num_batches_tracked": np.array(9),
        }
    return state
