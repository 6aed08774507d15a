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
    "TIFF": "1 L LA P PA RGB RGBA CMYK",
    "WEBP": "RGB RGBA",
    "JPEG": "L RGB CMYK",
    "JPEG2000": "L LA RGB RGBA CMYK",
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


@pytest.mark.parametrize("compression", ["tiff_lzw", "tiff_adobe_deflate", "packbits", "group4"])
def test_compressed_tiff(rng, compression):
    file = saved(rng, "TIFF", "1" if compression == "group4" else "RGB", compression=compression)
    check(decoding(file), np.array(pillow(file)))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_tiff_is_turned_upright_and_exif_is_ignored(rng, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    for kind in ("TIFF", "JPEG", "PNG"):
        file = saved(rng, kind, "RGB", exif=exif)
        check(decoding(file), np.array(pillow(file)))


@pytest.mark.parametrize(
    ("bits", "masks"), [(4, ()), (16, ()), (16, (0xF800, 0x7E0, 0x1F)), (24, ()), (32, ())]
)
@pytest.mark.parametrize("height", [3, -3])
def test_bitmaps_that_pillow_does_not_write(rng, bits, masks, height):
    table = struct.pack(f"<{len(masks)}I", *masks) + (rng.bytes(64) if bits == 4 else b"")
    rows = rng.bytes(3 * ((5 * bits + 31) // 32 * 4))
    info = struct.pack("<IiiHHI20x", 40, 5, height, 1, bits, 3 if masks else 0)
    file = b"BM" + struct.pack("<8xI", 54 + len(table)) + info + table + rows
    check(decoding(file), np.array(pillow(file)))


def test_portable_bitmap_as_text_and_arbitrary_map():
    check(decoding(b"P1 3 1 01 0"), np.uint8([[[255] * 3, [0] * 3, [255] * 3]]))
    header = b"P7\nWIDTH 2\nHEIGHT 1\nDEPTH 4\nMAXVAL 255\nTUPLTYPE RGB_ALPHA\nENDHDR\n"
    check(decoding(header + bytes(range(8))), np.uint8([[[0, 1, 2], [4, 5, 6]]]))


@pytest.mark.parametrize("kind", MODES)
def test_a_file_that_is_cut_short_decodes_to_nothing(rng, kind):
    check(decoding(saved(rng, kind, "RGB")[:-30]), np.zeros([0, 0, 3], np.uint8))


def test_what_is_no_image_decodes_to_nothing():
    cut_off = [b"\x89PNG\r\n\x1a\n" + bytes(30), b"P6 4 4 255 abc", b"P2 2 2 9 1 2 3 #", b"II*\0"]
    for file in [b"", b"plain text, of some length", *cut_off]:
        check(decoding(file), np.zeros([0, 0, 3], np.uint8))
