"""ONNX Runtime's own quantised operators, against ONNX Runtime."""

import numpy as np
import pytest

from contrib_cases import contrib, float_source, like_ort
from harness import check, draw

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
