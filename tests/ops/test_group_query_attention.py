"""com.microsoft's GroupQueryAttention, against ONNX Runtime."""

import numpy as np
import pytest

from contrib_cases import contrib, float_source, like_ort
from harness import assert_same, check, check_error, draw, ort, run


@pytest.fixture
def floats(rng):
    return float_source(rng)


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
        {"local_window_size": 0},
        {"causal": 0},
    ],
)
def test_group_query_attention(floats, step, options):
    check(group_query(floats, *step, **options), oracles=[ort])


def test_group_query_attention_with_positions_bias_and_sinks(floats):
    extra = [np.int64([[7, 3, 9]]), floats(1, 1, 3, 8), floats(6)]
    check(group_query(floats, 3, [8], 5, extra=extra, do_rotary=1), oracles=[ort])


INPUTS = "q k v past_key past_value last total cos sin positions bias sinks k_scale v_scale "
INPUTS += "q_norm k_norm counts"


def operands(floats, tokens, lengths, past, fresh=None):
    batch, fresh = len(lengths), tokens if fresh is None else fresh
    values = [
        floats(batch, tokens, 64),
        *floats(2, batch, fresh, 32),
        *floats(2, batch, 2, past, 16),
    ]
    values += [np.int32(lengths) - 1, np.int32(max(lengths)), *floats(2, 40, 8)]
    return dict(zip(INPUTS.split(), values, strict=False))


def named(given, outputs=3, **options):
    inputs = [given.get(name) for name in INPUTS.split()]
    how = {"num_heads": 4, "kv_num_heads": 2, "do_rotary": 1, **options}
    return contrib("GroupQueryAttention", *inputs, outputs=outputs, **how)


def test_a_first_prompt_counts_on_from_its_first_position(floats):
    positions = np.int64([[3, 5, 7], [9, 1, 1]])
    like_ort(named(operands(floats, 3, [3, 2], 0) | {"positions": positions}))


@pytest.mark.parametrize("step", [(1, [4, 2], 4), (1, [3], 6), (3, [5], 5), (3, [3, 2], 3)])
def test_no_new_keys(floats, step):
    like_ort(named(operands(floats, *step, fresh=0)))


@pytest.mark.parametrize("stage", [1, 2])
@pytest.mark.parametrize("step", [(3, [5], 2), (1, [6, 3], 5), (4, [4, 4], 0)])
def test_scores(floats, stage, step):
    given = operands(floats, *step) | {"bias": floats(1, 4, step[0], max(step[1]))}
    like_ort(named(given, outputs=4, qk_output=stage, local_window_size=2, softcap=1.0))


def test_float16_without_a_past(floats):
    given = operands(floats, 3, [3], 0)
    given = {
        name: np.float16(x) if x.dtype.kind == "f" else x for name, x in given.items() if x.size
    }
    like_ort(named(given))


def assert_same_where_defined(case, queries, rows):
    """Each sequence has so many results, and so many rows in its cache."""
    want = ort(case)
    for got in (run(case), run(case.with_initializers(), optimize=False)):
        assert [x.shape for x in got] == [x.shape for x in want]
        for b, (count, held) in enumerate(zip(queries, rows, strict=True)):
            assert_same(got[0][b, :count], want[0][b, :count])
            assert_same(*([x[b, :, :held] for x in outputs[1:]] for outputs in (got, want)))


@pytest.mark.parametrize("counts", [[4, 4, 4], [2, 0, 3]])
def test_padded_chunks(floats, counts):
    lengths = [4, 5, 9]
    given = operands(floats, 4, lengths, 12) | {"counts": np.int32(counts), "total": np.int32(12)}
    assert_same_where_defined(named(given, local_window_size=5), counts, lengths)


@pytest.mark.parametrize("capacity", [4, 7])
@pytest.mark.parametrize(
    ("tokens", "lengths", "counts"),
    [
        (1, [3, 8, 11, 12], None),
        (3, [3, 3], None),
        (9, [9], None),
        (6, [19], None),
        (5, [9, 20], [2, 5]),
    ],
)
def test_sliding_cache(floats, capacity, tokens, lengths, counts):
    given = operands(floats, tokens, lengths, capacity)
    given["bias"] = floats(len(lengths), 1, tokens, max(lengths))
    given["counts"] = counts and np.int32(counts)
    step = capacity - 4 + 1
    rows = [n if n <= capacity else n - step * -((capacity - n) // step) for n in lengths]
    case = named(given, sliding_window_cache=1, local_window_size=4)
    assert_same_where_defined(case, counts or np.minimum(lengths, tokens), rows)


def test_a_sliding_cache_may_start_empty(floats):
    given, how = operands(floats, 6, [6], 4), {"sliding_window_cache": 1, "local_window_size": 4}
    empty = dict.fromkeys(["past_key", "past_value"], floats(1, 2, 0, 16))
    check(named(given | empty, **how), ort(named(given, **how)))


@pytest.mark.parametrize("kind", ["PER_TENSOR", "PER_CHANNEL"])
@pytest.mark.parametrize("step", [(5, [5, 5], 0), (1, [7, 3], 6), (3, [6], 9), (1, [39], 38)])
@pytest.mark.parametrize(("bits", "slides"), [(4, 0), (8, 0), (8, 1)])
def test_quantised_cache(rng, floats, bits, kind, step, slides):
    given = operands(floats, *step)
    shape = [len(step[1]), 2, 3 if slides else step[2], 2 * bits]
    for name in ("key", "value"):
        given[f"past_{name}"] = draw(rng, "int8" if bits == 8 else "uint8", shape)
        scales = [1] if kind == "PER_TENSOR" else [1, 2, 1, 16]
        given[f"{name[0]}_scale"] = draw(rng, "float32", scales, 1, 3) / 2**bits
    how = {"k_quant_type": kind, "v_quant_type": kind, "kv_cache_bit_width": bits}
    like_ort(named(given, sliding_window_cache=slides, local_window_size=3, **how))


def test_norms_of_queries_and_keys(floats):
    """ONNX Runtime has them for GPUs alone, so it gets the inputs normalised."""
    given, weights = operands(floats, 3, [5], 2), {"q_norm": floats(16), "k_norm": floats(16)}
    normalised = dict(given)
    for name, epsilon in (("q", 1e-6), ("k", 0.5)):
        x = given[name].reshape(1, 3, -1, 16)
        x = x / np.sqrt((x * x).mean(3, keepdims=True) + epsilon) * weights[f"{name}_norm"]
        normalised[name] = x.reshape(1, 3, -1)
    check(named(given | weights, k_norm_epsilon=0.5), ort(named(normalised)))


def test_bad_input(floats):
    check_error(group_query(floats, 1, [9], 5), "total_sequence_length")
    check_error(group_query(floats, 2, [7, 1], 5), "seqlens_k")
    check_error(group_query(floats, 1, [101], 100, do_rotary=1), "outside")
    check_error(group_query(floats, 1, [6], 5, k_quant_type="PER_TENSOR"), "scales")
    check_error(
        group_query(floats, 1, [6], 2, sliding_window_cache=1, local_window_size=3), "cannot hold"
    )
    check_error(named(operands(floats, 2, [9], 3) | {"counts": np.int32([1])}), "past tokens")
    check_error(named(operands(floats, 2, [5], 3) | {"counts": np.int32([3])}), "seqlens_k")
