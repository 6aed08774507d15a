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


FAMILIES = [transformer_parts, quantized]
