"""Graphs on which a careless rewrite changes more than rounding."""

import numpy as np
import pytest

from harness import Graph, check, check_on_each_simd_target, draw, operators_run, reference
from random_graphs.oracle import evaluate

f32 = np.float32
LOWEST = np.finfo("float32").min


def oracle(case):
    return evaluate(case.model, [case.feeds])[0]


def attention(rng, adjust, tokens, spoil=None, guard=False):
    """`spoil` names the operands whose last token is NaN."""
    g = Graph(opset=20)
    operands = {name: draw(rng, "float32", [2, tokens, 8]) for name in "qkv"}
    for name in spoil or "":
        operands[name][0, -1, 3] = np.nan
    q, k, v = map(g.input, operands.values())
    weights = g.op("Softmax", adjust(g, g.op("MatMul", q, g.op("Transpose", k, perm=[0, 2, 1]))))
    if guard:
        weights = g.op("Where", g.op("IsNaN", weights), f32(0), weights)
    return g.case(g.op("MatMul", weights, v))


@pytest.mark.parametrize("op", ["Add", "Mul", "Div"])
def test_scores_that_are_read_twice(rng, op):
    check(attention(rng, lambda g, scores: g.op(op, scores, scores), 5), oracles=[oracle])


@pytest.mark.parametrize("spoil", ["q", "k", "v", "kv"])
@pytest.mark.parametrize("guard", [False, True])
def test_a_mask_hides_nan_only_if_it_selects(rng, spoil, guard):
    def causal(tokens, selects):
        seen = np.tri(tokens, dtype=bool)
        if selects:
            return lambda g, scores: g.op("Where", seen, scores, LOWEST)
        return lambda g, scores: g.op("Add", scores, f32(np.where(seen, 0, LOWEST)))

    cases = [
        attention(rng, causal(tokens, selects), tokens, spoil, guard)
        for tokens in (3, 300)
        for selects in (False, True)
    ]
    assert all("Softmax" not in operators_run(case) for case in cases)
    check_on_each_simd_target(cases, oracles=[oracle])


def test_masks_are_added_one_after_the_other(rng):
    def swamp(g, scores):
        return g.op("Add", g.op("Add", scores, np.full(20, 1e12, f32)), np.full(20, -1e12, f32))

    case = attention(rng, swamp, 20)
    check(case, oracles=[oracle])
    assert "Softmax" not in operators_run(case)


def test_a_shift_that_rounds_stays_out_of_the_product(rng):
    g = Graph()
    x, w = f32(rng.integers(-9, 9, [4, 32])), f32(rng.integers(-9, 9, [32, 32]) / 8)
    shift = f32(1.5 * 2**23)
    y = g.op("Sub", g.op("Add", g.op("MatMul", g.input(x), w), shift), shift)
    check(g.case(y), np.rint(x @ w), rtol=0, atol=0)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("between", [None, "Neg", "Tanh"])
def test_a_narrow_float_equals_itself(rng, dtype, between):
    g = Graph(opset=24)
    x = g.op("MatMul", g.input(draw(rng, dtype, [50, 16])), draw(rng, dtype, [16, 40]))
    top, _ = g.op("TopK", x, np.int64([1]), outputs=2)
    pair = [g.op(between, value) if between else value for value in (x, top)]
    found = g.op("ReduceMax", g.op("Equal", *pair), np.int64([1]), keepdims=0)
    check(g.case(found), np.ones(50, bool))


def test_a_float16_output_is_what_its_other_readers_get(rng):
    g = Graph(opset=24)
    x = g.op("MatMul", g.input(draw(rng, "float16", [50, 16])), draw(rng, "float16", [16, 40]))
    top = g.op("ReduceMax", x, np.int64([1]))
    _, gap = check(g.case(top, g.op("ReduceMax", g.op("Sub", x, top), np.int64([1]))), atol=0.02)
    assert not gap.any()


@pytest.mark.parametrize("widened", [False, True])
def test_float16_overflow_is_seen(widened):
    g = Graph(opset=20)
    x = g.op("MatMul", g.input(np.float16([[300, 1]])), np.float16([[300, 1], [0, 1]]))
    x = g.op("Mul", x, np.float16(0.5))
    is_inf = g.op("IsInf", g.op("Cast", x, to=1) if widened else x)
    check(g.case(is_inf), oracles=[reference])


def test_gemm_of_a_higher_rank(rng):
    g = Graph(opset=29)
    x, w = draw(rng, "float32", [2, 3, 4]), draw(rng, "float32", [4, 1])
    y = g.op("Transpose", g.op("Relu", g.op("Gemm", g.input(x), w)), perm=[2, 0, 1])
    check(g.case(y), np.maximum(x @ w, 0).transpose(2, 0, 1))


def exported_atan2(g, im, re):
    angle = g.op("Atan", g.op("Div", im, re))
    turns = [g.op(op, angle, f32(np.pi)) for op in ("Add", "Sub")]
    turned = g.op("Where", g.op("Greater", im, f32(0)), *turns)
    return g.op("Where", g.op("Less", re, f32(0)), turned, angle)


def test_the_phase_of_a_spectrum_is_pytorchs(rng):
    signal = draw(rng, "float32", [1, 400])
    signal[:, :40] = 0
    g = Graph(opset=17)
    spectrum = g.op("STFT", g.input(signal), np.int64(20), None, np.int64(20))
    spectrum = g.op("Transpose", spectrum, perm=[0, 2, 1, 3])
    re, im = (g.op("Gather", spectrum, np.int64(part), axis=3) for part in (0, 1))
    # Adding 0 turns NumPy's -0 into PyTorch's +0.
    wanted = np.angle(np.fft.rfft(signal.reshape(1, 20, 20).astype(float)) + 0).transpose(0, 2, 1)
    assert (wanted == np.pi).any()
    check(g.case(exported_atan2(g, im, re)), f32(wanted), atol=1e-4)


def test_atan2_of_other_data_is_as_written():
    g = Graph(opset=17)
    im, re = g.input(f32([0, 1, 0])), g.input(f32([-1, -1, 0]))
    spectrum = g.op("DFT", g.input(np.ones([1, 4, 1], f32)))
    check(g.case(exported_atan2(g, im, re), spectrum), oracles=[reference])
