"""The com.microsoft layers of particular language models, against ONNX Runtime."""

import numpy as np
import onnxruntime
import pytest

from contrib_cases import contrib, float_source, like_ort
from harness import check, check_error, draw, operators_run, ort

ACTIVATIONS = [
    *({"activation_type": name} for name in ("relu", "gelu", "silu", "identity")),
    {"activation_type": "swiglu", "swiglu_fusion": 1},
    {
        "activation_type": "swiglu",
        "swiglu_fusion": 1,
        "swiglu_limit": 0.7,
        "activation_alpha": 1.7,
        "activation_beta": 1.0,
    },
]


@pytest.fixture
def floats(rng):
    return float_source(rng)


@pytest.mark.parametrize("how", ACTIVATIONS)
@pytest.mark.parametrize(
    "routing",
    [{}, {"k": 2}, {"k": 2, "normalize_routing_weights": 1}, {"k": 2, "use_sparse_mixer": 1}],
)
def test_experts(floats, how, routing):
    rows = 12 if "swiglu_fusion" in how else 6
    layers = [floats(4, rows, 8), floats(4, rows), floats(4, 8, 6), floats(4, 8)]
    like_ort(contrib("MoE", floats(2, 5, 8), floats(10, 4), *layers, **how, **routing))


def test_ties_between_experts_and_the_early_shape_of_weights(floats):
    logits = np.float32([[0, 0, 0, 0], [1, 2, 1, 0]])
    like_ort(contrib("MoE", floats(2, 8), logits, floats(4, 8, 6), None, floats(4, 6, 8), k=2))


def test_quantised_experts_with_ties_and_a_shorter_last_block(rng, floats):
    layer = [draw(rng, "uint8", [4, 96, 48]), 0.05 * floats(4, 96, 2), None]
    logits = np.float32([[0, 0, 0, 0], [1, 2, 1, 0]])
    like_ort(contrib("QMoE", floats(2, 96), logits, *layer, *layer, k=2, block_size=64), atol=1e-4)


def test_experts_with_a_gate_apart(floats):
    """ONNX Runtime has only the interleaved form for CPUs."""
    x, (gate, up), down = [floats(5, 8), floats(5, 4)], floats(2, 4, 6, 8), floats(4, 8, 6)
    how = {"activation_type": "swiglu", "k": 2}
    interleaved = np.stack([gate, up], 2).reshape(4, 12, 8)
    want = ort(contrib("MoE", *x, interleaved, None, down, swiglu_fusion=1, **how))
    check(contrib("MoE", *x, np.hstack([gate, up]), None, down, swiglu_fusion=2, **how), want)
    check(contrib("MoE", *x, gate, None, down, None, up, **how), want)
    check(contrib("MoE", *x, gate, None, down, None, up, activation_type="silu", k=2), want)


def quantised_experts(rng, how, bits, block, with_zeros, tokens=5, shares=None, **attributes):
    floats = float_source(rng)
    layers, zeros = [], []
    for rows, depth in [(64 if "swiglu_fusion" in how else 32, 64), (64, 32)]:
        shape = [4, rows, depth // block] if block else [4, rows]
        layers += [draw(rng, "uint8", [4, rows, depth * bits // 8])]
        layers += [draw(rng, "float32", shape, 0.2, 0.6) / 2**bits, floats(4, rows)]
        packed = [*shape[:-1], -(-shape[-1] * bits // 8)]
        zeros.append(draw(rng, "uint8", packed) if with_zeros else None)
    inputs = [
        floats(tokens, 64),
        floats(tokens, 4),
        *layers,
        None,
        None,
        None,
        *zeros,
        None,
        shares,
    ]
    return contrib(
        "QMoE", *inputs, k=2, expert_weight_bits=bits, block_size=block, **how, **attributes
    )


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("block", [None, 16, 32])
@pytest.mark.parametrize("with_zeros", [False, True])
def test_quantised_experts(rng, bits, block, with_zeros):
    for tokens in (1, 9):
        case = quantised_experts(rng, ACTIVATIONS[-1], bits, block, with_zeros, tokens)
        like_ort(case, atol=1e-4)
    assert "onnxrun:PackBlocks" not in operators_run(case.with_initializers(keep=2))


@pytest.mark.parametrize("how", ACTIVATIONS)
@pytest.mark.parametrize("normalize", [0, 1])
def test_quantised_experts_routing(rng, how, normalize):
    for shares in (None, draw(rng, "float32", [5, 4], 0.1, 1)):
        case = quantised_experts(
            rng, how, 8, 32, False, shares=shares, normalize_routing_weights=normalize
        )
        like_ort(case, atol=1e-4)


def test_experts_of_three_bits(rng, floats):
    codes = [draw(rng, "uint8", shape, 0, 7) for shape in ([4, 64, 32], [4, 32, 32])]
    scales = [0.1 * floats(*x.shape[:2], 1) for x in codes]
    bits = [np.unpackbits(x[..., None], -1, 3, "little").reshape(*x.shape[:2], -1) for x in codes]
    packed = [np.packbits(x, -1, "little") for x in bits]
    weights = [(x - np.float32(4)) * scale for x, scale in zip(codes, scales, strict=True)]
    x, how = [floats(3, 32), floats(3, 4)], ACTIVATIONS[-1]
    inputs = [*x, packed[0], scales[0], None, packed[1], scales[1]]
    check(
        contrib("QMoE", *inputs, expert_weight_bits=3, block_size=32, **how),
        ort(contrib("MoE", *x, weights[0], None, weights[1], normalize_routing_weights=1, **how)),
    )


def test_group_router(floats):
    logits, bias = 3 * floats(2, 3, 12), floats(12)
    like_ort(contrib("MoEGroupRouter", logits, bias, top_k=3))
    like_ort(contrib("MoEGroupRouter", logits, bias, top_k=3, n_group=4, topk_group=2))
    like_ort(contrib("MoEGroupRouter", logits, bias, top_k=3, outputs=[False, True, True]))


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_gates(rng, floats, dtype):
    def some(*shape):
        return draw(rng, dtype, shape)

    x, streams = some(2, 3, 8), some(2, 3, 4, 5)
    flat = streams.reshape(2, 3, 20)
    engram = [streams, some(2, 3, 4, 5), some(2, 3, 5), *some(3, 4, 5)]
    for case in (
        contrib("GatedAdd", x, some(2, 3, 8), some(2, 3, 1)),
        contrib("GatedRMSNorm", x, some(4), some(2, 3, 8)),
        contrib("GatedRMSNorm", x, some(8), x, activation="sigmoid", epsilon=0.5),
        contrib("ScaledSiLU", x, alpha=0.3),
        contrib("ScaledSiLU", x, floats()),
        contrib("LinearAttentionGate", x, floats(8), floats(8)),
        contrib("LinearAttentionGate", x, floats(8), floats(8), -x, outputs=2),
        contrib("EngramGate", *engram[:5]),
        contrib("EngramGate", *engram, outputs=2),
        contrib("BranchwiseRMSNorm", streams),
        *(
            contrib("BranchwiseRMSNorm", flat, some(*s), num_branches=4)
            for s in ([20], [4, 5], [5])
        ),
        *(contrib("HyperConnectionPreMix", streams, some(2, 3, *s)) for s in ([4], [4, 1], [4, 5])),
        contrib(
            "HyperConnectionPreMix", flat, floats(2, 3, 20), num_branches=4, reduction_scale=0.5
        ),
        contrib("HyperConnectionPostMix", streams, some(2, 3, 5), some(2, 3, 4)),
        contrib(
            "HyperConnectionPostMix", flat, some(2, 3, 5), streams, some(2, 3, 4, 4), num_branches=4
        ),
    ):
        like_ort(case)


@pytest.mark.parametrize("rule", ["linear", "gated", "delta", "gated_delta"])
@pytest.mark.parametrize(
    "heads", [(2, 2, 2), (4, 2, 2), (2, 2, 4), (2, 4, 4), (4, 2, 4), (4, 1, 2)]
)
def test_linear_attention(floats, rule, heads):
    q, k, v = (
        0.5 * floats(2, 5, count * depth) for count, depth in zip(heads, (4, 4, 3), strict=True)
    )
    how = {"outputs": 2, "q_num_heads": heads[0], "kv_num_heads": heads[2], "update_rule": rule}
    for state, width in ((None, heads[2]), (floats(2, heads[2], 4, 3), 4 * heads[2])):
        gates = -abs(floats(2, 5, width)), abs(floats(2, 5, heads[2]))
        like_ort(contrib("LinearAttention", q, k, v, state, *gates, **how))


@pytest.mark.parametrize("depth", [64, 83])
def test_linear_attention_with_wide_heads(floats, depth):
    qkv, gates = 0.2 * floats(3, 1, 4, 2 * depth), (-abs(floats(1, 4, 2)), abs(floats(1, 4, 2)))
    heads = {"q_num_heads": 2, "kv_num_heads": 2}
    like_ort(
        contrib("LinearAttention", *qkv, floats(1, 2, depth, depth), *gates, outputs=2, **heads)
    )


@pytest.mark.parametrize("layout", ["batch", "tokens", "ragged", "packed"])
@pytest.mark.parametrize(
    "how",
    [
        {},
        {"update_rule": "linear", "scale": 0.3},
        {"qk_l2_norm": 1, "gate_activation": "softplus", "beta_activation": "sigmoid"},
        {"gate_activation": "kda", "gate_lower_bound": -2.0},
    ],
)
def test_gated_delta_net(floats, layout, how):
    leading = [2, 3] if layout == "batch" else [6]
    qkv = [*0.5 * floats(2, *leading, 2, 4), floats(*leading, 4, 3)]
    qkv[0][0] *= 1e-3
    if layout == "packed":
        qkv = [np.hstack([x.reshape(6, -1) for x in qkv]), None, None]
    each = [4, 4] if "gate_lower_bound" in how else [4]
    gates = (
        [None, None]
        if "update_rule" in how
        else [-abs(floats(*leading, *each)), abs(floats(*leading, 4))]
    )
    offsets = np.int32([0, 1, 6]) if layout == "ragged" else None
    rates = [floats(4), floats(*each)] if "gate_activation" in how else []
    like_ort(
        contrib(
            "GatedDeltaNet", *qkv, offsets, *gates, floats(2, 4, 3, 4), *rates, outputs=2, **how
        )
    )


@pytest.mark.parametrize("how", [{}, {"activation": "silu", "dilation": 2}])
def test_causal_convolutions(floats, how):
    weights, bias, kept = floats(6, 1, 3), floats(6), 2 * how.get("dilation", 1)
    how = {"outputs": 2, **how}
    like_ort(contrib("CausalConvWithState", floats(2, 6, 5), weights, **how))
    like_ort(
        contrib("CausalConvWithState", floats(2, 6, 1), weights, bias, floats(2, 6, kept), **how)
    )
    inputs = floats(2, 5, 2, 3), weights, bias, floats(2, kept, 2, 3)
    like_ort(contrib("CausalConvWithState", *inputs, channels_last=1, **how))
    inputs = floats(7, 6), weights, np.int32([0, 1, 7]), bias, floats(2, 6, kept)
    like_ort(contrib("VarlenCausalConvWithState", *inputs, **how))


@pytest.mark.parametrize("layout", [0, 1])
@pytest.mark.parametrize(
    "how", [{}, {"interleaved": 1, "scale": 0.5}, {"num_heads": 1, "rotary_embedding_dim": 16}]
)
def test_multimodal_rotary_embedding(rng, floats, layout, how):
    rest = draw(rng, "int64", [3, 2, 5], 0, 8), *floats(2, 9, 8)
    how = {"num_heads": 2, **how}
    for x in (floats(2, 5, 32), floats(2, how["num_heads"], 5, 32 // how["num_heads"])):
        like_ort(
            contrib(
                "MRotaryEmbedding", x, *rest, mrope_section=[4, 2, 2], mrope_layout=layout, **how
            )
        )


def ort_in_place(case):
    """ONNX Runtime's SparseAttention needs its presents bound to its pasts."""
    peer = onnxruntime.InferenceSession(case.model.SerializeToString())
    binding = peer.io_binding()
    values = [onnxruntime.OrtValue.ortvalue_from_numpy(x.copy()) for x in case.feeds.values()]
    for name, value in zip(case.feeds, values, strict=True):
        binding.bind_ortvalue_input(name, value)
    y, *presents = (output.name for output in peer.get_outputs())
    binding.bind_output(y)
    for name, value in zip(presents, values[3:5], strict=True):
        binding.bind_ortvalue_output(name, value)
    peer.run_with_iobinding(binding)
    return binding.copy_outputs_to_cpu()


@pytest.mark.parametrize(("tokens", "lengths"), [(60, [60, 60]), (1, [35, 35])])
def test_sparse_attention(floats, tokens, lengths):
    starts = np.int32([[0, 1, 3, 5, 8], [0, 1, 3, 6, 9]])
    columns = np.int32([[0, 0, 1, 1, 2, 1, 2, 3, -1], [0, 0, 1, 0, 1, 2, 0, 2, 3]])
    past = floats(2, 2, 2, 64, 16)
    for b, length in enumerate(lengths):
        past[:, b, :, length:] = 0
    inputs = [floats(2, tokens, 64), *floats(2, 2, tokens, 32), *past, starts, columns]
    inputs += [np.int32(max(lengths)), np.int32(lengths), *floats(2, 64, 8)]
    how = {"num_heads": 4, "kv_num_heads": 2, "sparse_block_size": 16, "do_rotary": 1}
    case = contrib("SparseAttention", *inputs, outputs=3, **how)
    check(case, ort_in_place(case))


def test_bad_input(rng, floats):
    x, layers = [floats(3, 8), floats(3, 4)], [floats(4, 6, 8), None, floats(4, 8, 6)]
    check_error(contrib("MoE", *x, *layers, activation_type="swiglu"), "swiglu_fusion")
    check_error(contrib("MoE", x[0], floats(3, 5), *layers, k=5), "no group")
    check_error(quantised_experts(rng, {}, 4, 8, False), "blocks of 16")
    check_error(quantised_experts(rng, {}, 4, 16, False, quant_type="fp4"), "quant_type")
    inputs = floats(7, 6), floats(6, 1, 3), np.int32([0, 9, 7]), None, floats(2, 6, 2)
    check_error(contrib("VarlenCausalConvWithState", *inputs, outputs=2), "offsets")
    check_error(
        contrib("CausalConvWithState", floats(2, 6, 5), inputs[1], outputs=2, state_window=2),
        "speculative",
    )
    check_error(contrib("BranchwiseRMSNorm", x[0], num_branches=3), "streams")
