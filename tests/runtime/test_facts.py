"""What is known of shapes before a run."""

import numpy as np
import pytest

import onnxrun
from harness import check, operators_run, parse, session

HEAD = '<ir_version: 10, opset_import: ["": 20]>'


def ones(*shape):
    return np.ones(shape, "float32")


@pytest.mark.parametrize("optimize", [False, True])
def test_a_certain_mismatch_is_reported_at_load(optimize):
    case = parse(HEAD + "g (float[n,3] a, float[n,4] b) => (y) { r = Relu(a) [sum] y = Add(r, b) }")
    with pytest.raises(
        onnxrun.Error, match=r'"sum".*cannot broadcast shapes \[\?,3\] and \[\?,4\]'
    ):
        session(case, optimize)


def test_a_mismatch_in_a_branch_waits_until_it_runs():
    case = parse(
        HEAD
        + """g (bool c, float[3] a, float[4] b) => (y) {
            y = If(c) <then_branch = t () => (r) { r = Neg(a) },
                       else_branch = e () => (r) { r = Add(a, b) }>
        }""",
        c=np.array(True),
        a=ones(3),
        b=ones(4),
    )
    check(case, -ones(3))
    with pytest.raises(onnxrun.Error, match="cannot broadcast"):
        session(case).run(None, {**case.feeds, "c": np.array(False)})


def test_axes_of_one_name_may_differ():
    case = parse(
        HEAD
        + """g (float[n,6] a, float[n] b) => (y) <int64[1] rest = {-1}> {
            n = Shape(b)
            target = Concat <axis = 0> (n, rest)
            r = Reshape <allowzero = 1> (a, target)
            y = Shape <start = 1> (r)
        }""",
        a=ones(2, 6),
        b=ones(3),
    )
    check(case, np.int64([4]))


def test_stale_value_info_is_ignored():
    case = parse(
        HEAD + "g (float[n] a) => (y) <float[7] r> { r = Relu(a) y = Shape(r) }", a=ones(2)
    )
    check(case, np.int64([2]))


def test_known_sizes_need_no_nodes():
    case = parse(
        HEAD
        + """g (float[n,6] a) => (y) <int64 one = {1}> {
            shape = Shape(a)
            width = Gather(shape, one)
            scale = Cast <to = 1> (width)
            y = Div(a, scale)
        }""",
        a=ones(2, 6),
    )
    check(case, ones(2, 6) / 6)
    assert operators_run(case) == ["Div"]
