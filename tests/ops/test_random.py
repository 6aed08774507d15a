import math

import numpy as np
import pytest

from harness import (
    FLOATS,
    Graph,
    allowed_types,
    assert_same,
    check,
    check_error,
    draw,
    dtype_of,
    node,
    onnx_type,
    operators_run,
    reference,
    run,
    session,
)

N = 100_001
HALVES = np.full([N], 0.5, np.float32)


def assert_distributed(values, cdf):
    """Kolmogorov and Smirnov's test, which a right generator fails once in 10^8 times."""
    expected = cdf(np.sort(values.astype(float)))
    assert np.abs(expected - np.arange(len(values)) / len(values)).max() < 3.1 / len(values) ** 0.5
    assert abs(np.corrcoef(values[1:], values[:-1])[0, 1]) < 6 / len(values) ** 0.5


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_uniform_and_normal(dtype):
    (y,) = run(node("RandomUniform", shape=[N], low=-1.0, high=3.0, dtype=onnx_type(dtype)))
    assert y.dtype == dtype and y.min() >= -1 and y.max() <= 3
    assert_distributed(y, lambda x: (x + 1) / 4)
    (y,) = run(node("RandomNormalLike", HALVES.astype(dtype), mean=1.0, scale=2.0))
    assert y.dtype == dtype
    assert_distributed(y, lambda x: (1 + np.vectorize(math.erf)((x - 1) / 8**0.5)) / 2)


@pytest.mark.parametrize("dtype", FLOATS)
def test_like_takes_the_shape_of_any_type(rng, dtype):
    for shape in [[], [0, 2], [3, 5]]:
        for op in ["RandomUniformLike", "RandomNormalLike"]:
            (y,) = run(node(op, draw(rng, "string", shape), dtype=onnx_type(dtype)))
            assert (y.dtype, list(y.shape)) == (dtype_of(dtype), shape)


@pytest.mark.parametrize("dtype", allowed_types("Bernoulli", variable="T2"))
def test_bernoulli(dtype):
    chances = np.tile([0, 0.1, 0.75, 1], [N // 4, 1])
    (y,) = run(node("Bernoulli", chances, dtype=onnx_type(dtype)))
    assert y.dtype == dtype_of(dtype) and set(np.unique(y.astype(float))) == {0, 1}
    means = y.astype(float).mean(0)
    assert means[0] == 0 and means[3] == 1
    np.testing.assert_allclose(means, chances[0], atol=0.02)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_multinomial(dtype):
    chances = np.array([[0.1, 0, 0.6, 0.3], [0, 0.5, 0.5, 0]])
    with np.errstate(divide="ignore"):
        logits = (np.log(chances) + 1000).astype(np.float32)
    (y,) = run(node("Multinomial", logits, sample_size=N, dtype=onnx_type(dtype)))
    assert y.dtype == dtype
    seen = np.array([np.bincount(row, minlength=4) for row in y]) / N
    assert not seen[chances == 0].any()
    np.testing.assert_allclose(seen, chances, atol=0.01)


def random_nodes(seed):
    return [
        node("RandomUniform", shape=[N], seed=seed),
        node("RandomNormal", shape=[N], seed=seed),
        node("RandomUniformLike", HALVES, seed=seed),
        node("RandomNormalLike", HALVES, seed=seed),
        node("Bernoulli", HALVES, seed=seed),
        node("Multinomial", HALVES[1:].reshape(-1, 4), seed=seed),
        node("Dropout", HALVES, HALVES[0], np.True_, seed=seed and int(seed)),
    ]


def test_runs_differ_and_a_seed_repeats():
    for seeded, other, unseeded in zip(*map(random_nodes, [3.0, 4.0, None]), strict=True):
        seeded = seeded.with_initializers(keep=0)
        sessions = [session(seeded), session(seeded, threads=2)]
        first, again = ([s.run(None, {})[0] for _ in range(2)] for s in sessions)
        assert_same(again, first, exact=True)
        assert not np.array_equal(*first)
        assert not np.array_equal(run(other)[0], first[0])
        assert not np.array_equal(run(unseeded)[0], run(unseeded)[0])


def test_equal_nodes_are_not_merged():
    g = Graph()
    (y,) = run(g.case(g.op("Sub", *(g.op("RandomUniform", shape=[64]) for _ in range(2)))))
    assert y.any()


@pytest.mark.parametrize("dtype", FLOATS)
def test_seeded_dropout_follows_numpy(rng, dtype):
    x = draw(rng, dtype, [30, 50])
    mask = np.random.RandomState(7).uniform(size=x.shape) >= 0.75
    got = run(node("Dropout", x, np.float32(0.75), np.True_, seed=7, outputs=2))
    assert_same(got, [(x.astype(float) * mask * 4).astype(dtype), mask])


def test_dropout_trains_by_default_before_opset_7():
    y, mask = run(node("Dropout", HALVES, opset=6, ratio=0.2, outputs=2))
    assert abs(mask.mean() - 0.8) < 0.01
    assert_same(y, HALVES * mask / np.float32(0.8))


@pytest.mark.parametrize("dtype", allowed_types("Dropout"))
def test_dropout_at_inference(rng, dtype):
    x = draw(rng, dtype, [2, 3])
    check(node("Dropout", x, np.float32(9), np.False_, outputs=2), [x, np.ones([2, 3], bool)])


def test_an_idle_dropout_is_removed(rng):
    def around_dropout(inputs, opset=22, keep_mask=False, **attributes):
        g = Graph(opset)
        x = g.op("Neg", g.input(draw(rng, "float32", [4])))
        y, mask = g.op("Dropout", x, *inputs(g), outputs=2, **attributes)
        return g.case(g.op("Abs", y), *[mask] * keep_mask)

    for case in [
        around_dropout(lambda g: []),
        around_dropout(lambda g: [np.float32(0.5), np.False_]),
        around_dropout(lambda g: [], opset=10),
    ]:
        check(case, oracles=[reference])
        assert "Dropout" not in operators_run(case)
    assert "Dropout" not in operators_run(around_dropout(lambda g: [], opset=6, is_test=1))
    for case in [
        around_dropout(lambda g: [], keep_mask=True),
        around_dropout(lambda g: [], opset=6),
        around_dropout(lambda g: [np.float32(0.5), np.True_]),
        around_dropout(lambda g: [np.float32(0.5), g.input(np.True_)]),
    ]:
        assert "Dropout" in operators_run(case)


def test_bad_input():
    check_error(node("RandomUniform", shape=[2, -1]), "-1")
    check_error(node("RandomNormalLike", np.arange(3)), "int64")
    check_error(node("Multinomial", np.zeros([2, 0], np.float32)), "cannot draw")
    check_error(node("Multinomial", np.float32([[0, np.nan]])), "NaN")
    check_error(node("Dropout", HALVES[:2], np.float32(1), np.True_), "ratio")
