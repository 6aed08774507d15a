"""Quantisation operators, the integer and compressed kernels, and their fusions."""

import numpy as np
import pytest
from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS

from harness import (
    Graph,
    allowed_types,
    assert_same,
    check,
    check_error,
    check_on_each_simd_target,
    draw,
    node,
    operators_run,
    ort,
    reference,
    run,
)

f32, u8, i8 = np.float32, np.uint8, np.int8
BYTES = ["uint8", "int8"]


@pytest.mark.parametrize("codes", allowed_types("QuantizeLinear", variable="T3"))
@pytest.mark.parametrize(
    ("shape", "axis", "block"),
    [([], 1, 0), ([7], 1, 0), ([21], 2, 0), ([3, 3, 21], 1, 3), ([3, 7, 3], -1, 8)],
)
def test_linear(rng, codes, shape, axis, block):
    x, scale = draw(rng, "float32", [3, 7, 21], -9, 9), draw(rng, "float32", shape, 0.05, 1)
    zero = draw(rng, codes, shape) if "int" in codes else np.zeros(shape, codes)
    how = {"axis": axis, "block_size": block}
    (y,) = check(node("QuantizeLinear", x, scale, zero, **how), oracles=[reference])
    check(node("DequantizeLinear", y, scale, zero, **how), oracles=[reference])


def test_rounding():
    ties = f32([0.5, 1.5, 2.5, -0.5, 1e30, -np.inf])
    check(node("QuantizeLinear", ties, f32(1), u8(3)), u8([3, 5, 5, 3, 255, 0]))
    halves = np.float16([0.9, 1.6, -1.6])
    check(node("QuantizeLinear", halves, np.float16(1), i8(0)), i8([1, 2, -2]))


@pytest.mark.parametrize("name", GGUF_FORMATS)
def test_gguf(rng, name):
    elements, size = GGUF_BLOCK_SIZES[GGUF_FORMATS[name]]
    x = draw(rng, "uint8", [4 * size])
    check(node("DequantizePacked", x, format=name, shape=[4, elements]), oracles=[reference])


@pytest.mark.parametrize(
    "how", [{"bits": 3}, {"radix": 3, "group_size": 5}, {"radix": 3, "group_size": 39}]
)
@pytest.mark.parametrize("word", [2, 12])
def test_pack(rng, how, word):
    x = draw(rng, "uint8", [2, 83, 3], 0, 2)
    (packed,) = check(node("Pack", x, axis=1, output_type=word, **how), oracles=[reference])
    check(node("Unpack", packed, np.int64(83), axis=1, **how), x)


def extreme(rng, dtype, shape):
    limits = np.iinfo(dtype)
    ends = rng.choice([limits.min, limits.max], shape).astype(dtype)
    return np.where(rng.random(shape) < 0.7, ends, draw(rng, dtype, shape))


@pytest.mark.parametrize("dot", ["0", "1"])
def test_integer_products_are_exact(rng, monkeypatch, dot):
    monkeypatch.setenv("ONNXRUN_DOT", dot)
    cases, wanted = [], []
    for turn in range(40):
        m, k, n = (int(rng.integers(1, most)) for most in (60, 200, 150))
        a, b = extreme(rng, rng.choice(BYTES), [m, k]), extreme(rng, rng.choice(BYTES), [k, n])
        a_zero = draw(rng, a.dtype, [m] if turn % 5 == 0 else [])
        b_zero = draw(rng, b.dtype, [n]) * b.dtype.type(turn % 3 != 0)
        case = node("MatMulInteger", a, b, a_zero, b_zero)
        cases.append(case.with_initializers() if turn % 2 else case)
        steps = a.astype(np.int64) - a_zero.reshape(-1, 1), b.astype(np.int64) - b_zero
        wanted.append(np.matmul(*steps).astype(np.int32))
    check_on_each_simd_target(cases, wanted)


@pytest.mark.parametrize(
    "shapes",
    [([5], [5]), ([2, 1, 3, 5], [4, 5, 2]), ([5], [2, 5, 3]), ([2, 0], [0, 3]), ([0, 2], [2, 3])],
)
def test_integer_product_shapes(rng, shapes):
    a, b = (draw(rng, "int8", shape) for shape in shapes)
    check(node("MatMulInteger", a, b), np.asarray(a.astype(np.int32) @ b.astype(np.int32)))


def test_integer_convolutions_are_exact(rng):
    cases, wanted = [], []
    for turn in range(30):
        groups, inputs, outputs = [(1, 5, 70), (3, 4, 2), (70, 1, 1)][turn % 3]
        rank = int(rng.integers(1, 4))

        def size(low, high, count=rank):
            return rng.integers(low, high, count).tolist()

        x = extreme(rng, rng.choice(BYTES), [2, groups * inputs, *size(5, 8)])
        w = extreme(rng, rng.choice(BYTES), [groups * outputs, inputs, *size(1, 4)])
        x_zero, w_zero = draw(rng, x.dtype, []), draw(rng, w.dtype, [len(w)])
        how = {"strides": size(1, 3), "dilations": size(1, 3), "pads": size(0, 3, 2 * rank)}
        case = node("ConvInteger", x, w, x_zero, w_zero, group=groups, **how)
        cases.append(case.with_initializers() if turn % 2 else case)
        # These sums stay under 2^24, so float32 holds them exactly.
        steps = f32(x) - x_zero, f32(w) - w_zero.reshape(-1, *[1] * (rank + 1))
        wanted.append(ort(node("Conv", *steps, group=groups, **how))[0].astype(np.int32))
    check_on_each_simd_target(cases, wanted)


@pytest.mark.parametrize("dot", ["0", "1"])
def test_winograd_in_integers_is_exact(rng, monkeypatch, dot):
    monkeypatch.setenv("ONNXRUN_DOT", dot)
    cases, wanted = [], []

    def add(x, w, x_zero, w_zero, pads):
        cases.append(node("ConvInteger", x, w, x_zero, w_zero, pads=pads).with_initializers())
        steps = np.pad(np.float64(x) - x_zero, [(0, 0), (0, 0), pads[0::2], pads[1::2]])
        windows = np.lib.stride_tricks.sliding_window_view(steps, (3, 3), (2, 3))
        filters = np.float64(w) - w_zero.reshape(-1, 1, 1, 1)
        wanted.append(np.int32(np.einsum("nchwyx,fcyx->nfhw", windows, filters, optimize=True)))

    for channels, filters in [(64, 64), (57, 125), (63, 60), (95, 128)]:
        x = extreme(rng, rng.choice(BYTES), [2, channels, *rng.integers(29, 36, 2)])
        w = extreme(rng, rng.choice(BYTES), [filters, channels, 3, 3])
        pads = rng.integers(0, 3, 4).tolist()
        add(x, w, extreme(rng, x.dtype, []), extreme(rng, w.dtype, [filters]), pads)
    # The largest sums that the method can recover, and some that it cannot.
    for channels in (57, 58):
        x = np.full([1, channels, 32, 36], 255, u8)
        x[..., 16:, :] *= draw(rng, "uint8", [16, 36], 0, 1)
        for x_zero in (0, 255):
            add(x ^ x_zero, np.full([64, channels, 3, 3], 127, i8), u8(x_zero), i8(-128), [1] * 4)
    check_on_each_simd_target(cases, wanted)


def test_a_large_qlinear_convolution(rng):
    x, w = draw(rng, "uint8", [1, 64, 30, 31]), draw(rng, "int8", [120, 64, 3, 3], -60, 60)
    scales, bias = draw(rng, "float32", [120], 0.001, 0.002), draw(rng, "int32", [120], -9999, 9999)
    inputs = x, f32(0.02), u8(120), w, scales, i8([0] * 120), f32(0.05), u8(99), bias
    case = node("QLinearConv", *inputs, pads=[1] * 4)
    # Weights that are not constant are summed directly.
    assert_same(run(case.with_initializers(), threads=2), run(case), exact=True)
    assert np.abs(np.int32(run(case)[0]) - ort(case)[0]).max() <= 1


def n_bits(rng, rows, bits, block, zeros, scale_type="float32", level=0):
    k, n = 200, 75
    blocks = -(-k // block)
    b = draw(rng, "uint8", [n, blocks, block * bits // 8])
    scales = f32(draw(rng, scale_type, [n, blocks])) / (1 << bits)
    scales = f32(scales.astype(scale_type))
    zero = draw(rng, "uint8", [n, -(-blocks * bits // 8)]) if zeros else None
    inputs = draw(rng, "float32", [rows, k]), b, scales, zero, None, draw(rng, "float32", [n])
    how = {"K": k, "N": n, "bits": bits, "block_size": block, "accuracy_level": level}
    return node("com.microsoft:MatMulNBits", *inputs, **how)


@pytest.mark.parametrize("dot", ["0", "1"])
def test_compressed_weights(rng, monkeypatch, dot):
    monkeypatch.setenv("ONNXRUN_DOT", dot)
    forms = [(4, 32, False), (4, 16, True), (4, 256, True), (8, 32, True), (2, 64, False)]
    forms += [(4, 32, False, "bfloat16"), (4, 64, True, "float16"), (8, 16, True, "bfloat16")]
    heights = 1, 2, 4, 9, 17
    cases = [n_bits(rng, rows, *form).with_initializers() for rows in heights for form in forms]
    assert all(operators_run(case) == ["onnxrun:CompressedMatMul"] for case in cases)
    unfused = [run(case, optimize=False) for case in cases]
    assert_same(unfused[:4], [ort(case) for case in cases[:4]], atol=1e-4)
    check_on_each_simd_target(cases, unfused, atol=1e-4)


@pytest.mark.parametrize("dot", ["0", "1"])
def test_activations_that_eight_bits_hold_exactly(rng, monkeypatch, dot):
    monkeypatch.setenv("ONNXRUN_DOT", dot)
    forms = [(4, 32, True, "float16"), (8, 32, False, "bfloat16"), (8, 16, True), (8, 128, True)]
    heights = 1, 2, 3, 6, 19
    cases = [n_bits(rng, rows, *form, level=4) for rows in heights for form in forms]
    cases = [case.with_initializers() for case in cases]
    for case in cases:
        a = case.feeds["v0"]
        a[:] = rng.integers(-127, 128, a.shape) / 64
        a[:, ::16] = 127 / 64
    check_on_each_simd_target(cases, [run(case, optimize=False) for case in cases], atol=1e-4)


@pytest.mark.parametrize("rows", [1, 2, 3, 4, 5, 6, 19])
def test_activations_in_eight_bits_or_infinite(rng, rows):
    case = n_bits(rng, rows, 4, 32, True, level=4).with_initializers()
    (exact,) = run(case, optimize=False)
    assert 0 < np.abs(run(case)[0] - exact).max() < 0.01 * np.abs(exact).max()
    case.feeds["v0"][0, 0] = np.inf
    assert_same(run(case), run(case, optimize=False), atol=1e-4)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_networks(rng, dtype):
    cases, wanted = [], []
    for rows in (1, 7, 17):
        g = Graph()
        x, w, v = (draw(rng, dtype, s, -1, 1) for s in ([rows, 300], [300, 70], [9, 70]))
        y = g.op("Gemm", g.op("Tanh", g.op("MatMul", g.input(x), w)), v, transB=1)
        cases.append(g.case(y))
        wanted.append((np.tanh(f32(x) @ f32(w)) @ f32(v).T).astype(dtype))
        assert operators_run(cases[-1]).count("onnxrun:MatMul") == 2
    check_on_each_simd_target(cases, wanted)


@pytest.mark.parametrize("codes", ["int4", "uint4", "int8", "uint2"])
@pytest.mark.parametrize(
    ("shape", "axis", "block", "fused"),
    [([5], 1, 0, True), ([3, 5], 0, 16, True), ([40], 0, 0, False), ([5, 5], 0, 8, False)],
)
def test_dequantized_weights(rng, codes, shape, axis, block, fused):
    g = Graph()
    parts = draw(rng, codes, [40, 5]), draw(rng, "float32", shape) / 64, draw(rng, codes, shape)
    w = g.op("DequantizeLinear", *parts, axis=axis, block_size=block)
    case = g.case(g.op("MatMul", g.input(draw(rng, "float32", [2, 40])), w))
    check(case, oracles=[reference], atol=1e-4)
    assert ("onnxrun:CompressedMatMul" in operators_run(case)) == fused


@pytest.mark.parametrize("second_reader", [False, True])
def test_dynamic_quantization(rng, second_reader):
    g = Graph()
    x = g.input(draw(rng, "float32", [2, 3, 20]))
    codes, scale, zero = g.op("DynamicQuantizeLinear", x, outputs=3)
    sums = g.op("MatMulInteger", codes, draw(rng, "int8", [20, 9]), zero)
    scales = g.op("Mul", scale, draw(rng, "float32", [9]))
    y = g.op("Add", draw(rng, "float32", [9]), g.op("Mul", g.op("Cast", sums, to=1), scales))
    case = g.case(y, *[sums] * second_reader)
    check(case, oracles=[reference])
    assert (len(operators_run(case)) == 2) != second_reader


@pytest.mark.parametrize("codes", BYTES)
@pytest.mark.parametrize(("weight_axis", "opset"), [(0, 13), (0, 23), (1, 21)])
def test_qdq_network(rng, codes, weight_axis, opset):
    """Scales are powers of two, so that the float graph is exact too."""
    g = Graph(opset)
    low = np.iinfo(codes).min

    def requantized(x, scale, zero=101):
        how = f32(scale), np.array(low + zero, codes)
        return g.op("DequantizeLinear", g.op("QuantizeLinear", x, *how), *how)

    def conv(x):
        scales = f32(2.0 ** rng.integers(-9, -7, 6))
        w = g.op("DequantizeLinear", draw(rng, "int8", [6, 6, 3, 3]), scales, axis=weight_axis)
        bias = g.op("DequantizeLinear", draw(rng, "int32", [6], -99, 99), f32(2**-7))
        return g.op("Conv", x, w, bias, pads=[1] * 4)

    x = requantized(g.input(draw(rng, "float32", [1, 6, 8, 8])), 2**-5)
    y = requantized(g.op("Relu", conv(x)), 2**-4, zero=0)
    z = requantized(g.op("Add", requantized(conv(y), 2**-3), y), 2**-3)
    z = requantized(g.op("MaxPool", z, kernel_shape=[3, 3], pads=[1] * 4), 2**-3)
    z = requantized(g.op("Relu", requantized(g.op("Concat", z, y, axis=1), 2**-3)), 2**-2)
    case = g.case(g.op("Relu", requantized(g.op("Mul", z, requantized(f32([0.5]), 0.5)), 0.25)))
    check(case, oracles=[ort], atol=0)
    ran = operators_run(case)
    assert ran.count("onnxrun:IntegerConv") == (2 if weight_axis == 0 else 0)
    assert weight_axis == 1 or (ran.count("Transpose") <= 2 and "Add" not in ran)


@pytest.mark.parametrize("codes", BYTES)
def test_the_mean_of_codes(rng, codes):
    cases = []
    for shape in ([2, 3, 7, 7], [1, 2, 64], [1, 1, 9, 5, 3]):
        g = Graph(21)
        x = g.op("DequantizeLinear", g.input(draw(rng, codes, shape)), f32(0.5), np.array(9, codes))
        cases.append(g.case(g.op("GlobalAveragePool", x)))
        assert operators_run(cases[-1]) == ["onnxrun:QuantizedMean"]
    check_on_each_simd_target(cases, oracles=[ort])


def test_an_embedding_of_nibbles_with_zero_points(rng):
    table, zeros = draw(rng, "uint8", [6, 48]), draw(rng, "uint8", [6, 2])
    scales, indices = draw(rng, "float32", [6, 3]), np.int32([4, -6, 6])
    codes, points = (f32(np.stack([x & 15, x >> 4], -1).reshape(6, -1)) for x in (table, zeros))
    rows = (codes - points[:, :3].repeat(32, 1)) * scales.repeat(32, 1)
    g = Graph()
    inputs = map(g.input, (table, indices, scales, zeros))
    case = g.case(g.op("com.microsoft:GatherBlockQuantized", *inputs, block_size=32))
    check(case, np.stack([rows[4], rows[0], np.zeros(96, f32)]))


def test_contrib_operators(rng):
    x, w = draw(rng, "uint8", [2, 3, 4, 4]), draw(rng, "int8", [4, 5], -60, 60)
    a, y = (x, f32(0.02), u8(120)), (f32(0.0313), u8(110))
    b, b_scale = draw(rng, "uint8", [4]), draw(rng, "float32", [5], 0.001, 0.002)
    table = draw(rng, "uint8", [6, 16]), np.int64([[5, -1, 0]]), draw(rng, "float32", [6, 2])
    for op, inputs, how in [
        ("QLinearAdd", [*a, b, *a[1:], *y], {}),
        ("QLinearMul", [*a, *a, *y], {}),
        ("QLinearWhere", [x > 99, *a, x, *y, *y], {}),
        ("QLinearConcat", [*y, *a, x, *y], {"axis": 1}),
        ("QLinearSigmoid", [*a, *y], {}),
        ("QLinearLeakyRelu", [*a, *y], {"alpha": 0.3}),
        ("QLinearSoftmax", [*a, f32(1 / 256), u8(0)], {"axis": 2, "opset": 11}),
        ("QLinearAveragePool", [*a, *y], {"kernel_shape": [2, 2], "channels_last": 1}),
        ("QLinearGlobalAveragePool", [*a, *y], {}),
        ("QGemm", [x[0, 0], *a[1:], w, b_scale, i8([0] * 5), np.int32([7] * 5)], {"alpha": 2.0}),
        ("DynamicQuantizeMatMul", [f32(x), w, b_scale, None, b_scale], {}),
        ("MatMulIntegerToFloat", [x, w, a[1], b_scale, a[2]], {}),
        ("GatherBlockQuantized", table, {"block_size": 16}),
        ("GatherBlockQuantized", [*table[:2], np.float16(table[2])], {"block_size": 16}),
    ]:
        g = Graph()
        names = [None if value is None else g.input(value) for value in inputs]
        case = g.case(g.op("com.microsoft:" + op, *names, **how))
        (want,) = ort(case)
        for (got,) in (run(case, optimize=False), run(case.with_initializers())):
            assert got.dtype == want.dtype, op
            assert_same(f32(got), f32(want), atol=1 if want.dtype == u8 else 1e-4, where=op)


def test_bad_input():
    x = np.zeros([2, 3], u8)
    check_error(node("DequantizeLinear", x, f32([1, 2])), "needs")
    check_error(node("MatMulInteger", x, x), "inner sizes")
    check_error(node("MatMulInteger", x, x.T, u8([1, 2, 3])), "does not suit")
    check_error(node("ConvInteger", x[None], x[None], group=0), "groups")
    check_error(node("Unpack", x, np.int64(99), bits=4), "words")
    check_error(node("DequantizePacked", x[0], format="gguf:q4_0", shape=[32]), "blocks")
    how = {"K": 32, "N": 2, "block_size": 32}
    check_error(node("com.microsoft:MatMulNBits", f32(x), x, f32([1, 1]), **how), "do not hold")


@pytest.mark.parametrize("zero", [f32("inf"), f32(3), i8(3)])
def test_fusion_does_not_hide_a_zero_point_of_another_type(zero):
    g = Graph()
    x = g.input(np.zeros([2, 3], u8))
    y = g.op("com.microsoft:QLinearConcat", f32(0.5), u8(3), x, f32(0.5), zero, axis=0)
    check_error(g.case(y), "QLinearConcat.*input 2 is")


@pytest.mark.parametrize("op", ["MatMul", "Gemm", "Conv"])
@pytest.mark.parametrize("requantized", [False, True])
@pytest.mark.parametrize("depth", [33025, 33026])
def test_a_fused_product_does_not_overflow(op, requantized, depth):
    shapes = {"Conv": ([1, depth, 1], [2, depth, 1])}.get(op, ([1, depth], [depth, 2]))
    g = Graph(21)
    operands = [g.input(np.full(shape, 255, u8)) for shape in shapes]
    y = g.op(op, *[g.op("DequantizeLinear", x, f32(1 / 255)) for x in operands])
    want = np.full([1, 2, 1] if op == "Conv" else [1, 2], depth, f32)
    if requantized:
        y, want = g.op("QuantizeLinear", y, f32(1000), u8(1)), u8(want // 1000 + 1)
    check(g.case(y), want, rtol=1e-3)


@pytest.mark.parametrize("codes", ["uint8", "uint4"])
def test_compressed_weights_do_not_overflow_before_they_are_scaled(codes):
    g = Graph(21)
    weights = g.op("DequantizeLinear", np.full([64, 3], 15, codes), f32(1e-3))
    case = g.case(g.op("MatMul", g.input(np.full([1, 64], 1e37, f32)), weights))
    check(case, np.full([1, 3], 64 * 15e34, f32))
    assert operators_run(case) == ["onnxrun:CompressedMatMul"]
