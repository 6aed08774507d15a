"""How values cross between Python and the runtime."""

import gc
import tracemalloc

import numpy as np
import onnx
import pytest
from onnx import helper

import onnxrun
from harness import Graph, assert_same, draw, node, run, session, type_of

# Results are copied when they are small, and handed over when they are large.
SIZES = [3, 100_000]


@pytest.mark.parametrize("size", [0, *SIZES])
@pytest.mark.parametrize("dtype", list(onnx.TensorProto.DataType.values())[1:])
def test_every_type_goes_in_and_out(rng, dtype, size):
    x = draw(rng, dtype, [size, 1])
    g = Graph()
    assert_same(run(g.case(g.input(x))), [x], exact=True)


def misaligned(x):
    return np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


@pytest.mark.parametrize(
    "layout",
    [
        np.transpose,
        misaligned,
        lambda x: x[::-1, ::2],
        lambda x: x.astype(">f4"),
        lambda x: np.broadcast_to(x[0], (3, 5)),
        lambda x: np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape),
    ],
)
def test_any_layout_is_read_correctly(rng, layout):
    x = draw(rng, "float32", [4, 5])
    case = node("Neg", x)
    assert_same(run(case.with_feeds(layout(x))), [-layout(x).astype(np.float32)], exact=True)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_only_a_scattered_input_is_copied(rng, dtype):
    x = draw(rng, dtype, [1000, 1000])
    ours = session(node("Shape", x))

    def peak(array):
        tracemalloc.start()
        ours.run(None, {"v0": array})
        result = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return result

    assert peak(x) < x.nbytes / 100 < x.nbytes <= peak(x.T)


@pytest.mark.parametrize("size", SIZES)
def test_results_share_memory_with_nothing(rng, size):
    x, weights = draw(rng, "float32", [size]), draw(rng, "float32", [size])
    g = Graph()
    name, constant = g.input(x), g.constant(weights)
    negated = g.op("Neg", name)
    ours = session(
        g.case(name, constant, negated, g.op("Identity", negated), g.op("Neg", constant))
    )
    expected = [x.copy(), weights, -x, -x, -weights]

    first = ours.run(None, {name: x})
    for result in ours.run(None, {name: x}):
        result += 1
    assert_same(ours.run(None, {name: x}), expected, exact=True)
    x[:] = 0
    ours.run(None, {name: x})
    del ours
    gc.collect()
    assert_same(first, expected, exact=True)
    assert not np.shares_memory(first[2], first[3])


def test_lists_and_scalars_take_the_declared_type():
    floats, integers = node("Neg", np.float32([[1]])), node("Neg", np.int32(1))
    assert_same(run(floats.with_feeds([[1, 2.5]])), [np.float32([[-1, -2.5]])])
    for scalar in (3, np.int32(3)):
        assert_same(run(integers.with_feeds(scalar)), [np.int32(-3)])


@pytest.mark.parametrize(
    "value",
    [[1.5], [2**40], ["one"], [[1], [2, 3]], np.int64([1]), np.zeros(1, "M8[s]"), object(), {1: 2}],
    ids=lambda value: type(value).__name__,
)
def test_an_unfit_input_is_refused_by_name(value):
    ours = session(node("Neg", np.int32([1])))
    with pytest.raises(onnxrun.Error, match='input "v0"'):
        ours.run(None, {"v0": value})
    assert_same(ours.run(None, {"v0": [2]}), [np.int32([-2])])


@pytest.mark.parametrize("dtype", [object, "U", np.dtypes.StringDType(), None])
def test_strings(dtype):
    words = ["", "naïve", "a\0b"]
    case = node("Identity", np.array(words, object))
    given = words if dtype is None else np.array(words, dtype)
    assert run(case.with_feeds(given))[0].tolist() == words


def test_bytes_that_are_not_text_survive():
    case = node("Identity", np.array([b"\xff\xfe"], object))
    assert run(case)[0][0].encode(errors="surrogateescape") == b"\xff\xfe"


def test_sequences_optionals_and_maps():
    x = np.float32([1, 2])
    g = Graph()
    values = [[x, x[:1]], [], None, x, {"a": 1.5, "b": 2.0}]
    optional = helper.make_optional_type_proto(type_of(x))
    types = [None, type_of([x]), optional, optional, type_of({"a": np.float32(0)})]
    names = [g.input(*pair) for pair in zip(values, types, strict=True)]
    assert_same(run(g.case(*names)), values)
