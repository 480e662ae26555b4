"""ONNX files with a given interface."""

import numpy as np
import onnx
from onnx import helper, numpy_helper


def save_graph(path, nodes, inputs, outputs, stored, metadata=None, **options):
    """`inputs` and `outputs` map names to a NumPy type and a shape."""

    def described(values):
        return [
            helper.make_tensor_value_info(key, helper.np_dtype_to_tensor_dtype(np.dtype(t)), shape)
            for key, (t, shape) in values.items()
        ]

    tensors = [numpy_helper.from_array(array, name) for name, array in stored.items()]
    graph = helper.make_graph(nodes, "test", described(inputs), described(outputs), tensors)
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)])
    helper.set_model_props(model, {key: str(value) for key, value in (metadata or {}).items()})
    path.parent.mkdir(exist_ok=True)
    onnx.save(model, path, **options)
    return path


def save_constant(path, inputs, outputs, metadata=None, unused=None, **options):
    """A model that always gives the arrays of `outputs`."""
    nodes = [helper.make_node("Identity", [f"{name}.value"], [name]) for name in outputs]
    stored = {f"{name}.value": array for name, array in outputs.items()} | (unused or {})
    shapes = {name: (array.dtype, array.shape) for name, array in outputs.items()}
    return save_graph(path, nodes, inputs, shapes, stored, metadata, **options)
