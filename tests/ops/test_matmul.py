"""MatMul, Gemm and GroupedMatMul, and the product kernels under them."""

import numpy as np
import pytest

from harness import (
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
    reference,
    run,
)


def wide(x):
    return x if "int" in x.dtype.name else x.astype(np.float64)


def whole(rng, *shape):
    """Small whole numbers, whose sums of products are exact in any order."""
    return draw(rng, "int32", shape, -4, 4).astype(np.float32)


@pytest.mark.parametrize("dtype", allowed_types("MatMul"))
def test_matmul_broadcasts(rng, dtype):
    for _ in range(25):
        batch = draw_shape(rng, (0, 3))
        m, k, n = draw_shape(rng, 3)
        a = draw(rng, dtype, [k] if rng.random() < 0.2 else [*draw_broadcast(rng, batch), m, k])
        b = draw(rng, dtype, [k] if rng.random() < 0.2 else [*draw_broadcast(rng, batch), k, n])
        with np.errstate(over="ignore"):
            check(node("MatMul", a, b), np.asarray(wide(a) @ wide(b)).astype(a.dtype))


@pytest.mark.parametrize("dtype", allowed_types("Gemm"))
def test_gemm(rng, dtype):
    for _ in range(25):
        m, k, n = draw_shape(rng, 3)
        trans_a, trans_b = (int(flag) for flag in rng.integers(0, 2, 2))
        alpha, beta = (float(factor) for factor in rng.choice([0, 1, 1, 2, 0.5], 2))
        a, b = draw(rng, dtype, [m, k], 0, 3), draw(rng, dtype, [k, n], 0, 3)
        c = draw(rng, dtype, draw_broadcast(rng, [m, n]), 0, 3) if rng.random() < 0.7 else None
        want = alpha * (wide(a) @ wide(b)) + (0 if c is None else beta * wide(c))
        operands = (a.T.copy() if trans_a else a, b.T.copy() if trans_b else b, c)
        case = node("Gemm", *operands, transA=trans_a, transB=trans_b, alpha=alpha, beta=beta)
        check(case, want.astype(a.dtype))


@pytest.mark.parametrize("a", [[5], [2, 5, 5], [0, 3, 5, 5]])
@pytest.mark.parametrize("trans_a", [0, 1])
def test_gemm_takes_any_rank_from_opset_29(rng, a, trans_a):
    operands = whole(rng, *a), whole(rng, 5, 3), whole(rng, *a[:-1], 1)
    check(node("Gemm", *operands, transA=trans_a), oracles=[reference])


@pytest.mark.parametrize("dtype", ["float64", "int32", "int64"])
def test_one_row_and_one_more_than_a_band(rng, dtype):
    b, c = (draw(rng, "int8", shape).astype(dtype) for shape in ([37, 131], [37]))
    arrays = [draw(rng, "int8", [rows, 131]).astype(dtype) for rows in (1, 97, 193)]
    cases = [node("Gemm", a, b, c, transB=1) for a in arrays]
    check_on_each_simd_target(cases, [a @ b.T + c for a in arrays], exact=True)


def test_gemm_keeps_large_integers_exact():
    a, one = np.array([[2**61 + 1]]), np.array([[1]])
    check(node("Gemm", a, one, one, alpha=2.0), np.array([[2**62 + 3]]))


def test_gemm_ignores_c_when_beta_is_zero():
    a = np.ones((2, 2), np.float32)
    check(node("Gemm", a, a, np.full(2, np.nan, np.float32), beta=0.0), 2 * a)


def test_every_tile_shape_on_each_simd_target(rng):
    cases, expected = [], []
    for rows in [*range(1, 19), 50, 131]:
        for columns in [
            1,
            *rng.integers(2, 65, 3),
            16 * rng.integers(1, 20),
            rng.integers(65, 300),
        ]:
            depth = rng.choice([1, 7, 40, 600])
            a, b = whole(rng, rows, depth), whole(rng, depth, columns)
            if rng.random() < 0.2:
                a, b = (x.astype(["float64", "int32", "int64"][rows % 3]) for x in (a, b))
            plain = rng.random() < 0.5
            case = node("MatMul", a, b) if plain else node("Gemm", a, b.T.copy(), transB=1)
            cases.append(case.with_initializers() if rng.random() < 0.5 else case)
            expected.append(a @ b)
    check_on_each_simd_target(cases, expected, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ([1, 900], [900, 700]),
        ([301, 530], [530, 270]),
        ([2000, 20], [20, 30]),
        ([9, 40, 64], [9, 64, 50]),
    ],
)
def test_threads_change_no_bit(rng, a, b):
    case = node("MatMul", draw(rng, "float32", a), draw(rng, "float32", b))
    left, right = case.feeds.values()
    for variant in (case, case.with_initializers()):
        alone = run(variant)
        assert_same(alone, [(wide(left) @ wide(right)).astype(np.float32)], atol=1e-3)
        assert_same(run(variant, threads=3), alone, exact=True)


def test_changing_shapes(rng):
    case = node("MatMul", whole(rng, 3, 20), whole(rng, 20, 9)).with_initializers()
    check_changing_shapes(case, *(case.with_feeds(whole(rng, rows, 20)) for rows in (0, 1, 40)))


@pytest.mark.parametrize("dtype", allowed_types("GroupedMatMul"))
def test_grouped_matmul(rng, dtype):
    for _ in range(10):
        m, k, n, picks = draw_shape(rng, 4)
        x, weights, bias = (draw(rng, dtype, shape) for shape in ([m, k], [3, k, n], [3, n]))
        groups = draw(rng, rng.choice(["int32", "int64"]), [m, picks], 0, 2)
        want = np.einsum("mk,mskn->msn", wide(x), wide(weights)[groups])
        check(node("GroupedMatMul", x, weights, groups), want.astype(x.dtype))
        turned = weights.transpose(0, 2, 1).copy()
        case = node("GroupedMatMul", x, turned, groups, bias, transB=1)
        check(case, (want + wide(bias)[groups]).astype(x.dtype))


def test_bad_input(rng):
    check_error(node("MatMul", whole(rng, 2, 3), whole(rng, 4, 2)), "cannot multiply")
    check_error(node("MatMul", whole(rng), whole(rng, 1, 2)), "cannot multiply")
    check_error(node("MatMul", whole(rng, 2, 1, 1), whole(rng, 3, 1, 1)), "broadcast")
    check_error(node("Gemm", whole(rng, 1, 2, 3), whole(rng, 3, 2), opset=13), "cannot multiply")
    check_error(node("Gemm", whole(rng, 2, 3), whole(rng, 3, 2), whole(rng, 3)), "broadcast")
    for group in (-1, 2):
        groups = np.array([[group]])
        check_error(
            node("GroupedMatMul", whole(rng, 1, 3), whole(rng, 2, 3, 4), groups), "no group"
        )
