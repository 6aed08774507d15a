"""The executor's memory plan and the general passes, on random graphs and on chosen ones."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from harness import (
    Graph,
    assert_same,
    check,
    check_changing_shapes,
    check_error,
    draw,
    node,
    operators_run,
    run,
    session,
)


def random_step(rng, g, a, b):
    """Adds an operator that keeps the shape [n, 4], and returns it with its NumPy twin."""
    turned = lambda x: g.op("Transpose", x)  # noqa: E731
    rows = lambda x, *bounds: g.op("Slice", x, *([bound] for bound in bounds))  # noqa: E731
    steps = [
        lambda: (g.op("Add", a, b), lambda x, y: x + y),
        lambda: (g.op("Mul", a, b), lambda x, y: x * y),
        lambda: (g.op("Neg", a), lambda x, y: -x),
        lambda: (g.op("Identity", a), lambda x, y: x),
        lambda: (g.op("Reshape", g.op("Flatten", a, axis=0), g.op("Shape", b)), lambda x, y: x),
        lambda: (g.op("Reshape", turned(a), [-1, 4]), lambda x, y: x.T.reshape(-1, 4)),
        lambda: (g.op("Sub", a, rows(b, -1, 99)), lambda x, y: x - y[-1:]),
        lambda: (g.op("Add", rows(a, 0, 1), a), lambda x, y: x[:1] + x),
        lambda: (g.op("CumSum", a, 0), lambda x, y: x.cumsum(0)),
        lambda: (
            g.op("Concat", rows(a, 1, 99), rows(b, 0, 1), axis=0),
            lambda x, y: np.concatenate([x[1:], y[:1]]),
        ),
    ]
    return steps[rng.integers(len(steps))]()


@pytest.mark.parametrize("optimize", [False, True])
def test_random_graphs_over_changing_shapes(rng, optimize):
    for _ in range(60):
        g = Graph()
        names, twins = [g.input(np.zeros([1, 4], np.int64))], []
        for _ in range(rng.integers(2, 25)):
            operands = np.maximum(len(names) - rng.geometric(0.4, 2), 0)
            name, twin = random_step(rng, g, *(names[index] for index in operands))
            names.append(name)
            twins.append((twin, operands))
        wanted = sorted({len(names) - 1, *rng.integers(len(names), size=rng.integers(3))})
        ours = session(g.case(*(names[index] for index in wanted)), optimize)
        for rows in (3, 3, 1, 40, 1, 1, 3):
            values = [draw(rng, "int64", [rows, 4], -9, 9)]
            for twin, operands in twins:
                values.append(twin(*(values[index] for index in operands)))
            given = values[0].copy()
            assert_same(ours.run(None, {names[0]: given}), [values[index] for index in wanted])
            assert_same(given, values[0])


def test_a_shape_that_depends_on_data(rng):
    g = Graph()
    x, keep, shape = g.input(np.arange(6)), g.input(np.ones(6, bool)), g.input(np.array([2, -1]))
    case = g.case(g.op("Neg", g.op("Reshape", g.op("Compress", x, keep), shape)))
    check(case, -np.arange(6).reshape(2, 3))
    fewer = case.with_feeds(np.arange(6), np.arange(6) > 1, np.array([2, -1]))
    check_changing_shapes(
        case, fewer, case.with_feeds(np.arange(6), np.ones(6, bool), np.array([3, 2]))
    )


def test_a_session_runs_on_after_an_error_halfway():
    g = Graph()
    a, b = g.input(np.array([6, 8])), g.input(np.array([2, 2]))
    ours = session(g.case(g.op("CumSum", g.op("Div", g.op("CumSum", a, 0), b), 0)))
    for bad in (np.array([1, 0]), np.array([1, 2, 3])):
        with pytest.raises(Exception, match="Div"):
            ours.run(None, {a: np.array([6, 8]), b: bad})
        assert_same(ours.run(None, g.feeds), [np.array([3, 10])])


def test_constants_are_folded_and_repeats_merged(rng):
    g = Graph()
    x = g.input(draw(rng, "float32", [2, 3]))
    shape = g.op("Concat", [3], g.op("Neg", [1]), axis=0)
    twice = [g.op("Softmax", g.op("Reshape", x, shape), axis=axis) for axis in (0, 0, 1)]
    g.op("Hardmax", x)
    case = g.case(*twice)
    check(case)
    assert operators_run(case) == ["Reshape", "Softmax", "Softmax"]


def test_a_constant_that_would_grow_the_model_is_not_folded():
    g = Graph()
    large = g.op("Expand", np.float32([2]), [1 << 21])
    case = g.case(g.op("ReduceMax", g.op("Mul", large, g.input(np.float32([3])))))
    check(case, np.float32([6]))
    assert "Expand" in operators_run(case)


def test_a_result_shares_no_memory_with_the_model():
    g = Graph()
    ours = session(g.case(g.op("Identity", np.arange(3)), g.op("SequenceConstruct", np.arange(3))))
    tensor, sequence = ours.run(None, {})
    tensor[:] = sequence[0][:] = -1
    assert_same(ours.run(None, {}), [np.arange(3), [np.arange(3)]])


def test_a_node_binds_to_the_newest_version_within_its_opset(rng):
    x = draw(rng, "bfloat16", [3])
    assert_same(run(node("Neg", x, opset=13)), [-x], exact=True)
    check_error(node("Neg", x, opset=12), r"\(Neg, opset 12\): bfloat16 is allowed from opset 13")
    check_error(node("Neg", np.uint8([1])), "input 0 is uint8, but must be one of")
    check_error(node("BitwiseNot", np.uint8([1]), opset=17), "exists from opset 18")
    check_error(node("Neg", x, opset=999), "opset 999")


def test_arity_types_and_attributes_are_checked_centrally():
    x = np.float32([1])
    check_error(node("Add", x), "at least 2 inputs")
    check_error(node("Neg", x, x), "at most 1 inputs")
    check_error(node("Add", x, None), "input 1 is required")
    check_error(node("Add", x, np.float64([1])), "same type")
    check_error(node("Neg", x, alpha=1.0), 'no attribute "alpha"')
    check_error(node("Elu", x, alpha=1), '"alpha" must be a float')
    check_error(node("Cast", x), '"to" is missing')


def test_every_unsupported_operator_is_named_at_once():
    g = Graph()
    y = g.op("vendor:Neg", g.op("Frobnicate", g.op("Twiddle", g.input(np.float32([1])))))
    check_error(g.case(y), r"(?s)3 operators.*Frobnicate.*Twiddle.*vendor:Neg")


def test_values_of_shapes_follow_each_axis_that_changes():
    """They are read as data, as arguments and through views, and most stay the same in a run."""
    g = Graph()
    declared = helper.make_tensor_type_proto(TensorProto.INT64, ["rows", "columns"])
    x = g.input(np.zeros([1, 1], "int64"), declared)
    shape = g.op("Shape", x)
    rows, columns = (g.op("Gather", shape, np.int64(axis)) for axis in (0, 1))
    long = g.op("Mul", np.arange(20), rows)
    turned = g.op("Concat", *(g.op("Unsqueeze", n, [0]) for n in (columns, rows)), axis=0)
    results = [
        g.op("Add", x, g.op("Neg", rows)),
        g.op("Reshape", x, turned),
        g.op("Gather", g.op("Slice", long, [2], [20]), x),
        g.op("Add", x, g.op("Range", rows, g.op("Add", rows, columns), np.int64(1))),
    ]
    ours = session(g.case(*results))
    for m, n in [(2, 3), (2, 4), (3, 4), (3, 4), (4, 3), (1, 9), (2, 9), (2, 3)]:
        array = np.arange(m * n).reshape(m, n)
        wanted = [array - m, array.reshape(n, m), (array + 2) * m, array + np.arange(m, m + n)]
        assert_same(ours.run(None, {x: array}), wanted)
