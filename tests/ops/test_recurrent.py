"""RNN, GRU and LSTM against ONNX Runtime, which runs every option but only float32."""

import numpy as np
import pytest

from harness import (
    Case,
    assert_same,
    check,
    check_changing_shapes,
    check_error,
    check_on_each_simd_target,
    draw,
    node,
    ort,
    reference,
    run,
)

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def layer(rng, op, steps=3, batch=2, size=3, hidden=4, dtype="float32", full=False, **attributes):
    """With `full`, the layer has lengths, initial states and peepholes."""
    directions = 2 if attributes.get("direction") == "bidirectional" else 1
    rows, bound = GATES[op] * hidden, 1 / np.sqrt(hidden)
    shapes = [[directions, rows, size], [directions, rows, hidden], [directions, 2 * rows]]
    inputs = [draw(rng, dtype, [steps, batch, size])]
    inputs += [draw(rng, dtype, shape, -bound, bound) for shape in shapes]
    if full:
        inputs += [draw(rng, "int32", [batch], 1, steps)]
        inputs += [draw(rng, dtype, [directions, batch, hidden]) for _ in range(1 + (op == "LSTM"))]
        inputs += [draw(rng, dtype, [directions, 3 * hidden]) for _ in range(op == "LSTM")]
    return node(op, *inputs, outputs=2 + (op == "LSTM"), hidden_size=hidden, **attributes)


def random_layer(rng, op):
    sizes = [int(rng.integers(1, most)) for most in (6, 10, 20, 40)]
    return layer(
        rng,
        op,
        *sizes,
        full=rng.random() < 0.6,
        direction=str(rng.choice(["forward", "reverse", "bidirectional"])),
        clip=0.7 if rng.random() < 0.3 else None,
        linear_before_reset=int(rng.integers(2)) if op == "GRU" else None,
        input_forget=int(rng.random() < 0.2) if op == "LSTM" else None,
    )


@pytest.mark.parametrize("op", GATES)
def test_random_layers(rng, op):
    for _ in range(25):
        check(random_layer(rng, op), oracles=[ort])


def test_each_target(rng):
    cases = [random_layer(rng, op) for op in GATES for _ in range(10)]
    check_on_each_simd_target(cases, oracles=[ort])


@pytest.mark.parametrize("op", GATES)
@pytest.mark.parametrize("dtype", ["float64", "float16", "bfloat16"])
def test_other_types(rng, op, dtype):
    case = layer(rng, op, hidden=5, dtype=dtype)
    wide = layer(rng, op, hidden=5, dtype="float64")
    wide = wide.with_feeds(*(value.astype(float) for value in case.feeds.values()))
    check(case, [output.astype(dtype) for output in reference(wide)])


@pytest.mark.parametrize("op", GATES)
def test_batch_first_is_the_same_transposed(rng, op):
    case = layer(rng, op, steps=4, batch=3, full=True, direction="bidirectional", layout=0)
    y, *states = ort(case)
    inputs = list(case.feeds.values())
    inputs = [x.swapaxes(0, 1) if i in (0, 5, 6) else x for i, x in enumerate(inputs)]
    swapped = node(op, *inputs, outputs=1 + len(states), direction="bidirectional", layout=1)
    check(swapped, [y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)])


def test_activations_take_their_parameters_in_order(rng):
    for names, alphas, betas in (
        (["HardSigmoid", "Softsign", "ScaledTanh"], [0.3, 1.5], [0.4, 0.5]),
        (["Sigmoid", "LeakyRelu", "Elu"], [0.2, 0.7], None),
        (["Affine", "Relu", "Softplus"], [0.1], [0.5]),
        (["Tanh", "ThresholdedRelu", "Tanh"], [0.1], None),
    ):
        options = {"activations": names, "activation_alpha": alphas, "activation_beta": betas}
        check(layer(rng, "LSTM", **options), oracles=[ort])


def test_an_empty_sequence_yields_zeros(rng):
    case = layer(rng, "LSTM", full=True, direction="bidirectional")
    inputs = list(case.feeds.values())
    inputs[4] = np.int32([0, 2])
    check(case.with_feeds(*inputs), oracles=[ort])


@pytest.mark.parametrize("direction", ["forward", "bidirectional"])
@pytest.mark.parametrize("op", ["GRU", "LSTM"])
def test_threads_and_changing_shapes_change_nothing(rng, op, direction):
    case = layer(rng, op, 5, 9, 30, 150, direction=direction).with_initializers()
    for threads in (2, 3):
        assert_same(run(case, threads=threads), run(case), exact=True)
    (x,) = case.feeds.values()
    check_changing_shapes(case, *(case.with_feeds(part) for part in (x[:1, :2], x[:0], x[:, :0])))


def test_bad_input(rng):
    case = layer(rng, "LSTM", full=True)
    for name, value in list(case.feeds.items()):
        check_error(Case(case.model, {**case.feeds, name: value[..., 1:]}), "must be")
    lengths = list(case.feeds)[4]
    for length in (-1, 4):
        check_error(Case(case.model, {**case.feeds, lengths: np.int32([1, length])}), "3 steps")
    check_error(layer(rng, "GRU", activations=["Tanh"]), "2 activations")
    check_error(layer(rng, "RNN", activations=["Gelu"]), "no activation")
    check_error(layer(rng, "RNN", direction="sideways"), "direction")
    for size in (-1, 1 - 2**63):
        x, w = np.ones([1, 1, 1], np.float32), np.ones([1, 4, 1], np.float32)
        check_error(node("LSTM", x, w, w, hidden_size=size), "hidden_size")
