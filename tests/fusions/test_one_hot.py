"""One-hot rows times a constant matrix become a look-up."""

import numpy as np
import pytest

from harness import Graph, check, draw, onnx_type, operators_run

INDICES = np.int32([[[0], [3], [-1]], [[4], [1], [1]]])
COUNTER = np.arange(4, dtype=np.int32)


def embedding(matrix, indices=INDICES, counter=COUNTER, also_one_hot=False):
    g = Graph()
    one_hot = g.op("Cast", g.op("Equal", g.input(indices), counter), to=onnx_type("float32"))
    return g.case(g.op("MatMul", one_hot, matrix), *[one_hot] * also_one_hot)


def test_indices_inside_and_outside_the_matrix(rng):
    case = embedding(draw(rng, "float32", [4, 5]), counter=COUNTER[None, None])
    check(case)
    assert operators_run(case) == ["onnxrun:LookUp"]


@pytest.mark.parametrize(
    "change",
    [
        {"counter": COUNTER[::-1]},
        {"counter": COUNTER[None, None, None]},
        {"indices": np.int32([[0, 1, 1, 3]])},
        {"indices": np.int32(2)},
        {"indices": np.float32([[1.5]]), "counter": np.float32(COUNTER)},
        {"matrix": np.float32([[1], [np.inf], [2], [3]])},
        {"also_one_hot": True},
    ],
)
def test_near_misses(rng, change):
    check(embedding(**{"matrix": draw(rng, "float32", [4, 5]), **change}))
