"""Attention and its relatives, against onnx's reference evaluator."""

import numpy as np
import pytest

from harness import (
    Graph,
    assert_same,
    check,
    check_changing_shapes,
    check_error,
    check_on_each_simd_target,
    draw,
    node,
    parse,
    reference,
    run,
)


def packed(x):
    return x.swapaxes(1, 2).reshape(x.shape[0], x.shape[2], -1)


def random_attention(rng, dtype="float32"):
    """Sizes on both sides of the kernel's blocks, and any mix of options."""

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    batch, key_heads, group = pick(1, 2), pick(1, 2), pick(1, 1, 3, 5)
    queries, keys = pick(1, 1, 2, 5, 17, 40, 70), pick(1, 3, 20, 64, 150)
    depth, value_depth = pick(1, 5, 16, 40), pick(1, 7, 32, 85)
    shapes = [(group * key_heads, queries, depth), (key_heads, keys, depth)]
    shapes.append((key_heads, keys, value_depth))
    inputs = [draw(rng, dtype, [batch, *shape]) for shape in shapes]
    options = {
        "is_causal": pick(0, 1),
        "softcap": pick(None, None, 2.0),
        "scale": pick(None, 0.25),
        "left_window_size": pick(-1, -1, 0, 30),
        "right_window_size": pick(-1, -1, 4),
    }
    if pick(0, 1):
        inputs = [packed(x) for x in inputs]
        options |= {"q_num_heads": group * key_heads, "kv_num_heads": key_heads}

    cache, outputs = pick([], "past", "counts"), 1
    if cache == "past":
        past = pick(0, 1, 70)
        cache = [draw(rng, dtype, [batch, key_heads, past, d]) for d in (depth, value_depth)]
        keys, outputs = keys + past, pick(3, 4)
        options["qk_matmul_output_mode"] = pick(0, 1, 2, 3) if not options["softcap"] else 3
    elif cache == "counts":
        cache = [None, None, draw(rng, "int64", [batch], 0, keys)]
    rows = queries if options["is_causal"] else pick(1, queries)
    mask_shape = [pick(1, batch), pick(1, group * key_heads), rows, pick(keys, keys, keys // 2 + 1)]
    mask = draw(rng, pick(dtype, "bool"), mask_shape[pick(0, 1, 2) :]) if pick(0, 1) else None
    return node("Attention", *inputs, mask, *cache, outputs=outputs, **options)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_random_attention(rng, dtype):
    for _ in range(60 if dtype == "float32" else 15):
        check(random_attention(rng, dtype), oracles=[reference], rtol=1e-4, atol=1e-5)


def test_each_target(rng):
    check_on_each_simd_target([random_attention(rng) for _ in range(60)], oracles=[reference])


@pytest.mark.parametrize(
    "types", [("float16", "float16"), ("bfloat16", "float32"), ("float32", "float64")]
)
def test_narrow_and_mixed_types(rng, types):
    q, k, v = (draw(rng, dtype, [1, 2, 6, 8]) for dtype in (types[0], *types))
    (y,) = reference(node("Attention", *(x.astype(float) for x in (q, k, v))))
    check(node("Attention", q, k, v, outputs=3), [y.astype(q.dtype), k, v])


@pytest.mark.parametrize("queries", [1, 200])
def test_a_mask_of_lowest_floats(rng, queries):
    """Such blocks are skipped, but a row that has nothing else weighs all its keys alike."""
    q, k, v = (draw(rng, "float32", [1, 2, n, 8]) for n in (queries, 200, 200))
    mask = np.triu(np.full([queries, 200], np.finfo("float32").min), 1)
    mask[0] = mask[0, -1]
    check(node("Attention", q, k, v, mask), oracles=[reference])


@pytest.mark.parametrize("queries", [1, 150])
@pytest.mark.parametrize("spoilt", ["k", "v"])
def test_a_hidden_key_that_is_not_finite_still_counts(rng, queries, spoilt):
    """The operator adds minus infinity to a hidden score, and multiplies its value by zero."""
    cases = []
    band = np.abs(np.arange(queries)[:, None] - np.arange(300)) < 20
    for value in (np.nan, np.inf):
        q, k, v = (draw(rng, "float32", [2, 2, n, 8]) for n in (queries, 300, 300))
        (k if spoilt == "k" else v)[[0, 1], 1, [5, 140], 3] = value
        cases += [
            node("Attention", q, k, v, is_causal=1),
            node("Attention", q, k, v, left_window_size=10, right_window_size=3, softcap=2.0),
            node("Attention", q, k, v, band),
        ]
    check_on_each_simd_target(cases, oracles=[reference])


def test_blocks_of_keys_are_taken_in_any_order(rng):
    """Those that a mask hides are skipped, and those where it is zero need no mask."""
    q, k, v = (draw(rng, "float32", [1, 2, n, 16], -9, 9) for n in (197, 400, 400))
    offsets = np.arange(197)[:, None] - np.arange(400)
    masks = [np.abs(offsets) < 70, np.abs(offsets + 203) < 70, np.arange(400)[None] > 250]
    cases = [node("Attention", q, k, v, mask) for mask in masks]
    check_on_each_simd_target(cases, oracles=[reference], atol=2e-4)


def test_a_long_row_of_keys_is_cut_into_pieces(rng):
    q, k, v = (draw(rng, "float32", [2, *shape, 20]) for shape in ((6, 1), (2, 1100), (2, 1100)))
    mask = np.arange(1100) > np.reshape([700, 1100], [2, 1, 1, 1])
    case = node("Attention", q, k, v, mask)
    assert_same(run(case, threads=3), check(case, oracles=[reference]), exact=True)


def test_threads_and_changing_shapes_change_nothing(rng):
    for queries in (1, 150):
        q, k, v = (draw(rng, "float32", [2, 3, n, 32]) for n in (queries, 400, 400))
        case = node("Attention", q, k, v, is_causal=1)
        assert_same(run(case, threads=3), run(case), exact=True)
    check_changing_shapes(
        case, case.with_feeds(q[:, :, :1], k, v), case.with_feeds(q[:0], k[:0], v[:0])
    )
    check(case.with_feeds(q, k[:, :, :0], v[:, :, :0]), np.zeros_like(q))


def test_flex_attention_modifiers_read_outer_values(rng):
    q, k, v = (draw(rng, "float32", [2, heads, 5, 4]) for heads in (4, 2, 2))
    bias = draw(rng, "float32", [5, 5])
    text = """<ir_version: 10, opset_import: ["": 23, "ai.onnx.preview": 1]>
        g (float[2,4,5,4] q, float[2,2,5,4] k, float[2,2,5,4] v, float[5,5] bias) => (float[] y) {
          y = ai.onnx.preview.FlexAttention <
            score_mod = s (float[] x) => (float[] z) { z = Add(x, bias) },
            prob_mod = p (float[] x) => (float[] z) { z = Neg(x) }> (q, k, v)
        }"""
    (y,) = reference(node("Attention", q, k, v, bias))
    check(parse(text, q=q, k=k, v=v, bias=bias), -y)


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_rotary_embedding(rng, interleaved, dtype):
    for depth, rotated in ((2, 0), (70, 0), (70, 36)):
        x, pairs = draw(rng, dtype, [2, 3, 4, depth]), (rotated or depth) // 2
        options = {"interleaved": interleaved, "rotary_embedding_dim": rotated}
        tables = draw(rng, dtype, [2, 9, pairs], -1, 1)
        positions = draw(rng, "int64", [2, 4], 0, 8)
        check(node("RotaryEmbedding", x, *tables, positions, **options), oracles=[reference])
        gathered = tables[:, positions]
        case = node("RotaryEmbedding", packed(x), *gathered, num_heads=3, **options)
        check(case, oracles=[reference])


@pytest.mark.parametrize("rule", ["linear", "gated", "delta", "gated_delta"])
@pytest.mark.parametrize("heads", [(4, 2, 0), (2, 2, 6)])
def test_linear_attention(rng, rule, heads):
    query_heads, key_heads, value_heads = heads
    states = value_heads or key_heads
    for tokens, dtype, wide_gates in (
        (5, "float32", 0),
        (1, "float32", 1),
        (0, "float32", 0),
        (3, "float16", 1),
    ):
        widths = (query_heads * 3, key_heads * 3, states * 19)
        inputs = [draw(rng, dtype, [2, tokens, width], -0.5, 0.5) for width in widths]
        inputs.append(draw(rng, "float32", [2, states, 3, 19]) if tokens != 5 else None)
        decay = draw(rng, dtype, [2, tokens, states * (3 if wide_gates else 1)], -1, 0)
        beta = draw(rng, dtype, [2, tokens, states if wide_gates else 1], 0, 1)
        inputs += [decay if "gated" in rule else None, beta if "delta" in rule else None]
        options = {
            "q_num_heads": query_heads,
            "kv_num_heads": key_heads,
            "v_num_heads": value_heads,
        }
        case = node("LinearAttention", *inputs, outputs=3, update_rule=rule, **options)
        check(case, oracles=[reference])


@pytest.mark.parametrize("activation", ["none", "silu"])
def test_causal_convolution(rng, activation):
    for length, taps, dilation in ((6, 3, 1), (1, 4, 2), (3, 1, 1), (0, 2, 3)):
        x, weight = draw(rng, "float32", [2, 3, length]), draw(rng, "float32", [3, 1, taps])
        history = draw(rng, "float32", [2, 3, (taps - 1) * dilation])
        for optional in ([], [draw(rng, "float32", [3]), history]):
            options = {"activation": activation, "dilation": dilation, "outputs": 2}
            check(node("CausalConvWithState", x, weight, *optional, **options), oracles=[reference])


def test_bad_input(rng):
    x, flat = draw(rng, "float32", [1, 2, 3, 4]), draw(rng, "float32", [1, 3, 8])
    check_error(node("Attention", x, x[..., :3], x), "do not fit queries")
    check_error(node("Attention", x, x, x[:, :, :2]), "do not fit keys")
    check_error(node("Attention", x, x[:, :0], x[:, :0]), "do not fit queries")
    check_error(node("Attention", flat, flat, flat), "number of heads")
    check_error(node("Attention", flat, flat, flat, q_num_heads=3, kv_num_heads=3), "divide")
    check_error(node("Attention", x, x, x, np.ones([2, 3], bool)), "does not broadcast")
    check_error(node("Attention", x, x, x, np.ones([3, 4], bool)), "longer")
    check_error(node("Attention", x, x, x, None, x), "go together")
    check_error(node("Attention", x, x, x, None, x[..., :1], x, outputs=3), "cache")
    check_error(node("Attention", x, x, x, None, None, None, np.int64([4])), "3 keys")
    table = draw(rng, "float32", [5, 2])
    for position in (-1, 5):
        check_error(
            node("RotaryEmbedding", x, table, table, np.int64([[0, 1, position]])), "outside"
        )
    check_error(
        node("RotaryEmbedding", x, table[:, :1], table[:, :1], np.int64([[0] * 3])), "narrow"
    )
    check_error(
        node("LinearAttention", flat, flat, flat, outputs=2, q_num_heads=2, kv_num_heads=2),
        "takes a decay",
    )
    check_error(node("CausalConvWithState", flat, flat, outputs=2), "must be")


@pytest.mark.parametrize("keys", [3, 70, 1100])
def test_one_query_against_keys_that_are_stored_transposed(rng, keys):
    g = Graph()
    shapes = ([2, 3, 1, 20], [2, 3, 20, keys], [2, 3, keys, 24])
    q, k, v = (g.input(draw(rng, "float32", shape)) for shape in shapes)
    scores = g.op("Mul", g.op("MatMul", q, k), np.float32(0.3))
    check_on_each_simd_target([g.case(g.op("MatMul", g.op("Softmax", scores), v))])


@pytest.mark.parametrize("queries", [1, 40])
@pytest.mark.parametrize("gap", [75, 95])
@pytest.mark.parametrize("value", [-np.inf, 3e38])
def test_a_tiny_weight_still_counts_against_a_vast_value(queries, gap, value):
    g = Graph()
    q = g.input(np.ones([1, 1, queries, 1], np.float32))
    k = g.input(np.float32([0, -gap]).reshape(1, 1, 1, 2))
    v = g.input(np.float32([0, value]).reshape(1, 1, 2, 1))
    case = g.case(g.op("MatMul", g.op("Softmax", g.op("MatMul", q, k)), v))
    want = [np.full([1, 1, queries, 1], np.exp(-gap) * value, np.float32)]
    check(case, want, rtol=1e-3, atol=0)
    check_on_each_simd_target([case], want, rtol=1e-3, atol=0)
