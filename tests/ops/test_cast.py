"""Cast between every pair of types, against NumPy and ml_dtypes."""

import ml_dtypes
import numpy as np
import pytest

from harness import (
    allowed_types,
    check,
    check_error,
    check_on_each_simd_target,
    draw,
    dtype_of,
    node,
    onnx_type,
)

NUMERIC = [name for name in allowed_types("Cast", variable="T1") if name != "object"]
NARROW_FLOATS = [name for name in NUMERIC if "float" in name and dtype_of(name).itemsize <= 2]


def cast(x, to, **attributes):
    return node("Cast", x, to=onnx_type(to), **attributes)


def every_value(name):
    dtype = dtype_of(name)
    patterns = np.arange(1 << ml_dtypes.finfo(dtype).bits)
    return patterns.astype(f"u{dtype.itemsize}").view(dtype)


def test_every_narrow_float_widens_exactly():
    arrays = [every_value(name) for name in NARROW_FLOATS]
    with np.errstate(invalid="ignore"):
        expected = [x.astype(np.float32) for x in arrays]
    check_on_each_simd_target([cast(x, "float32") for x in arrays], expected, exact=True)


def test_narrowing_rounds_to_nearest_even():
    cases, expected = [], []
    for name in set(NARROW_FLOATS) - {"float8_e8m0fnu"}:
        with np.errstate(all="ignore"):
            exact = np.unique(every_value(name).astype(float))
            exact = exact[np.isfinite(exact)]
            ties = ((exact[1:] + exact[:-1]) / 2).astype(np.float32)
            neighbours = [np.nextafter(ties, np.float32(way)) for way in (-np.inf, np.inf)]
            beyond = np.array([exact[-1] * 1.01, exact[-1] * 1.2, np.inf, -np.inf], np.float32)
            x = np.concatenate([exact.astype(np.float32), ties, *neighbours, beyond])
            cases.append(cast(x, name, saturate=0))
            expected.append(x.astype(name))
    check_on_each_simd_target(cases, expected, exact=True)


def test_wide_numbers_are_rounded_to_float16_once():
    exact = np.unique(every_value("float16")[:0x7C00].astype(float))
    ties = (exact[1:] + exact[:-1]) / 2
    doubles = np.concatenate(
        [ties, np.nextafter(ties, 0), -np.nextafter(ties, 1e9), [1e300, 1e-300]]
    )
    arrays = [doubles, np.arange(-70_000, 70_000), np.arange(-70_000, 70_000, dtype="int32") * 257]
    with np.errstate(over="ignore"):
        expected = [x.astype(float).astype("float16") for x in arrays]
    check_on_each_simd_target([cast(x, "float16") for x in arrays], expected, exact=True)


def test_every_pair_of_types(rng):
    cases, expected = [], []
    for source in NUMERIC:
        for target in set(NUMERIC) - {"float8_e8m0fnu"}:
            wraps = "int" in source and (
                "int" in target or target in ("bool", "float32", "float64")
            )
            x = draw(
                rng,
                source,
                [37],
                *(
                    []
                    if wraps
                    else [0.1 if "float" in source else 0, 1.4 if "float" in source else 1]
                ),
            )
            wide = x.astype(
                float if "float" in source else np.uint64 if source == "uint64" else int
            )
            cases.append(cast(x, target))
            expected.append(wide.astype(target))
    check_on_each_simd_target(cases, expected, exact=True)


@pytest.mark.parametrize("source", ["float32", "float64"])
def test_floats_truncate_and_then_wrap(source):
    x = np.array([-2.9, 2.9, 3e9, -(2.0**40), np.nan], source)
    for part in (slice(2), slice(5)):
        want = np.array([-2, 2, 3_000_000_000, -(2**40), 0])[part]
        for dtype in ("int64", "int32", "uint8"):
            check(cast(x[part], dtype), want.astype(dtype))


def test_float8_saturates_by_default():
    x = np.array([1e9, -np.inf, np.nan], np.float32)
    check(cast(x, "float8_e4m3fn"), np.array([448, -448, np.nan]).astype("float8_e4m3fn"))


@pytest.mark.parametrize(
    ("mode", "want"), [("up", [2, 2, 2]), ("down", [1, 1, 2]), ("nearest", [1, 2, 2])]
)
def test_exponent_only_rounding(mode, want):
    x = np.array([1.25, 1.5, 2], np.float32)
    check(
        cast(x, "float8_e8m0fnu", round_mode=mode), np.array(want, float).astype("float8_e8m0fnu")
    )


def test_strings():
    texts = np.array(["3.5", "-1e-3", "+INF", "-inf", "NaN", " 7 "], object)
    check(cast(texts, "float32"), np.array([3.5, -1e-3, np.inf, -np.inf, np.nan, 7], np.float32))
    large = np.array(["9007199254740993", "-100.5"], object)
    check(cast(large, "int64"), np.array([2**53 + 1, -100]))
    numbers = np.array([0.1, -2, np.inf, np.nan], np.float32)
    check(cast(numbers, "string"), np.array(["0.1", "-2", "INF", "NaN"], object))
    check(cast(texts, "string"), texts)
    check_error(cast(np.array(["1x"], object), "float32"), 'cannot read "1x"')


def test_bit_cast(rng):
    x = draw(rng, "float32", [5])
    check(node("BitCast", x, to=onnx_type("int32")), x.view(np.int32))
    check_error(node("BitCast", x, to=onnx_type("int64")), "another width")
