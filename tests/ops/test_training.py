import numpy as np
import pytest

from harness import FLOATS, check, check_error, draw, draw_shape, node, reference

TRAINING = "ai.onnx.preview.training:"
OPTIMIZERS = [
    ("Adagrad", 1, {"decay_factor": 0.1}),
    ("Adam", 2, {"alpha": 0.8, "beta": 0.9, "norm_coefficient_post": 0.05}),
    ("Momentum", 1, {"alpha": 0.9, "beta": 0.5, "mode": "standard"}),
    ("Momentum", 1, {"alpha": 0.9, "beta": 0.5, "mode": "nesterov"}),
]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("op", "states", "attributes"), OPTIMIZERS)
def test_optimizers(rng, op, states, attributes, dtype):
    for step, count in [(0, 1), (3, 2)]:
        shapes = [draw_shape(rng, (1, 3)) for _ in range(count)]
        tensors = [draw(rng, dtype, shape, 0.1, 2) for shape in shapes * (states + 2)]
        inputs = [np.array(0.1, dtype), np.array(step), *tensors]
        outputs = count * (states + 1)
        case = node(TRAINING + op, *inputs, outputs=outputs, norm_coefficient=0.01, **attributes)
        check(case, [y.astype(dtype) for y in reference(case)], rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
def test_losses(rng, reduction, dtype):
    for _ in range(6):
        shape = draw_shape(rng, (2, 4), min_size=1)
        x = draw(rng, dtype, shape)
        ignored = [None, -1, 0][rng.integers(3)]
        labels = rng.integers(ignored or 0, shape[1], shape[:1] + shape[2:])
        labels = labels.astype(rng.choice(["int32", "int64"]))
        weights = draw(rng, dtype, shape[1:2], 0.5, 2) if rng.random() < 0.5 else None
        applied = np.where(labels == ignored, 0, 1 if weights is None else weights[labels])
        log_chances = x.astype(float) - np.log(np.exp(x.astype(float)).sum(1, keepdims=True))

        def loss(scores, labels=labels, applied=applied.astype(float)):  # noqa: B008
            each = -np.take_along_axis(scores, labels[:, None], 1)[:, 0] * applied
            with np.errstate(invalid="ignore"):
                results = {"none": each, "sum": each.sum(), "mean": each.sum() / applied.sum()}
            return np.array(results[reduction]).astype(dtype)

        inputs, attributes = [x, labels, weights], {"reduction": reduction, "ignore_index": ignored}
        check(node("NegativeLogLikelihoodLoss", *inputs, **attributes), loss(x.astype(float)))
        case = node("SoftmaxCrossEntropyLoss", *inputs, outputs=2, **attributes)
        check(case, [loss(log_chances), log_chances.astype(dtype)])


@pytest.mark.parametrize("dtype", FLOATS)
def test_det(rng, dtype):
    for size in [0, 1, 2, 3, 4, 5, 13, 37]:
        x = draw(rng, dtype, [*draw_shape(rng, (0, 2)), size, size], -0.5, 0.5)
        check(node("Det", x), np.array(np.linalg.det(x.astype(float))).astype(dtype))


def test_det_edge_cases():
    check(node("Det", np.float32([[1, 2], [2, 4]])), np.float32(0))
    check(node("Det", np.float32([[0, 2], [np.nan, 4]])), np.float32(np.nan))
    check(node("Det", np.diag([1e200, 1e200, 1e-200, 1e-200])), np.float64(1))


def test_bad_input(rng):
    x = draw(rng, "float32", [2, 3])
    check_error(node("Det", x), "square")
    check_error(node("NegativeLogLikelihoodLoss", x, np.array([0, 3])), "no class 3")
    check_error(node("SoftmaxCrossEntropyLoss", x, np.array([0])), "labels")
    check_error(node("NegativeLogLikelihoodLoss", x, np.array([0, 1]), x[:, 0]), "weights")
    check_error(node(TRAINING + "Adam", x[0, 0], np.array(1), x, x, x), "each tensor")
