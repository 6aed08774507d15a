"""Operators that report a shape or only move elements."""

import numpy as np
import pytest

from harness import (
    Graph,
    allowed_types,
    assert_same,
    check,
    check_changing_shapes,
    check_error,
    check_on_each_simd_target,
    draw,
    draw_broadcast,
    draw_shape,
    node,
    run,
)

TYPES = ["float32", "uint8", "int16", "int64", "bool", "string", "complex128"]
INT64_MAX, INT64_MIN = 2**63 - 1, -(2**63)


def ints(*values):
    return np.array(values, np.int64)


def tensors(rng, rank=None, count=42, min_size=0):
    for turn in range(count):
        yield draw(rng, TYPES[turn % len(TYPES)], draw_shape(rng, rank, min_size))


def some_axes(rng, rank):
    """Distinct axes in any order, some counted from the back."""
    axes = rng.permutation(rank)[: rng.integers(1, rank + 1)]
    return axes - rank * rng.integers(2, size=len(axes))


def test_shape_and_size(rng):
    for x in tensors(rng):
        start, end = (int(bound) for bound in rng.integers(-6, 7, 2))
        check(node("Shape", x, start=start, end=end), ints(*x.shape[start:end]))
        check(node("Size", x), np.array(x.size))


def test_reshaping(rng):
    for x in tensors(rng):
        axis = int(rng.integers(-x.ndim, x.ndim + 1))
        flat = x.reshape(np.prod(x.shape[:axis], dtype=int), np.prod(x.shape[axis:], dtype=int))
        check(node("Flatten", x, axis=axis), flat)
        check(node("Reshape", x, ints(*flat.shape), allowzero=1), flat)
        check(node("Squeeze", x), x.squeeze())
        wider = np.expand_dims(x, (-1, 0))
        check(node("Unsqueeze", x, ints(-1, 0)), wider)
        check(node("Squeeze", wider, ints(-1, 0)), x)
    x = draw(rng, "float32", [2, 1, 6])
    check(node("Reshape", x, ints(0, -1, 3)), x.reshape(2, 2, 3))
    check(node("Reshape", x, shape=[3, -1], opset=1), x.reshape(3, 4))
    check(node("Squeeze", x, ints()), x.squeeze())


def test_transpose_moves_every_type(rng):
    for dtype in allowed_types("Transpose"):
        x = draw(rng, dtype, [3, 2, 5])
        check(node("Transpose", x), x.T)
    for x in tensors(rng, (1, 6)):
        perm = rng.permutation(x.ndim).tolist()
        check(node("Transpose", x, perm=perm), x.transpose(perm))


def test_slice(rng):
    for x in tensors(rng, (1, 4), 120):
        axes = some_axes(rng, x.ndim)
        starts = rng.choice([-1, 0, 1, 2, 12, INT64_MAX], len(axes))
        ends = rng.choice([-12, -2, -1, 0, 3, 12, INT64_MIN, INT64_MAX], len(axes))
        steps = rng.choice([1, 1, 1, 2, 3, -1, -1, -2, INT64_MIN, INT64_MAX], len(axes))
        where = [slice(None)] * x.ndim
        for axis, *bounds in zip(axes, starts, ends, steps, strict=True):
            where[axis] = slice(*map(int, bounds))
        check(node("Slice", x, starts, ends, axes, steps), x[tuple(where)])


def test_backward_slice_clamps_its_start_to_the_first_element():
    x = np.arange(4)
    check(node("Slice", x, ints(-9), ints(INT64_MIN), ints(0), ints(-1)), ints(0))


def test_expand_and_tile(rng):
    for x in tensors(rng):
        small = draw(rng, x.dtype, draw_broadcast(rng, list(x.shape)))
        check(node("Expand", small, ints(*x.shape)), np.broadcast_to(small, x.shape))
        check(node("Expand", x, ints(*small.shape)), x)
        repeats = rng.choice([0, 1, 1, 2, 2, 3], x.ndim)
        check(node("Tile", x, repeats), np.tile(x, repeats))
    x = draw(rng, "float32", [2] * 9)
    check(node("Tile", x, ints(*x.shape)), np.tile(x, x.shape))
    x = draw(rng, "float32", [2, 3])
    check(node("Tile", x, np.float32(2), np.float32(1), opset=1), np.tile(x, [1, 2]))


def test_concat_and_split(rng):
    for x in tensors(rng, (1, 4)):
        axis = int(rng.integers(-x.ndim, x.ndim))
        cuts = np.sort(rng.integers(x.shape[axis] + 1, size=rng.integers(1, 4)))
        parts = np.split(x, cuts, axis)
        lengths = ints(*(part.shape[axis] for part in parts))
        check(node("Concat", *parts, axis=axis), x)
        check(node("Split", x, lengths, axis=axis, outputs=len(parts)), parts)
    x = np.arange(10).reshape(2, 5)
    check(node("Split", x, axis=1, num_outputs=3, outputs=3), np.split(x, [2, 4], 1))
    check(node("Split", x, axis=1, split=[1, 4], opset=11, outputs=2), np.split(x, [1], 1))


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
def test_pad_crops_and_grows_by_any_amount(rng, mode):
    for x in tensors(rng, (1, 3), 70, min_size=1):
        pads = rng.choice([-1, 0, 0, 1, 2, 3, 23], [2, x.ndim])
        pads[:, np.array(x.shape) < 3] **= 2
        crop = tuple(slice(max(-a, 0), b if b < 0 else None) for a, b in pads.T)
        value = draw(rng, x.dtype, [])
        positions = np.arange(x.size).reshape(x.shape)[crop]
        for axis, amounts in enumerate(np.maximum(pads.T, 0)):
            widths = [amounts if each == axis else (0, 0) for each in range(x.ndim)]
            if mode == "constant":
                positions = np.pad(positions, widths, constant_values=x.size)
            else:
                positions = np.pad(positions, widths, mode)
        want = np.append(x.ravel(), value)[positions]
        check(node("Pad", x, pads.ravel(), value, mode=mode), want)


def test_pad_arguments(rng):
    x = draw(rng, "float32", [2, 3])
    check(node("Pad", x, ints(1, 2), None, np.int32([-1])), np.pad(x, [(0, 0), (1, 2)]))
    want = np.pad(x, [(1, 0), (0, 2)], constant_values=7)
    check(node("Pad", x, pads=[1, 0, 0, 2], value=7.0, opset=2), want)
    check(node("Pad", x, paddings=[1, 0, 0, 2], value=7.0, opset=1), want)
    check(node("Pad", x[:0], ints(1, 0, 1, 0)), np.zeros((2, 3), np.float32))
    check(node("Pad", x, ints(-3, 0, 2, 0)), np.zeros((1, 3), np.float32))


def test_center_crop_pad(rng):
    for _ in range(20):
        x = draw(rng, "float32", draw_shape(rng, (1, 3), 1))
        axes = some_axes(rng, x.ndim).tolist()
        check(node("CenterCropPad", x, rng.integers(1, 9, len(axes)), axes=axes))


@pytest.mark.parametrize("mode", ["DCR", "CRD"])
def test_blocks(rng, mode):
    for side in (1, 2, 3):
        x = draw(rng, "float32", [2, 2 * side * side, 3, 19])
        (y,) = check(node("DepthToSpace", x, blocksize=side, mode=mode))
        check(node("SpaceToDepth", y, blocksize=side, mode=mode), x)


def test_trilu(rng):
    for x in tensors(rng, (2, 4)):
        k, upper = rng.choice([INT64_MIN, -2, -1, 0, 1, 3, INT64_MAX]), int(rng.integers(2))
        diagonals = np.arange(x.shape[-1]) - np.arange(x.shape[-2])[:, None]
        blank = np.array("" if x.dtype == object else 0, x.dtype)
        want = np.where(diagonals >= k if upper else diagonals <= k, x, blank)
        check(node("Trilu", x, k, upper=upper), want)


def test_reverse_sequence(rng):
    for x in tensors(rng, (2, 4)):
        lengths = rng.integers(x.shape[1] + 1, size=len(x))
        want = x.copy()
        for row, length in zip(want, lengths, strict=True):
            row[:length] = row[:length][::-1].copy()
        check(node("ReverseSequence", x, lengths, batch_axis=0, time_axis=1), want)
        check(node("ReverseSequence", x.swapaxes(0, 1), lengths), want.swapaxes(0, 1))


def test_tensor_scatter(rng):
    cache, update = draw(rng, "float32", [2, 3, 5, 4]), draw(rng, "float32", [2, 3, 2, 4])
    check(node("TensorScatter", cache, update))
    check(node("TensorScatter", cache, update, ints(3, 1)))
    check(node("TensorScatter", cache, update, ints(4, 11), mode="circular"))


def test_generators(rng):
    for dtype in allowed_types("ConstantOfShape", variable="T2"):
        value, shape = draw(rng, dtype, [1]), draw_shape(rng)
        want = np.broadcast_to(value.reshape(()), shape)
        check(node("ConstantOfShape", ints(*shape), value=value), want)
    for k in (-9, -1, 0, 2, 9):
        check(node("EyeLike", np.zeros((3, 4), np.int8), k=k, dtype=11), np.eye(3, 4, k))
    for dtype in allowed_types("Range"):
        for bounds in ([1, 10, 3], [10, 1, -4], [3, 3, 1], [5, 1, 2]):
            want = np.arange(*bounds).astype(dtype)
            check(node("Range", *(np.array(bound).astype(want.dtype) for bound in bounds)), want)
    check(node("Range", *ints(INT64_MIN, INT64_MAX, INT64_MAX)), ints(INT64_MIN, -1, INT64_MAX - 1))


def test_one_hot(rng):
    for dtype in TYPES:
        indices = draw(rng, "int32", draw_shape(rng, (0, 3)), -6, 6)
        axis, values = int(rng.integers(-indices.ndim - 1, indices.ndim + 1)), draw(rng, dtype, [2])
        hot = (indices[..., None] == np.arange(4)) | (indices[..., None] == np.arange(-4, 0))
        want = np.moveaxis(values[hot.astype(int)], -1, axis)
        check(node("OneHot", indices, np.float32(4), values, axis=axis), want)
    check(node("OneHot", ints(-1), ints(2), ints(0, 1), opset=9), ints([0, 0]))


def large_cases(rng):
    for dtype in ("uint8", "int16", "float32", "int64"):
        for shape in (
            [70, 131],
            [3, 70_001],
            [70_001, 3],
            [2, 999],
            [999, 2],
            [515, 260],
            [9, 17],
            [70, 1024],
        ):
            x = draw(rng, dtype, shape)
            yield node("Transpose", x), x.T
        x = draw(rng, dtype, [300, 501])
        yield node("Slice", x, ints(-1), ints(-999), ints(1), ints(-1)), x[:, ::-1]
        yield node("Slice", x, ints(0), ints(999), ints(1), ints(2)), x[:, ::2]
        yield node("Expand", x[:, :1], ints(501)), np.broadcast_to(x[:, :1], x.shape)
        yield node("Pad", x, ints(3, 40, 2, 1), mode="edge"), np.pad(x, [(3, 2), (40, 1)], "edge")
        for whole in (x, x.reshape(2, -1)):
            parts = np.split(whole, [1, 4, 400], 1)
            yield node("Concat", *parts, axis=1), whole
            lengths = ints(*(part.shape[1] for part in parts))
            yield node("Split", whole, lengths, axis=1, outputs=4), parts
        for count in (2, 3, 20):
            stacked = draw(rng, dtype, [9001, count])
            yield node("Concat", *np.split(stacked, count, 1), axis=1), stacked
        yield node("Tile", x, ints(2, 1)), np.tile(x, [2, 1])


def test_large_copies_on_each_target_and_with_threads(rng):
    cases, expected = zip(*large_cases(rng), strict=True)
    check_on_each_simd_target(cases, expected, exact=True)
    for case, want in zip(cases, expected, strict=True):
        assert_same(run(case, threads=3), want if isinstance(want, list) else [want], exact=True)


def test_a_slice_is_a_view_in_one_run_and_a_copy_in_the_next(rng):
    g = Graph()
    x, start = draw(rng, "float32", [1, 6]), ints(1)
    part = g.op("Slice", g.op("Neg", g.input(x)), g.input(start), ints(5), ints(1))
    case = g.case(g.op("Abs", part))
    others = case.with_feeds(x, ints(3)), case.with_feeds(draw(rng, "float32", [3, 6]), start)
    check_changing_shapes(case, *others)


X = np.zeros((2, 3), np.float32)


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (node("Reshape", X, ints(4, -1)), "cannot reshape"),
        (node("Reshape", X, ints(-1, -1)), "one -1"),
        (node("Reshape", X, ints(2, 3, 0)), "lacks"),
        (node("Reshape", X[:0], ints(0, -1)), "any size"),
        (node("Squeeze", X, ints(0)), "not 1"),
        (node("Unsqueeze", X, ints(1, 1)), "twice|repeat"),
        (node("Flatten", X, axis=3), "axis"),
        (node("Transpose", X, perm=[0, 0]), "twice|repeat"),
        (node("Transpose", X, perm=[0, 2, 1]), "does not fit"),
        (node("Transpose", X, perm=[0, 2]), "perm .* does not fit"),
        (node("Slice", X, ints(0), ints(1), ints(0), ints(0)), "steps"),
        (node("Slice", X, ints(0, 0), ints(1)), "differ in length"),
        (node("Expand", X, ints(4)), "broadcast"),
        (node("Expand", X, ints(2**40, 2**40, 1, 1)), "large|overflow|many"),
        (node("Tile", X, ints(1, -1)), "negative"),
        (node("Concat", X, X.T, axis=0), "cannot join"),
        (node("Concat", X, X[0], axis=1), "cannot join"),
        (node("Split", X, ints(4, -1), axis=1, outputs=2), "make up"),
        (node("Split", X, axis=1, outputs=2, opset=13), "equal parts"),
        (node("Pad", X, ints(1, 1)), "two entries"),
        (node("Pad", X, ints(-2, 0, -1, 0)), "do not fit"),
        (node("Pad", X, ints(INT64_MAX, 0, 1, 0)), "do not fit"),
        (node("Pad", X[:0], ints(1, 0, 1, 0), mode="edge"), "empty"),
        (node("DepthToSpace", X[None, None], blocksize=0), "positive"),
        (node("SpaceToDepth", X[None, None], blocksize=2), "divide"),
        (node("ReverseSequence", X, ints(1, 1, 3)), "length 3"),
        (node("TensorScatter", X, X[:, :2], ints(0, 2), axis=1), "do not fit"),
        (node("ConstantOfShape", ints(-1)), "negative"),
        (node("Range", *ints(0, 1, 0)), "delta"),
        (node("Range", *np.float32([0, np.nan, 1])), "finite"),
        (node("OneHot", ints(0), ints(2), ints(1)), "two elements"),
    ],
    ids=lambda value: value if isinstance(value, str) else value.model.graph.node[0].op_type,
)
def test_bad_input(case, message):
    check_error(case, message)
