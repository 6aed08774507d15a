"""com.microsoft's Attention and MultiHeadAttention, against ONNX Runtime."""

import numpy as np
import pytest
from onnx import TensorProto

import onnxrun
from contrib_cases import contrib, float_source, like_ort
from harness import assert_same, check, check_error, draw, ort, session


@pytest.fixture
def floats(rng):
    return float_source(rng)


MASKS = [
    None,
    np.int32([5, 2]),
    np.int32([[1, 1, 0, 1, 1], [1, 0, 1, 1, 0]]),
    np.int32([4, 2, 0, 5, 10, 0, 5, 10]),
]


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


@pytest.mark.parametrize("mask", [[[1], [0]], [[0]]])
def test_a_mask_of_one_column_hides_nothing(floats, mask):
    like_ort(
        contrib(
            "Attention", floats(2, 3, 4), floats(4, 12), floats(12), np.int32(mask), num_heads=2
        )
    )


def test_scores(floats):
    inputs = [*floats(3, 2, 3, 8), None, np.int32([2, 1]), floats(1, 1, 3, 3)]
    case = contrib("MultiHeadAttention", *inputs, outputs=4, num_heads=2, unidirectional=1)
    case.model.graph.output[3].type.tensor_type.elem_type = TensorProto.FLOAT
    like_ort(case)


@pytest.mark.parametrize(("tokens", "past"), [(1, 0), (1, 3), (1, 5), (3, 2)])
@pytest.mark.parametrize("with_beams", [False, True])
def test_a_buffer_longer_than_the_past(rng, floats, tokens, past, with_beams):
    qkv, buffers, bias = floats(3, 4, tokens, 8), floats(2, 4, 2, 6, 4), floats(24)
    mask = draw(rng, "int32", [4, past + tokens], 0, 1) | (np.arange(past + tokens) == past)
    beams = draw(rng, "int32", [2, 2, 6], 0, 1) if with_beams else None
    inputs = [mask, floats(1, 2, tokens, past + tokens), *buffers, np.int32([past])]
    like_ort(contrib("MultiHeadAttention", *qkv, bias, *inputs, beams, outputs=3, num_heads=2))
    if tokens == 1:
        inputs += [np.int32([2]) if with_beams else None, beams, bias]
        how = {"outputs": 3, "num_heads": 2, "past_present_share_buffer": 1}
        like_ort(contrib("DecoderMaskedMultiHeadAttention", *qkv, *inputs, **how))


def test_masked_decoder_cross_attention(floats):
    inputs = [floats(2, 1, 8), *floats(2, 2, 2, 5, 4), MASKS[2]]
    like_ort(contrib("DecoderMaskedMultiHeadAttention", *inputs, num_heads=2))


# ONNX Runtime has the next ones for GPUs alone, so it runs an equal model instead.


def test_packed_inputs(floats):
    qkv, bias = floats(2, 5, 2, 3, 4), floats(24)
    q, k, v = (qkv[:, :, :, i].reshape(2, 5, 8) for i in range(3))
    want = ort(contrib("MultiHeadAttention", q, k, v, bias, num_heads=2))
    check(contrib("MultiHeadAttention", qkv, None, None, bias, num_heads=2), want)
    check(contrib("MultiHeadAttention", q, qkv[:, :, :, 1:], None, bias, num_heads=2), want)


def test_attention_with_a_square_mask_and_a_shared_buffer(rng, floats):
    projection, buffer = [floats(2, 3, 7), floats(7, 24), floats(24)], floats(2, 2, 2, 7, 4)
    mask = draw(rng, "int32", [2, 1, 7, 7], 0, 1) | np.eye(7, dtype="int32")
    how = {"outputs": 2, "num_heads": 2}
    y, present = ort(
        contrib("Attention", *projection, mask[:, 0, 2:5, :5], buffer[..., :2, :], **how)
    )
    inputs = [*projection, mask, buffer, None, np.int32(2)]
    check(
        contrib("Attention", *inputs, past_present_share_buffer=1, **how),
        [y, np.concatenate([present, buffer[..., 5:, :]], 3)],
    )


@pytest.mark.parametrize("rotated", [4, 8])
def test_attention_with_rotary_embedding(floats, rotated):
    x, weights, past = floats(2, 3, 7), floats(7, 48), floats(2, 2, 2, 4, 8)
    q, k, v = np.split(x @ weights, 3, 2)
    angles = np.float32(np.arange(7)[:, None] / 1e4 ** (np.arange(0, rotated, 2) / rotated))
    tables = [np.int64([4]), np.cos(angles), np.sin(angles)]
    how = {"num_heads": 2, "rotary_embedding_dim": rotated}
    q, k = (ort(contrib("RotaryEmbedding", part, *tables, **how))[0] for part in (q, k))
    y, *present = ort(
        contrib("MultiHeadAttention", q, k, v, None, None, None, *past, outputs=3, num_heads=2)
    )
    case = contrib("Attention", x, weights, None, None, past, outputs=2, do_rotary=1, **how)
    check(case, [y, np.stack(present)])


def test_bad_input(floats):
    x, past = floats(2, 3, 8), floats(2, 2, 4, 4)
    check_error(contrib("MultiHeadAttention", x, x, x, num_heads=0), "num_heads")
    check_error(contrib("MultiHeadAttention", x, x, x, None, np.int32([1]), num_heads=2), "mask")
    check_error(contrib("MultiHeadAttention", x, x, num_heads=2), "packed")
    inputs = [x, x, x, None, None, None, past, past, np.int32(2)]
    check_error(contrib("MultiHeadAttention", *inputs, num_heads=2), "past_sequence_length")


@pytest.mark.parametrize("mask_rank", [1, 2, 3])
def test_one_session_on_a_growing_past(rng, floats, mask_rank):
    def step(tokens, past, columns=None):
        shape = [2, tokens][: mask_rank - 1] + [columns or past + tokens]
        mask = draw(rng, "int32", shape, 0, 1) | (np.arange(shape[-1]) == 0)
        mask = np.int32([past + tokens, 1]) if mask_rank == 1 else mask
        inputs = [floats(24), mask, floats(1, 2, tokens, past + tokens), *floats(2, 2, 2, past, 4)]
        how = {"outputs": 3, "num_heads": 2, "unidirectional": 1}
        return contrib("MultiHeadAttention", *floats(3, 2, tokens, 8), *inputs, **how)

    cases = [step(*sizes) for sizes in [(1, 0), (1, 1), (1, 2), (3, 3), (3, 6), (1, 9), (1, 10)]]
    ours = session(cases[0])
    for case in cases:
        assert_same(ours.run(None, case.feeds), ort(case), atol=1e-5)
    if mask_rank > 1:
        with pytest.raises(onnxrun.Error, match="the mask must be"):
            ours.run(None, step(1, 11, columns=11).feeds)
