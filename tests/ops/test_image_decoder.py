"""ImageDecoder, against Pillow."""

import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from harness import check, draw, node

pytestmark = pytest.mark.filterwarnings("ignore:Palette images with Transparency")


def decoding(file, **attributes):
    return node("ImageDecoder", np.frombuffer(file, np.uint8), **attributes)


def pillow(file):
    return Image.open(io.BytesIO(file)).convert("RGB")


def saved(rng, kind, mode, **options):
    file = io.BytesIO()
    Image.fromarray(draw(rng, "uint8", [5, 7, 4])).convert(mode).save(file, kind, **options)
    return file.getvalue()


MODES = {
    "PNG": "1 L LA P RGB RGBA",
    "BMP": "1 L P RGB RGBA",
    "TIFF": "1 L LA P RGB RGBA CMYK",
    "WEBP": "RGB RGBA",
    "JPEG": "L RGB CMYK",
    "JPEG2000": "L RGB RGBA CMYK",
    "PPM": "1 L RGB",
}


@pytest.mark.parametrize(("kind", "mode"), [(k, m) for k in MODES for m in MODES[k].split()])
def test_formats_and_modes(rng, kind, mode):
    file = saved(rng, kind, mode)
    rgb = pillow(file)
    check(decoding(file), np.array(rgb))
    check(decoding(file, pixel_format="BGR"), np.array(rgb)[..., ::-1])
    check(decoding(file, pixel_format="Grayscale"), np.array(rgb.convert("L"))[..., None])


PNG_DEPTHS = {0: (1, 2, 4, 8, 16), 2: (8, 16), 3: (1, 2, 4, 8), 4: (8, 16), 6: (8, 16)}


@pytest.mark.parametrize(("colour", "depth"), [(c, d) for c in PNG_DEPTHS for d in PNG_DEPTHS[c]])
def test_every_kind_of_png_with_and_without_transparency(rng, colour, depth):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    rows = [rng.bytes({0: 1, 2: 3, 3: 1, 4: 2, 6: 4}[colour] * depth) for _ in range(5)]
    head = b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", struct.pack(">IIBB3x", 8, 5, depth, colour))
    head += chunk(b"PLTE", rng.bytes(3 << depth)) if colour == 3 else b""
    tail = chunk(b"IDAT", zlib.compress(b"\0" + b"\0".join(rows))) + chunk(b"IEND", b"")
    want = np.array(pillow(head + tail))
    if (colour, depth) == (0, 16):
        # Pillow clips these samples to 255. Like OpenCV, we keep their high bytes.
        want = np.uint8([list(row[::2]) for row in rows])[..., None].repeat(3, -1)
    check(decoding(head + tail), want)
    if transparent := {0: b"\0\1", 2: bytes(6), 3: b"\x80\0"}.get(colour):
        check(decoding(head + chunk(b"tRNS", transparent) + tail), want)


def test_tiff_with_premultiplied_alpha(rng):
    unassociated, associated = (struct.pack("<HHIH", 338, 3, 1, kind) for kind in (2, 1))
    file = saved(rng, "TIFF", "RGBA")
    assert unassociated in file
    file = file.replace(unassociated, associated)
    check(decoding(file), np.array(pillow(file)))


@pytest.mark.parametrize("greatest", [15, 100, 255, 1000, 65535])
@pytest.mark.parametrize("magic", [2, 3, 5, 6])
def test_portable_maps_of_any_depth(rng, magic, greatest):
    samples = rng.integers(0, greatest + 1, (3, 4, 3 if magic % 3 == 0 else 1))
    body = samples.astype("u1" if greatest < 256 else ">u2").tobytes()
    if magic < 5:
        body = " ".join(map(str, samples.ravel())).encode()
    file = b"P%d\n# 1 comment\n4 3\n%d\n" % (magic, greatest) + body
    want = np.broadcast_to(np.rint(samples * 255 / greatest), (3, 4, 3)).astype(np.uint8)
    check(decoding(file), want)


def test_what_is_no_image_decodes_to_nothing():
    cut_off = [b"\x89PNG\r\n\x1a\n" + bytes(30), b"P6 4 4 255 abc", b"P2 2 2 9 1 2 3 #", b"II*\0"]
    for file in [b"", b"plain text, of some length", *cut_off]:
        check(decoding(file), np.zeros([0, 0, 3], np.uint8))
