"""Elementwise operators, alone and fused into chains."""

import math

import numpy as np
import pytest

import onnxrun
from harness import (
    Graph,
    allowed_types,
    check,
    check_changing_shapes,
    check_error,
    check_on_each_simd_target,
    draw,
    draw_broadcast,
    draw_shape,
    node,
    operators_run,
    reference,
    run,
    run_on_simd_target,
)

erf, erfc = np.vectorize(math.erf), np.vectorize(math.erfc)

# Each operator's definition in float64, and the error allowed in float32 units in the last place.
FUNCTIONS = {
    "Exp": (np.exp, 2),
    "Expm1": (np.expm1, 4),
    "Log": (np.log, 4),
    "Log1p": (np.log1p, 4),
    "Sqrt": (np.sqrt, 1),
    "Reciprocal": (np.reciprocal, 1),
    "Erf": (erf, 4),
    "Tanh": (np.tanh, 4),
    "Sigmoid": (lambda x: 1 / (1 + np.exp(-x)), 4),
    "Softplus": (lambda x: np.logaddexp(x, 0), 8),
    "Sinh": (np.sinh, 8),
    "Cosh": (np.cosh, 8),
    "Sin": (np.sin, 8),
    "Cos": (np.cos, 8),
    "Tan": (np.tan, 16),
    "Asin": (np.arcsin, 8),
    "Acos": (np.arccos, 8),
    "Atan": (np.arctan, 8),
    "Asinh": (np.arcsinh, 8),
    "Acosh": (np.arccosh, 8),
    "Atanh": (np.arctanh, 8),
    "Ceil": (np.ceil, 0),
    "Floor": (np.floor, 0),
    "Round": (np.round, 0),
    "Sign": (np.sign, 0),
    "Relu": (lambda x: np.maximum(x, 0), 0),
}
ACTIVATIONS = (
    "LeakyRelu ThresholdedRelu Elu Selu Celu HardSigmoid HardSwish Swish Softsign Mish Gelu"
)
BINARY = "Add Sub Mul Div Min Max Less Greater LessOrEqual GreaterOrEqual Equal And Or Xor"


@pytest.mark.parametrize("target", onnxrun.simd_targets())
def test_functions_are_accurate_over_the_whole_range(rng, target):
    special = [0, -0.0, np.inf, -np.inf, np.nan, 1, -1, 0.5, 2.5, 88.5, 88.8, -86.9, 3e38, 1e-40]
    anywhere = rng.integers(0, 1 << 32, 10000, np.uint32).view(np.float32)
    near = [draw(rng, "float32", [5000], -limit, limit) for limit in (1, 6, 100, 30000)]
    x = np.concatenate([np.array(special, np.float32), anywhere, *near])
    results = run_on_simd_target([node(op, x) for op in FUNCTIONS], target)
    for (op, (function, units)), (got,) in zip(FUNCTIONS.items(), results, strict=True):
        with np.errstate(all="ignore"):
            want = function(x.astype(float)).astype(np.float32)
        # The formula of Sigmoid overflows before its result is subnormal.
        least = 2e-38 if op == "Sigmoid" else 2.0**-149
        np.testing.assert_allclose(got, want, units * 2.0**-23, least, err_msg=op)


def test_gelu_is_accurate_in_its_tail():
    x = np.linspace(-12, 12, 4001, dtype=np.float32)
    want = (x * erfc(-x.astype(float) / math.sqrt(2)) / 2).astype(np.float32)
    # The definition itself, in float32, is off by up to half a unit of 1 + erf.
    check_on_each_simd_target([node("Gelu", x)], [want], rtol=2e-5, atol=2.0**-24)


@pytest.mark.parametrize("op", [*FUNCTIONS, *ACTIVATIONS.split(), "Neg", "Abs"])
def test_unary_in_every_type(rng, op):
    low = 1 if op == "Acosh" else 0.1 if op in ("Log", "Sqrt", "Reciprocal", "Log1p") else -0.9
    for dtype in allowed_types(op):
        x = draw(rng, dtype, draw_shape(rng), *([low, low + 1.8] if "float" in dtype else []))
        # The reference evaluator computes some narrow or double types less exactly than it could.
        if op in FUNCTIONS and "float" in dtype and x.size:
            check(node(op, x), np.asarray(FUNCTIONS[op][0](x.astype(float))).astype(dtype))
        elif "float" in dtype and x.size:
            (want,) = reference(node(op, x.astype(np.float32).ravel()))
            check(
                node(op, x),
                want.reshape(x.shape).astype(dtype),
                **{"rtol": 1e-5, "atol": 1e-6} if dtype == "float64" else {},
            )
        else:
            check(node(op, x), x if x.size == 0 else None, oracles=[reference])


@pytest.mark.parametrize("op", [*BINARY.split(), "BitwiseAnd", "BitwiseOr", "BitwiseXor"])
def test_binary_in_every_type_with_broadcasting(rng, op):
    for dtype in allowed_types(op):
        shape = draw_shape(rng)
        a, b = (draw(rng, dtype, draw_broadcast(rng, shape)) for _ in range(2))
        if op == "Div":
            b = np.where(b == 0, 1, b).astype(dtype)
        check(node(op, a, b))


def test_every_way_of_broadcasting_on_each_target(rng):
    cases, expected = [], []
    for _ in range(150):
        shape = [int(size) for size in rng.choice([1, 2, 3, 17, 130, 700], rng.integers(1, 5))]
        dtype = rng.choice(["float32", "int8", "int16", "float64"])
        if math.prod(shape) < 200_000:
            a, b, c = (draw(rng, dtype, draw_broadcast(rng, shape)) for _ in range(3))
            g = Graph()
            cases.append(g.case(g.op("Sub", g.op("Add", g.input(a), g.input(b)), g.input(c))))
            expected.append(np.asarray(np.subtract(np.add(a, b), c)))
    check_on_each_simd_target(cases, expected, exact=True)
    for case, want in zip(cases, expected, strict=True):
        np.testing.assert_array_equal(run(case, threads=3)[0], want)


def test_integers_stay_exact_beyond_a_double():
    a = np.array([2**62 + 1, -(2**62) - 1, -(2**63), 7])
    b = np.array([3, 3, -1, -2])
    check(node("Div", a, b), np.array([1537228672809129301, -1537228672809129301, -(2**63), -3]))
    check(node("Mod", a, b), np.array([2, 1, 0, -1]))
    check(node("Mod", a, b, fmod=1), np.array([2, -2, 0, 1]))
    base, power = np.array([3, -7, 2, -1, 1]), np.array([39, 21, -1, -3, -9])
    check(node("Pow", base, power), np.array([3**39, (-7) ** 21, 0, -1, 1]))


def test_narrow_integers_on_each_target(rng):
    cases, expected = [], []
    for dtype in ("int8", "uint8", "int32"):
        limits = np.iinfo(dtype)
        least, most = limits.min, limits.max
        edges = np.array([least, least + 1, -1, 1, most - 1, most]).astype(dtype)
        a, b = rng.integers(least, most, (2, 301), dtype)
        a, b = np.append(a, edges.repeat(6)), np.append(b, np.tile(edges, 6))
        b[b == 0] = 3
        rest = np.fmod(a.astype(int), b)
        results = {"Mul": a * b, "Min": np.minimum(a, b), "Max": np.maximum(a, b)}
        results |= {"Less": a < b, "LessOrEqual": a <= b, "Equal": a == b}
        results["Div"] = ((a - rest) // b).astype(dtype)
        cases += [*(node(op, a, b) for op in results), node("Mod", a, b, fmod=1), node("Sign", a)]
        expected += [*results.values(), rest.astype(dtype), np.sign(a)]
    check_on_each_simd_target(cases, expected)


@pytest.mark.parametrize("op", ["Div", "Mod"])
@pytest.mark.parametrize("dtype", ["int64", "int32", "uint8"])
def test_integer_division_by_zero_is_refused(op, dtype):
    check_error(node(op, np.array([1, 2], dtype), np.array([1, 0], dtype)), "division by zero")


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_mod_beside_a_whole_quotient_is_exact(rng, dtype):
    b = draw(rng, dtype, [1024], 0.1, 9)
    multiples = b * rng.integers(-100_000, 100_000, b.size).astype(dtype)
    dividends = [multiples, *(np.nextafter(multiples, way) for way in (-np.inf, np.inf))]
    cases = [node("Mod", a.astype(dtype), b, fmod=1) for a in dividends]
    check_on_each_simd_target(cases, [np.fmod(a, b).astype(dtype) for a in dividends], exact=True)


def test_float64_functions_on_each_target(rng):
    special = [0, -0.0, np.inf, -np.inf, np.nan, 1e-300, 1e300, *np.arange(1, 99) * np.pi / 2]
    x = np.concatenate([special, *(rng.uniform(-n, n, 2000) for n in (1e-3, 3, 50, 1e5))])
    with np.errstate(invalid="ignore"):
        expected = [np.sin(x), np.cos(x), np.tanh(x)]
    cases = [node(op, x) for op in ("Sin", "Cos", "Tanh")]
    check_on_each_simd_target(cases, expected, rtol=8 * 2.0**-52, atol=0)


@pytest.mark.parametrize("dtype", allowed_types("IsNaN", variable="T1"))
def test_is_nan_and_is_inf(dtype):
    x = np.tile([0, -0.0, 1, -2, np.nan, -np.nan, np.inf, -np.inf], 9).astype(dtype)
    wide = x.astype(float)
    cases, expected = [node("IsNaN", x)], [np.isnan(wide)]
    for down, up in np.ndindex(2, 2):
        cases.append(node("IsInf", x, detect_negative=down, detect_positive=up))
        expected.append(np.isneginf(wide) & bool(down) | np.isposinf(wide) & bool(up))
    check_on_each_simd_target(cases, expected)


def test_mod_of_floats(rng):
    a = np.array([-4.5, 4.5, 0, -0.0, 3, -3, np.inf, 1], np.float32)
    b = np.array([2, -2, -3, 3, np.inf, np.inf, 2, 0], np.float32)
    a, b = (np.append(x, draw(rng, "float32", [999]) ** 9) for x in (a, b))
    with np.errstate(all="ignore"):
        check(node("Mod", a, b), np.mod(a, b), exact=True)
        check(node("Mod", a, b, fmod=1), np.fmod(a, b), exact=True)


@pytest.mark.parametrize("power", [2, 3, 0.5, -1.5, 0])
@pytest.mark.parametrize("dtype", ["float32", "float64", "float16"])
def test_pow_of_a_constant(rng, power, dtype):
    check(node("Pow", draw(rng, dtype, [37], 0.1, 3), np.array(power, dtype)))


@pytest.mark.parametrize("dtype", allowed_types("BitShift"))
def test_shifts_by_any_count(rng, dtype):
    x, counts = draw(rng, dtype, [200]), draw(rng, dtype, [200], -3, 70)
    cases = [node("BitShift", x, counts, direction=way) for way in ("LEFT", "RIGHT")]
    check_on_each_simd_target(cases, [np.left_shift(x, counts), np.right_shift(x, counts)])


def test_nan_and_infinity_pass_through():
    x = np.array([np.nan, 1, np.inf, -np.inf], np.float32)
    y = np.array([1, np.nan, 0, 0], np.float32)
    bounds = np.float32(0), np.float32(6)
    cases = [node("Min", x, y), node("Max", x, y), node("Clip", x, *bounds), node("PRelu", x, -y)]
    with np.errstate(invalid="ignore"):
        expected = [np.minimum(x, y), np.maximum(x, y), x.clip(0, 6), np.where(x < 0, x * -y, x)]
    check_on_each_simd_target(cases, expected)


@pytest.mark.parametrize("dtype", allowed_types("Where"))
def test_where(rng, dtype):
    shape = draw_shape(rng)
    arrays = [draw(rng, kind, draw_broadcast(rng, shape)) for kind in ("bool", dtype, dtype)]
    check(node("Where", *arrays), np.where(*arrays))


@pytest.mark.parametrize("count", [1, 3, 32, 33, 100])
def test_variadic(rng, count):
    arrays = [draw(rng, "float32", draw_broadcast(rng, [3, 5])) for _ in range(count)]
    stacked = np.stack(np.broadcast_arrays(*arrays))
    for op, function in {"Sum": np.sum, "Mean": np.mean, "Min": np.min, "Max": np.max}.items():
        check(node(op, *arrays), np.asarray(function(stacked, axis=0)))


def test_broadcasting_before_opset_7(rng):
    a, b = draw(rng, "float32", [3, 3, 3]), draw(rng, "float32", [3])
    g = Graph(opset=6)
    total = g.op("Add", g.op("Neg", g.input(a)), g.input(b), broadcast=1, axis=0)
    check(g.case(g.op("Abs", total)), np.abs(b[:, None, None] - a))
    check(node("Mul", a, b, opset=6, broadcast=1), a * b)
    check(node("PRelu", a, b, opset=6), np.where(a < 0, a * b[:, None], a))
    check_error(node("Add", a, b, opset=6), "broadcast=1")


def test_a_chain_rounds_and_wraps_after_every_step():
    for x, step in ((np.float16([2048]), np.float16(1)), (np.int8([127]), np.int8(2))):
        g = Graph()
        product = g.op("Mul", g.op("Add", g.op("Add", g.input(x), step), step), step)
        case = g.case(g.op("Div", product, step))
        want = (x + step + step) * step
        check(case, (want / step).astype(x.dtype))
        assert operators_run(case) == ["onnxrun:Elementwise"]


def test_a_chain_with_a_small_part_and_changing_shapes(rng):
    g = Graph()
    x, y = draw(rng, "float32", [5, 300]), draw(rng, "float32", [5, 1], 1, 2)
    case = g.case(g.op("Mul", g.input(x), g.op("Reciprocal", g.op("Sqrt", g.input(y)))))
    check(case, x / np.sqrt(y))
    check_changing_shapes(case, case.with_feeds(x[:, :1], y), case.with_feeds(x[:0], y[:1]))


def test_an_error_in_a_chain_names_its_node():
    g = Graph()
    a, b = g.input(np.zeros([2], np.float32)), g.input(np.zeros([3], np.float32))
    check_error(g.case(g.op("Neg", g.op("Add", a, b))), r"\(Add, opset \d+\): cannot broadcast")
