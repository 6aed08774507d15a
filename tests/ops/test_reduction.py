"""Reductions, running totals, and finding or sorting along an axis."""

import ml_dtypes
import numpy as np
import pytest

from harness import (
    allowed_types,
    assert_same,
    check,
    check_error,
    check_on_each_simd_target,
    draw,
    draw_shape,
    node,
    run,
)


def limits(dtype):
    if dtype.kind == "b":
        return False, True
    if "int" in dtype.name:
        return ml_dtypes.iinfo(dtype).min, ml_dtypes.iinfo(dtype).max
    return -np.inf, np.inf


DEFINITIONS = {
    "ReduceSum": np.sum,
    "ReduceProd": np.prod,
    "ReduceMean": np.mean,
    "ReduceMax": np.max,
    "ReduceMin": np.min,
    "ReduceL1": lambda x, **how: np.sum(np.abs(x), **how),
    "ReduceSumSquare": lambda x, **how: np.sum(x * x, **how),
    "ReduceL2": lambda x, **how: np.sqrt(np.sum(x * x, **how)),
    "ReduceLogSum": lambda x, **how: np.log(np.sum(x, **how)),
    "ReduceLogSumExp": lambda x, **how: np.log(np.sum(np.exp(x), **how)),
}


def reduced(op, x, axes, keep=0):
    """What the definition gives, computed in a wide type."""
    how = {"axis": tuple(axes), "keepdims": bool(keep)}
    if op in ("ReduceMax", "ReduceMin"):
        how["initial"] = limits(x.dtype)[op == "ReduceMin"]
    wide = x if x.dtype.kind in "iub" else x.astype(np.float64)
    with np.errstate(all="ignore"):
        return np.array(DEFINITIONS[op](wide, **how)).astype(x.dtype)


@pytest.mark.parametrize("op", DEFINITIONS)
def test_reduce(rng, op):
    for dtype in allowed_types(op) * 6:
        x = draw(
            rng, dtype, draw_shape(rng, min_size=op == "ReduceMean"), -3 * ("Log" not in op), 3
        )
        if op == "ReduceProd" and x.dtype.kind not in "iu":
            x = draw(rng, dtype, x.shape, 0.9, 1.1)
        axes = rng.permutation(x.ndim)[: rng.integers(x.ndim + 1)] - x.ndim * rng.integers(2)
        keep, noop = (int(flag) for flag in rng.integers(2, size=2))
        want = reduced(op, x, axes if len(axes) or noop else range(x.ndim), keep)
        check(node(op, x, axes, keepdims=keep, noop_with_empty_axes=noop), want)
    x = draw(rng, "float32", [2, 3, 4], 0.5, 2)
    check(node(op, x, axes=[0, 2], opset=11), reduced(op, x, [0, 2], 1))


def test_integers_stay_exact():
    x = np.array([2**62 + 1, 2, -(2**61)])
    check(node("ReduceSum", x, keepdims=0), np.array(2**61 + 3))
    check(node("ReduceMean", np.int32([2**31 - 1] * 3), keepdims=0), np.int32(2**31 - 1))
    check(node("ReduceMax", np.uint64([1, 2**64 - 1]), keepdims=0), np.uint64(2**64 - 1))


def test_log_sum_exp_beyond_the_range_of_exp():
    inf = np.inf
    x = np.float32([[1000, 1000], [-1000, -inf], [-inf, -inf], [inf, 1], [inf, np.nan]])
    want = np.float32([1000 + np.log(2), -1000, -inf, inf, np.nan])
    check(node("ReduceLogSumExp", x, np.array([1]), keepdims=0), want)
    check(node("LogCumSumExp", x, axis=1), np.stack([x[:, 0], want], 1))


@pytest.mark.parametrize("shape", [[3_000_001], [1_000_001, 3]])
def test_long_sums_are_accurate(shape):
    x = np.full(shape, 0.1, np.float32)
    case = node("ReduceSum", x, np.array([0]), keepdims=0)
    assert_same(run(case), [reduced("ReduceSum", x, [0])], rtol=3e-6)


LAYOUTS = [
    *(([37, length], [1]) for length in (2, 3, 5, 12, 13, 16, 33, 100)),
    *(([2, 70, inner], [1]) for inner in (2, 3, 7, 16, 17, 150, 1030)),
    ([300, 4], [1]),
    ([2, 20_000], [1]),
    ([1100, 19], [0]),
    ([9, 5, 40, 3, 11], [0, 2, 4]),
]


def test_each_layout_on_each_target_and_with_threads(rng):
    cases, expected = [], []
    for shape, axes in LAYOUTS:
        x = draw(rng, "float32", shape, -1, 3)
        holed = x.copy()
        holed.flat[rng.integers(x.size, size=3)] = np.nan
        inputs = [(op, x) for op in ("ReduceMean", "ReduceL1", "ReduceL2")]
        inputs += [("ReduceMax", holed), ("ReduceMin", holed), ("ReduceProd", np.sign(x))]
        inputs += [
            ("ReduceSum", draw(rng, "int32", shape)),
            ("ReduceMax", draw(rng, "int8", shape)),
        ]
        for op, data in inputs:
            cases.append(node(op, data, np.array(axes), keepdims=0))
            expected.append(reduced(op, data, axes))
        for last in (0, 1):
            cases.append(node("ArgMin", holed.round(1), axis=axes[0], select_last_index=last))
            expected.append(arg_extreme(np.argmin, holed.round(1), axes[0], last))
    check_on_each_simd_target(cases, expected)
    for case in cases:
        assert_same(run(case, threads=3), run(case), exact=True)


def arg_extreme(find, x, axis, last):
    if last:
        return x.shape[axis] - 1 - find(np.flip(x, axis), axis, keepdims=True)
    return find(x, axis, keepdims=True)


def along_an_axis(rng, op, min_size=0):
    """Tensors of each of an operator's types, with many equal elements, and an axis of each."""
    for dtype in allowed_types(op) * 4:
        x = draw(rng, dtype, draw_shape(rng, (1, 3), min_size), -2, 2)
        x = x.round() if x.dtype.kind == "f" else x
        yield x, int(rng.integers(-x.ndim, x.ndim))


def test_arg_max_and_hardmax(rng):
    for x, axis in along_an_axis(rng, "ArgMax", 1):
        last = int(rng.integers(2))
        for op, find in (("ArgMax", np.argmax), ("ArgMin", np.argmin)):
            want = arg_extreme(find, x.astype(float), axis, last)
            check(node(op, x, axis=axis, select_last_index=last), want)
    for x, axis in along_an_axis(rng, "Hardmax", 1):
        want = np.zeros_like(x)
        np.put_along_axis(want, x.astype(float).argmax(axis, keepdims=True), 1, axis)
        check(node("Hardmax", x, axis=axis), want)
    x = np.float32([[[1, 2], [4, 3]]])
    check(node("Hardmax", x, opset=11), np.float32(x == 4))


@pytest.mark.parametrize(("op", "fold"), [("CumSum", np.add), ("CumProd", np.multiply)])
def test_running_totals(rng, op, fold):
    wide = [(draw(rng, "int32", [5, 6, 39]), axis) for axis in range(3)]
    for x, axis in [*along_an_axis(rng, op), *wide]:
        exclusive, reverse = (int(flag) for flag in rng.integers(2, size=2))
        steps = np.moveaxis(x, axis, 0)[:: 1 - 2 * reverse]
        start = np.full((1, *steps.shape[1:]), fold.identity, x.dtype)
        totals = fold.accumulate(np.concatenate([start, steps]), dtype=x.dtype)
        totals = totals[:-1] if exclusive else totals[1:]
        want = np.moveaxis(totals[:: 1 - 2 * reverse], 0, axis)
        check(node(op, x, np.array(axis), exclusive=exclusive, reverse=reverse), want)


def test_log_cum_sum_exp(rng):
    for x, axis in along_an_axis(rng, "LogCumSumExp"):
        want = np.logaddexp.accumulate(x.astype(float), axis).astype(x.dtype)
        check(node("LogCumSumExp", x, axis=axis), want)


def check_top_k(x, k, axis, largest):
    keys = x.astype(float)
    order = np.argsort(-keys if largest else keys, axis, kind="stable").take(range(k), axis)
    want = [np.take_along_axis(x, order, axis), order]
    check(node("TopK", x, np.array([k]), axis=axis, largest=largest, outputs=2), want, exact=True)


@pytest.mark.parametrize("largest", [0, 1])
def test_top_k_lists_equal_elements_in_order(rng, largest):
    for x, axis in along_an_axis(rng, "TopK"):
        check_top_k(x, int(rng.integers(x.shape[axis] + 1)), axis, largest)
    for dtype in ("float32", "float64", "int32", "int64"):
        x = draw(rng, "int16", [3, 1000], -200, 200).astype(dtype)
        for k in (1, 16, 17, 150, 1000):
            check_top_k(x, k, 1, largest)
            check_top_k(np.sort(x).T, k, 0, largest)
    check_top_k(np.full(40, -(2**31) if largest else 2**31 - 1, np.int32), 35, 0, largest)


@pytest.mark.parametrize("dtype", ["uint8", "float16", "int64"])
def test_top_k_of_many_long_columns(rng, dtype):
    x = draw(rng, dtype, [2, 70, 5, 9], 0, 20)
    order = np.argsort(x, axis=1, kind="stable")[:, :3]
    case = node("TopK", x, np.array([3]), axis=1, largest=0, outputs=2)
    check(case, [np.take_along_axis(x, order, 1), order])


def test_top_k_ranks_nan_above_infinity():
    x = np.float32([1, -np.nan, np.inf, np.nan])
    check(node("TopK", x, np.array([3]), outputs=2), [x[[1, 3, 2]], np.array([1, 3, 2])])


def test_unique(rng):
    types = ["float32", "float16", "int8", "uint64", "bool", "complex64", "string"]
    tensors = [draw(rng, dtype, draw_shape(rng, (1, 3), 1), -1, 1) for dtype in types * 4]
    for x in [*tensors, draw(rng, "int32", [3000], -500, 500)]:
        x = x.round() + 0 if x.dtype.kind in "fc" else x
        axis = None if x.dtype == object else rng.choice([None, 0, -1])
        y, first, inverse, counts = np.unique(x, True, True, True, axis)
        check(node("Unique", x, axis=axis, outputs=4), [y, first, inverse.ravel(), counts])
        order = np.argsort(first)
        ranks = np.argsort(order)[inverse.ravel()]
        want = [y.take(order, axis), first[order], ranks, counts[order]]
        check(node("Unique", x, axis=axis, sorted=0, outputs=4), want)
    check(node("Unique", np.float32([np.nan, 1, -np.nan])), np.float32([1, np.nan]))
    check(node("Unique", np.float32([])), np.float32([]))


X = np.zeros((2, 3), np.float32)


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (node("ReduceSum", X, np.array([2])), "axis"),
        (node("ArgMax", X[:0]), "empty"),
        (node("CumSum", X, np.array([0, 1])), "one element|single|scalar"),
        (node("TopK", X, np.array([4]), outputs=2), "cannot take 4"),
        (node("TopK", X, np.array([-1]), outputs=2), "cannot take -1"),
    ],
    ids=lambda value: value if isinstance(value, str) else value.model.graph.node[0].op_type,
)
def test_bad_input(case, message):
    check_error(case, message)
