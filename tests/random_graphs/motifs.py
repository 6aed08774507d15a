"""What the passes rewrite. A motif takes a Growing graph and a value, and returns the next."""

import math

import numpy as np

# Either kind of value


def along_channels(g, x, **drawn):
    return g.learned(g.channels, *[1, 1] * g.is_image, **drawn)


def channel_axis(g):
    return g.pick(1, -3) if g.is_image else g.pick(2, -1)


def tail(g, y, source):
    """What a product or a convolution may take in."""
    for _ in range(g.rng.integers(3)):
        op = g.pick("Add", "Sub", "Mul", "Div")
        operand = along_channels(g, y, scale=0.2, mean=1) if g.chance(0.7) else g.number(1.5)
        y = g.combine(op, y, operand) if op in ("Add", "Sub") else g.add(op, y, operand)
    if g.dtype == np.float32 and g.chance(0.05):
        y = g.add("Sub", g.add("Add", y, g.exact(1.5 * 2**23)), g.exact(1.5 * 2**23))
    if source and g.chance(0.4):
        y = g.combine("Add", y, source)
    return activation(g, y) if g.chance(0.6) else y


def gelu(g, x):
    if g.chance(0.5):
        inner = (
            g.add("Div", x, g.number(2**0.5))
            if g.chance(0.5)
            else g.add("Mul", x, g.number(0.5**0.5))
        )
        gate = g.add("Erf", inner)
    else:
        cube = g.add("Pow", x, g.exact(3)) if g.chance(0.5) else g.add("Mul", g.add("Mul", x, x), x)
        inner = g.combine("Add", g.add("Mul", cube, g.number(0.044715)), x)
        gate = g.add("Tanh", g.add("Mul", inner, g.number(math.sqrt(2 / math.pi))))
    factors = [x, g.add("Add", gate, g.number(1)), g.constant(g.number(0.5))]
    first, second, third = (factors[i] for i in g.rng.permutation(3))
    return g.add("Mul", g.add("Mul", first, second), third)


def swish(g, x):
    gate = g.add("Sigmoid", g.add("Mul", x, g.number(1.702)) if g.chance(0.5) else x)
    return g.combine("Mul", gate, x)


def clip(g, x):
    return g.add(
        "Clip", x, g.pick(None, g.exact(0), g.exact(-1)), g.pick(None, g.exact(6), g.exact(-0.5))
    )


def activation(g, x):
    kind = g.pick("Relu", "Relu", "Tanh", "LeakyRelu", "Abs", "Dropout", gelu, swish, clip)
    return g.add(kind, x) if isinstance(kind, str) else kind(g, x)


def normalization(g, x):
    axes = g.pick([1], [2, 3], [-1]) if g.is_image else [-1]

    def mean(value):
        own = [-2] if g.chance(g.deviation) else axes
        return g.add("ReduceMean", value, np.array(own))

    centre = mean(x)
    deviation = g.add("Sub", x, centre) if g.chance(0.7) else x
    square = (
        g.add("Pow", deviation, g.exact(2)) if g.chance(0.5) else g.add("Mul", deviation, deviation)
    )
    variance = g.add("Add", mean(square), g.number(0.01))
    scale, bias = along_channels(g, x, scale=0.2, mean=1), along_channels(g, x)
    form = g.pick("divide", "invert", "power", "fold")
    if form == "divide":
        y = g.add("Div", deviation, g.add("Sqrt", variance))
    elif form == "power":
        y = g.add("Mul", deviation, g.add("Pow", variance, g.exact(-0.5)))
    else:
        factor = g.add("Reciprocal", g.add("Sqrt", variance))
        if form == "fold":
            factor = g.add("Mul", factor, scale)
            shift = g.add("Sub", bias, g.add("Mul", centre, factor))
            return g.add("Add", g.add("Mul", x, factor), shift)
        y = g.add("Mul", deviation, factor)
    return g.combine("Add", g.add("Mul", y, scale), bias) if g.chance(0.8) else y


def in_other_order(g, x):
    """Operators that name axes, between Transposes."""
    rank = 4 if g.is_image else 3
    order = g.rng.permutation(rank).tolist()
    axis = order.index(1 if g.is_image else 2) - g.pick(0, rank)
    y = g.add("Transpose", x, perm=order)
    for _ in range(g.rng.integers(1, 4)):
        kind = g.pick("softmax", "centre", "halves", "flip", "pad", "pick", "tile", "activate")
        if kind == "softmax":
            y = g.add("Softmax", y, axis=axis)
        elif kind == "centre":
            y = g.add("Sub", y, g.add("ReduceMean", y, np.array([g.rng.integers(rank)])))
        elif kind == "halves":
            parts = g.op("Split", y, np.array([1, g.channels - 1]), axis=axis, outputs=2)
            y = g.add("Concat", *parts[::-1], axis=axis)
        elif kind == "flip":
            y = g.add("Slice", y, *np.array([[-1], [-(2**63)], [g.rng.integers(rank)], [-1]]))
        elif kind == "pad":
            pads = np.zeros((2, rank), np.int64)
            pads[0, axis] = 1
            y = g.add("Slice", g.add("Pad", y, pads.ravel()), *np.array([[0], [-1], [axis]]))
        elif kind == "pick":
            one = g.add("Gather", y, np.array(g.channels - 1), axis=axis)
            y = g.add("Add", y, g.add("Unsqueeze", one, np.array([axis])))
        elif kind == "tile":
            twice = g.add("Tile", y, 1 + (np.arange(rank) == axis % rank))
            y = g.add("Slice", twice, *np.array([[1], [1 + g.channels], [axis]]))
        else:
            y = activation(g, y)
    return g.add("Transpose", y, perm=np.argsort(order).tolist())


def selection(g, x):
    """Asks whether a value equals itself, as sampling and overflow guards do."""
    if g.is_tame and g.chance(0.5):
        axis = channel_axis(g)
        top, _ = g.op("TopK", x, np.array([2]), axis=axis, outputs=2)
        least = g.add("Slice", top, *np.array([[1], [2], [axis]]))
        return g.add(
            "Softmax", g.add("Where", g.add("Less", x, least), g.exact(-np.inf), x), axis=axis
        )
    if g.is_tame and g.chance(0.5):
        top = g.add("ReduceMax", x, np.array([channel_axis(g)]))
        return g.add(
            "Div",
            x,
            g.add("ReduceMax", g.cast(g.add("Equal", x, top)), np.array([channel_axis(g)])),
        )
    largest = 6e4 if g.dtype == np.float16 else 3e38
    large = g.op("Mul", x, g.exact(largest))
    guarded = g.op("Where", g.add("IsInf", g.op("Cast", large, to=1)), g.exact(0), large)
    return g.add("Div", guarded, g.exact(largest))


def quantized(g, x):
    """QuantizeLinear and DequantizeLinear around a product and the steps after it."""
    if not g.is_tame or g.dtype != np.float32:
        return activation(g, x)

    def rounded(value):
        scale = g.learned(scale=0.002, mean=0.03)
        zero = g.pick(np.uint8(128), np.int8(0), np.uint8(0), np.int8(-7))
        return g.add("DequantizeLinear", g.add("QuantizeLinear", value, scale, zero), scale, zero)

    x = rounded(x)
    shape = [g.channels, g.channels, 3, 3] if g.is_image else [g.channels] * 2
    size = 0.01 / math.sqrt(math.prod(shape[1:]))
    scales = g.learned(*g.pick([], [g.channels]), scale=size / 10, mean=size)
    codes = g.rng.integers(-127, 128, shape, np.int8)
    w = g.op("DequantizeLinear", codes, scales, axis=0 if g.is_image else 1)
    y = g.add("Conv", x, w, pads=[1] * 4) if g.is_image else g.add("MatMul", x, w)
    if g.chance(0.5):
        y = g.combine("Add", y, along_channels(g, y))
    y = rounded(g.add("Relu", y) if g.chance(0.5) else y)
    kind = g.pick("Add", "Mul", "Tanh", "flip")
    if kind == "flip":
        return rounded(g.add("Slice", y, *np.array([[-1], [-(2**63)], [1], [-1]])))
    return rounded(g.add(kind, y) if kind == "Tanh" else g.combine(kind, y, x))


def branch(g, x):
    """Another motif, inside an If."""
    outer, outputs = list(g.graph.node), list(g.outputs)
    bodies = []
    for motif in (g.pick(*(IMAGE if g.is_image else SEQUENCE)), activation):
        del g.graph.node[:]
        result = g.op("Identity", motif(g, x))
        body = type(g.graph)(name="branch", node=g.graph.node)
        body.output.add(name=result)
        bodies.append(body)
    del g.graph.node[:]
    g.graph.node.extend(outer)
    g.outputs = outputs
    condition = (
        g.free_input([], lambda _: g.chance(0.7), "bool") if g.chance(0.7) else np.array(True)
    )
    return g.add("If", condition, then_branch=bodies[0], else_branch=bodies[1])


# Images


def conv(g, x, outputs=None):
    outputs = outputs or g.channels
    size, dilation = g.pick(1, 3, 3, 3, 5), g.pick(1, 1, 1, 2)
    group = g.pick(1, 1, 1, 2, g.channels) if outputs == g.channels else 1
    depth = g.channels // group
    w = g.learned(outputs, depth, size, size, scale=1 / size / math.sqrt(depth))
    pad = size // 2 * dilation
    if g.chance(0.2):
        x = g.add("LeakyRelu", x, alpha=g.pick(0.1, 0.0, 2.0))
    if g.chance(0.2):
        x, pad = (
            g.add("Pad", x, np.array([0, 0, pad, pad] * 2), g.pick(None, g.exact(0), g.exact(1))),
            0,
        )
    bias = g.learned(outputs) if g.chance(0.5) else None
    return g.add("Conv", x, w, bias, pads=[pad] * 4, dilations=[dilation] * 2, group=group)


def batch_norm(g, x):
    parameters = [g.learned(g.channels, scale=0.1, mean=mean) for mean in (1, 0, 0, 1)]
    return g.add("BatchNormalization", x, *parameters)


def conv_block(g, x):
    y = conv(g, x)
    return tail(g, batch_norm(g, y) if g.chance(0.4) else y, x)


def concatenation(g, x):
    few = g.pick(1, 2, g.channels // 2)
    first = g.add("Relu", conv(g, x, few))
    second = first if 2 * few == g.channels and g.chance(0.3) else conv(g, x, g.channels - few)
    return g.add("Concat", first, second, axis=channel_axis(g))


def designed_filter(g, x):
    """What reads such a filter's result relies on its exact integers, zeros and signs."""
    ones = np.ones([g.channels, g.pick(1, g.channels), 3, 3], g.dtype)
    options = {"pads": [1] * 4, "group": g.channels // ones.shape[1]}
    if g.chance(0.5):
        return g.add("Sqrt", g.add("Conv", g.add("Relu", x), ones / ones[0].size, **options))
    mask = g.free_input(["n", g.channels, "h", "w"], lambda shape: g.rng.random(shape) < 0.02)
    is_clear = g.add("Equal", g.add("Conv", mask, ones, **options), g.exact(0))
    return g.add("Where", is_clear, x, g.exact(1))


def up_and_down(g, x):
    if g.chance(0.5):
        y = g.add("Resize", x, None, np.float32([1, 1, 2, 2]), mode="nearest")
    else:
        size = g.pick(2, 4)
        w = g.learned(g.channels, g.channels, size, size, scale=2 / size / math.sqrt(g.channels))
        y = tail(g, g.add("ConvTranspose", x, w, strides=[2, 2], pads=[size // 2 - 1] * 4), None)
    pool = "MaxPool" if g.is_tame and g.chance(0.5) else "AveragePool"
    return g.add(pool, y, kernel_shape=[2, 2], strides=[2, 2])


def excitation(g, x):
    return g.add("Mul", x, g.add("Sigmoid", conv(g, g.add("GlobalAveragePool", x))))


def shuffle(g, x):
    groups = g.add("Reshape", x, g.sizes_of(x, "0", 2, g.pick(-1, g.channels // 2), "2", "3"))
    swapped = g.add(
        "Transpose", groups, perm=g.pick([0, 2, 1, 3, 4], [0, 2, 1, 3, 4], [0, 2, 1, 4, 3])
    )
    return g.add("Reshape", swapped, g.sizes_of(x, "0", -1, "2", "3"))


# Sequences


def linear(g, x, outputs=None):
    w = g.learned(g.channels, outputs or g.channels, scale=1 / math.sqrt(g.channels))
    return g.add("MatMul", x, w)


def dense(g, x):
    if g.chance(0.7):
        return tail(g, linear(g, x), x)
    w = g.learned(g.channels, g.channels, scale=1 / math.sqrt(g.channels))
    rows = g.add("Flatten", x, axis=2)
    y = g.add("Gemm", rows, w, g.learned(g.channels), transB=g.pick(0, 1), alpha=g.pick(1.0, 0.5))
    return tail(g, g.add("Reshape", y, g.op("Shape", x)), x)


def mask(g, scores, keys, axis):
    lowest = -6e4 if g.dtype == np.float16 else -3e38
    # A line that is all hidden by a finite number is all rounding, in which 16 bits are free.
    is_narrow = g.dtype != np.float32
    fill = -np.inf if is_narrow and axis == 2 else g.pick(lowest, lowest, -np.inf, -1e4)

    def visible(shape):
        if g.chance(0.5):
            return np.broadcast_to(np.tri(*shape[-2:], shape[-1] - shape[-2], bool), shape)
        seen = g.rng.random(shape) < 0.7
        seen[..., 0] |= g.is_tame or (is_narrow and fill != -np.inf)
        return seen

    shape = g.pick(["h", keys], ["n", 1, 1, keys], ["n", 1, "h", keys])
    if g.chance(0.4):
        hidden = g.free_input(shape, lambda shape: ~visible(shape), "bool")
        if g.chance(0.5):
            return g.add("Where", hidden, g.exact(fill), scores)
        return g.add("Where", g.add("Not", hidden), scores, g.exact(fill))
    return g.combine(
        "Add", scores, g.free_input(shape, lambda shape: np.where(visible(shape), 0, fill))
    )


def attention(g, x):
    heads, repeats = g.pick((2, 1), (2, 2), (1, 1))
    depth = g.channels // heads
    cached = g.chance(0.3)

    def split(count):
        y = linear(g, x, count * depth) if count < heads or g.chance(0.8) else x
        target = g.sizes_of(x, "0", "1", *g.pick((count, depth), (-1, depth), (count, -1)))
        return g.add("Transpose", g.add("Reshape", y, target), perm=[0, 2, 1, 3])

    def memory():
        y = split(heads // repeats)
        if cached:
            y = g.add("Concat", g.data("n", heads // repeats, "past", depth), y, axis=2)
            g.outputs.append(y)
        if repeats == 1:
            return y
        target = g.sizes_of(y, "0", "1", repeats, "2", "3")
        spread = g.add("Expand", g.add("Unsqueeze", y, np.array([2])), target)
        return g.add("Reshape", spread, g.sizes_of(y, "0", heads, "2", "3"))

    q, k = split(heads), memory()
    v = k if g.chance(0.1) else memory()
    k = g.add("Transpose", k, perm=[0, 1, 3, 2])
    if g.chance(0.4):
        root = g.op("Sqrt", g.op("Sqrt", g.cast(g.sizes_of(q, "3"))))
        scores = g.add("MatMul", g.add("Div", q, root), g.add("Div", k, root))
    else:
        scores = g.add("Mul", g.add("MatMul", q, k), g.number(depth**-0.5))
    keys = "all" if cached else "h"
    if g.chance(0.2):
        scores = g.combine("Add", scores, g.data(heads, "h", keys))
    if g.dtype == np.float32 and g.chance(0.1):
        scores = g.add("Add", g.add("Add", scores, g.exact(1e9)), g.exact(-1e9))
    axis = g.pick(-1, -1, 3, 2)
    if g.chance(0.7) and (axis != 2 or not g.is_tame):
        scores = mask(g, scores, keys, axis)
    weights = g.add("Softmax", scores, axis=axis)
    if g.chance(0.3):
        weights = g.add("Where", g.add("IsNaN", weights), g.exact(0), weights)
    y = g.add("Transpose", g.add("MatMul", weights, v), perm=[0, 2, 1, 3])
    return g.add("Reshape", y, g.sizes_of(x, "0", "1", g.channels))


def embedding(g, x):
    words = 11
    ids = g.free_input(["n", "h"], lambda shape: g.rng.integers(words, size=shape), "int64")
    table = g.learned(words, g.channels)
    if g.chance(0.5):
        hot = g.add(
            "Equal", g.add("Unsqueeze", ids, np.array([2])), np.arange(words) + g.chance(0.1)
        )
        return g.add("Add", x, g.add("MatMul", g.cast(hot), table))
    y = g.add("Add", x, g.add("Gather", table, ids))
    g.outputs.append(g.add("MatMul", y, g.add("Transpose", table)))
    return y


def dynamically_quantized(g, x):
    if not g.is_tame or g.dtype != np.float32:
        return dense(g, x)
    codes, scale, zero = g.op("DynamicQuantizeLinear", x, outputs=3)
    w = g.rng.integers(-127, 128, [g.channels] * 2, np.int8)
    sums = g.cast(g.add("MatMulInteger", codes, w, zero, np.int8(0)))
    size = 0.01 / math.sqrt(g.channels)
    scales = g.add("Mul", scale, g.learned(*g.pick([], [g.channels]), scale=size / 10, mean=size))
    return tail(g, g.add("Mul", sums, scales), x)


EITHER = [activation, normalization, in_other_order, selection, quantized, branch]
IMAGE = [
    *EITHER,
    *[conv_block] * 4,
    batch_norm,
    concatenation,
    designed_filter,
    up_and_down,
    excitation,
    shuffle,
]
SEQUENCE = [*EITHER, *[dense] * 2, *[attention] * 4, embedding, dynamically_quantized]


def grow(g):
    """Adds a few motifs, and returns the free sizes for each of several runs."""
    g.is_image = g.chance(0.45)
    g.channels = g.pick(4, 6, 16, 32)
    x = g.data("n", g.channels, "h", "w") if g.is_image else g.data("n", "h", g.channels)
    x = conv(g, x) if g.is_image else linear(g, x)
    for _ in range(g.rng.integers(1, 5)):
        x = g.pick(*(IMAGE if g.is_image else SEQUENCE))(g, x)
    g.outputs.append(x)

    def sizes():
        lengths = (1, 2, 5, 9, 16, 22) if g.is_image else (1, 1, 3, 8, 17, 70, 150)
        n, h, w, past = g.pick(1, 1, 2), g.pick(*lengths), g.pick(*lengths), g.pick(0, 1, 9, 80)
        return {"n": n, "h": h, "w": w, "past": past, "all": past + h}

    first = sizes()
    return [first, sizes(), sizes(), first]
