"""ONNX Runtime's own floating-point operators, against ONNX Runtime."""

import numpy as np
import pytest

from contrib_cases import contrib, float_source, like_ort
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
    check_error(contrib("FusedGemm", x[0], x[0].T, activation="Reshape"), "no activation")
    check_error(contrib("FusedConv", x, x, activation="Clip"), "activation_params")
    check_error(contrib("CDist", x[0], x[0], metric="cosine"), "metric")
    check_error(contrib("Inverse", x), "square")
    check_error(contrib("UnfoldTensor", x, size=9), "windows")
    crop = [x[None], floats(1, 4), np.int32([1]), np.int32([2, 2])]
    check_error(contrib("CropAndResize", *crop), "no image")
    check_error(
        contrib("NGramRepeatBlock", np.int64([[9, 9]]), x[0, :1], ngram_size=1), "not among"
    )


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [
        (None, None),
        ("Relu", None),
        ("Tanh", None),
        ("Sigmoid", None),
        ("HardSwish", None),
        ("LeakyRelu", [0.3]),
        ("Clip", [-0.5, 0.7]),
        ("HardSigmoid", [0.3, 0.4]),
    ],
)
def test_fused_conv(floats, activation, parameters):
    how = {"activation": activation, "activation_params": parameters, "pads": [1] * 4, "group": 2}
    for rest in ([], [floats(6), floats(2, 6, 5, 5)]):
        case = contrib("FusedConv", floats(2, 4, 5, 5), floats(6, 2, 3, 3), *rest, **how)
        like_ort(case)
    assert "onnxrun:Conv" in operators_run(case.with_initializers())


@pytest.mark.parametrize(
    "activation",
    "Celu Elu HardSigmoid LeakyRelu ParametricSoftplus Relu ScaledTanh Selu Sigmoid Softplus "
    "Softsign Tanh ThresholdedRelu".split(),
)
def test_fused_gemm(floats, activation):
    how = {"activation_alpha": 0.4, "activation_beta": 0.3, "activation_gamma": 1.2}
    inputs = floats(3, 5), floats(4, 5), floats(4)
    like_ort(contrib("FusedGemm", *inputs, transB=1, alpha=2.0, activation=activation, **how))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_distances_and_inverses(rng, dtype):
    a, b = draw(rng, dtype, [5, 7]), draw(rng, dtype, [3, 7])
    for metric in (None, "euclidean"):
        like_ort(contrib("CDist", a, b, metric=metric))
    for size in (1, 3, 20):
        matrices = draw(rng, dtype, [2, size, size]) + 9 * np.eye(size, dtype=dtype)[::-1]
        like_ort(contrib("Inverse", matrices))
        like_ort(contrib("Inverse", rng.permutation(matrices, axis=1)))


def test_precursors_of_standard_operators(rng, floats):
    x, i32, i64 = floats(2, 3, 4, 5), np.int32, np.int64
    for case in (
        contrib("TransposeMatMul", x, x, transB=1, alpha=0.5),
        contrib("ExpandDims", x, i32(-2)),
        contrib("GatherND", x, i32([[1, 2], [0, -1]])),
        contrib("Pad", x, i64([[0, 0, 1, 2, 0, 0, 2, -1]]), np.float32([7])),
        contrib("Pad", x, i64([0, 0, 1, 2, 0, 0, 2, 1]), mode="reflect"),
        contrib("Range", i32([2]), i32([9])),
        contrib("Range", *np.float32([5, 1, -1.5])),
        contrib("Trilu", x, i64([1]), upper=0),
        contrib("Unique", np.float32([2, 1, 1, 3, 4, 3]), outputs=3),
        contrib("UnfoldTensor", x, size=2, step=2),
        contrib("UnfoldTensor", x, size=2, dim=1),
        contrib(
            "ConvTransposeWithDynamicPads",
            x,
            floats(3, 2, 3, 3),
            i64([1, 0, 0, 2]),
            floats(2),
            strides=[2, 2],
        ),
    ):
        like_ort(case)
    for mode in ("bilinear", "nearest", "bicubic"):
        like_ort(contrib("GridSample", x, 1.2 * floats(2, 3, 3, 2), mode=mode, align_corners=1))


@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
@pytest.mark.parametrize("size", [[1, 1], [4, 7]])
def test_crop_and_resize(rng, floats, mode, size):
    boxes = np.float32([[0, 0, 1, 1], *draw(rng, "float32", [4, 4], -0.2, 1.2)])
    inputs = floats(2, 3, 6, 9), boxes, np.int32([0, 1, 1, 0, 1]), np.int32(size)
    like_ort(contrib("CropAndResize", *inputs, mode=mode, extrapolation_value=7.0))


def test_decoding(rng, floats):
    for size in (1, 2, 3, 13):
        tokens = draw(rng, "int64", [3, 12], 0, 2)
        like_ort(contrib("NGramRepeatBlock", tokens, floats(3, 5), ngram_size=size))
    for costs in (floats(1, 7, 12), floats(5, 1), np.round(floats(9, 6))):
        like_ort(contrib("DynamicTimeWarping", costs))
