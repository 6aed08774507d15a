"""Cases for the operators of ONNX's default domain. Each family takes a size, 16 or 1,024."""

from collections.abc import Iterator

import numpy as np
import onnx

from .case import Constant, OperatorCase, case, fixed, rng, w, x


def elementwise(n: int) -> Iterator[OperatorCase]:
    unary = """Abs Acos Asin Asinh Atan Atanh Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu HardSigmoid
        HardSwish Identity IsInf IsNaN LeakyRelu Log Mish Neg Reciprocal Relu Round Selu Shrink
        Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Swish Tan Tanh ThresholdedRelu Dropout"""
    yield from (case(op, x(n, n)) for op in unary.split())
    yield case("Acosh", x(n, n) + 1)
    yield case("Clip", x(n, n), fixed(0.2), fixed(0.7))
    binary = """Add Sub Mul Div Pow Min Max Equal Less Greater Sum Mean LessOrEqual GreaterOrEqual
        PRelu"""
    yield from (case(op, x(n, n), x(n, n)) for op in binary.split())
    yield case("Mul", x(n, n), x(n))
    yield case("Add", x(n, n), x(n, 1))
    yield case("Add", x(n * n // 4, 4), x(4))
    yield case("Mod", x(n, n, dtype="int64"), x(n, n, dtype="int64"))
    yield case("Mod", x(n, n), x(n, n), fmod=1)
    yield from (
        case(op, x(n, n, dtype="bool"), x(n, n, dtype="bool")) for op in ("And", "Or", "Xor")
    )
    for op in ("BitwiseAnd", "BitwiseOr", "BitwiseXor"):
        yield case(op, x(n, n, dtype="int32"), x(n, n, dtype="int32"))
    yield case("BitShift", x(n, n, dtype="uint32"), x(n, n, dtype="uint32"), direction="LEFT")
    yield from (case("Not", x(n, n, dtype="bool")), case("BitwiseNot", x(n, n, dtype="uint8")))
    yield case("Where", x(n, n, dtype="bool"), x(n, n), x(n, n))
    for source, target in ("float32", 10), ("float32", 7), ("int64", 1), ("uint8", 1), ("bool", 7):
        yield case("Cast", x(n, n, dtype=source), to=target)
    yield case("CastLike", x(n, n), x(1, dtype="float64"))
    yield case("BitCast", x(n, n, dtype="int32"), to=1)


def reductions(n: int) -> Iterator[OperatorCase]:
    for axis in (0, 1):
        for name in "Sum Mean Max Min Prod L1 L2 LogSum LogSumExp SumSquare".split():
            yield case(f"Reduce{name}", x(n, n), [axis])
        for op in "ArgMax ArgMin Softmax LogSoftmax Hardmax LpNormalization".split():
            yield case(op, x(n, n), axis=axis)
        yield from (case(op, x(n, n), axis) for op in ("CumSum", "CumProd"))
        yield case("TopK", x(n, n), [4], axis=axis, outputs=2)
    yield from (case(op, x(n, n), w(n)) for op in ("LayerNormalization", "RMSNormalization"))
    yield from (
        case("Unique", x(n * n, dtype="int64"), outputs=4),
        case("NonZero", x(n, n, dtype="bool")),
    )


def movement(n: int) -> Iterator[OperatorCase]:
    index = rng.integers(n, size=(n, n))
    for axis in (0, 1):
        yield case("Concat", x(n, n), x(n, n), axis=axis)
        yield case("Split", x(n, n), axis=axis, num_outputs=2, outputs=2)
        yield case("Slice", x(n, n), [1], [n], [axis], [2])
        yield case("Gather", x(n, n), index[0], axis=axis)
        yield case("GatherElements", x(n, n), index, axis=axis)
        yield case("ScatterElements", x(n, n), index, x(n, n), axis=axis, reduction="max")
        yield case("Compress", x(n, n), x(n, dtype="bool"), axis=axis)
    yield case("Transpose", x(n, n))
    yield case("Transpose", x(4, n // 4, n // 4, 4), perm=[0, 2, 1, 3])
    yield from (case("Pad", x(n, n), [1, 2, 1, 2], mode=mode) for mode in ("constant", "reflect"))
    yield from (case("Reshape", x(n, n), [-1]), case("Flatten", x(n, n)), case("Trilu", x(n, n)))
    yield from (case("Squeeze", x(1, n, n)), case("Unsqueeze", x(n, n), [0]))
    yield from (case(op, x(n, n)) for op in ("Shape", "Size", "EyeLike"))
    yield from (case("Expand", x(n, 1), [n, n]), case("Tile", x(n // 2, n // 2), [2, 2]))
    yield case("CenterCropPad", x(n, n), [n - 2, n + 2])
    yield case("GatherND", x(n, n), index.reshape(-1, 2))
    yield case("ScatterND", x(n, n), rng.permutation(n)[:, None], x(n, n))
    yield case("ReverseSequence", x(n, 4, n // 4), np.array([n, 2, 3, n]))
    yield case("OneHot", index[0], n, fixed([0, 1]))
    yield case("ConstantOfShape", np.array([n, n]))
    yield case("Range", np.array(0), np.array(n * n), np.array(1))
    yield case("Scatter", x(n, n), index[:1], x(1, n), opset=10)
    yield case("TensorScatter", x(1, 4, n, n // 4), x(1, 4, 1, n // 4), np.array([1]))


def images(n: int) -> Iterator[OperatorCase]:
    channels, side = max(n // 16, 4), max(n // 8, 6)
    image, line = x(1, channels, side, side), w(channels)
    window = {"kernel_shape": [3, 3], "pads": [1] * 4}
    yield case("Conv", image, w(channels, channels, 3, 3), **window)
    yield case("Conv", image, w(channels, 1, 3, 3), group=channels, **window)
    yield case("ConvTranspose", image, w(channels, channels, 2, 2), strides=[2, 2])
    yield case("DeformConv", image, w(channels, channels, 3, 3), x(1, 18, side, side), **window)
    yield from (
        case(op, image, strides=[2, 2], **window) for op in ("MaxPool", "AveragePool", "LpPool")
    )
    yield from (case(f"Global{kind}Pool", image) for kind in ("Max", "Average", "Lp"))
    positions = np.arange(image.size).reshape(image.shape) * 4
    yield case("MaxUnpool", image, positions, kernel_shape=[2, 2], strides=[2, 2])
    yield case("BatchNormalization", image, line, line, line, Constant(x(channels)))
    yield case("InstanceNormalization", image, line, line)
    yield case("GroupNormalization", image, line, line, num_groups=2)
    yield from (case("LRN", image, size=3), case("MeanVarianceNormalization", image))
    yield from (case(op, image, blocksize=2) for op in ("DepthToSpace", "SpaceToDepth"))
    for mode in ("nearest", "linear", "cubic"):
        yield case("Resize", image, None, fixed([1, 1, 2, 2]), mode=mode)
    yield case("Upsample", image, fixed([1, 1, 2, 2]), opset=9)
    yield case("GridSample", image, x(1, side, side, 2))
    yield case("AffineGrid", x(1, 2, 3), [1, 1, n, n])
    yield case("Col2Im", x(1, channels * 9, side * side), [side, side], [3, 3], pads=[1] * 4)
    corners = np.sort(x(side, 2, 2) * side, axis=1).reshape(side, 4)
    yield case("RoiAlign", image, corners, np.zeros(side, int), output_height=3, output_width=3)
    yield case("MaxRoiPool", image, np.pad(corners, [(0, 0), (1, 0)]), pooled_shape=[3, 3])
    yield case("NonMaxSuppression", x(1, n, 4), x(1, 2, n), [n], fixed([0.5]))


def products(n: int) -> Iterator[OperatorCase]:
    m, hidden = max(n // 4, 4), max(n // 8, 4)
    yield from (case("MatMul", x(rows, m), w(m, m)) for rows in (1, m))
    yield case("MatMul", x(m, m), x(m, m))
    yield case("Gemm", x(m, m), w(m, m), w(m), transB=1)
    yield case("Einsum", x(4, m, hidden), x(4, m, hidden), equation="bid,bjd->bij")
    yield case("Det", x(m, 4, 4))
    for op, gates in ("RNN", 1), ("GRU", 3), ("LSTM", 4):
        weights = Constant(w(1, gates * hidden, hidden).array / hidden)
        yield case(op, x(hidden, 1, hidden), weights, weights, hidden_size=hidden)
    yield case("Attention", *(x(1, 4, m, 64) for _ in range(3)))
    yield case("RotaryEmbedding", x(1, 4, n, 64), x(1, n, 32), x(1, n, 32))
    scale, zero = fixed(0.05), fixed(3, "uint8")
    bytes_in, weights8 = x(m, m, dtype="uint8"), w(m, m, dtype="int8")
    yield from (
        case("QuantizeLinear", x(n, n), scale, zero),
        case("DequantizeLinear", x(n, n, dtype="uint8"), scale, zero),
    )
    yield from (
        case("DynamicQuantizeLinear", x(n, n), outputs=3),
        case("MatMulInteger", bytes_in, weights8, zero),
    )
    yield case(
        "QLinearMatMul", bytes_in, scale, zero, weights8, scale, fixed(0, "int8"), scale, zero
    )
    image, filters = x(1, hidden, 16, 16, dtype="uint8"), w(hidden, hidden, 3, 3, dtype="uint8")
    yield case("ConvInteger", image, filters, zero)
    yield case("QLinearConv", image, scale, zero, filters, scale, zero, fixed(9), zero)


def others(n: int) -> Iterator[OperatorCase]:
    labels = rng.integers(n, size=n)
    yield from (
        case(op, x(n, n), labels) for op in ("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss")
    )
    yield from (
        case(op, x(n, n))
        for op in ("RandomNormalLike", "RandomUniformLike", "Bernoulli", "Multinomial")
    )
    yield from (case(op, shape=[n, n]) for op in ("RandomNormal", "RandomUniform"))
    yield from (case("DFT", x(16, length, 1)) for length in (n, n + 3))
    yield case("STFT", x(1, 16 * n, 1), n // 4, w(n))
    yield from (case(f"{name}Window", np.array(16 * n)) for name in ("Hann", "Hamming", "Blackman"))
    yield case("MelWeightMatrix", np.array(n // 4), n, 16000, fixed(0), fixed(8000))
    words = rng.choice(["one two", "Three", "four five six"], 4 * n).astype(object)
    yield from (case("StringConcat", words, words), case("StringSplit", words, outputs=2))
    yield case("StringNormalizer", words, case_change_action="LOWER", locale="C")
    yield case("RegexFullMatch", words, pattern="[a-z ]+")
    grams = {"min_gram_length": 1, "max_gram_length": 2, "max_skip_count": 0, "mode": "TF"}
    pool = {"pool_int64s": [1, 2, 3, 4], "ngram_counts": [0, 2], "ngram_indexes": [0, 1, 2]}
    yield case("TfIdfVectorizer", x(n, 32, dtype="int64"), **grams, **pool)


def containers(n: int) -> Iterator[OperatorCase]:
    items = tuple(x(n) for _ in range(n))
    yield from (case("SplitToSequence", x(n, n), axis=axis) for axis in (0, 1))
    yield from (case("ConcatFromSequence", items, axis=axis, new_axis=1) for axis in (0, 1))
    yield case("SequenceConstruct", x(n, n), x(n, n))
    yield case("SequenceEmpty")
    yield case("SequenceInsert", items, x(n), 1)
    yield from (case(op, items, 1) for op in ("SequenceAt", "SequenceErase"))
    yield case("SequenceLength", items)
    negate = onnx.parser.parse_graph("g (float[n] a) => (float[n] b) { b = Neg(a) }")
    yield case("SequenceMap", items, body=negate)
    for op in ("Optional", "OptionalGetElement", "OptionalHasElement"):
        yield case(op, x(n, n))
    yield case("Constant", value=onnx.numpy_helper.from_array(x(n, n)))


def control_flow(n: int) -> Iterator[OperatorCase]:
    def graph(text: str) -> onnx.GraphProto:
        return onnx.parser.parse_graph(text)

    trips = n if n < 100 else 100_000
    step = (
        "g (int64 i, bool go, float[4] a) => (bool on, float[4] b) { on = Identity(go) b = Neg(a) }"
    )
    yield case("Loop", np.array(trips), True, x(4), body=graph(step))
    total = "g (float[4] s, float[4] a) => (float[4] t, float[4] u) { t = Add(s, a) u = Neg(t) }"
    yield case("Scan", x(4), x(trips, 4), body=graph(total), num_scan_inputs=1, outputs=2)
    branch = graph("g () => (bool r) { r = Not(x0) }")
    yield case("If", np.array(True), then_branch=branch, else_branch=branch)


FAMILIES = [elementwise, reductions, movement, images, products, others, containers, control_flow]
