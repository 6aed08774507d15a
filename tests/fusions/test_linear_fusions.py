"""What is folded into convolutions and matrix products, and what must not be."""

import numpy as np
import pytest

from harness import Graph, assert_same, check, check_error, draw, operators_run, ort, run

CONV, MATMUL = "onnxrun:Conv", "onnxrun:MatMul"


class Net(Graph):
    """Six channels on 6 x 6 pixels, so that a constant fits along any axis."""

    def __init__(self, rng, channels=6, size=6, dtype="float32"):
        super().__init__(opset=21)
        self.rng, self.channels, self.dtype = rng, channels, dtype
        self.x = self.input(self.draw(1, channels, size, size))

    def draw(self, *shape, low=-1, high=1):
        return draw(self.rng, self.dtype, shape, low, high)

    def conv(self, x, size=3, group=1, op="Conv", **attributes):
        bound = 1 / size / np.sqrt(self.channels / group)
        w = self.draw(self.channels, self.channels // group, size, size, low=-bound, high=bound)
        attributes.setdefault("pads", [size // 2] * 4)
        return self.op(op, x, w, self.draw(self.channels), group=group, **attributes)

    def normalize(self, x):
        parameters = [self.draw(self.channels, low=0.5, high=1.5) for _ in range(4)]
        return self.op("BatchNormalization", x, *parameters)

    def expect(self, *outputs, runs=None, **tolerance):
        """Checks the outputs, and returns the operators that ran besides Transposes."""
        case = self.case(*outputs)
        check(case, oracles=[ort], **{"atol": 1e-4, **tolerance})
        assert_same(run(case, threads=3), run(case), exact=True)
        operators = operators_run(case)
        self.transposes = operators.count("Transpose")
        operators = [op for op in operators if op != "Transpose"]
        assert runs is None or operators == runs
        return operators


# Direct, Winograd, pointwise, grouped and depthwise kernels each have an epilogue of their own.
KINDS = [
    (6, 6, {}),
    (40, 30, {}),
    (40, 30, {"size": 1}),
    (40, 30, {"size": 1, "group": 2}),
    (40, 30, {"group": 40}),
    (4, 60, {"size": 5}),
]
each_kind = pytest.mark.parametrize(("channels", "size", "kind"), KINDS)


@each_kind
def test_residual_block_is_one_node_for_each_convolution(rng, channels, size, kind):
    g = Net(rng, channels, size)
    first = g.op("Relu", g.normalize(g.conv(g.x, **kind)))
    second = g.op("Sub", g.op("Mul", g.draw(channels, 1, 1), g.conv(first, **kind)), g.draw())
    y = g.op("Clip", g.op("Add", first, second), np.float32(0), np.float32(1))
    g.expect(y, runs=[CONV, CONV])
    assert g.transposes == 2


@each_kind
def test_chains_and_concatenation(rng, channels, size, kind):
    g = Net(rng, channels, size)
    parts = [g.op(op, g.conv(g.x, **kind)) for op in ("HardSwish", "Relu", "Tanh")]
    g.expect(g.op("Concat", *parts, axis=1), runs=[CONV] * 3)


@each_kind
def test_chain_with_other_operands(rng, channels, size, kind):
    g = Net(rng, channels, size)
    gated = g.op("Mul", g.op("PRelu", g.conv(g.x, **kind), g.draw(channels, 1, 1)), g.x)
    g.expect(gated, runs=[CONV])


def test_conv_transpose_takes_all_but_a_residual(rng):
    g = Net(rng)
    x = g.op("LeakyRelu", g.conv(g.x), alpha=0.2)
    parts = [g.normalize(g.conv(x, 4, group, "ConvTranspose", strides=[2, 2])) for group in (1, 2)]
    joined = g.op("Concat", g.op("Relu", parts[0]), g.op("Sigmoid", parts[1]), axis=1)
    g.expect(joined, runs=[CONV] * 3)
    g.expect(g.op("Add", *parts))


@pytest.mark.parametrize("op", ["Mul", "Add"])
@pytest.mark.parametrize(
    "shape", [[6], [6, 1], [2, 1, 1, 1], [1, 6, 1, 1, 1], [1, 1, 1, 1, 1], [6, 6, 1]]
)
def test_constants_along_other_axes(rng, op, shape):
    g = Net(rng)
    g.expect(g.op(op, g.conv(g.x), g.draw(*shape)))


@pytest.mark.parametrize("op", ["Sub", "Div"])
def test_constant_on_the_left(rng, op):
    g = Net(rng)
    g.expect(g.op(op, g.draw(6, 1, 1), g.op("Add", g.conv(g.x), np.float32(9))))


@pytest.mark.parametrize("shape", [[1, 6, 1, 1], [3, 6, 6, 6], [6]])
def test_residual_that_broadcasts(rng, shape):
    g = Net(rng)
    g.expect(g.op("Relu", g.op("Add", g.conv(g.x), g.input(g.draw(*shape)))))


def test_intermediates_that_are_outputs_or_read_twice(rng):
    g = Net(rng)
    y = g.conv(g.x)
    normalized = g.normalize(y)
    active = g.op("Relu", normalized)
    joined = g.op("Concat", active, g.conv(g.x), axis=1)
    g.expect(y, joined)
    g.expect(active, joined)
    g.expect(g.op("Add", active, normalized))
    g.expect(g.op("Concat", y, y, axis=1))


def test_concatenation_along_another_axis_or_of_other_sizes(rng):
    g = Net(rng)
    assert "Concat" in g.expect(g.op("Concat", g.conv(g.x), g.conv(g.x), axis=3))
    uneven = g.op("Concat", g.conv(g.x), g.conv(g.x, strides=[2, 2]), axis=1)
    check_error(g.case(uneven), "(?i)concat")


def test_shared_weights_keep_their_own_scales(rng):
    g = Net(rng)
    w, matrix = g.constant(g.draw(6, 6, 1, 1)), g.constant(g.draw(6, 6))
    other = g.op("Neg", g.x)
    convs = [g.normalize(g.op("Conv", x, w)) for x in (g.x, other)]
    scaled = g.op("Mul", g.op("MatMul", other, matrix), g.draw(6))
    g.expect(*convs, g.op("MatMul", g.x, matrix), scaled, g.op("MatMul", scaled, matrix))


@pytest.mark.parametrize(
    ("pads", "value", "mode", "folds"),
    [
        ([0, 0, 1, 0, 0, 0, 2, 3], 0, "constant", True),
        ([0, 0, 1, 0, 0, 0, 2, 3], 1, "constant", False),
        ([0, 0, 1, 0, 0, 0, 2, 3], 0, "edge", False),
        ([1, 0, 1, 0, 0, 0, 2, 3], 0, "constant", False),
        ([0, 0, -1, 0, 0, 0, 2, 3], 0, "constant", False),
    ],
)
def test_pad(rng, pads, value, mode, folds):
    g = Net(rng)
    y = g.conv(g.op("Pad", g.x, np.array(pads), np.float32(value), mode=mode))
    assert (g.expect(y) == [CONV]) == folds


@pytest.mark.parametrize(("alpha", "folds"), [(0.1, True), (2.0, False), (-0.5, False)])
def test_leaky_input(rng, alpha, folds):
    g = Net(rng, 40, 30)
    y = g.op("Add", g.conv(g.op("LeakyRelu", g.x, alpha=alpha)), g.x)
    assert (g.expect(y) == [CONV]) == folds


def test_relu_keeps_nan(rng):
    g = Net(rng)
    case = g.case(g.op("Relu", g.conv(g.x, 1)))
    assert np.isnan(run(case.with_feeds(np.full([1, 6, 2, 2], np.nan, np.float32)))[0]).all()


def shuffled(g, x, split, merged):
    swapped = g.op("Transpose", g.op("Reshape", x, np.array(split)), perm=[0, 2, 1, 3, 4])
    return g.op("Reshape", swapped, np.array(merged))


def test_a_network_stays_channels_last(rng):
    g = Net(rng)
    x = g.op("MaxPool", g.conv(g.x), kernel_shape=[3, 3], pads=[1] * 4)
    x = g.op("Relu", g.normalize(g.op("LRN", x, size=3)))
    x = g.conv(shuffled(g, x, [0, 2, -1, 6, 6], [1, -1, 6, 6]))
    x = g.op("Mul", x, g.op("Sigmoid", g.conv(g.op("GlobalAveragePool", x), 1)))
    assert "onnxrun:Shuffle" in g.expect(g.op("AveragePool", x, kernel_shape=[2, 2]))
    assert g.transposes == 2


@pytest.mark.parametrize(
    ("split", "merged"),
    [
        ([1, 4, 3, 3, 6], [1, 6, 6, 6]),
        ([1, 2, 3, 6, 6], [1, 6, 4, 9]),
        ([2, 3, 6, 6, 1], [1, 6, 6, 6]),
    ],
)
def test_reshapes_that_are_no_shuffle(rng, split, merged):
    g = Net(rng)
    g.expect(shuffled(g, g.conv(g.x), split, merged))


def test_float16_runs_on_packed_weights(rng):
    g = Net(rng, dtype="float16")
    y = g.op("Relu", g.normalize(g.conv(g.x)))
    assert CONV in g.expect(y, atol=1e-2)


def test_dense_layer_is_one_node(rng):
    g = Net(rng, 30, 40)
    hidden = g.op("Gelu", g.op("Add", g.op("MatMul", g.x, g.draw(40, 300)), g.draw(1, 300)))
    scaled = g.op("Div", g.op("MatMul", hidden, g.draw(300, 40)), np.float32(30))
    g.expect(g.op("Relu", g.op("Add", g.x, scaled)), runs=[MATMUL, MATMUL])


@pytest.mark.parametrize("op", ["Mul", "Add"])
@pytest.mark.parametrize("x", [[6], [6, 6]])
@pytest.mark.parametrize("shape", [[6], [1, 1, 1], [1, 1, 6], [6, 1], [2, 6, 6]])
def test_constants_after_a_product_may_widen_it(rng, op, x, shape):
    g = Net(rng)
    g.expect(g.op(op, g.op("MatMul", g.input(g.draw(*x)), g.draw(6, 6)), g.draw(*shape)))


def test_normalization_folds_into_gemm_but_not_across_a_stack(rng):
    g = Net(rng)
    rows = g.input(g.draw(5, 6))
    y = g.normalize(g.op("Gemm", rows, g.draw(6, 6), g.draw(6), alpha=0.5, beta=2.0, transB=1))
    g.expect(y, runs=[MATMUL])
    g.expect(g.normalize(g.op("MatMul", g.x, g.draw(6, 6))))
