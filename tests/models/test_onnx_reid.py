"""ONNX embedders whose embedding is a crop's mean colour, after any scaling of their own."""

import numpy as np
import pytest
from onnx.helper import make_node

from cuetrack_jax.errors import InputError
from cuetrack_jax.pipeline.embedder import load_embedder
from tests.models.onnx_files import save_constant, save_graph

COLOURS = np.array([[250, 20, 90], [0, 200, 30], [70, 70, 255]])
FRAME = np.repeat(COLOURS[None], 20, axis=1).repeat(40, axis=0).astype(np.uint8)
BOXES = [[20 * index, 0, 20 * index + 20, 40] for index in range(3)]
STANDARD = (COLOURS / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]


@pytest.mark.parametrize(
    ("shape", "first", "constant", "expected"),
    [
        (["N", 3, "H", "W"], "Add", 0, STANDARD),
        ([2, 3, 16, 8], "Sub", 120, COLOURS - 120),
        ([1, 3, 16, 8], "Sub", 0.5, COLOURS / 255 - 0.5),
        (["N", 16, 8, 3], "Mul", 1 / 255, COLOURS),
    ],
)
def test_layouts_batches_and_scaling(tmp_path, shape, first, constant, expected):
    axes = [1, 2] if shape[-1] == 3 else [2, 3]
    nodes = [
        make_node(first, ["crops", "constant"], ["scaled"]),
        make_node("ReduceMean", ["scaled"], ["colour"], axes=axes, keepdims=shape[0] == 2),
    ]
    inputs, outputs = {"crops": ("f4", shape)}, {"colour": ("f4", None)}
    stored = {"constant": np.array(constant, "f4")}
    embed = load_embedder(save_graph(tmp_path / "m.onnx", nodes, inputs, outputs, stored))
    unit = expected / np.linalg.norm(expected, axis=1, keepdims=True)
    np.testing.assert_allclose(embed(FRAME, BOXES), unit, atol=1e-3)


def test_a_detector_is_no_embedder(tmp_path):
    inputs, outputs = {"images": ("f4", [1, 3, 32, 32])}, {"output0": np.zeros((1, 6, 21), "f4")}
    with pytest.raises(InputError, match=r"one vector: .* gives 'output0' \[1, 6, 21\]"):
        load_embedder(save_constant(tmp_path / "m.onnx", inputs, outputs))
