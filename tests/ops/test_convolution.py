"""Conv and ConvTranspose, against a sum over taps in float64."""

import numpy as np
import pytest
from onnx import helper

import onnxrun
from harness import (
    FLOATS,
    Graph,
    assert_same,
    check,
    check_changing_shapes,
    check_error,
    check_on_each_simd_target,
    draw,
    node,
    ort,
    run,
    run_on_simd_target,
    session,
)


def tap_slices(tap, strides, dilations, counts):
    steps = zip(tap, strides, dilations, counts, strict=True)
    return (..., *(slice(t * d, t * d + (n - 1) * s + 1, s) for t, s, d, n in steps))


def naive(op, x, w, b=None, group=1, strides=None, dilations=None, pads=None, output_padding=None):
    rank = x.ndim - 2
    strides, dilations = (np.array(given or [1] * rank) for given in (strides, dilations))
    before, after = np.reshape(pads or [0] * 2 * rank, (2, rank))
    extent = (np.array(w.shape[2:]) - 1) * dilations + 1
    dtype, batch, sizes = x.dtype, x.shape[0], np.array(x.shape[2:])
    x = x.astype(float).reshape(batch, group, x.shape[1] // group, *sizes)
    w = w.astype(float).reshape(group, w.shape[0] // group, *w.shape[1:])
    if op == "Conv":
        x = np.pad(x, [(0, 0)] * 3 + list(zip(before, after, strict=True)))
        sizes = (sizes + before + after - extent) // strides + 1
        y = np.zeros((batch, group, w.shape[1], *sizes))
        for tap in np.ndindex(*w.shape[3:]):
            part = x[tap_slices(tap, strides, dilations, sizes)]
            y += (w[(..., *tap)] @ part.reshape(*x.shape[:3], sizes.prod())).reshape(y.shape)
    else:
        full = (sizes - 1) * strides + extent + (output_padding or 0)
        y = np.zeros((batch, group, w.shape[2], *full))
        for tap in np.ndindex(*w.shape[3:]):
            part = w[(..., *tap)].swapaxes(1, 2) @ x.reshape(*x.shape[:3], sizes.prod())
            y[tap_slices(tap, strides, dilations, sizes)] += part.reshape(*y.shape[:3], *sizes)
        y = y[(..., *map(slice, before, full - after))]
    y = y.reshape(batch, group * y.shape[2], *y.shape[3:])
    return (y if b is None else y + b.astype(float).reshape(-1, *[1] * rank)).astype(dtype)


def make(rng, op, sizes, inputs, outputs, kernel, dtype="float32", batch=1, **attributes):
    """A case and its result, which is of the order of one. The channels are those of one group."""
    group = attributes.get("group", 1)
    channels = [group * outputs, inputs] if op == "Conv" else [group * inputs, outputs]
    bound = 1 / np.sqrt(max(inputs, 1) * np.prod(kernel))
    x = draw(rng, dtype, [batch, group * inputs, *sizes])
    w = draw(rng, dtype, [*channels, *kernel], -bound, bound)
    b = draw(rng, dtype, [group * outputs]) if rng.random() < 0.7 else None
    return node(op, x, w, b, **attributes), naive(op, x, w, b, **attributes)


def make_small(rng, op, dtype):
    rank = rng.choice([1, 2, 2, 2, 3, 4])
    kernel, strides, dilations = rng.choice([1, 1, 2, 3], (3, rank))
    pads = rng.choice([0, 0, 1, 2, 4], (2, rank))
    extent = (kernel - 1) * dilations + 1
    attributes = {"strides": strides, "dilations": dilations, "pads": pads.ravel()}
    if op == "Conv":
        sizes = np.maximum(extent - pads.sum(0), 1) + rng.integers(0, 12 // rank, rank)
    else:
        sizes = np.maximum(pads.sum(0) // strides + 2 - extent // strides, 1) + rng.integers(
            1, 3, rank
        )
        attributes["output_padding"] = rng.integers(0, strides)
    attributes = {name: values.tolist() for name, values in attributes.items()}
    inputs, outputs = rng.choice([0, 1, 1, 1, 1, 1, 2, 3, 5, 17], 2)
    batch, group = rng.choice([0, 1, 1, 1, 1, 1, 2, 3]), int(rng.choice([1, 1, 2, 5]))
    return make(rng, op, sizes, inputs, outputs, kernel, dtype, batch, group=group, **attributes)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
def test_drawn_attributes(rng, op, dtype):
    for _ in range(150 if dtype == "float32" else 20):
        check(*make_small(rng, op, dtype))


# Sizes, channels in and out, kernel and attributes: each leads to another method.
LAYERS = [
    ([29, 31], 32, 40, [3, 3], {"pads": [1, 1, 1, 1]}),
    ([7, 7], 200, 130, [3, 3], {"pads": [1, 1, 1, 1]}),
    ([14, 13], 150, 150, [3, 3], {"pads": [2, 0, 0, 3], "batch": 2}),
    ([27, 20], 17, 33, [5, 5], {"pads": [2, 2, 2, 2]}),
    ([30, 33], 24, 24, [3, 3], {"pads": [2, 3, 2, 3], "dilations": [2, 3], "batch": 2}),
    ([20, 20], 24, 20, [3, 2], {"group": 3}),
    ([17, 17], 40, 48, [7, 1], {"pads": [3, 0, 3, 0]}),
    ([17, 17], 40, 48, [1, 7], {"pads": [0, 3, 0, 3]}),
    ([40, 90], 8, 8, [3, 19], {"pads": [1, 9, 1, 9]}),
    ([40, 90], 9, 1, [5, 5], {"pads": [2, 2, 2, 2]}),
    ([60, 90], 8, 3, [3, 5], {"strides": [2, 3]}),
    ([61, 60], 3, 64, [7, 7], {"strides": [2, 2], "pads": [3, 3, 3, 3]}),
    ([9, 9], 300, 200, [3, 3], {"strides": [2, 2]}),
    ([28, 28], 70, 90, [1, 1], {"strides": [2, 2]}),
    ([28, 28], 34, 34, [1, 1], {"group": 4}),
    ([9000], 1, 1, [64], {"strides": [2]}),
    ([700], 32, 32, [7], {"dilations": [12], "pads": [36, 36], "batch": 2}),
    ([90, 1], 100, 100, [5, 1], {}),
    ([130], 200, 210, [5], {"pads": [2, 2], "dilations": [2]}),
    ([20, 21], 1, 3, [3, 3], {"group": 20, "strides": [1, 2]}),
    ([24, 25], 20, 12, [4, 4], {"strides": [2, 2], "pads": [1, 1, 1, 1]}),
    ([14, 30], 4, 3, [9, 11], {"strides": [2, 2], "group": 2}),
    ([9, 700], 1, 1, [5, 4], {"group": 3, "pads": [2, 3, 1, 0], "dilations": [1, 2]}),
    ([9, 41], 1, 1, [3, 3], {"group": 2, "pads": [1, 1, 1, 1], "strides": [1, 2]}),
    ([12, 60], 40, 70, [3, 3], {"pads": [13, 1, 13, 1], "dilations": [13, 1]}),
    ([5, 6], 9, 70, [3, 3], {"pads": [7, 7, 7, 7], "dilations": [7, 7], "group": 2}),
    ([6, 12, 20], 16, 24, [3, 3, 3], {"pads": [1, 1, 1, 1, 1, 1]}),
    *(
        (
            [19, 29],
            1,
            1,
            [size, size],
            {"group": 85, "strides": [step] * 2, "pads": [size // 2] * 4},
        )
        for size in (3, 5, 7)
        for step in (1, 2)
    ),
]


@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
def test_each_method_on_each_simd_target(rng, op):
    made = [make(rng, op, *layer, **attributes) for *layer, attributes in LAYERS]
    cases = [case.with_initializers() for case, _ in made]
    check_on_each_simd_target(cases, [want for _, want in made], atol=1e-4)
    for constant, (varying, want) in zip(cases, made, strict=True):
        assert_same(run(varying, threads=2), [want], atol=1e-4)
        alone = run(constant)
        for threads in (2, 5):
            assert_same(run(constant, threads=threads), alone, exact=True)


def direct(case):
    """The result of a one-node Case by the definition."""
    (conv,) = case.model.graph.node
    attributes = {a.name: helper.get_attribute_value(a) for a in conv.attribute}
    with np.errstate(all="ignore"):
        return naive(conv.op_type, *case.feeds.values(), **attributes)


def check_each_way(cases, **tolerance):
    """With constant and variable weights, on each instruction set, and on several threads."""
    wanted = [direct(case) for case in cases]
    constant = [case.with_initializers() for case in cases]
    check_on_each_simd_target(constant + cases, wanted + wanted, **tolerance)
    for case in constant:
        assert_same(run(case, threads=3), run(case), exact=True)


def layers(rng, op):
    return [make(rng, op, *layer, **attributes)[0] for *layer, attributes in LAYERS]


def scatter(rng, array, values):
    for value in values:
        array[tuple(rng.integers(array.shape))] = value


@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
@pytest.mark.parametrize("outliers", [[np.nan, np.inf, 1e8], [-9999]])
def test_an_outlier_stays_in_its_windows(rng, op, outliers):
    cases = layers(rng, op)
    for case in cases:
        scatter(rng, next(iter(case.feeds.values())), outliers)
    check_each_way(cases, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
def test_non_finite_weights_meet_zeros_only_in_a_conv(rng, op):
    cases = layers(rng, op)[3:12:2] + layers(rng, op)[-11:]
    cases += [
        make(rng, op, [9, 9], 3, 5, [4, 4], t, strides=[2, 2], pads=[1] * 4)[0] for t in FLOATS[:2]
    ]
    for case in cases:
        scatter(rng, list(case.feeds.values())[1], [np.inf, -np.inf, np.nan])
    check_each_way(cases, atol=1e-4)


@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
def test_windows_of_zeros_give_the_bias_exactly(rng, op):
    cases = layers(rng, op)
    for case in cases:
        x = next(iter(case.feeds.values()))
        x[(..., *(slice(size // 3, None) for size in x.shape[2:]))] = 0
    for target in onnxrun.simd_targets():
        results = run_on_simd_target([case.with_initializers() for case in cases], target)
        for case, (got,) in zip(cases, results, strict=True):
            x, *rest = case.feeds.values()
            want = direct(case)
            empty = want == direct(case.with_feeds(0 * x, *rest))
            assert_same(got, want, atol=1e-4)
            assert_same(got[empty], want[empty], rtol=0, atol=1e-30)


def test_a_leak_is_mended_before_the_residual_and_the_activation(rng):
    g = Graph()
    data = draw(rng, "float32", [1, 32, 40, 40])
    data[0, 3, 17, 20], data[0, :, 30:, 30:] = 1e8, 0
    x = g.input(data)
    w, b = draw(rng, "float32", [32, 32, 3, 3], -0.1, 0.1), draw(rng, "float32", [32])
    y = g.op("Conv", g.op("LeakyRelu", x), w, b, pads=[1] * 4)
    y = g.op("Relu", g.op("Add", y, g.op("Conv", x, w[..., :1, :1].copy())))
    check(g.case(g.op("Mul", y, np.float32(0.5))), oracles=[ort], atol=1e-4)


def designed_filters(rng, shape):
    """Filters of each kind that training does not give, by name."""
    taps = rng.normal(size=shape)
    return {
        "ones": np.ones(shape),
        "integers": rng.integers(-40, 40, shape),
        "sixteenths": rng.integers(-8, 8, shape) / 16,
        "blur": rng.random(shape),
        "antisymmetric": taps - np.flip(taps, tuple(range(2, len(shape)))),
        "derivative": taps - taps.mean(tuple(range(2, len(shape))), keepdims=True),
        "one among learned": np.where(np.indices(shape)[:2].min(0) == 0, 1, taps),
    }


@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
@pytest.mark.parametrize(("sizes", "kernel"), [([48, 48], [3, 3]), ([900], [5])])
def test_only_learned_filters_round_otherwise_than_the_direct_sum(rng, op, sizes, kernel):
    x = rng.integers(0, 2, [1, 64, *sizes]).astype(np.float32)
    for name, w in designed_filters(rng, [64, 64, *kernel]).items():
        case = node(op, x, w.astype(np.float32))
        got = run(case.with_initializers())
        assert_same(got, run(case, optimize=False), exact=True, where=name)
        if name in ("ones", "integers", "sixteenths"):
            assert_same(got, [direct(case)], rtol=0, atol=1e-30, where=name)
    learned = node(op, x, rng.normal(size=[64, 64, *kernel]).astype(np.float32))
    unoptimised = run(learned.with_initializers(), optimize=False)
    assert_same(unoptimised, run(learned), exact=True)
    assert not np.array_equal(run(learned.with_initializers()), unoptimised), "Winograd is not used"


def test_conv_transpose_does_no_more_work_when_dilated(rng):
    def work(dilation):
        attributes = {"strides": [2, 2], "dilations": [dilation] * 2}
        case, want = make(rng, "ConvTranspose", [8, 8], 8, 8, [3, 3], **attributes)
        profiled = session(case.with_initializers(), profile=True)
        assert_same(profiled.run(None, case.with_initializers().feeds), [want])
        return sum(entry.flops for entry in profiled.profile())

    assert work(31) == work(1) > 0


def test_changing_shapes_change_the_method(rng):
    case = make(rng, "Conv", [40, 40], 32, 32, [3, 3], pads=[1] * 4)[0].with_initializers()
    sizes = ([1, 1], [7, 7], [1, 200], [200, 1])
    others = [case.with_feeds(draw(rng, "float32", [1, 32, *size])) for size in sizes]
    check_changing_shapes(case, *others)


@pytest.mark.parametrize(
    ("auto_pad", "pads"),
    [("SAME_UPPER", [1, 2, 2, 2]), ("SAME_LOWER", [2, 2, 1, 2]), ("VALID", None)],
)
def test_auto_pad_uses_the_dilated_extent(rng, auto_pad, pads):
    x, w = draw(rng, "float32", [1, 4, 8, 7]), draw(rng, "float32", [6, 2, 3, 3])
    attributes = {"group": 2, "dilations": [2, 2], "strides": [2, 1]}
    want = naive("Conv", x, w, pads=pads, **attributes)
    check(node("Conv", x, w, auto_pad=auto_pad, **attributes), want)


@pytest.mark.parametrize(
    "attributes",
    [
        {"auto_pad": "SAME_UPPER"},
        {"auto_pad": "SAME_LOWER"},
        {"output_shape": [8, 11]},
        {"output_shape": [6, 13]},
        {"output_shape": [8, 11], "auto_pad": "SAME_UPPER"},
    ],
)
def test_conv_transpose_derives_its_pads(rng, attributes):
    x, w = draw(rng, "float32", [2, 3, 4, 4]), draw(rng, "float32", [3, 2, 3, 3])
    check(node("ConvTranspose", x, w, strides=[2, 3], **attributes), oracles=[ort])


@pytest.mark.parametrize(
    ("shape", "kernel", "attributes"),
    [
        ([2, 4, 96, 50], [2, 2], {"strides": [2, 2]}),
        ([1, 4, 97, 50], [2, 2], {"strides": [2, 2]}),
        ([2, 4, 96, 50], [3, 3], {"strides": [3, 2], "pads": [0, 1, 0, 1], "group": 2}),
        ([1, 4, 96, 99], [1, 4], {"strides": [2, 2], "output_padding": [1, 0], "group": 4}),
        ([1, 4, 96, 50], [2, 2], {"strides": [2, 2], "pads": [0, 0, 1, 0]}),
        ([2, 4, 96, 50], [1, 3], {"strides": [2, 2], "output_padding": [1, 1]}),
        ([2, 4, 9000], [2], {"strides": [3], "output_padding": [1]}),
        ([2, 4, 96, 50], [3, 3], {"strides": [2, 2], "pads": [1, 1, 0, 0]}),
        ([1, 4, 99, 50], [4, 2], {"strides": [3, 1], "pads": [5, 0, 1, 0], "dilations": [2, 1]}),
        ([2, 4, 9001], [5], {"strides": [2], "pads": [2, 2]}),
        ([2, 4, 9000], [2], {"strides": [2]}),
        ([1, 4, 12, 20, 20], [2, 2, 2], {"strides": [2, 2, 2]}),
    ],
)
def test_conv_transpose_large_enough_for_bands(rng, shape, kernel, attributes):
    g = Graph()
    w = draw(rng, "float32", [4, 12 // attributes.get("group", 1), *kernel])
    x = g.input(draw(rng, "float32", shape))
    y = g.op("ConvTranspose", x, w, draw(rng, "float32", [12]), **attributes)
    check(g.case(g.op("Tanh", y)), oracles=[ort], atol=1e-5)


@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
@pytest.mark.parametrize(
    ("x", "bias", "attributes", "message"),
    [
        ([1, 3, 5, 5], 2, {}, "does not fit"),
        ([1, 2, 5], 2, {}, "does not fit|perm"),
        ([1, 2, 5, 5], 3, {}, "bias"),
        ([1, 2, 5, 5], 2, {"group": 0}, "groups"),
        ([1, 2, 5, 5], 2, {"strides": [0, 1]}, "strides"),
        ([1, 2, 5, 5], 2, {"dilations": [1]}, "dilations"),
        ([1, 2, 5, 5], 2, {"pads": [0, 0, -1, 0]}, "pads"),
        ([1, 2, 5, 5], 2, {"pads": [2**62] * 4}, "pads"),
        ([1, 2, 5, 5], 2, {"kernel_shape": [2, 2]}, "kernel_shape"),
        ([1, 2, 5, 5], 2, {"auto_pad": "SAME"}, "auto_pad"),
    ],
)
def test_bad_input(op, x, bias, attributes, message):
    operands = (np.ones(shape, np.float32) for shape in (x, [2, 2, 3, 3], [bias]))
    check_error(node(op, *operands, **attributes), message)


def test_window_larger_than_the_input():
    x, w = np.ones([1, 1, 2], np.float32), np.ones([1, 1, 9], np.float32)
    check_error(node("Conv", x, w), "window spans 9")
