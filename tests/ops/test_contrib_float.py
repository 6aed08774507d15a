"""ONNX Runtime's own floating-point operators, against ONNX Runtime."""

import numpy as np
import pytest

from harness import check, check_error, draw, node, operators_run, ort


def contrib(op, *inputs, **attributes):
    return node(f"com.microsoft:{op}", *inputs, **attributes)


@pytest.fixture
def floats(rng):
    return lambda *shape: draw(rng, "float32", shape, -1, 1)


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
    mask = np.int32([[1, 1, 0, 0], [1, 1, 1, 1]])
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


MASKS = [None, np.int32([5, 2]), np.int32([[1, 1, 0, 1, 1], [1, 0, 1, 1, 0]])]


@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize("causal", [0, 1])
def test_multi_head_attention(floats, mask, causal):
    options = {"num_heads": 2, "unidirectional": causal}
    q, k, v = floats(3, 2, 3, 8)
    inputs = [q, k, v, floats(24), mask, floats(1, 2, 3, 5), *floats(2, 2, 2, 2, 4)]
    check(contrib("MultiHeadAttention", *inputs, outputs=3, **options), oracles=[ort])
    inputs = [floats(2, 5, 8), floats(2, 5, 8), floats(2, 5, 6), None, mask]
    check(contrib("MultiHeadAttention", *inputs, scale=0.3, **options), oracles=[ort])


def test_cross_attention_on_split_heads(floats):
    case = contrib("MultiHeadAttention", floats(2, 3, 8), *floats(2, 2, 2, 5, 4), num_heads=2)
    check(case, oracles=[ort])


@pytest.mark.parametrize("mask", [*MASKS, np.int32([5, 4, 0, 0]), np.ones([2, 5, 5], "int32")])
@pytest.mark.parametrize("causal", [0, 1])
def test_attention(floats, mask, causal):
    options = {"num_heads": 2, "unidirectional": causal}
    inputs = [floats(2, 5, 7), floats(7, 22), floats(22), mask, None, floats(2, 2, 5, 5)]
    check(contrib("Attention", *inputs, qkv_hidden_sizes=[8, 8, 6], **options), oracles=[ort])
    if mask is None or mask.ndim < 3:
        inputs = [floats(2, 3, 7), floats(7, 24), floats(24), mask, floats(2, 2, 2, 2, 4)]
        check(contrib("Attention", *inputs, outputs=2, **options), oracles=[ort])


def group_query(floats, tokens, lengths, past, packed=False, extra=(), **options):
    batch = len(lengths)
    q, k, v = (floats(batch, tokens, heads * 16) for heads in (6, 2, 2))
    inputs = [np.concatenate([q, k, v], 2), None, None] if packed else [q, k, v]
    inputs += [*floats(2, batch, 2, past, 16), np.int32(lengths) - 1, np.int32(max(lengths))]
    inputs += [*floats(2, 99, 8), *extra] if options.get("do_rotary") else []
    return contrib(
        "GroupQueryAttention", *inputs, outputs=3, num_heads=6, kv_num_heads=2, **options
    )


@pytest.mark.parametrize("step", [(20, [20, 20], 0), (1, [71, 40], 70), (9, [14], 5)])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"packed": True, "do_rotary": 1},
        {"do_rotary": 1, "rotary_interleaved": 1, "scale": 0.5},
        {"local_window_size": 4, "softcap": 1.5},
        {"smooth_softmax": 1},
    ],
)
def test_group_query_attention(floats, step, options):
    check(group_query(floats, *step, **options), oracles=[ort])


def test_group_query_attention_with_positions_bias_and_sinks(floats):
    extra = [np.int64([[7, 3, 9]]), floats(1, 1, 3, 8), floats(6)]
    check(group_query(floats, 3, [8], 5, extra=extra, do_rotary=1), oracles=[ort])


def test_bad_input(floats):
    check_error(group_query(floats, 1, [9], 5), "total_sequence_length")
    check_error(group_query(floats, 2, [7, 1], 5), "seqlens_k")
    check_error(group_query(floats, 1, [101], 100, do_rotary=1), "outside")
    check_error(group_query(floats, 1, [6], 5, k_quant_type="PER_TENSOR"), "not supported")
    x = floats(2, 3, 8)
    check_error(contrib("MultiHeadAttention", x, x, x, num_heads=0), "num_heads")
    check_error(contrib("MultiHeadAttention", x, x, x, None, np.int32([1]), num_heads=2), "mask")
    check_error(contrib("SkipLayerNormalization", x, x, floats(7)), "broadcast")
