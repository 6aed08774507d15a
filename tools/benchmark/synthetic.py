"""Generated models that isolate the elementwise engine, the cost of a node, and loading."""

from functools import partial
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from .cases import Feeds, Recipe

KB = 1 << 10
MB = 1 << 20


def sample(dtype: str, size: int) -> np.ndarray:
    count = size // np.dtype(dtype).itemsize
    return np.resize(np.random.default_rng(0).uniform(-100, 100, 4099).astype(int), count).astype(
        dtype
    )


def save(
    path: Path,
    nodes: list[onnx.NodeProto],
    x: np.ndarray,
    constants: dict[str, np.ndarray] | None = None,
) -> list[Feeds]:
    """A model from "x" to the last node's output, which is of the same type and shape."""
    element = helper.np_dtype_to_tensor_dtype(x.dtype)
    inputs, outputs = (
        [helper.make_tensor_value_info(name, element, x.shape)]
        for name in ("x", nodes[-1].output[0])
    )
    initializers = [numpy_helper.from_array(v, k) for k, v in (constants or {}).items()]
    graph = helper.make_graph(nodes, path.parent.name, inputs, outputs, initializers)
    opsets = [helper.make_opsetid("", 18)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=9), path)
    return [{"x": x}]


def chain(operators: list[str], length: int, dtype: str, size: int, path: Path) -> list[Feeds]:
    """The operators in turn. Add takes the model's input as its second operand."""
    names = ["x", *(f"v{index}" for index in range(length))]
    nodes = [
        helper.make_node(op, [names[index], "x"][: 2 if op == "Add" else 1], [names[index + 1]])
        for index, op in enumerate(islice(cycle(operators), length))
    ]
    return save(path, nodes, sample(dtype, size))


def many_initializers(count: int, path: Path) -> list[Feeds]:
    names = ["x", *(f"v{index}" for index in range(count))]
    nodes = [helper.make_node("Add", [names[i], f"w{i}"], [names[i + 1]]) for i in range(count)]
    weights = {f"w{index}": np.full(4, index, np.float32) for index in range(count)}
    return save(path, nodes, sample("float32", 16), weights)


def lone(op: str, dtype: str, size: int) -> Recipe:
    label = f"{size // MB}MB" if size >= MB else f"{size // KB}KB" if size >= KB else f"{size}B"
    return Recipe(f"{op}_{dtype}_{label}", partial(chain, [op], 1, dtype, size), tolerance=0)


MIXED = ["Neg", "Add", "Abs"]

ELEMENTWISE = [
    *(lone("Neg", "float32", size) for size in (64, 64 * KB, 4 * MB, 256 * MB)),
    lone("Neg", "float16", 2 * MB),
    lone("Neg", "int64", 512 * KB),
    lone("BitwiseNot", "uint8", 64 * KB),
    lone("BitwiseNot", "int32", 16 * MB),
    Recipe("chain_1000_tiny", partial(chain, MIXED, 1000, "float32", 16)),
    Recipe("chain_16_over_16MB", partial(chain, MIXED, 16, "float32", 16 * MB)),
    Recipe("chain_100000_tiny", partial(chain, MIXED, 100_000, "float32", 16)),
    Recipe("initializers_20000", partial(many_initializers, 20_000)),
]
