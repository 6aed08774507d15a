"""ONNX Runtime's own floating-point operators, against ONNX Runtime."""

import numpy as np
import pytest

from contrib_cases import contrib, float_source
from harness import check, check_error, draw, node, operators_run, ort


@pytest.fixture
def floats(rng):
    return float_source(rng)


def test_activations(floats):
    x, bias = 3 * floats(2, 3, 19), floats(19)
    for case in (
        contrib("Gelu", x),
        contrib("BiasGelu", x, bias),
        contrib("FastGelu", x),
        contrib("FastGelu", x, bias),
        contrib("QuickGelu", x),
        contrib("QuickGelu", x, alpha=1.0),
    ):
        check(case, oracles=[ort])
        assert not any(op.startswith("com.microsoft") for op in operators_run(case))


def test_normalizations(floats):
    x, scale, beta, bias = floats(2, 3, 19), floats(19), floats(19), floats(19)
    with_sum = [True, False, False, True]
    for skip in (floats(2, 3, 19), floats(3, 19)):
        for case in (
            contrib("SkipLayerNormalization", x, skip, scale),
            contrib("SkipLayerNormalization", x, skip, scale, beta, bias, outputs=with_sum),
            contrib("SkipSimplifiedLayerNormalization", x, skip, scale, epsilon=0.1),
            contrib("SkipSimplifiedLayerNormalization", x, skip, scale, bias, outputs=with_sum),
        ):
            check(case, oracles=[ort])
    for outputs in (1, 2):
        check(
            node("SimplifiedLayerNormalization", x, scale, opset=17, outputs=outputs), oracles=[ort]
        )


def test_embed_layer_normalization(rng, floats):
    ids, segments, places = (draw(rng, "int32", [2, 4], 0, most) for most in (8, 1, 5))
    words, positions, scale, bias = floats(9, 6), floats(6, 6), floats(6), floats(6)
    mask = np.int32([[1, 1, 0, 0], [1, 2, -1, 1]])
    for inputs in (
        [ids, segments, words, positions, floats(2, 6), scale, bias, mask],
        [ids, None, words, positions, None, scale, bias, None, places],
    ):
        check(
            contrib("EmbedLayerNormalization", *inputs, outputs=3).with_initializers(),
            oracles=[ort],
        )


@pytest.mark.parametrize("flag", [None, "transA", "transB", "transBatchA", "transBatchB"])
def test_fused_mat_mul(floats, flag):
    options = {flag: 1} if flag else {}
    case = contrib("FusedMatMul", floats(3, 3, 3, 3), floats(3, 3, 3, 3), alpha=0.5, **options)
    check(case, oracles=[ort])


@pytest.mark.parametrize("interleaved", [0, 1])
def test_rotary_embedding(rng, floats, interleaved):
    for x in (floats(2, 3, 16), floats(2, 2, 3, 8)):
        for positions in (np.int64([2]), draw(rng, "int64", [2, 3], 0, 8)):
            case = contrib(
                "RotaryEmbedding", x, positions, *floats(2, 9, 4), interleaved=interleaved
            )
            check(case, oracles=[ort])
    partial = {"num_heads": 2, "rotary_embedding_dim": 4, "interleaved": interleaved}
    check(
        contrib("RotaryEmbedding", floats(2, 3, 16), positions, *floats(2, 9, 2), **partial),
        oracles=[ort],
    )


def test_bad_input(floats):
    x = floats(2, 3, 8)
    check_error(contrib("SkipLayerNormalization", x, x, floats(7)), "broadcast")
