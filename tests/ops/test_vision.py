import itertools

import numpy as np
import pytest

from harness import (
    FLOATS,
    allowed_types,
    assert_same,
    check,
    check_error,
    check_on_each_simd_target,
    draw,
    draw_shape,
    node,
    ort,
    reference,
    run,
)


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_grid_sample(rng, mode, padding):
    for rank, corners in itertools.product([1, 2, 3], [0, 1]):
        dtype = str(rng.choice(["float32", "float64"]))
        x = draw(rng, dtype, [2, 2, *rng.integers(2, 5, rank)])
        # Beyond the border, a cubic's taps are padded one by one, where the oracle moves the point.
        reach = 1 - 1 / min(x.shape[2:]) if (mode, padding) == ("cubic", "border") else 3
        grid = draw(rng, dtype, [2, *[2] * rank, rank], -reach, reach)
        case = node("GridSample", x, grid, mode=mode, padding_mode=padding, align_corners=corners)
        check(case, oracles=[reference], atol=1e-4)


def test_grid_sample_on_each_simd_target(rng):
    x, grid = draw(rng, "float32", [2, 3, 9, 11]), draw(rng, "float32", [2, 17, 19, 2], -1.6, 1.6)
    cases = [
        node("GridSample", x, grid, opset=16, mode=mode, padding_mode=padding)
        for mode in ["nearest", "bilinear", "bicubic"]
        for padding in ["zeros", "border", "reflection"]
    ]
    many_channels = draw(rng, "float32", [2, 83, 9, 11])
    cases += [case.with_feeds(many_channels, grid) for case in cases[3::3]]
    check_on_each_simd_target(cases, oracles=[ort], atol=1e-4)


@pytest.mark.parametrize("dtype", allowed_types("GridSample", variable="T1"))
def test_grid_sample_moves_every_type(rng, dtype):
    x = draw(rng, dtype, [1, 1, 3])
    grid = np.array([[[1], [-1], [5]]], np.float16)
    want = x[..., [2, 0, 0]]
    want[..., 2] = "" if x.dtype == object else 0
    check(node("GridSample", x, grid, mode="nearest", align_corners=1), want)


def test_grid_sample_truncates_integers():
    x, grid = np.array([[[-10, -3]]], np.int8), np.zeros([1, 1, 1], np.float32)
    check(node("GridSample", x, grid), np.array([[[-6]]], np.int8))


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
def test_grid_sample_survives_wild_points(padding):
    x = np.full([1, 1, 1], 3, np.float32)
    grid = np.array([np.nan, np.inf, -np.inf, 1e30], np.float32).reshape(1, 4, 1)
    want = np.full([1, 1, 4], 0 if padding == "zeros" else 3, np.float32)
    check(node("GridSample", x, grid, padding_mode=padding), want)


def test_padding_hides_what_is_not_finite():
    x, grid = np.full([1, 1, 2], np.inf, np.float32), np.full([1, 1, 1], 9, np.float32)
    check(node("GridSample", x, grid), np.zeros([1, 1, 1], np.float32))


@pytest.mark.parametrize("corners", [0, 1])
@pytest.mark.parametrize("rank", [2, 3])
def test_affine_grid(rng, rank, corners):
    for _ in range(4):
        size = np.array([2, 3, *draw_shape(rng, rank, min_size=2)])
        theta = draw(rng, "float32", [2, rank, rank + 1])
        check(node("AffineGrid", theta, size, align_corners=corners), oracles=[ort])


def draw_regions(rng, count):
    corners = rng.uniform(-3, 16, [count, 2])
    return np.hstack([corners, corners + rng.uniform(0.1, 14, [count, 2])])


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("coordinates", [None, "half_pixel", "output_half_pixel"])
def test_roi_align(rng, mode, coordinates):
    for ratio, dtype in itertools.product([0, 1, 3], ["float32", "float64"]):
        case = node(
            "RoiAlign",
            draw(rng, dtype, [2, 3 + 16 * (ratio < 2), 11, 13]),
            draw_regions(rng, 6).astype(dtype),
            rng.integers(0, 2, 6),
            opset=16 if coordinates else 10,
            mode=mode,
            coordinate_transformation_mode=coordinates,
            sampling_ratio=ratio,
            spatial_scale=0.75,
            output_height=int(rng.integers(1, 6)),
            output_width=int(rng.integers(1, 6)),
        )
        check(case, oracles=[ort], atol=1e-4)


def test_max_roi_pool(rng):
    for _ in range(10):
        rois = np.hstack([rng.integers(0, 2, [6, 1]), draw_regions(rng, 6)]).astype(np.float32)
        x, pooled = draw(rng, "float32", [2, 3, 11, 13]), rng.integers(1, 6, 2).tolist()
        case = node("MaxRoiPool", x, rois, opset=21, pooled_shape=pooled, spatial_scale=0.75)
        check(case, oracles=[ort])


@pytest.mark.parametrize("centred", [0, 1])
def test_non_max_suppression(rng, centred):
    for limit, overlap, lowest in [(3, 0.5, None), (100, 0.3, 0.2), (100, 0, -1), (0, 0.5, 0)]:
        boxes = draw(rng, "float32", [2, 90, 4], 0, 1) + np.float32([0, 0, 0.1, 0.1])
        scores = rng.integers(0, 20, [2, 3, 90]).astype(np.float32) / 20
        floats = [None if x is None else np.float32([x]) for x in (overlap, lowest)]
        inputs = [boxes, scores, np.array([limit]), *floats]
        check(node("NonMaxSuppression", *inputs, center_point_box=centred), oracles=[ort])


def draw_window(rng, image, kernel):
    rank = len(image)
    strides, dilations = rng.integers(1, 3, [2, rank])
    pads = rng.integers(0, 3, 2 * rank)
    output = (image + pads[:rank] + pads[rank:] - (kernel - 1) * dilations - 1) // strides + 1
    attributes = {"strides": strides, "dilations": dilations, "pads": pads}
    return output, {name: value.tolist() for name, value in attributes.items()}


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_deform_conv_with_whole_offsets_is_a_shifted_conv(rng, rank):
    image, kernel = rng.integers(5, 8, rank), rng.integers(1, 4, rank)
    output, window = draw_window(rng, image, kernel)
    x, w = draw(rng, "float32", [2, 4, *image]), draw(rng, "float32", [6, 2, *kernel])
    x[:, :, 0] = 0
    offset = np.zeros([2, kernel.prod(), rank, *output], np.float32)
    offset[:, :, 0] = 1
    want = ort(node("Conv", np.roll(x, -1, 2), w, group=2, **window))
    check(node("DeformConv", x, w, offset.reshape(2, -1, *output), group=2, **window), want)


def test_deform_conv(rng):
    for offset_groups in [1, 2, 4]:
        image, kernel = rng.integers(9, 20, 2), rng.integers(1, 4, 2)
        output, window = draw_window(rng, image, kernel)
        taps = offset_groups * kernel.prod()
        shapes = [
            [2, 36, *image],
            [6, 18, *kernel],
            [2, 2 * taps, *output],
            [6],
            [2, taps, *output],
        ]
        inputs = [draw(rng, "float32", shape) for shape in shapes]
        case = node("DeformConv", *inputs, group=2, offset_group=offset_groups, **window)
        check(case, oracles=[ort], atol=1e-4)


@pytest.mark.parametrize("dtype", [*FLOATS, "int8", "uint64", "bool", "complex64"])
def test_col2im(rng, dtype):
    for rank in [1, 2, 3]:
        image, block = rng.integers(5, 8, rank), rng.integers(1, 4, rank)
        image[-1] += 40 * (rank < 3)
        blocks, window = draw_window(rng, image, block)
        x = draw(rng, dtype, [2, 3, *block, *blocks])
        wide = np.float32 if "float16" in dtype else x.dtype
        padded = np.zeros([2, 3, *(image + 4)], wide)
        for tap in np.ndindex(*block):
            steps = zip(tap, window["dilations"], window["strides"], blocks, strict=True)
            where = [slice(t * d, t * d + s * n, s) for t, d, s, n in steps]
            padded[(..., *where)] += x[(slice(None), slice(None), *tap)].astype(wide)
        want = padded[
            (..., *(slice(p, p + n) for p, n in zip(window["pads"], image, strict=False)))
        ]
        columns = x.reshape(2, -1, blocks.prod())
        check(node("Col2Im", columns, image, block, **window), want.astype(dtype))


def test_col2im_on_each_simd_target(rng):
    inputs = [draw(rng, "float32", [1, 18, 4 * 37]), np.array([4, 37]), np.array([3, 3])]
    check_on_each_simd_target([node("Col2Im", *inputs, pads=[1] * 4)], oracles=[ort])


def test_threads_give_the_same_bits(rng):
    x = draw(rng, "float32", [2, 16, 40, 40])
    rois = draw_regions(rng, 200).astype(np.float32)
    for case in [
        node("GridSample", x, draw(rng, "float32", [2, 60, 61, 2])),
        node("RoiAlign", x, rois, rng.integers(0, 2, 200), output_height=7, output_width=7),
    ]:
        assert_same(run(case, threads=2), run(case), exact=True)


def test_bad_input(rng):
    x, box = draw(rng, "float32", [1, 2, 4, 4]), np.float32([[0, 0, 2, 2]])
    check_error(node("GridSample", x, x), "does not fit")
    check_error(node("GridSample", x[:, :, :0], x[..., :2]), "cannot sample")
    check_error(node("AffineGrid", x[0], np.array([2, 1, 3, 3])), "does not fit")
    check_error(node("RoiAlign", x, box, np.array([1])), "batch index 1")
    check_error(node("RoiAlign", x, box * 1e30, np.array([0])), "cannot sample")
    check_error(node("RoiAlign", x, box, np.array([0]), output_width=0), "cannot pool")
    check_error(node("MaxRoiPool", x, box, pooled_shape=[1, 1]), r"\[R,5\]")
    check_error(node("MaxRoiPool", x, np.float32([[-1, 0, 0, 1, 1]]), pooled_shape=[1, 1]), "batch")
    check_error(node("NonMaxSuppression", x[0], x[0, :, :, :3]), "do not fit")
    check_error(node("DeformConv", x, x, x), "offset has shape")
    check_error(node("DeformConv", x, x, x, offset_group=0), "offset groups")
    check_error(node("Col2Im", x[0], np.array([4, 4]), np.array([2, 2])), "blocks")
