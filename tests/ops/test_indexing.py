"""Gathering, scattering and selecting."""

import numpy as np
import pytest

from harness import Graph, assert_same, check, check_error, draw, draw_shape, node, run

TYPES = ["float32", "uint8", "float16", "int64", "bool", "string", "complex128"]
MERGES = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


def tensors(rng, types=TYPES, count=42):
    for turn in range(count):
        yield draw(rng, types[turn % len(types)], draw_shape(rng, (1, 4), 1))


def draw_indices(rng, size, shape):
    return draw(rng, rng.choice(["int32", "int64"]).item(), shape, -size, size - 1)


def draw_elements(rng, x):
    """An axis, indices along it, and the NumPy index for the same places."""
    axis = int(rng.integers(-x.ndim, x.ndim))
    shape = [int(rng.integers(size // 2, size + 1)) for size in x.shape]
    shape[axis] = int(rng.integers(6))
    indices = draw_indices(rng, x.shape[axis], shape)
    where = list(np.indices(shape))
    where[axis] = indices
    return axis, indices, tuple(where)


def draw_tuples(rng, x, batch=0):
    """Indices for GatherND or ScatterND, and the NumPy index for the same places."""
    shape = [*x.shape[:batch], *draw_shape(rng, (0, 2))]
    limits = x.shape[batch : rng.integers(batch, x.ndim) + 1]
    columns = [draw_indices(rng, size, shape) for size in limits]
    return np.stack(columns, -1), (*np.indices(shape)[:batch], *columns)


def test_gather(rng):
    for x in tensors(rng, count=100):
        axis = int(rng.integers(-x.ndim, x.ndim))
        indices = draw_indices(rng, x.shape[axis], draw_shape(rng, (0, 2)))
        want = np.array(np.take(x, indices, axis), x.dtype)
        check(node("Gather", x, indices, axis=axis), want)


@pytest.mark.parametrize(
    "indices", [[2, 3, 4], [6, 4, 2], [1, 1, 1], [[0, 1, 2], [1, 2, 3]], [[0, 1, 2], [4, 5, 7]]]
)
def test_regular_and_nearly_regular_constant_indices(rng, indices):
    x, indices = draw(rng, "float32", [8, 8, 3]), np.array(indices)
    check(node("Gather", x, indices, axis=1), x[:, indices])
    check(node("GatherND", x, indices[..., None]), x[indices])
    updates, want = draw(rng, "float32", x[indices].shape), x.copy()
    want[indices] = updates
    check(node("ScatterND", x, indices[..., None], updates), want)


def test_gather_elements_and_tuples(rng):
    for x in tensors(rng):
        axis, indices, where = draw_elements(rng, x)
        check(node("GatherElements", x, indices, axis=axis), x[where])
        batch = int(rng.integers(x.ndim))
        indices, where = draw_tuples(rng, x, batch)
        check(node("GatherND", x, indices, batch_dims=batch), np.array(x[where], x.dtype))


def scatters(rng, x):
    axis, indices, where = draw_elements(rng, x)
    yield "ScatterElements", {"axis": axis}, indices, where, draw(rng, x.dtype, indices.shape)
    indices, where = draw_tuples(rng, x)
    yield "ScatterND", {}, indices, where, draw(rng, x.dtype, np.shape(x[where]))


def test_scatter(rng):
    for x in tensors(rng):
        for op, attributes, indices, where, updates in scatters(rng, x):
            want = x.copy()
            want[where] = updates[()]
            check(node(op, x, indices, updates, **attributes), want)


@pytest.mark.parametrize("merge", MERGES)
def test_scatter_merges_repeated_indices(rng, merge):
    for x in tensors(rng, ["float32", "float64", "int8", "int32", "uint32", "uint64", "bool"], 21):
        for op, attributes, indices, where, updates in scatters(rng, x):
            want = x.copy()
            MERGES[merge].at(want, where, updates)
            check(node(op, x, indices, updates, reduction=merge, **attributes), want)


def test_scatter_mean_neither_overflows_nor_truncates():
    big = 2**63 - 1
    x, indices, updates = np.array([big, -4, 7]), np.array([0, 0, 1]), np.array([big, big - 3, 1])
    case = node("ScatterElements", x, indices, updates, reduction="mean")
    check(case, np.array([big - 1, -2, 7]))
    x, updates = np.float32([3e38, 1, 7]), np.float32([3e38, 3e38, 2])
    case = node("ScatterND", x, indices[:, None], updates, reduction="mean")
    check(case, np.float32([3e38, 1.5, 7]))


def test_scatter_does_not_overwrite_updates_that_are_part_of_its_data():
    g = Graph()
    x = g.op("Neg", g.input(np.arange(4.0)))
    head = g.op("Slice", x, np.array([0]), np.array([3]))
    check(g.case(g.op("Neg", g.op("ScatterND", x, np.array([[3], [1], [2]]), head))))
    check(g.case(g.op("Neg", g.op("ScatterND", x, np.array([[1], [2], [3]]), head))))


@pytest.mark.parametrize("dtype", ["float32", "int16"])
def test_large_gathers_with_threads(rng, dtype):
    x = draw(rng, dtype, [7, 90, 130])
    for axis in range(3):
        indices = draw_indices(rng, x.shape[axis], [6, 80, 101])
        where = list(np.indices(indices.shape))
        where[axis] = indices
        got = run(node("GatherElements", x, indices, axis=axis), threads=3)
        assert_same(got, [x[tuple(where)]], exact=True)
        got = run(node("Gather", x, indices[0, :2], axis=axis), threads=3)
        assert_same(got, [np.take(x, indices[0, :2], axis)], exact=True)


def test_compress_and_non_zero(rng):
    for x in tensors(rng):
        axis = rng.choice([None, 0, -1])
        keep = draw(rng, "bool", [rng.integers(x.size if axis is None else x.shape[axis]) + 1])
        check(node("Compress", x, keep, axis=axis), np.compress(keep, x, axis))
        x[draw(rng, "bool", x.shape)] = "" if x.dtype == object else -0.0
        check(node("NonZero", x), np.array(np.nonzero(x)))
    check(node("NonZero", np.float32(2)), np.zeros((0, 1), np.int64))
    check(node("NonZero", np.complex64([-0.0, 1j, np.nan])), np.array([[1, 2]]))


X = np.zeros((2, 3), np.float32)


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (node("Gather", X, np.array([0, 2])), "index 2 is outside"),
        (node("Gather", X, np.array(-(2**63))), "is outside"),
        (node("Gather", X[:0], np.array(0)), "is outside"),
        (node("GatherElements", X, np.array([[-3]])), "index -3 is outside"),
        (node("GatherElements", X, np.zeros((1, 4), int)), "do not fit"),
        (node("GatherND", X, np.array([[0, 3]])), "index 3 is outside"),
        (node("GatherND", X, np.array([[0, 0, 0]])), "do not fit"),
        (node("GatherND", X, np.array([[0]]), batch_dims=1), "do not fit"),
        (node("GatherND", X, np.array([[0]]), batch_dims=-1), "do not fit"),
        (node("ScatterND", X, np.array([[2]]), X[:1]), "index 2 is outside"),
        (node("ScatterND", X, np.array([[0]]), X), "updates must have shape"),
        (node("ScatterElements", X, np.array([[5]]), X[:1, :1], reduction="add"), "is outside"),
    ],
    ids=lambda value: value if isinstance(value, str) else value.model.graph.node[0].op_type,
)
def test_bad_input(case, message):
    check_error(case, message)
