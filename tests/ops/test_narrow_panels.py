"""Products whose weights are packed in 16 bits: without loss, or with the precision "fast"."""

import numpy as np
import pytest
from scipy.special import softmax

import onnxrun
from harness import (
    Graph,
    assert_same,
    draw,
    multiplies_int16,
    node,
    operators_run,
    run,
    run_on_simd_target,
)

f32 = np.float32
# Rows around each tile height, columns that leave a partial panel, and one or several stretches.
SHAPES = [
    (1, 256, 300),
    (3, 1030, 67),
    (5, 64, 640),
    (23, 600, 130),
    (50, 128, 260),
    (401, 96, 385),
]


def product(x, w, bias=None, transposed=False):
    g = Graph()
    y = g.op("Gemm", g.input(x), w.T.copy() if transposed else w, bias, transB=int(transposed))
    return g.case(y)


def relative_error(got, want):
    return np.linalg.norm(got - want) / np.linalg.norm(want)


@pytest.fixture
def fast(monkeypatch):
    monkeypatch.setenv("ONNXRUN_PRECISION", "fast")


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("target", onnxrun.simd_targets())
def test_weights_that_fit_16_bits_give_the_same_bits(rng, dtype, target):
    cases, wanted = [], []
    for index, (rows, depth, columns) in enumerate(SHAPES):
        x, bias = draw(rng, "float32", [rows, depth]), draw(rng, "float32", [columns])
        narrow = f32(draw(rng, dtype, [depth, columns]))
        # One weight that does not fit, met last, keeps them all in float32. It is multiplied by 0.
        x[:, -1] = 0
        wide = narrow.copy()
        wide[-1, -1] = 0.1
        cases += [product(x, w, bias, transposed=index % 2) for w in (narrow, wide)]
        wanted.append(x.astype(float) @ narrow + bias)
    results = run_on_simd_target(cases, target, threads=2)
    for narrow, wide, want in zip(results[::2], results[1::2], wanted, strict=True):
        assert_same(narrow, wide, exact=True)
        assert relative_error(narrow[0], want) < 1e-6


@pytest.mark.parametrize("late", [0.1, 1e5, 2**-30])
def test_a_weight_that_does_not_fit_is_not_rounded(rng, late):
    w = f32(draw(rng, "float16", [256, 256]))
    w[-1, -1] = late
    assert_same(run(product(np.eye(256, dtype=f32), w)), [w], rtol=0, atol=0)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "fast"])
def test_a_tied_embedding_is_read_from_its_panels(rng, monkeypatch, dtype):
    monkeypatch.setenv("ONNXRUN_PRECISION", "fast" if dtype == "fast" else "exact")
    table = f32(draw(rng, "float32" if dtype == "fast" else dtype, [83, 600]))
    g = Graph()
    weights = g.constant(table)
    rows = g.op("Gather", weights, g.input(np.arange(83)))
    case = g.case(rows, g.op("MatMul", rows, g.op("Transpose", weights)))
    assert "onnxrun:PackedEmbedding" in operators_run(case)
    assert_same(run(case)[0], table, rtol=0, atol=1e-3 if dtype == "fast" else 0)


@pytest.mark.parametrize("target", onnxrun.simd_targets())
@pytest.mark.parametrize("scale", [1, 1e-25, 1e25])
def test_fast_errs_like_float16(rng, fast, target, scale):
    operands = [
        (f32(rng.normal(size=shape[:2])), f32(rng.normal(size=shape[1:]))) for shape in SHAPES
    ]
    # A large offset, and a channel of outliers.
    operands[2][0][:] += 30
    operands[3][0][:, 7] *= 100
    # Outliers whose weights are as much smaller.
    operands[4][0][:, 3::40] *= 1000
    operands[4][1][3::40] /= 1000
    cases = [product(x * f32(scale), w) for x, w in operands]
    results = run_on_simd_target(cases, target)
    assert_same(run_on_simd_target(cases, target, threads=3), results, exact=True)
    for (got,), (x, w) in zip(results, operands, strict=True):
        want = x.astype(float) @ w
        halves = x.astype("float16").astype(float) @ w.astype("float16").astype(float)
        assert relative_error(got.astype(float) / scale, want) < 1.5 * relative_error(halves, want)
    x, w = operands[0]
    assert relative_error(results[0][0] / scale, x @ w) > 1e-5, "nothing was rounded"


def test_fast_sums_do_not_overflow(fast):
    x, w = np.full([7, 1024], -3, f32), np.full([1024, 64], -5, f32)
    x[1, 1:] = w[1:, 1] = 0
    assert_same(run(product(x, w)), [x @ w], rtol=1e-3)


def test_fast_keeps_non_finite_values_in_their_rows(rng, fast):
    x, w = draw(rng, "float32", [9, 700]), draw(rng, "float32", [700, 80], 0.5, 1)
    w[:, ::2] *= -1
    x[1, 3], x[4, 650], x[6, 0], x[7, :] = np.nan, np.inf, -np.inf, 0
    with np.errstate(invalid="ignore"):
        assert_same(run(product(x, w)), [x @ w], atol=0.05)


def test_fast_runs_pointwise_convolutions_as_products(rng, fast):
    g = Graph()
    x, w = draw(rng, "float32", [2, 96, 9, 7]), draw(rng, "float32", [96, 96, 1, 1], -0.2, 0.2)
    image, bias = g.input(x), draw(rng, "float32", [96])
    y = g.op("Tanh", g.op("Relu", g.op("Add", g.op("Conv", image, w, bias), image)))
    want = np.einsum("nchw,mc->nmhw", x, w[..., 0, 0]) + bias[:, None, None] + x
    assert_same(run(g.case(y)), [np.tanh(np.maximum(want, 0))], atol=3e-3)


def test_an_unknown_precision_is_refused(monkeypatch):
    monkeypatch.setenv("ONNXRUN_PRECISION", "quick")
    with pytest.raises(onnxrun.Error, match='"exact" or "fast", not "quick"'):
        run(product(np.ones([1, 2], f32), np.ones([2, 2], f32)))


@pytest.mark.parametrize("target", onnxrun.simd_targets())
@pytest.mark.parametrize(
    ("queries", "keys", "depth", "value_depth"),
    [(64, 33, 16, 5), (77, 200, 33, 40), (130, 129, 64, 64)],
)
def test_fast_attention_errs_like_float16(rng, fast, target, queries, keys, depth, value_depth):
    shapes = [(2, 4, queries, depth), (2, 2, keys, depth), (2, 2, keys, value_depth)]
    q, k, v = (f32(rng.normal(size=shape) * 2) for shape in shapes)
    k += 3
    mask = f32(np.where(rng.random([queries, keys]) < 0.2, -np.inf, 0))
    # One head has a vast value that no query sees, and one query is NaN.
    mask[:, 3], v[0, 0, 3], q[1, 1, 5, 2] = -np.inf, 1e8, np.nan

    def attention(rounded):
        scores = rounded(q) @ rounded(k).repeat(2, 1).swapaxes(2, 3) / np.sqrt(depth) + mask
        return rounded(softmax(scores, -1)) @ rounded(np.where(v == 1e8, 0, v)).repeat(2, 1)

    want = attention(np.float64)
    halves = attention(lambda x: np.float64(np.float16(x)))
    cases = [node("Attention", q, k, v, mask)]
    results = run_on_simd_target(cases, target)
    assert_same(run_on_simd_target(cases, target, threads=3), results, exact=True)
    got, is_number = results[0][0], ~np.isnan(want)
    assert (np.isnan(got) != is_number).all()
    error = relative_error(got[is_number], want[is_number])
    assert error < 1.5 * relative_error(halves[is_number], want[is_number])
    assert (error > 1e-5) == (target.startswith("AVX") and multiplies_int16(target))
