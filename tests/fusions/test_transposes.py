"""Passes that cancel Transposes and compose chains of moves."""

import numpy as np
import pytest

from harness import Graph, assert_same, check, check_changing_shapes, draw, operators_run, run

TO_FIRST, TO_LAST = [0, 3, 1, 2], [0, 2, 3, 1]


def ints(*values):
    return np.array(values, np.int64)


def copies(case):
    return sum(op in ("Transpose", "onnxrun:Moves") for op in operators_run(case))


def channels_first(g, rng):
    """A value of shape [2, 4, 3, 5] that comes out of a Transpose."""
    return g.op("Transpose", g.input(draw(rng, "float32", [2, 3, 5, 4])), perm=TO_FIRST)


def test_identities_inverses_and_repeats(rng):
    g = Graph()
    x = channels_first(g, rng)
    case = g.case(g.op("Transpose", g.op("Transpose", x, perm=[0, 1, 2, 3]), perm=TO_LAST))
    check(case)
    assert copies(case) == 0
    swapped = g.op("Transpose", g.op("Transpose", x, perm=TO_LAST), perm=TO_FIRST)
    case = g.case(g.op("MatMul", swapped, np.float32([1, 2, 3, 4, 5])), x)
    check(case)
    assert copies(case) == 1


PER_CHANNEL = np.float32([1, 2, 3, 4]).reshape(4, 1, 1)

# Each takes the graph and two values of shape [2, 4, 3, 5], and returns one of rank 4.
BETWEEN = {
    "residual": lambda g, x, y: g.op("Relu", g.op("Add", x, y)),
    "constants": lambda g, x, y: g.op("Sub", g.op("PRelu", x, PER_CHANNEL), np.float32(range(5))),
    "where": lambda g, x, y: g.op("Where", g.op("Less", x, y), x, np.float32(0)),
    "clip": lambda g, x, y: g.op("Clip", x, np.float32(0), np.float32(1)),
    "squeeze-excite": lambda g, x, y: g.op("Mul", x, g.op("ReduceMean", y, ints(-1, 2))),
    "concat": lambda g, x, y: g.op("Concat", x, np.ones((2, 1, 3, 5), np.float32), y, axis=-3),
    "split": lambda g, x, y: g.op("Mul", *g.op("Split", x, axis=1, num_outputs=2, outputs=2)),
    "slice": lambda g, x, y: g.op("Slice", x, *np.int32([[1, 0], [3, 4], [1, -1], [1, 2]])),
    "gather": lambda g, x, y: g.op("Gather", x, ints(3, 0, 1), axis=1),
    "pad": lambda g, x, y: g.op("Pad", x, ints(0, 1, 2, 3, 1, 0, 0, 2)),
    "pad axes": lambda g, x, y: g.op("Pad", x, ints(1, 2), None, ints(2), mode="edge"),
    "tile": lambda g, x, y: g.op("Tile", x, ints(1, 2, 3, 1)),
    "resize": lambda g, x, y: g.op("Resize", x, None, np.float32([1, 1, 2, 3])),
    "resize like": lambda g, x, y: g.op("Resize", x, None, None, g.input(ints(2, 4, 6, 7))),
    "softmax": lambda g, x, y: g.op("Softmax", x, axis=1),
    "quantised": lambda g, x, y: g.op(
        "DequantizeLinear",
        g.op("QuantizeLinear", x, PER_CHANNEL.ravel() / 50, np.uint8([9, 8, 7, 6])),
        PER_CHANNEL.ravel(),
    ),
}


@pytest.mark.parametrize("name", BETWEEN)
def test_transposes_cancel_across(rng, name):
    g = Graph(opset=21)
    inner = BETWEEN[name](g, channels_first(g, rng), channels_first(g, rng))
    case = g.case(g.op("Transpose", inner, perm=TO_LAST))
    check(case)
    assert copies(case) == 0
    # An intermediate that is also an output still needs its own order.
    case = g.case(case.model.graph.output[0].name, inner, g.op("Shape", inner, start=1))
    check(case)
    assert copies(case) <= 2


@pytest.mark.parametrize("other", [[], [5], [4, 1, 1], [2, 4, 3, 5], [2, 1, 4, 1, 1]])
def test_an_operand_of_unknown_rank(rng, other):
    g = Graph()
    total = g.op("Add", channels_first(g, rng), g.input(draw(rng, "float32", other)))
    check(g.case(total))
    check(g.case(g.op("Transpose", total, perm=TO_LAST + [4] * (len(other) == 5))))


@pytest.mark.parametrize("axes", [[2, 3], [1], [0], [-1, 0], [0, 1, 2, 3]])
def test_a_reduction_that_drops_axes(rng, axes):
    g = Graph()
    case = g.case(g.op("ReduceSum", channels_first(g, rng), ints(*axes), keepdims=0))
    check(case)
    assert copies(case) == (axes in ([0], [-1, 0]))


def test_transposes_cancel_past_a_squeeze(rng):
    g = Graph()
    row = g.op("Squeeze", g.op("Slice", channels_first(g, rng), ints(1), ints(2), ints(2)), ints(2))
    case = g.case(g.op("ReduceMax", g.op("Mul", row, PER_CHANNEL[..., 0]), ints(2), keepdims=0))
    check(case)
    assert copies(case) == 0


def test_zeros_of_the_same_shape_are_transposed_instead(rng):
    g = Graph()
    x = channels_first(g, rng)
    top = g.op("Max", x, g.op("ConstantOfShape", g.op("Shape", x)))
    case = g.case(g.op("Transpose", top, perm=TO_LAST))
    check(case)
    assert copies(case) == 1


def test_old_versions(rng):
    g = Graph(opset=9)
    x = channels_first(g, rng)
    padded = g.op("Pad", x, pads=[0, 1, 2, 3, 1, 0, 0, 2])
    part = g.op("Slice", padded, starts=[1], ends=[3], axes=[1])
    case = g.case(g.op("Transpose", g.op("ReduceMax", part, axes=[2]), perm=TO_LAST))
    check(case)
    assert copies(case) == 0
    case = g.case(g.op("Transpose", g.op("Softmax", x, axis=2), perm=TO_LAST))
    assert_same(run(case), run(case, optimize=False))


def test_a_region_is_left_alone_if_turning_it_adds_transposes(rng):
    g = Graph()
    others = [g.input(draw(rng, "float32", [2, 4, 3, 5])) for _ in range(2)]
    case = g.case(g.op("Concat", channels_first(g, rng), *others, axis=1))
    check(case)
    assert copies(case) == 1


def test_a_channel_shuffle_is_one_copy(rng):
    g = Graph()
    x = g.op("Concat", channels_first(g, rng), channels_first(g, rng), axis=1)
    groups = g.op("Concat", ints(0, 2, -1), g.op("Shape", x, start=2), axis=0)
    mixed = g.op("Transpose", g.op("Reshape", x, groups), perm=[0, 2, 1, 3, 4])
    case = g.case(g.op("Transpose", g.op("Reshape", mixed, g.op("Shape", x)), perm=TO_LAST))
    check(case)
    assert copies(case) == 1
    check_changing_shapes(case, case.with_feeds(*draw(rng, "float32", [2, 1, 2, 7, 6])))


def random_move(g, rng, x, array):
    """Adds a move of `x`, and does the same to the array that it holds."""
    axis = int(rng.integers(array.ndim))
    match rng.integers(6):
        case 0 | 1:
            perm = rng.permutation(array.ndim).tolist()
            return g.op("Transpose", x, perm=perm), array.transpose(perm)
        case 2:
            sizes = [int(rng.choice([d for d in (1, 2, 3, 4, 6) if array.size % d == 0])), -1]
            sizes += [2] * (array.size % (2 * sizes[0]) == 0)
            return g.op("Reshape", x, ints(*sizes)), array.reshape(sizes)
        case 3:
            start, step = int(rng.integers(array.shape[axis])), int(rng.choice([1, 1, 2, -1]))
            part = np.take(array, np.arange(array.shape[axis])[start::step], axis)
            return g.op("Slice", x, ints(start), ints(9999 * step), ints(axis), ints(step)), part
        case 4:
            windows = np.arange(2)[:, None] * (array.shape[axis] > 1)
            windows = windows + np.arange(max(array.shape[axis] - 1, 1))
            return g.op("Gather", x, windows, axis=axis), np.take(array, windows, axis)
    shape = (2, *array.shape)
    return g.op("Expand", x, ints(*shape)), np.broadcast_to(array, shape)


def test_random_chains_of_moves(rng):
    fused = 0
    for _ in range(300):
        g = Graph()
        array = np.arange(144, dtype=np.int32).reshape(2, 4, 3, 6)
        x = g.input(array)
        for _ in range(rng.integers(2, 6)):
            x, array = random_move(g, rng, x, array)
        assert_same(run(g.case(x)), [array])
        fused += operators_run(g.case(x)) == ["onnxrun:Moves"]
    assert fused > 50


def test_random_regions(rng):
    for _ in range(150):
        g = Graph()
        values = [g.input(draw(rng, "float32", [3, 3, 3])) for _ in range(2)]
        for _ in range(rng.integers(3, 12)):
            x, y = (values[i] for i in rng.integers(max(len(values) - 4, 0), len(values), 2))
            axis, choice = int(rng.integers(-3, 3)), rng.integers(7)
            if choice < 3:
                values.append(g.op("Transpose", x, perm=rng.permutation(3).tolist()))
            elif choice == 3:
                values.append(g.op("Sub", x, y))
            elif choice == 4:
                keep = int(rng.integers(2))
                values.append(g.op("Add", x, g.op("ReduceMax", y, ints(axis), keepdims=keep)))
            elif choice == 5:
                values.append(g.op("Sub", x, g.op("Gather", y, np.array(1), axis=axis)))
            else:
                both = g.op("Concat", x, y, axis=axis)
                values.append(g.op("Slice", both, ints(2), ints(5), ints(axis)))
        case = g.case(*{values[-1]: 0, values[rng.integers(2, len(values))]: 0})
        assert_same(run(case), run(case, optimize=False), exact=True)


def test_reshapes_and_concats_collapse(rng):
    g = Graph()
    x = g.input(draw(rng, "float32", [2, 6]))
    wider = g.op("Unsqueeze", g.op("Reshape", x, ints(3, 4)), ints(0))
    case = g.case(g.op("Reshape", wider, ints(-1, 2)))
    check(case)
    assert operators_run(case) == ["Reshape"]
    check(g.case(g.op("Reshape", wider, ints(0, 0, 2, 2))))

    inner = g.op("Concat", x, g.op("Neg", x), axis=0)
    outer = g.op("Concat", x, inner, axis=0)
    check(g.case(outer))
    assert operators_run(g.case(outer)).count("Concat") == 1
    check(g.case(outer, inner))
    check(g.case(g.op("Concat", inner, np.ones((4, 1), np.float32), axis=1)))
