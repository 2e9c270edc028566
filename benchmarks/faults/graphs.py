"""Bundles that pass the screen and then misbehave."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from tests.support import bundles


def _squaring(side, times):
    """A square of `side` made from the input, so that nothing can be worked out on loading, multiplied by itself."""
    zeros = {"row": (1, side), "column": (side, 1), "three": (1, 3)}
    weights = [numpy_helper.from_array(np.zeros(shape, np.float32), name) for name, shape in zeros.items()]
    nodes = [helper.make_node("Mul", ["x", "row"], ["wide"]), helper.make_node("Add", ["wide", "column"], ["m0"])]
    nodes += [helper.make_node("MatMul", [f"m{n}", f"m{n}"], [f"m{n + 1}"]) for n in range(times)]
    nodes += [helper.make_node("ReduceMax", [f"m{times}"], ["top"]), helper.make_node("Add", ["top", "three"], ["y"])]
    ends = [helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, n]) for name, n in (("x", 1), ("y", 3))]
    body = helper.make_graph(nodes, "g", ends[:1], ends[1:], weights)
    return bundles.bundle(onnx=helper.make_model(body, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]))


def endless():
    return _squaring(2000, 3000)


def greedy():
    return _squaring(40_000, 1)  # 6.4 GB
