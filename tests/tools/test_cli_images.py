"""Images in and out of onnx-run, against Pillow, and the best classes."""

import json
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps


@pytest.fixture
def photo(cli, rng):
    """40 wide and 30 high, saved as photo.png."""
    image = Image.fromarray(rng.integers(0, 256, (30, 40, 3), np.uint8))
    image.save("photo.png")
    return image


def fed(cli, shape, *arguments, dtype=np.float32, file="photo.png"):
    cli(cli.identity(dtype, shape), "-i", file, "--save", "y.npz", *arguments)
    return np.load("y.npz")["y"]


def levels(cli, *arguments, shape=("h", "w", 3), **options):
    return fed(cli, shape, *arguments, dtype=np.uint8, **options)


def assert_resized_like(got, image):
    """Pillow's weights have 22 bits, so a level that is near a half may round the other way."""
    errors = np.abs(got.astype(int) - np.array(image))
    assert errors.max() <= 1 and errors.mean() < 0.05


@pytest.mark.parametrize(
    ("shape", "arrange"),
    [
        ([1, 3, 30, 40], lambda x: x.transpose(2, 0, 1)[None]),
        (["n", 3, "h", "w"], lambda x: x.transpose(2, 0, 1)[None]),
        (["n", "num_channels", "h", "w"], lambda x: x.transpose(2, 0, 1)[None]),
        ([None, None, 30, 40], lambda x: x.transpose(2, 0, 1)[None]),
        ([None, None, None, 3], lambda x: x[None]),
        ([2, 30, 40, 3], lambda x: np.stack([x, x])),
        ([3, 30, 40], lambda x: x.transpose(2, 0, 1)),
        (["n", 3, 30, "w"], lambda x: x.transpose(2, 0, 1)[None]),
    ],
)
def test_the_layout_follows_the_input(cli, photo, shape, arrange):
    np.testing.assert_allclose(fed(cli, shape), arrange(np.array(photo) / 255), rtol=1e-6)


@pytest.mark.parametrize("shape", [[1, 1, 30, 40], [1, 30, 40, 1], [30, 40], ["batch", 30, 40]])
def test_grey(cli, photo, shape):
    got = levels(cli, shape=shape)
    np.testing.assert_array_equal(got.squeeze(), photo.convert("L"))
    assert got.ndim == len(shape)


@pytest.mark.parametrize("shape", [None, ["a", "b", "d", "e"], [1, 3, 5, 3]])
def test_an_ambiguous_layout_names_the_option(cli, photo, shape):
    assert "--layout" in cli.error(cli.identity(np.float32, shape), "-i", "photo.png")
    assert fed(cli, shape, "--layout", "nchw").shape[1] == 3
    assert fed(cli, shape, "--layout", "NHWC").shape[3] == 3


@pytest.mark.parametrize("shape", [[1, 784], [5], [1, 5, 8, 8], ["n", "h", "w", 4], [1, 3, 0, 8]])
def test_an_input_that_is_no_image(cli, photo, shape):
    message = cli.error(cli.identity(np.float32, shape), "-i", "photo.png")
    assert message.startswith('error: photo.png: input "x" is float32[')


def test_scale_mean_deviation_and_order(cli, photo):
    options = ["--scale", "2/255", "--mean", "-1,0.5,2", "--std", 4, "--channels", "bgr"]
    want = (np.array(photo)[..., ::-1] / 127.5 - [-1, 0.5, 2]) / 4
    np.testing.assert_allclose(fed(cli, [30, 40, 3], *options), want, atol=1e-6)
    centred = fed(cli, [30, 40, 3], "--mean", 128, dtype=np.int8)
    np.testing.assert_array_equal(centred, np.array(photo, int) - 128)
    assert "does not fit in int8" in cli.error(
        cli.identity(np.int8, [30, 40, 3]), "-i", "photo.png"
    )


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
@pytest.mark.parametrize("size", [(11, 7), (67, 53), (13, 47)])
def test_stretch(cli, photo, size, interpolation):
    got = levels(cli, "--interpolation", interpolation, shape=[size[1], size[0], 3])
    assert_resized_like(got, photo.resize(size, Image.Resampling[interpolation.upper()]))


def test_crop_and_letterbox(cli, photo):
    def resized(*size):
        return photo.resize(size, Image.Resampling.BILINEAR)

    square = {"shape": [17, 17, 3]}
    assert_resized_like(
        levels(cli, "--fit", "crop", **square), resized(22, 17).crop((2, 0, 19, 17))
    )
    assert_resized_like(levels(cli, "--resize", 23, **square), resized(30, 23).crop((6, 3, 23, 20)))
    boxed = ImageOps.expand(resized(17, 13), (0, 2), (114,) * 3)
    assert_resized_like(levels(cli, "--fit", "letterbox", "--pad", 114, **square), boxed)


def test_free_sizes(cli, photo):
    assert levels(cli, "--dim", "h=15").shape == (15, 20, 3)
    assert levels(cli, "--shape", "8x9x3").shape == (8, 9, 3)
    assert levels(cli, "--resize", 60).shape == (60, 80, 3)


def test_the_note_says_what_was_done(cli, photo):
    done = cli(cli.identity(np.float32, [1, 3, 15, 10]), "-i", "photo.png", "--fit", "crop")
    assert done.stderr == (
        "note: photo.png is 40x30, resized to 20x15, cropped from (5, 0); "
        'input "x" gets 10x15 RGB, NCHW, as float32 in [0, 1]\n'
    )


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("file", ["IMG_1.JPG", "turned.png"])
def test_exif_orientation(cli, photo, file, orientation):
    exif = Image.Exif()
    exif.endian = "<>"[orientation % 2]
    exif[274] = orientation
    photo.save(file, exif=exif, progressive=True)
    np.testing.assert_array_equal(levels(cli, file=file), ImageOps.exif_transpose(Image.open(file)))


@pytest.mark.parametrize(
    ("file", "mode"),
    [("a.PNG", "P"), ("a.png", "RGBA"), ("a.jpeg", "CMYK"), ("a.jpg", "L"), ("a.webp", "RGB")],
)
def test_modes(cli, photo, file, mode):
    photo.convert(mode).save(file)
    np.testing.assert_array_equal(levels(cli, file=file), Image.open(file).convert("RGB"))


def test_16_bits_are_kept(cli, rng):
    depths = rng.integers(0, 65536, (5, 6), np.uint16)
    Image.fromarray(depths).save("deep.png")
    np.testing.assert_allclose(fed(cli, [5, 6], file="deep.png"), depths / 65535, rtol=1e-6)


def test_the_contents_tell_the_format(cli, photo):
    photo.save("misnamed.jpg", "PNG")
    np.testing.assert_array_equal(levels(cli, file="misnamed.jpg"), photo)
    piped = Path("photo.png").read_bytes()
    assert cli.data(cli.identity(np.uint8, [30, 40, 3]), "-i", "-", input=piped) == [
        np.array(photo).tolist()
    ]


def test_bad_images(cli, photo):
    model = cli.identity(np.float32, [1, 3, 8, 8])
    photo.save("cut.jpg")
    Path("cut.jpg").write_bytes(Path("cut.jpg").read_bytes()[:-200])
    assert "cut.jpg: cannot read it as JPEG: Premature end" in cli.error(model, "-i", "cut.jpg")
    Path("page.jpg").write_text("<html>")
    assert "page.jpg: it is not a JPEG, PNG" in cli.error(model, "-i", "page.jpg")
    header = b"IHDR" + struct.pack(">IIBB3x", 20000, 20000, 8, 2)
    start = b"\x89PNG\r\n\x1a\n\0\0\0\r"
    Path("huge.png").write_bytes(start + header + struct.pack(">I", zlib.crc32(header)))
    assert "20000x20000 pixels, and the limit is 268435456" in cli.error(model, "-i", "huge.png")
    assert "the limit is" in cli.error(model, "-i", "photo.png", "--max-memory", "3000")


@pytest.mark.parametrize(
    "arguments",
    [["--mean", 1], ["--std", 0], ["--mean", "1;2"], ["--frame", 4], ["--save", "out.jpg"]],
)
def test_options_that_cannot_apply(cli, neg, arguments):
    cli.error(neg, *arguments, status=2)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.uint8])
@pytest.mark.parametrize("shape", [[1, 3, 30, 40], [30, 40, 3], [1, 1, 30, 40], [30, 40]])
def test_saved_image(cli, photo, shape, dtype):
    options = [] if dtype == np.uint8 else ["--mean", 0.5, "--std", 0.25, "--channels", "bgr"]
    cli(cli.identity(dtype, shape), "-i", "photo.png", "--save", "out.PNG", *options)
    want = photo if 3 in shape else photo.convert("L")
    np.testing.assert_array_equal(Image.open("out.PNG"), want)


def test_a_mask_is_saved_without_the_inputs_normalization(cli, photo):
    model = cli.model("""g (float[3,30,40] x) => (float[1,30,40] y) <int64[1] axes = {0}> {
        mean = ReduceMean(x, axes) y = Sigmoid(mean) }""")
    cli(model, "-i", "photo.png", "--mean", "0.1,0.5,0.9", "--save", "mask.png")
    want = 255 / (1 + np.exp(0.5 - np.array(photo).mean(-1) / 255))
    np.testing.assert_allclose(Image.open("mask.png"), want, atol=0.51)


def test_saving_clips_and_refuses(cli):
    model = cli.identity(np.float32)
    done = cli(model, "-i", '[[-1, 0.5], [2, "NaN"]]', "--save", "out.png")
    assert "3 values outside" in done.stderr
    assert np.array(Image.open("out.png")).tolist() == [[0, 128], [255, 0]]
    assert "not one image" in cli.error(model, "-i", "[1, 2]", "--save", "no.png")
    assert not Path("no.png").exists()


LABELS = ["cat", "dög", "eel, young"]


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("labels.txt", "\n".join(LABELS)),
        ("labels.txt", "\ufeff" + " \r\n".join(LABELS) + "\r\n\r\n"),
        ("labels.json", json.dumps(LABELS)),
        ("index.json", json.dumps({i: ["n0", label] for i, label in enumerate(LABELS)})),
        ("config.json", json.dumps({"id2label": dict(enumerate(LABELS)), "size": 1})),
    ],
)
def test_top_with_labels(cli, neg, file, text):
    Path(file).write_bytes(text.encode())
    assert cli(neg, "-i", "[[0,-2,-1]]", "--top", 2, "--labels", file).stdout.splitlines() == [
        "y: float32[1,3]",
        "  class  score  probability  label",
        "      1  2.000        66.5%  dög",
        "      2  1.000        24.5%  eel, young",
    ]


def test_top_of_probabilities_for_each_row(cli):
    model = cli.identity(np.float64)
    (output,) = cli.json(model, "-i", "[[[0.25],[0.75]],[[1],[0]]]", "--top", 5)["outputs"]
    found = [[(best["class"], best["probability"]) for best in row] for row in output["top"]]
    assert found == [[(1, 0.75), (0, 0.25)], [(0, 1), (1, 0)]]


def test_labels_that_do_not_fit(cli, neg):
    Path("two.txt").write_text("a\nb\n")
    assert 'each of the 2 labels in two.txt: "y" is float32[1,3]' in cli.error(
        neg, "--labels", "two.txt"
    )
