import numpy as np
import pytest

from harness import (
    INTEGERS,
    allowed_types,
    assert_same,
    check,
    check_changing_shapes,
    check_error,
    check_on_each_simd_target,
    draw,
    draw_shape,
    node,
    ort,
    reference,
    run,
)

COORDINATES = [
    "half_pixel",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_crop_and_resize",
]
ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]


def f32(*values):
    return np.array(values, np.float32)


def draw_resize(rng, mode, dtype):
    shape = draw_shape(rng, (1, 4), min_size=1)
    axes = rng.permutation(len(shape))[: rng.integers(1, len(shape) + 1)].tolist()
    coordinates = str(rng.choice(COORDINATES))
    roi = scales = sizes = policy = None
    if coordinates == "tf_crop_and_resize":
        roi = rng.uniform(-0.2, 1.2, 2 * len(axes))
    # Exact ties are for the nearest mode's own test: the oracle rounds on the way to them.
    if rng.random() < 0.5 or mode == "nearest":
        scales = f32(*rng.choice([0.5, 1, 1, 2, 4] + [0.75, 1.25] * (mode != "nearest"), len(axes)))
        # The reference evaluator resamples an axis that keeps its length; see the test below.
        if mode == "linear":
            scales[np.floor(scales * np.take(shape, axes)) == np.take(shape, axes)] = 1
    else:
        sizes = rng.integers(1, 12, len(axes))
        policy = str(rng.choice(["stretch", "stretch", "not_larger", "not_smaller"]))
    return node(
        "Resize",
        draw(rng, dtype, shape),
        roi,
        scales,
        sizes,
        mode=mode,
        axes=axes,
        coordinate_transformation_mode=coordinates,
        keep_aspect_ratio_policy=policy,
        nearest_mode=str(rng.choice(ROUNDINGS)),
        antialias=int(mode != "nearest" and rng.random() < 0.4),
        exclude_outside=int(mode != "nearest" and rng.random() < 0.3),
        cubic_coeff_a=float(rng.choice([-0.5, -0.75])),
        extrapolation_value=7.0,
    )


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_drawn_attributes(rng, mode, dtype):
    for _ in range(40):
        check(draw_resize(rng, mode, dtype), oracles=[reference], rtol=1e-4, atol=1e-5)


def test_aligned_corners_drop_the_fraction_of_a_length():
    x = f32(0, 10, 20, 30, 40)
    case = node(
        "Resize", x, None, f32(0.75), mode="linear", coordinate_transformation_mode="align_corners"
    )
    check(case, f32(0, 20, 40))


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_an_axis_that_keeps_its_length_is_copied_as_in_pytorch(rng, mode):
    x = draw(rng, "float32", [1, 2, 4, 5])
    check(node("Resize", x, None, f32(1, 1, 1.2, 1.1), mode=mode), x)
    wider = ort(node("Resize", x, None, f32(1, 1, 1, 2), mode=mode))
    check(node("Resize", x, None, f32(1, 1, 1.2, 2), mode=mode), wider)


def image_cases(rng):
    for mode in ["nearest", "linear", "cubic"]:
        for channels in [1, 3, 8, 21]:
            for down, across in [(2, 2), (0.5, 0.25), (1.25, 0.5), (0.75, 4), (1, 2), (2, 1)]:
                x = draw(rng, "float32", [2, 12, 36, channels])
                yield node("Resize", x, None, f32(1, down, across, 1), mode=mode)


def test_images_on_each_simd_target(rng):
    check_on_each_simd_target(list(image_cases(rng)), oracles=[reference])


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_threads_give_the_same_bits(rng, mode):
    case = node("Resize", draw(rng, "float32", [1, 5, 97, 83]), None, f32(1, 1, 2.3, 3), mode=mode)
    assert_same(run(case, threads=2), run(case), exact=True)


@pytest.mark.parametrize("dtype", allowed_types("Resize", variable="T1"))
def test_nearest_moves_every_type(rng, dtype):
    x = draw(rng, dtype, [2, 3, 9])
    check(node("Resize", x, None, f32(2, 1, 3)), x.repeat(2, 0).repeat(3, 2), exact=True)
    check(node("Resize", x, None, f32(1, 2, 1)), x.repeat(2, 1), exact=True)


@pytest.mark.parametrize("dtype", [*INTEGERS[:3], *INTEGERS[4:7], "float16", "bfloat16"])
def test_other_types_round_and_saturate(rng, dtype):
    x = draw(rng, dtype, [5, 6])
    check(node("Resize", x, None, f32(2, 1), mode="cubic"), oracles=[reference])


@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_nearest_ties_are_exact(rounding):
    for length, size in [(6, 20), (20, 6), (14, 21), (49, 7), (3, 18)]:
        doubled = 2 * np.arange(size) * length
        offset = {"round_prefer_floor": size - 1, "round_prefer_ceil": size, "floor": 0}
        index = (doubled + offset.get(rounding, 2 * size - 1)) // (2 * size)
        attributes = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": rounding}
        case = node("Resize", np.arange(length), None, None, np.array([size]), **attributes)
        check(case, np.minimum(index, length - 1))


def test_inexact_scales_mean_what_they_do_in_float32(rng):
    attributes = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    for scale in [0.6, 0.7, 1.1, 1 / 3]:
        x = draw(rng, "float32", [30])
        check(node("Resize", x, None, f32(scale), **attributes), oracles=[ort])


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_early_versions(rng, mode):
    x = draw(rng, "float32", [1, 2, 5, 4])
    want = check(node("Upsample", x, f32(1, 1, 2, 1.5), opset=9, mode=mode), oracles=[ort])
    check(node("Upsample", x, opset=7, mode=mode, scales=[1.0, 1.0, 2.0, 1.5]), want)
    old_name = mode.replace("linear", "bilinear")
    check(node("Upsample", x, opset=1, mode=old_name, height_scale=2.0, width_scale=1.5), want)
    check(node("Resize", x, f32(1, 1, 0.6, 2), opset=10, mode=mode), oracles=[ort])
    sizes = np.array([1, 2, 3, 7])
    want = reference(node("Resize", x, None, None, sizes, mode=mode))
    check(node("Resize", x, f32(), f32(), sizes, opset=11, mode=mode), want)


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_half_pixel_symmetric(rng, mode):
    attributes = {"mode": mode, "coordinate_transformation_mode": "half_pixel_symmetric"}
    for scales in [f32(0.5, 1.7), f32(2.5, 0.6)]:
        check(
            node("Resize", draw(rng, "float32", [3, 9]), None, scales, **attributes), oracles=[ort]
        )


def test_tf_half_pixel_for_nn():
    attributes = {"coordinate_transformation_mode": "tf_half_pixel_for_nn", "nearest_mode": "floor"}
    case = node("Resize", f32(0, 1, 2, 3), f32(), f32(0.5), opset=11, **attributes)
    check(case, f32(1, 3))


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "int64", "object"])
def test_nearest_by_whole_factors_repeats(rng, dtype):
    x = draw(rng, dtype, [2, 3, 5, 70])
    case = node("Resize", x, None, np.float32([1, 1, 3, 2]), mode="nearest")
    check(case, x.repeat(3, axis=2).repeat(2, axis=3))


def test_a_single_cubic_sample_lies_at_zero():
    attributes = {"mode": "cubic", "coordinate_transformation_mode": "pytorch_half_pixel"}
    check(node("Resize", f32(5, 1, 9), None, None, np.array([1]), **attributes), f32(5))


def test_empty_and_changing_shapes(rng):
    case = node("Resize", draw(rng, "float32", [3, 4]), None, f32(2, 2), mode="linear")
    empty = case.with_feeds(np.zeros([0, 4], np.float32), f32(2, 2))
    check(empty, np.zeros([0, 8], np.float32))
    check_changing_shapes(case, empty, case.with_feeds(draw(rng, "float32", [3, 4]), f32(1, 1)))


def test_bad_input(rng):
    x = draw(rng, "float32", [3, 4])
    check_error(node("Resize", x), "exactly one")
    check_error(node("Resize", x, None, f32(2, 2), np.array([1, 1])), "exactly one")
    check_error(node("Resize", x, None, f32(2)), "1 scales for 2 axes")
    check_error(node("Resize", x, None, f32(1, np.nan)), "positive")
    check_error(node("Resize", x, None, f32(1, 1e30)), "too long")
    check_error(node("Resize", x, None, None, np.array([1, -1])), "cannot resize")
    check_error(node("Resize", x[:0], None, None, np.array([1, 1])), "cannot resize")
    check_error(node("Resize", x, None, f32(2, 2), mode="area"), "area")
    check_error(node("Resize", draw(rng, "string", [2]), None, f32(2), mode="linear"), "nearest")
