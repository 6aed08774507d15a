"""Products by Winograd's inner product, which ONNXRUN_PAIRING turns on whatever the CPU."""

import numpy as np
import pytest

import onnxrun
from harness import Graph, assert_same, multiplies_int16, ort, run_on_simd_target

f32 = np.float32
TARGETS = [target for target in onnxrun.simd_targets() if target.startswith("AVX")]
# Every remainder of rows and of the depth, partial vectors, and several stretches and bands.
SHAPES = [(255, 97, 500), (250, 1030, 195), (401, 128, 352), (113, 512, 321)]

pytestmark = pytest.mark.parametrize("target", TARGETS)


@pytest.fixture
def both_ways(monkeypatch, target):
    """Runs cases paired and plainly, and returns each one's first output."""

    def run(cases, threads=1):
        results = []
        for pairing in "10":
            monkeypatch.setenv("ONNXRUN_PAIRING", pairing)
            results.append([y[0] for y in run_on_simd_target(cases, target, threads)])
        return results

    return run


def product(x, w, bias=None):
    g = Graph()
    return g.case(g.op("Gemm", g.input(f32(x)), f32(w), bias))


def normal(rng, *shape):
    return f32(rng.normal(size=shape))


def worst_error(got, x, w):
    """Relative to the norm of each element's own terms."""
    x, w = x.astype(float), w.astype(float)
    return np.max(np.abs(got - x @ w) / np.sqrt(x**2 @ w**2))


def test_pairing_errs_like_a_plain_sum_at_any_scales(rng, both_ways):
    operands = []
    for rows, depth, columns in SHAPES:
        x, w = normal(rng, rows, depth), normal(rng, depth, columns)
        units = f32(10 ** rng.uniform(-6, 6, depth))
        by_row, by_column = (f32(10 ** rng.uniform(-5, 5, n)) for n in (rows, columns))
        operands += [
            (x, w),
            (np.maximum(x, 0), w),
            (x + 100, w),
            (x * units, w / units[:, None]),
            (x * by_row[:, None], w * by_column),
        ]
    cases = [product(*pair) for pair in operands]
    paired, plain = both_ways(cases)
    for ours, theirs, (x, w) in zip(paired, plain, operands, strict=True):
        assert (ours != theirs).mean() > 0.5, "nothing was paired"
        assert worst_error(ours, x, w) < 3 * worst_error(theirs, x, w)
    assert_same(both_ways(cases, threads=3)[0], paired, exact=True)


def test_a_row_does_not_depend_on_its_neighbours(rng, both_ways):
    x, w, bias = normal(rng, 130, 200), normal(rng, 200, 350), normal(rng, 350)
    w[:, 5] = 0
    odd = x.copy()
    odd[1, 3], odd[4, 150], odd[8, 0], odd[9, 7] = np.nan, np.inf, -np.inf, 1e30
    odd[20], odd[21] = 0, np.eye(200)[17]
    (usual, got), (_, plain) = both_ways([product(x, w, bias), product(odd, w, bias)])
    same = (odd == x).all(1)
    assert (usual != both_ways([product(x, w, bias)])[1][0]).any(), "nothing was paired"
    assert_same(got[same], usual[same], exact=True)
    assert_same(got[~same], plain[~same], rtol=1e-6, atol=0)
    assert_same(got[20:22], np.stack([bias, bias + w[17]]), exact=True)
    assert (usual[:, 5] == bias[5]).all()


@pytest.mark.parametrize("ignored", [1, 3, 20, 96])
def test_a_column_still_ignores_vast_inputs(rng, both_ways, ignored):
    x, w = normal(rng, 200, 192), normal(rng, 192, 320)
    x[:, :ignored] = 1e8
    w[:ignored, ::2] = 0
    (got,), _ = both_ways([product(x, w)])
    assert worst_error(got, x, w) < 3e-6


def test_designed_matrices_are_summed_plainly(rng, both_ways):
    w = normal(rng, 128, 320)
    not_finite = w.copy()
    not_finite[3, 4] = np.inf
    designed = [np.round(30 * w), np.abs(w), np.triu(w), w * (np.abs(w) > 1), not_finite]
    x = np.round(normal(rng, 256, 128) * 100)
    assert_same(*both_ways([product(x, each) for each in designed]), exact=True)


def test_pairing_int16_errs_no_more_than_float16(rng, both_ways, monkeypatch):
    monkeypatch.setenv("ONNXRUN_PRECISION", "fast")
    for rows, depth, columns in SHAPES:
        x, w = normal(rng, rows, depth + depth % 2), normal(rng, depth + depth % 2, columns)
        # Rows that are too large to pair, and the largest sums there can be.
        x[::5, 7] *= 100
        x[1] = w[:, 0] = 1
        want = x.astype(float) @ w
        halves = x.astype("float16").astype(float) @ w.astype("float16").astype(float)
        for (got,) in both_ways([product(x, w)], threads=2):
            assert np.linalg.norm(got - want) < 1.5 * np.linalg.norm(halves - want)


@pytest.mark.parametrize("precision", ["exact", "fast"])
def test_convolutions_as_banded_products(rng, both_ways, monkeypatch, target, precision):
    monkeypatch.setenv("ONNXRUN_PRECISION", precision)
    cases = []
    for image, kernel, options in [
        ([2, 70, 21, 28], [3, 3], {"strides": [2, 2], "pads": [1, 2, 0, 3]}),
        ([1, 3, 196, 128], [16, 16], {"strides": [8, 16]}),
        ([2, 200, 300], [5], {"strides": [3], "dilations": [2], "pads": [9, 4]}),
        ([3, 130, 19, 17], [1, 1], {"strides": [2, 2]}),
        ([2, 20, 9, 10, 11], [2, 3, 2], {"strides": [2, 2, 2], "pads": [1] * 6}),
    ]:
        g = Graph()
        w = normal(rng, 400, image[1], *kernel) / f32(np.sqrt(image[1] * np.prod(kernel)))
        y = g.op("Conv", g.input(normal(rng, *image)), w, normal(rng, 400), **options)
        cases.append(g.case(g.op("Tanh", g.op("Relu", y))))
    paired, plain = both_ways(cases, threads=2)
    rounds = precision == "fast" and multiplies_int16(target)
    for case, ours, theirs in zip(cases, paired, plain, strict=True):
        (want,) = ort(case)
        assert_same([ours, theirs], [want] * 2, atol=1e-5 if precision == "exact" else 2e-3)
        changed = np.abs(ours - want).max() > 2e-5 if rounds else (ours != theirs).any()
        assert changed, "the product was not banded"
