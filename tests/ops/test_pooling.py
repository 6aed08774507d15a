"""Pooling, MaxUnpool and LRN."""

import itertools

import numpy as np
import pytest

from harness import (
    FLOATS,
    Graph,
    allowed_types,
    assert_same,
    check,
    check_error,
    check_on_each_simd_target,
    draw,
    draw_shape,
    node,
    operators_run,
    ort,
    run,
)


def naive(op, x, kernel_shape, strides, dilations, pads, ceil_mode=0, count_include_pad=0, p=2):
    rank = x.ndim - 2
    axes = []
    for size, kernel, stride, dilation, before, after in zip(
        x.shape[2:], kernel_shape, strides, dilations, pads[:rank], pads[rank:], strict=True
    ):
        last = size + after - (kernel - 1) * dilation - 1
        starts = range(-before, min(last + stride, size) if ceil_mode else last + 1, stride)
        windows = [start + dilation * np.arange(kernel) for start in starts]
        axes.append([(w[(w >= 0) & (w < size)], np.sum(w < size + after)) for w in windows])
    results = []
    for window in itertools.product(*axes):
        inside, padded_counts = zip(*window, strict=True)
        values = x.astype(float)[(..., *np.ix_(*inside))].reshape(*x.shape[:2], -1)
        if op == "MaxPool":
            results.append(values.max(-1))
        elif op == "LpPool":
            results.append((np.abs(values) ** p).sum(-1) ** (1 / p))
        else:
            count = np.prod(padded_counts) if count_include_pad else values.shape[-1]
            results.append(values.sum(-1) / count)
    return np.stack(results, -1).reshape(*x.shape[:2], *map(len, axes)).astype(x.dtype)


def draw_pool(rng, op, dtype):
    rank = rng.choice([1, 2, 2, 3])
    kernel, strides, dilations = rng.choice([1, 1, 2, 3], (3, rank))
    sizes = (kernel - 1) * dilations + 1 + rng.integers(0, 24 // rank**2 + 1, rank)
    attributes = {
        "kernel_shape": kernel.tolist(),
        "strides": strides.tolist(),
        "dilations": dilations.tolist(),
        "pads": rng.integers(0, kernel, (2, rank)).ravel().tolist(),
        "ceil_mode": int(rng.integers(2)),
    }
    if op == "AveragePool":
        attributes["count_include_pad"] = int(rng.integers(2))
    if op == "LpPool":
        attributes["p"] = int(rng.integers(1, 4))
    return draw(rng, dtype, [rng.integers(1, 3), rng.choice([1, 3, 18]), *sizes]), attributes


@pytest.mark.parametrize(
    ("op", "dtype"),
    [(op, t) for op in ("MaxPool", "AveragePool", "LpPool") for t in allowed_types(op)],
)
def test_drawn_attributes(rng, op, dtype):
    for _ in range(40 if dtype == "float32" else 8):
        x, attributes = draw_pool(rng, op, dtype)
        check(node(op, x, **attributes), naive(op, x, **attributes))


@pytest.mark.parametrize(
    ("op", "dtype", "fused"),
    [
        ("MaxPool", "float32", "onnxrun:MaxPool"),
        ("MaxPool", "uint8", "onnxrun:QuantizedMaxPool"),
        ("MaxPool", "int8", "onnxrun:QuantizedMaxPool"),
        ("AveragePool", "float32", "onnxrun:AveragePool"),
    ],
)
def test_drawn_attributes_with_channels_last(rng, op, dtype, fused):
    for _ in range(40):
        x, attributes = draw_pool(rng, op, dtype)
        g = Graph()
        image = g.input(np.moveaxis(x, 1, -1).copy())
        planes = g.op("Transpose", image, perm=[0, x.ndim - 1, *range(1, x.ndim - 1)])
        pooled = g.op(op, planes, **attributes)
        case = g.case(g.op("Transpose", pooled, perm=[0, *range(2, x.ndim), 1]))
        check(case, np.moveaxis(naive(op, x, **attributes), 1, -1))
        assert fused in operators_run(case)


def test_vector_kernels_on_each_simd_target(rng):
    cases, expected = [], []
    kinds = itertools.product(["MaxPool", "AveragePool"], (2, 3), (1, 2), (1, 3, 37))
    for op, size, step, channels in kinds:
        x = draw(rng, "float32", [2, channels, 9, 41])
        attributes = {"kernel_shape": [size] * 2, "strides": [step] * 2, "pads": [1] * 4}
        cases.append(node(op, x, **attributes))
        expected.append(naive(op, x, dilations=[1, 1], **attributes))
        assert_same(run(cases[-1], threads=3), run(cases[-1]), exact=True)
    for beta in (0.75, 0.4):
        x = draw(rng, "float32", [2, 37, 9, 11])
        cases.append(node("LRN", x, size=5, alpha=0.5, beta=beta))
        expected.append(naive_lrn(x, 5, 0.5, beta, 1))
    check_on_each_simd_target(cases, expected)


@pytest.mark.parametrize("dtype", ["float32", "float64", "uint8"])
def test_max_pool_indices(rng, dtype):
    for _ in range(12):
        x, attributes = draw_pool(rng, "MaxPool", dtype)
        order = int(rng.integers(2))
        x = np.maximum(x, 1) if dtype == "uint8" else x
        check(node("MaxPool", x, outputs=2, storage_order=order, **attributes), oracles=[ort])


@pytest.mark.parametrize(
    ("op", "dtype"),
    [("MaxPool", "float32"), ("MaxPool", "uint8"), ("MaxPool", "int8"), ("AveragePool", "float32")],
)
def test_long_lines_are_pooled_in_stretches(rng, op, dtype):
    x = draw(rng, dtype, [2, 3, 5, 2500])
    steps = itertools.product((1, 2, 3, 20), (1, 2))
    window = {"kernel_shape": [2, 5], "pads": [1, 2, 0, 3]}
    cases = [node(op, x, strides=[1, s], dilations=[1, d], **window) for s, d in steps]
    check_on_each_simd_target(cases, oracles=[ort])


def test_same_padding_uses_the_dilated_extent_and_counts():
    x = np.arange(1, 6, dtype=np.float32).reshape(1, 1, 5)
    dilated = node("MaxPool", -x, kernel_shape=[2], dilations=[3], auto_pad="SAME_UPPER")
    check(dilated, np.array([[[-3, -1, -2, -3, -4]]], np.float32))
    counted = node("AveragePool", x, kernel_shape=[2], auto_pad="SAME_UPPER", count_include_pad=1)
    check(counted, np.array([[[1.5, 2.5, 3.5, 4.5, 2.5]]], np.float32))


def test_pad_as_wide_as_the_kernel():
    x = np.array([[[2, 4]]], np.float32)
    case = node("AveragePool", x, kernel_shape=[2], pads=[2, 0], count_include_pad=1)
    check(case, np.array([[[0, 1, 3]]], np.float32))


def test_huge_window_costs_no_more_than_its_input():
    x = np.array([[[[2, 4]]]], np.float32)
    case = node("MaxPool", x, kernel_shape=[2**30, 2**30], auto_pad="SAME_UPPER")
    check(case, np.full_like(x, 4))


@pytest.mark.parametrize("dtype", FLOATS)
def test_global_pools(rng, dtype):
    for rank in (3, 4, 5):
        x = draw(rng, dtype, draw_shape(rng, rank, min_size=1))
        wide, over = x.astype(float), {"axis": tuple(range(2, rank)), "keepdims": True}
        check(node("GlobalAveragePool", x), wide.mean(**over).astype(x.dtype))
        check(node("GlobalMaxPool", x), wide.max(**over).astype(x.dtype))
        for p in (1, 2, 3):
            want = (np.abs(wide) ** p).sum(**over) ** (1 / p)
            check(node("GlobalLpPool", x, p=p), want.astype(x.dtype))


def naive_lrn(x, size, alpha, beta, bias):
    squares = x.astype(float) ** 2
    sums = [
        squares[:, max(c - (size - 1) // 2, 0) : c + size // 2 + 1].sum(1)
        for c in range(x.shape[1])
    ]
    return (x.astype(float) / (bias + alpha / size * np.stack(sums, 1)) ** beta).astype(x.dtype)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("size", [1, 2, 5, 40])
def test_lrn(rng, dtype, size):
    x = draw(rng, dtype, draw_shape(rng, (2, 5), min_size=1))
    check(
        node("LRN", x, size=size, alpha=0.5, beta=0.75, bias=2.0), naive_lrn(x, size, 0.5, 0.75, 2)
    )


@pytest.mark.parametrize("dtype", FLOATS)
def test_max_unpool(dtype, rng):
    x = draw(rng, dtype, [1, 2, 2])
    for shape, given in (([1, 2, 4], None), ([1, 2, 5], np.array([1, 2, 5]))):
        indices = np.array([[[1, 2], [shape[2], shape[2] + 3]]])
        want = np.zeros(shape, x.dtype)
        want.reshape(-1)[indices] = x
        check(node("MaxUnpool", x, indices, given, kernel_shape=[2], strides=[2]), want)


def test_max_unpool_puts_back_what_max_pool_took(rng):
    x, window = draw(rng, "float32", [2, 2, 5, 7]), {"kernel_shape": [2, 2], "strides": [2, 2]}
    values, indices = ort(node("MaxPool", x, outputs=2, **window))
    case = node("MaxUnpool", values, indices, np.array(x.shape), **window)
    check(case, np.where(np.isin(x, values), x, 0))


def test_max_unpool_counts_indices_in_the_output_wherever_they_lie():
    x, indices = np.float32([[[[1, 2], [3, 4]]]]), np.array([[[[5, 7], [13, 15]]]])
    shape = np.array([1, 1, 5, 5])
    check(node("MaxUnpool", x, indices, shape, kernel_shape=[2, 2], strides=[2, 2]), oracles=[ort])


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool", "LpPool"])
@pytest.mark.parametrize(("kernel", "stride"), [(5, 2), (6, 2), (7, 2), (6, 3), (7, 3), (3, 2)])
def test_a_window_that_overhangs_the_input(rng, op, kernel, stride):
    x = draw(rng, "float32", [2, 3, 4, 4])
    choices = [{}, {"ceil_mode": 1}, {"auto_pad": "VALID"}, {"auto_pad": "VALID", "ceil_mode": 1}]
    choices += [{"count_include_pad": 1}] * (op == "AveragePool")
    for more, opset, step in itertools.product(choices, (11, 19), (1, -1)):
        # Before opset 19 ONNX Runtime counts the overhang as padding, but only without ceil_mode.
        if opset == 11 and (
            "count_include_pad" in more or (op == "LpPool" and "ceil_mode" in more)
        ):
            continue
        window = {"kernel_shape": [kernel, 2][::step], "strides": [stride, 2][::step]}
        check(node(op, x, opset=opset, **window, **more), oracles=[ort])


def test_bad_input():
    x = np.ones([1, 1, 4], np.float32)
    check_error(node("MaxPool", x, kernel_shape=[0]), "kernel")
    check_error(node("MaxPool", x, kernel_shape=[2, 2]), "kernel|perm")
    check_error(node("AveragePool", x, kernel_shape=[2], strides=[0]), "strides")
    check_error(node("LpPool", x, kernel_shape=[2], p=0), "p must be")
    check_error(node("GlobalMaxPool", x[0, 0]), "channel axis")
    check_error(node("LRN", x, size=0), "size must be")
    for index in (-1, 5):
        check_error(node("MaxUnpool", x, np.full(x.shape, index), kernel_shape=[2]), "outside")
