"""If, Loop, Scan and SequenceMap."""

import numpy as np
import pytest

from harness import (
    check,
    check_changing_shapes,
    check_error,
    draw,
    operators_run,
    ort,
    parse,
    session,
)

HEADER = '<ir_version: 10, opset_import: ["": 21]>'

FIBONACCI = f"""{HEADER}
g (int64 trips, float[n] a, float[n] b) => (float[n] x, float[n] y, float[t, n] seen) {{
    x, y, seen = Loop(trips, , a, b) <body = step (int64 i, bool go, float[n] p, float[n] q)
            => (bool stop, float[n] q, float[n] sum, float[2] old) {{
        stop = Not(go)
        sum = Add(p, q)
        old = Identity(p)
    }}>
}}"""


@pytest.mark.parametrize("trips", [0, 1, 2, 7])
def test_a_for_loop_reads_the_old_state_and_ignores_its_condition(trips):
    a, b = np.float32([0, 2]), np.float32([1, 1])
    series = [a, b]
    while len(series) < trips + 2:
        series.append(series[-1] + series[-2])
    seen = np.array(series[:trips], np.float32).reshape(trips, 2)
    check(parse(FIBONACCI, trips=np.array(trips), a=a, b=b), [series[-2], series[-1], seen])


def test_a_while_loop_with_a_growing_state_and_a_capture():
    text = f"""{HEADER}
    g (int64[1] start, int64 limit) => (int64[n] all) <bool yes = {{1}}> {{
        all = Loop(, yes, start) <body = step (int64 i, bool go, int64[m] some)
                => (bool more, int64[k] longer) {{
            longer = Concat<axis = 0>(some, start)
            size = Size(longer)
            more = Less(size, limit)
        }}>
    }}"""
    case = parse(text.replace("Loop(,", 'Loop("",'), start=np.array([4]), limit=np.array(5))
    check(case, np.full(5, 4))
    check_changing_shapes(case, case.with_feeds(np.array([1]), np.array(9)))


def test_a_loop_appends_to_a_sequence_without_touching_its_input():
    text = f"""{HEADER}
    g (int64 trips, seq(int64) start) => (seq(int64) all, int64 length) <bool yes = {{1}}> {{
        all = Loop(trips, yes, start) <body = step (int64 i, bool go, seq(int64) some)
                => (bool go, seq(int64) more) {{
            more = SequenceInsert(some, i)
        }}>
        length = SequenceLength(start)
    }}"""
    case = parse(text, trips=np.array(3), start=[np.array(9)])
    check(case, [[np.array(value) for value in (9, 0, 1, 2)], np.array(1)])


def test_a_branch_may_return_what_it_captures(rng):
    text = f"""{HEADER}
    g (bool c, float[n] x) => (float[n] z) {{
        m = Softmax(x)
        y = If(c) <then_branch = t () => (float[n] a) {{ a = Identity(m) }},
                   else_branch = e () => (float[n] b) {{ b = Neg(x) }}>
        other = Hardmax(x)
        z = Sub(y, other)
    }}"""
    case = parse(text, c=np.array(True), x=draw(rng, "float32", [9]))
    check(case)
    check_changing_shapes(case, case.with_feeds(np.array(False), draw(rng, "float32", [4])))


def test_a_known_condition_leaves_only_its_branch(rng):
    text = f"""{HEADER}
    g (float[n] x) => (float[n] y) <int64 a = {{1}}, int64 b = {{2}}, int64 zero = {{0}}> {{
        c = Less(a, b)
        y = If(c) <then_branch = t () => (float[n] p) {{ p = Neg(x) }},
                   else_branch = e () => (float[n] q) {{ bad = Div(a, zero) q = CastLike(bad, x) }}>
    }}"""
    x = draw(rng, "float32", [3])
    check(parse(text, x=x), -x)
    assert operators_run(parse(text, x=x)) == ["Neg"]


@pytest.mark.parametrize("axes", [(0, 0), (1, 2), (-1, -2)])
@pytest.mark.parametrize("directions", [(0, 0), (1, 0), (0, 1)])
def test_scan_along_any_axis_in_either_direction(rng, axes, directions):
    text = f"""{HEADER}
    g (float[a, b] start, float[c, d, e] x) => (float[a, b] total, float[f, h, k] sums) {{
        total, sums = Scan(start, x) <num_scan_inputs = 1,
            scan_input_axes = [{axes[0]}], scan_output_axes = [{axes[1]}],
            scan_input_directions = [{directions[0]}], scan_output_directions = [{directions[1]}],
            body = step (float[a, b] s, float[a, b] item) => (float[a, b] next, float[a, b] copy) {{
                next = Add(s, item)
                copy = Identity(next)
            }}>
    }}"""
    x = draw(rng, "float32", [2, 3, 4])
    items = np.moveaxis(x, axes[0], 0)[:: 1 - 2 * directions[0]]
    sums = np.cumsum(items, axis=0)
    stacked = np.moveaxis(sums[:: 1 - 2 * directions[1]], 0, axes[1])
    check(parse(text, start=np.zeros_like(sums[0]), x=x), [sums[-1], stacked])


def test_scan_8_has_batches_of_their_own_lengths(rng):
    text = """<ir_version: 4, opset_import: ["": 8]>
    g (int64[2] lengths, float[2, 3] start, float[2, 4, 3] x)
            => (float[2, 3] total, float[2, 4, 3] sums) {
        total, sums = Scan(lengths, start, x) <num_scan_inputs = 1, directions = [1],
            body = step (float[3] s, float[3] item) => (float[3] next, float[3] copy) {
                next = Add(s, item)
                copy = Identity(next)
            }>
    }"""
    feeds = {"start": draw(rng, "float32", [2, 3]), "x": draw(rng, "float32", [2, 4, 3])}
    check(parse(text, lengths=np.array([2, 4]), **feeds), oracles=[ort])
    check_error(parse(text, lengths=np.array([2, 5]), **feeds), "sequence_lens has 5")


def test_sequence_map(rng):
    text = f"""{HEADER}
    g (seq(float) a, seq(float) b, float c) => (seq(float) y) {{
        y = SequenceMap(a, b) <body = f (float[n] p, float[n] q) => (float[n] r) {{
            r = Sum(p, q, c)
        }}>
    }}"""
    a, c = [draw(rng, "float32", [size]) for size in (2, 5, 2)], np.array(1, np.float32)
    check(parse(text, a=a, b=a, c=c), [[item + item + c for item in a]])
    check_error(parse(text, a=a, b=a[:2], c=c), "the first has 3 items")


def test_a_body_with_the_wrong_inputs_is_refused():
    text = FIBONACCI.replace("Loop(trips, , a, b)", "Loop(trips, , a, b, a)")
    check_error(parse(text, trips=np.array(1), a=np.float32([0]), b=np.float32([0])), "5 inputs")


def shapes_of(case):
    return [output.shape for output in session(case).get_outputs()]


def test_a_scan_output_of_no_trips_has_the_shape_that_the_body_would_give(rng):
    text = """<ir_version: 10, opset_import: ["": 18]>
    g (float[] x, float[] w, int64 n, float[] rows) => (float[] last, float[] y, float[] z) {
        last, y = Loop(n, "", x) <body =
            b (int64 i, bool c, float[] a) => (bool d, float[] e, float[] f) {
            d = Identity(c)
            e = Neg(a)
            product = MatMul(a, w)
            f = Relu(product)
        }>
        z = Scan(rows) <num_scan_inputs = 1, scan_output_axes = [1],
            body = s (float[] row) => (float[] t) {
            t = MatMul(row, w)
        }>
    }"""
    x, w, rows = (draw(rng, "float32", shape) for shape in ([2, 3], [3, 5], [0, 4, 3]))
    case = parse(text, x=x, w=w, n=np.array(0), rows=rows)
    check(case, [x, np.zeros([0, 2, 5], np.float32), np.zeros([4, 0, 5], np.float32)])


def test_a_loop_infers_what_holds_on_every_trip(rng):
    text = """<ir_version: 10, opset_import: ["": 18]>
    g (float[n,3] x) => (float[] kept, float[] grown, float[] later, float[] turned, float[] rows)
    <int64 trips = {3}> {
        kept, grown, later, turned, rows = Loop(trips, "", x, x, x, x) <body =
            b (int64 i, bool c, float[] a, float[] g, float[] l, float[] t)
            => (bool d, float[] a2, float[] g2, float[] l2, float[] t2, float[] row) {
                d = Identity(c)
                a2 = Neg(a)
                g2 = Concat<axis = 0>(g, x)
                l2 = Identity(g)
                t2 = Transpose(t)
                row = ReduceSum<keepdims = 1>(a)
            }>
    }"""
    case = parse(text, x=draw(rng, "float32", [2, 3]))
    assert shapes_of(case) == [["n", 3], [None, 3], [None, 3], [None, None], [3, 1, 1]]
    check(case, oracles=[ort])


def test_a_node_must_list_every_output_of_its_body():
    text = f"""{HEADER} g (bool c, float x) => (float y) {{
        y = If(c) <then_branch = t () => (float a, int64 b) {{ a = Neg(x) b = Size(x) }},
                   else_branch = e () => (float a, int64 b) {{ a = Abs(x) b = Size(x) }}>
    }}"""
    check_error(parse(text, c=np.array(True), x=np.float32(1)), "must have 1 outputs, but has 2")
