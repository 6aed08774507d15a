"""Softmax and the normalisations, against float64 NumPy written from the specification."""

import numpy as np
import pytest

from harness import (
    FLOATS,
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


def softmax(x, axis, log=False):
    shifted = x.astype(float) - x.astype(float).max(axis, keepdims=True, initial=-np.inf)
    with np.errstate(divide="ignore"):
        logarithm = shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))
    return (logarithm if log else np.exp(logarithm)).astype(x.dtype)


def standardize(x, axes, epsilon=1e-5, centre=True):
    """The result, the mean and the inverse deviation."""
    x = x.astype(float)
    mean = x.mean(axes, keepdims=True) * centre
    inverse = 1 / np.sqrt(((x - mean) ** 2).mean(axes, keepdims=True) + np.float32(epsilon))
    return (x - mean) * inverse, mean, inverse


def by_channel(values, rank):
    return values.astype(float).reshape([-1] + [1] * (rank - 2))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax"])
def test_softmax_along_any_axis(rng, op, dtype):
    for _ in range(10):
        x = draw(rng, dtype, draw_shape(rng, (1, 4)))
        axis = int(rng.integers(-x.ndim, x.ndim))
        check(node(op, x, axis=axis), softmax(x, axis, op == "LogSoftmax"))


@pytest.mark.parametrize("opset", [1, 11])
def test_early_softmax_spans_the_remaining_axes(rng, opset):
    x = draw(rng, "float32", [2, 3, 4])
    check(node("Softmax", x, opset=opset), softmax(x, (1, 2)))


def test_softmax_of_extreme_values():
    x = np.float32([[1e4, 1e4 - 1, -np.inf], [-3e38, -3e38, -3e38], [0, np.nan, 1], [-np.inf] * 3])
    with np.errstate(invalid="ignore"):
        for op in ("Softmax", "LogSoftmax"):
            check(node(op, x), softmax(x, -1, op == "LogSoftmax"))


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax", "LpNormalization"])
def test_columns_whose_rows_are_a_power_of_two_apart(rng, op):
    shapes = {"float32": [2, 40, 256], "float64": [2, 1024, 128]}
    cases = [node(op, draw(rng, dtype, shape), axis=1) for dtype, shape in shapes.items()]
    check_on_each_simd_target(cases)


def test_log_softmax_of_a_near_certainty():
    check(node("LogSoftmax", np.float32([0, -30])), np.float32([-np.exp(-30), -30]), atol=0)


def test_every_tail_on_each_target(rng):
    cases, expected = [], []
    for length in [*range(1, 36), 64, 67, 130]:
        x = draw(rng, "float32", [2, 5, length], -8, 8)
        scale, channels = draw(rng, "float32", [length]), draw(rng, "float32", [5])
        for axis in (1, 2):
            cases += [node("Softmax", x, axis=axis), node("LpNormalization", x, axis=axis)]
            expected += [softmax(x, axis), x / np.linalg.norm(x, axis=axis, keepdims=True)]
        cases += [
            node("LayerNormalization", x, scale, scale),
            node("InstanceNormalization", x, channels, channels),
        ]
        normal = standardize(x, 2)[0]
        expected += [np.float32((normal + 1) * scale), np.float32((normal + 1) * channels[:, None])]
    check_on_each_simd_target(cases, expected)


@pytest.mark.parametrize("shape", [(700, 7, 1), (500, 5, 3), (9, 300, 2), (2, 3000, 2)])
def test_many_short_rows_and_few_columns(rng, shape):
    x = draw(rng, "float32", shape)
    check(node("Softmax", x, axis=1), softmax(x, 1))
    scale = draw(rng, "float32", shape[1:])
    y, mean, inverse = map(np.float32, standardize(x, (1, 2)))
    check(node("LayerNormalization", x, scale, axis=1, outputs=3), [y * scale, mean, inverse])


@pytest.mark.parametrize("dtype", FLOATS)
def test_layer_and_rms_normalization(rng, dtype):
    for _ in range(12):
        x = draw(rng, dtype, draw_shape(rng, (1, 4), min_size=1))
        axis = int(rng.integers(-x.ndim, x.ndim))
        axes = tuple(range(axis % x.ndim, x.ndim))
        shape = x.shape[axis:] if rng.random() < 0.5 else draw_broadcast(rng, x.shape)
        scale, bias = draw(rng, dtype, shape), draw(rng, dtype, shape)
        y, mean, inverse = standardize(x, axes, 0.01)
        y = np.asarray(y * scale.astype(float) + bias.astype(float)).astype(x.dtype)
        options = {"axis": axis, "epsilon": 0.01}
        check(node("LayerNormalization", x, scale, bias, **options), y)
        statistics = [y, np.float32(mean), np.float32(inverse)]
        check(node("LayerNormalization", x, scale, bias, outputs=3, **options), statistics)
        rms = standardize(x, axes, 0.01, centre=False)[0] * scale.astype(float)
        check(node("RMSNormalization", x, scale, **options), rms.astype(x.dtype))


def test_rms_normalization_has_the_type_of_its_scale(rng):
    x, scale = draw(rng, "float16", [3, 8]), draw(rng, "float32", [8])
    expected = np.float32(standardize(x, 1, centre=False)[0] * scale)
    check(node("RMSNormalization", x, scale), expected)


def test_variance_survives_a_large_mean_and_a_long_row(rng):
    x = draw(rng, "float32", [1, 1, 1 << 20], 999, 1001)
    one = np.ones(1, "float32")
    check(
        node("InstanceNormalization", x, one, 0 * one), np.float32(standardize(x, 2)[0]), atol=2e-3
    )


@pytest.mark.parametrize("dtype", FLOATS)
def test_group_and_instance_normalization(rng, dtype):
    for groups in (1, 2, 3, 6):
        x = draw(rng, dtype, [2, 6, *draw_shape(rng, (1, 2), min_size=2)])
        scale, bias = draw(rng, dtype, [6]), draw(rng, dtype, [6])
        y = standardize(x.reshape(2, groups, -1), 2)[0].reshape(x.shape)
        y = (y * by_channel(scale, x.ndim) + by_channel(bias, x.ndim)).astype(x.dtype)
        check(node("GroupNormalization", x, scale, bias, num_groups=groups), y)
    check(node("InstanceNormalization", x, scale, bias), y)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("training", [0, 1])
def test_batch_normalization(rng, dtype, training):
    for rank in (2, 3, 5):
        x = draw(rng, dtype, draw_shape(rng, rank, min_size=2))
        scale, bias, mean, variance = (draw(rng, dtype, x.shape[1:2], 0.1, 2) for _ in range(4))
        used, running = [mean.astype(float), variance.astype(float)], []
        if training:
            axes = (0, *range(2, rank))
            batch = [x.astype(float).mean(axes), x.astype(float).var(axes)]
            running = [0.75 * old + 0.25 * new for old, new in zip(used, batch, strict=True)]
            used = batch
        deviation = np.sqrt(by_channel(used[1], rank) + np.float32(1e-5))
        y = (x.astype(float) - by_channel(used[0], rank)) / deviation
        y = y * by_channel(scale, rank) + by_channel(bias, rank)
        options = {"training_mode": training, "momentum": 0.75, "outputs": 1 + 2 * training}
        case = node("BatchNormalization", x, scale, bias, mean, variance, **options)
        check(case, [value.astype(x.dtype) for value in (y, *running)])


def test_batch_normalization_by_position_and_of_mixed_types(rng):
    x = draw(rng, "float32", [3, 2, 4])
    scale, bias, mean, variance = (draw(rng, "float32", [2, 4], 0.1, 2) for _ in range(4))
    y = (x - mean) / np.sqrt(variance + 1e-5) * scale + bias
    check(node("BatchNormalization", x, scale, bias, mean, variance, opset=7, spatial=0), y)
    parameters = [np.float16([1, 2]), np.float16([0, 1]), np.float64([0, 0]), np.float64([1, 4])]
    check(node("BatchNormalization", x, *parameters, epsilon=0.0), x + np.float32([[0], [1]]))


@pytest.mark.parametrize("dtype", FLOATS)
def test_mean_variance_normalization(rng, dtype):
    x = draw(rng, dtype, [3, 2, 4, 5])
    for axes, reduced in ((None, (0, 2, 3)), ([-1, 1], (1, 3)), ([], None)):
        wide = x.astype(float)
        y = (wide - wide.mean(reduced, keepdims=True)) / (wide.std(reduced, keepdims=True) + 0.5)
        check(node("MeanVarianceNormalization", x, axes=axes, epsilon=0.5), y.astype(x.dtype))


@pytest.mark.parametrize("p", [1, 2])
def test_lp_normalization_of_zero_huge_and_tiny_rows(p):
    x = np.float32([[0, 0], [3e38, -2e38], [3e-30, 4e-30], [1e-42, 0]])
    norms = np.linalg.norm(x.astype(float), p, axis=1, keepdims=True)
    check(node("LpNormalization", x, p=p), np.float32(x / np.where(norms == 0, 1, norms)))


def test_threads_and_changing_shapes_change_nothing(rng):
    x = draw(rng, "float32", [7, 300, 70])
    for axis in (1, 2):
        case = node("Softmax", x, axis=axis)
        assert_same(run(case, threads=3), run(case), exact=True)
        check_changing_shapes(case, case.with_feeds(x[:2, :5]), case.with_feeds(x[:, :0]))


def test_bad_input(rng):
    x, three = draw(rng, "float32", [2, 4, 5]), np.ones(3, "float32")
    check_error(node("Softmax", x, axis=3), "axis")
    check_error(node("Softmax", np.float32(1)), "axis")
    check_error(node("LpNormalization", x, p=3), "p must be")
    check_error(node("LayerNormalization", x, three), "does not broadcast")
    check_error(node("InstanceNormalization", x, three, three), r"must be \[4\]")
    check_error(node("InstanceNormalization", three, three, three), "no channel axis")
    check_error(node("GroupNormalization", x, three, three, num_groups=0), "equal groups")
    check_error(node("BatchNormalization", x, *[three] * 4), "4 features")
