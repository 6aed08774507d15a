"""ONNX Runtime's own quantised operators, against ONNX Runtime."""

import numpy as np
import pytest

from contrib_cases import contrib, float_source, like_ort
from harness import check, check_error, check_on_each_simd_target, draw, operators_run, ort

f32, u8, i8 = np.float32, np.uint8, np.int8


@pytest.fixture
def floats(rng):
    return float_source(rng)


@pytest.fixture
def codes(rng):
    """Small enough that ONNX Runtime's pairs of products never saturate."""
    return lambda *shape: draw(rng, "uint8", shape, 0, 100)


@pytest.mark.parametrize(
    "shapes", [([4], []), ([], [4]), ([4], [4]), ([4, 1], [4]), ([], [2, 4, 1]), ([2, 1, 4], [1])]
)
def test_scales_broadcast_against_the_product(floats, codes, shapes):
    scales = [floats(*shape) for shape in shapes]
    like_ort(
        contrib("MatMulIntegerToFloat", codes(2, 4, 8), codes(8, 4), *scales, u8(9), codes(4)),
        atol=1e-3,
    )


@pytest.mark.parametrize("result", [[], [f32(3)], [f32(3), u8(70)]])
@pytest.mark.parametrize("bias", [[], [5], [3, 1], [3, 5]])
def test_gemm(rng, floats, codes, result, bias):
    inputs = [codes(4, 3), f32(0.125), u8(50), codes(5, 4), floats(5), codes(5)]
    inputs += [draw(rng, "int32", bias, -900, 900), *result]
    like_ort(contrib("QGemm", *inputs, alpha=0.5, transA=1, transB=1), atol=1e-3)


def test_n_bits_with_reordered_blocks(rng, floats):
    inputs = [floats(3, 64), draw(rng, "uint8", [5, 4, 8]), floats(5, 4)]
    groups = rng.permutation(np.arange(64, dtype="int32") // 16)
    packed = draw(rng, "uint8", [5, 2])
    zeros = f32(np.stack([packed & 15, packed >> 4], -1).reshape(5, 4))
    cases = [
        contrib("MatMulNBits", *inputs, given, groups, K=64, N=5, block_size=16)
        for given in (None, zeros, packed)
    ]
    like_ort(cases[0])
    # ONNX Runtime overlooks packed zero points here.
    check(cases[2], like_ort(cases[1]))


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_lstm(rng, floats, direction, per_channel, dtype):
    count = 2 if direction == "bidirectional" else 1
    # Without VNNI, ONNX Runtime's pairs of products saturate if signed weights take all 8 bits.
    largest = 100 if dtype == "uint8" else 63
    weights = [draw(rng, dtype, [count, depth, 20], -60, largest) for depth in (7, 5)]
    shape = [count, 20] if per_channel else [count]
    # ONNX Runtime wants one zero point for all of a matrix.
    zero = np.full(shape, 50 if dtype == "uint8" else 0, dtype)
    parameters = [x for _ in "WR" for x in (draw(rng, "float32", shape, 0.005, 0.02), zero)]
    rest = [floats(count, 40), None, *floats(2, count, 3, 5), floats(count, 15)]
    inputs = [floats(4, 3, 7), *weights, *rest, *parameters]
    how = {"outputs": 3, "hidden_size": 5, "direction": direction}
    like_ort(contrib("DynamicQuantizeLSTM", *inputs, **how))
    # Sequences that have ended change the scale of the others' state, by which it is rounded.
    inputs[4] = np.int32([4, 2, 3])
    like_ort(contrib("DynamicQuantizeLSTM", *inputs, **how), atol=0.02)


def test_large_lstm_weights_are_dequantised_at_load(floats, codes):
    inputs = [floats(1, 1, 1024), codes(1, 1024, 4096), codes(1, 1024, 4096), *[None] * 5]
    case = contrib("DynamicQuantizeLSTM", *inputs, *[f32([0.01]), u8([50])] * 2, hidden_size=1024)
    assert "Mul" not in operators_run(case.with_initializers())


@pytest.mark.parametrize("per_column", [False, True])
@pytest.mark.parametrize("with_past", [False, True])
def test_attention(floats, codes, per_column, with_past):
    scale, zero = (0.01 * floats(24), codes(24)) if per_column else (f32(0.01), u8(50))
    inputs = [codes(2, 3, 7), codes(7, 24), floats(24), f32(0.02), scale, np.int32([3, 2]), u8(40)]
    inputs += [zero, floats(2, 2, 2, 2, 4) if with_past else None]
    case = contrib(
        "QAttention", *inputs, outputs=1 + with_past, num_heads=2, unidirectional=with_past
    )
    like_ort(case)
    assert "onnxrun:IntegerMatMul" in operators_run(case.with_initializers())


@pytest.mark.parametrize("segments", [False, True])
def test_embed_layer_normalization(rng, floats, codes, segments):
    ids, mask = draw(rng, "int32", [2, 4], 0, 8), np.int32([[1, 1, 0, 0], [1, 1, 1, 1]])
    tables = [codes(9, 6), codes(5, 6), codes(2, 6), codes(6), codes(6)]
    groups = [tables, list(0.02 * floats(5)), list(codes(5))]
    for group in groups:
        group[2] = group[2] if segments else None
    inputs = [ids, ids % 2 if segments else None, *groups[0], mask, *groups[1], *groups[2]]
    like_ort(contrib("QEmbedLayerNormalization", *inputs, outputs=2).with_initializers())


@pytest.mark.parametrize("kind", [0, 1])
def test_bitsandbytes(rng, floats, kind):
    cases = []
    for rows, depth, columns, block in [(1, 128, 70, 64), (5, 48, 3, 32), (2, 7, 5, 16)]:
        count = depth * columns
        weights = [draw(rng, "uint8", [(count + 1) // 2]), floats(-(-count // block))]
        how = {"K": depth, "N": columns, "block_size": block, "quant_type": kind}
        case = contrib("MatMulBnb4", floats(2, rows, depth), *weights, **how)
        like_ort(case)
        cases.append(case.with_initializers())
        # ONNX Runtime misreads the weights for a transB of 0, so it only dequantises them.
        (matrix,) = ort(contrib("MatMulBnb4", np.eye(depth, dtype=f32), *weights, **how))
        x = floats(rows, columns)
        check(contrib("MatMulBnb4", x, *weights, transB=0, **how), x @ matrix.T)
    assert operators_run(cases[0]) == ["onnxrun:CompressedMatMul"]
    check_on_each_simd_target(cases, oracles=[ort])


@pytest.mark.parametrize("channels_last", [0, 1])
def test_convolution_and_pooling_in_nhwc(rng, codes, channels_last):
    inputs = [codes(2, 4, 4, 4), f32(2**-4), u8(50), codes(6, 2, 3, 3), f32(2**-5), u8(50)]
    inputs += [f32(0.25), u8(128), draw(rng, "int32", [6], -900, 900)]
    like_ort(contrib("QLinearConv", *inputs, channels_last=channels_last, group=2, pads=[1] * 4))
    pool = contrib(
        "NhwcMaxPool", codes(2, 5, 6, 3), kernel_shape=[2, 3], strides=[2, 2], ceil_mode=1
    )
    like_ort(pool)
    assert operators_run(pool) == ["onnxrun:QuantizedMaxPool"]


def test_product_of_16_bits(rng):
    operands = [draw(rng, "int16", shape, -9999, 9999) for shape in ([2, 3, 9], [9, 4])]
    like_ort(contrib("MatMulInteger16", *operands))


def test_bad_input(floats, codes):
    how = {"K": 32, "N": 2, "block_size": 16}
    check_error(
        contrib("MatMulBnb4", floats(1, 32), codes(32), floats(4), quant_type=2, **how), "range"
    )
    check_error(contrib("MatMulBnb4", floats(1, 32), codes(31), floats(4), quant_type=1, **how))
    check_error(contrib("MatMulBnb4", floats(1, 32), codes(32), floats(3), quant_type=1, **how))
