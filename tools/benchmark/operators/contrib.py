"""Cases for ONNX Runtime's own operators."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .case import Constant, OperatorCase, case, fixed, rng, w, x


def ms(op: str, *inputs: Any, **attributes: Any) -> OperatorCase:
    return case(f"com.microsoft:{op}", *inputs, **attributes)


def transformer_parts(n: int) -> Iterator[OperatorCase]:
    tokens, width = n // 4, max(n // 4, 64)
    hidden, line = x(1, tokens, width), w(width)
    yield from (ms(op, x(n, n)) for op in ("Gelu", "QuickGelu"))
    yield from (ms(op, x(n, n), w(n)) for op in ("BiasGelu", "FastGelu"))
    yield case("SimplifiedLayerNormalization", hidden, line)
    yield ms("SkipLayerNormalization", hidden, hidden, line, line)
    yield ms("SkipSimplifiedLayerNormalization", hidden, hidden, line)
    ids = rng.integers(n, size=(1, tokens), dtype="int32")
    tables = w(n, width), w(tokens, width)
    yield ms("EmbedLayerNormalization", ids, None, *tables, None, line, line, outputs=2)
    yield ms("FusedMatMul", hidden, hidden, transB=1, alpha=0.5)
    yield ms("Attention", hidden, w(width, 3 * width), w(3 * width), num_heads=4)
    yield ms("MultiHeadAttention", hidden, hidden, hidden, num_heads=4)
    lengths = np.array([tokens - 1], "int32"), np.array(tokens, "int32")
    heads = {"num_heads": 4, "kv_num_heads": 4, "outputs": 3}
    yield ms("GroupQueryAttention", hidden, hidden, hidden, None, None, *lengths, **heads)
    angles = w(tokens, width // 8)
    yield ms("RotaryEmbedding", hidden, np.arange(tokens)[None], angles, angles)


def quantized(n: int) -> Iterator[OperatorCase]:
    m = max(n // 4, 32)
    scale, zero, signed_zero = fixed(0.05), fixed(3, "uint8"), fixed(0, "int8")
    codes = x(n, n, dtype="uint8"), scale, zero
    yield ms("QuantizeLinear", x(n, n), scale, zero)
    yield ms("DequantizeLinear", *codes)
    yield from (ms(op, *codes, *codes, scale, zero) for op in ("QLinearAdd", "QLinearMul"))
    yield from (ms(op, *codes, scale, zero) for op in ("QLinearSigmoid", "QLinearLeakyRelu"))
    softmax = ms("QLinearSoftmax", *codes, fixed(1 / 256), zero, axis=-1)
    softmax.attributes["opset"] = 13
    yield softmax
    yield ms("QLinearWhere", x(n, n, dtype="bool"), *codes, *codes, scale, zero)
    yield ms("QLinearConcat", scale, zero, *codes, *codes, axis=1)
    image = x(1, max(n // 16, 4), n // 8, n // 8, dtype="uint8"), scale, zero, scale, zero
    yield ms("QLinearGlobalAveragePool", *image)
    yield ms("QLinearAveragePool", *image, kernel_shape=[2, 2], strides=[2, 2])

    a, b = x(m, m, dtype="uint8"), w(m, m, dtype="int8")
    yield ms("DynamicQuantizeMatMul", x(m, m), b, scale)
    yield ms("MatMulIntegerToFloat", a, b, scale, scale, zero)
    yield ms("QGemm", a, scale, zero, b, scale, signed_zero)
    nibbles = rng.integers(256, size=(m, m // 32, 16), dtype="uint8")
    scales = Constant(x(m, m // 32))
    for rows in (1, m):
        yield ms("MatMulNBits", x(rows, m), Constant(nibbles), scales, K=m, N=m, block_size=32)
    table = Constant(nibbles.reshape(m, -1))
    yield ms("GatherBlockQuantized", table, rng.integers(m, size=n), scales, block_size=32)


def quantized_layers(n: int) -> Iterator[OperatorCase]:
    m, channels, side = max(n // 4, 32), max(n // 16, 4), n // 16 + 4
    scale, zero, signed_zero = fixed(0.002), fixed(3, "uint8"), fixed(0, "int8")
    tokens = x(1, m, m, dtype="uint8")
    weights = w(m, 3 * m, dtype="int8"), w(3 * m)
    yield ms("QAttention", tokens, *weights, scale, scale, None, zero, signed_zero, num_heads=4)
    ids = rng.integers(n, size=(1, m), dtype="int32")
    word, position, line = (w(*shape, m, dtype="uint8") for shape in ([n], [m], []))
    tables = word, position, None, line, line
    steps = [None if table is None else step for step in (scale, zero) for table in tables]
    yield ms("QEmbedLayerNormalization", ids, None, *tables, None, *steps, outputs=2)
    gates, steps = w(1, m, 4 * m, dtype="int8"), [fixed([0.002]), fixed([0], "int8")]
    lstm = x(n // 16, 1, m), gates, gates, *[None] * 5, *steps, *steps
    yield ms("DynamicQuantizeLSTM", *lstm, hidden_size=m)
    yield ms("MatMulInteger16", x(m, m, dtype="int16"), w(m, m, dtype="int16"))
    blocks = w(m * m // 2, dtype="uint8"), w(m * m // 32)
    for rows in (1, m):
        yield ms("MatMulBnb4", x(rows, m), *blocks, K=m, N=m, block_size=32, quant_type=1)
    image, filters = (
        x(1, side, side, channels, dtype="uint8"),
        w(channels, channels, 3, 3, dtype="int8"),
    )
    operands = image, scale, zero, filters, scale, signed_zero, scale, zero
    yield ms("QLinearConv", *operands, channels_last=1)
    yield ms("NhwcMaxPool", image, kernel_shape=[2, 2], strides=[2, 2])


def language_model_layers(n: int) -> Iterator[OperatorCase]:
    tokens, m = n // 8, max(n // 4, 32)
    hidden, streams = x(1, tokens, m), x(1, tokens, 4, m)
    routed = x(tokens, m), x(tokens, 8)
    yield ms("MoE", *routed, w(8, m, m), None, w(8, m, m), k=2)
    layer = w(8, m, m // 2, dtype="uint8"), w(8, m, m // 32), None
    yield ms("QMoE", *routed, *layer, *layer, k=2, block_size=32)
    yield ms("MoEGroupRouter", hidden, w(m), top_k=4, n_group=4, topk_group=2)
    yield ms("GatedAdd", hidden, hidden, x(1, tokens, 1))
    yield ms("GatedRMSNorm", hidden, w(m), hidden)
    yield ms("ScaledSiLU", hidden, alpha=0.5)
    yield ms("LinearAttentionGate", hidden, w(m), w(m))
    yield ms("EngramGate", streams, streams, hidden, w(4, m), w(4, m))
    yield ms("BranchwiseRMSNorm", streams)
    yield ms("HyperConnectionPreMix", streams, x(1, tokens, 4))
    yield ms("HyperConnectionPostMix", streams, hidden, x(1, tokens, 4))

    small, gates = hidden / m, (-x(1, tokens, 4), x(1, tokens, 4))
    heads = {"q_num_heads": 4, "kv_num_heads": 4}
    yield ms("LinearAttention", small, small, hidden, None, *gates, outputs=2, **heads)
    head = small.reshape(1, tokens, 4, -1)
    yield ms("GatedDeltaNet", head, head, head, None, *gates, outputs=2)
    yield ms("CausalConvWithState", x(1, m, tokens), w(m, 1, 4), outputs=2)
    offsets = np.array([0, 1, tokens], "int32")
    ragged = x(tokens, m), w(m, 1, 4), offsets, None, x(2, m, 3)
    yield ms("VarlenCausalConvWithState", *ragged, outputs=2)
    positions, angles = rng.integers(tokens, size=(3, 1, tokens)), w(tokens, m // 8)
    sections = [m // 16, m // 32, m // 32]
    yield ms(
        "MRotaryEmbedding", hidden, positions, angles, angles, mrope_section=sections, num_heads=4
    )
    keys = x(1, 4, n, m // 4)
    yield ms("DecoderMaskedMultiHeadAttention", x(1, 1, m), keys, keys, num_heads=4)
    yield ms("NGramRepeatBlock", rng.integers(8, size=(4, tokens)), x(4, 32 * n), ngram_size=3)
    yield ms("DynamicTimeWarping", x(tokens, n))


def other_operators(n: int) -> Iterator[OperatorCase]:
    m, channels, side = max(n // 4, 16), max(n // 16, 4), n // 16 + 4
    matrix, image = x(n, n), x(1, channels, side, side)
    filters = w(channels, channels, 3, 3)
    yield ms("FusedConv", image, filters, activation="Relu")
    yield ms("ConvTransposeWithDynamicPads", image, filters, [1, 1, 1, 1], strides=[2, 2])
    yield ms("FusedGemm", x(m, m), w(m, m), w(m), activation="Relu")
    yield ms("TransposeMatMul", x(m, m), x(m, m), transB=1)
    yield ms("CDist", x(m, m // 4), w(m, m // 4))
    yield ms("Inverse", x(m, m) + m * np.eye(m, dtype="float32"))
    boxes = np.sort(x(8, 4)), np.zeros(8, "int32"), fixed([side // 2] * 2, "int32")
    yield ms("CropAndResize", image, *boxes)
    yield ms("GridSample", image, x(1, side, side, 2))
    yield ms("ExpandDims", matrix, fixed(0, "int32"))
    yield ms("GatherND", matrix, rng.integers(n, size=(n, 1)))
    yield ms("Pad", matrix, [1, 1, 1, 1])
    yield ms("Range", fixed(0), np.array(n * n, "float32"))
    yield ms("Trilu", matrix)
    yield ms("UnfoldTensor", matrix, size=4, step=2)
    yield ms("Unique", rng.integers(n, size=n * 16).astype("float32"), outputs=3)
    yield ms("MurmurHash3", x(n, n // 4, dtype="int32"))
    texts = np.array(["a tiny runtime reads a line of text"] * n, object)
    yield ms("Tokenizer", texts, mark=0, mincharnum=1, pad_value="#", separators=[" "])


def once_experimental(n: int) -> Iterator[OperatorCase]:
    matrix, image = x(n, n), x(1, 3, n // 2, n // 2)
    for op in ("Affine", "ParametricSoftplus", "ScaledTanh"):
        yield case(op, matrix, alpha=0.5, beta=2.0, opset=8)
    yield case("Scale", matrix, scale=0.5, opset=8)
    yield case("ImageScaler", image, scale=0.5, bias=[1.0, 2.0, 3.0], opset=8)
    yield case("Crop", image, border=[1, 1, 1, 1], opset=8)
    yield case("DynamicSlice", matrix, [1, 1], [n, n], opset=9)


FAMILIES = [
    transformer_parts,
    quantized,
    quantized_layers,
    language_model_layers,
    other_operators,
    once_experimental,
]
