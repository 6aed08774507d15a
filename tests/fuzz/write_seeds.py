"""Writes the fuzzers' first inputs: python -m tests.fuzz.write_seeds OUTPUT CASES..."""

import io
import json
import struct
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from PIL import Image

from tools.benchmark.operators import contrib, machine_learning

LARGEST_SEED = 16384
CASES_PER_OPERATOR = 6


def takes_tensors(model: onnx.ModelProto) -> bool:
    return all(value.type.HasField("tensor_type") for value in model.graph.input)


def read_feeds(graph: onnx.GraphProto, data: Path) -> dict[str, np.ndarray]:
    known = {tensor.name for tensor in graph.initializer}
    required = [value.name for value in graph.input if value.name not in known]
    tensors = {name: onnx.load_tensor(data / f"input_{i}.pb") for i, name in enumerate(required)}
    return {name: numpy_helper.to_array(tensor) for name, tensor in tensors.items()}


def with_feeds_as_initializers(model: onnx.ModelProto, feeds: dict[str, np.ndarray]) -> bytes:
    graph = model.graph
    known = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    # from_array() puts every type into raw_data, which is what the mutator changes.
    tensors = [numpy_helper.from_array(array, name) for name, array in (feeds | known).items()]
    graph.ClearField("input")
    graph.ClearField("initializer")
    graph.initializer.extend(tensors)
    for value in graph.output:
        value.ClearField("type")
    return model.SerializeToString()


def benchmark_seeds() -> Iterator[bytes]:
    """Nodes of the domains that the official tests hardly cover."""
    for family in (*contrib.FAMILIES, *machine_learning.FAMILIES):
        for case in family(16):
            data, feeds = case.model_and_feeds()
            if takes_tensors(model := onnx.load_from_string(data)):
                yield with_feeds_as_initializers(model, feeds)


def file_seeds() -> Iterator[bytes]:
    """The first two bytes are files_fuzzer.cpp's choice of structure and element type."""
    for dtype in ["<f4", ">i8", "?", "<U2", "S3", ">c8", "V2"]:
        for order in "CF":
            array = np.zeros((2, 3), dtype, "C" if order == "C" else "F")
            npy, npz = io.BytesIO(), io.BytesIO()
            np.save(npy, array)
            (np.savez if order == "C" else np.savez_compressed)(npz, x=array)
            yield from (b"\0\x0f" + file.getvalue() for file in (npy, npz))
    documents = [[[1, -2.5], [3e4, "NaN"]], {"x": [True]}, {"shape": [1], "data": [1]}, {"1": 2}]
    for structure in range(6):
        for element in range(16):
            document = documents[(structure + element) % len(documents)]
            yield bytes([structure, element]) + json.dumps(document).encode()


def image_seeds() -> Iterator[bytes]:
    image = Image.fromarray(np.arange(9 * 11 * 4, dtype=np.uint8).reshape(9, 11, 4))
    exif = Image.Exif()
    exif[274] = 6  # The orientation.
    compressions = ["raw", "tiff_lzw", "packbits", "tiff_adobe_deflate"]
    kinds: list[tuple[str, str, list[dict[str, object]]]] = [
        ("JPEG", "L RGB CMYK", [{}, {"progressive": True, "exif": exif}]),
        ("PNG", "1 LA P RGB RGBA I;16", [{}, {"exif": exif}]),
        ("BMP", "1 P RGB RGBA", [{}]),
        ("TIFF", "1 LA P RGB RGBA CMYK I;16", [{"compression": c} for c in compressions]),
        ("WEBP", "RGB RGBA", [{}, {"lossless": True}]),
        ("JPEG2000", "L RGB RGBA", [{}, {"no_jp2": True, "tile_size": (8, 8)}]),
        ("PPM", "1 L RGB", [{}]),
    ]
    for kind, modes, choices in kinds:
        for mode in modes.split():
            for options in choices:
                file = io.BytesIO()
                image.convert("L" if mode == "I;16" else mode).convert(mode).save(
                    file, kind, **options
                )
                yield file.getvalue()
    yield b"P2 # comment\n2 1 9 3 4"
    yield b"P7\nWIDTH 1\nHEIGHT 1\nDEPTH 2\nMAXVAL 255\nENDHDR\nab"


def sound_seeds() -> Iterator[bytes]:
    for kind, size in [(1, 1), (1, 2), (1, 3), (1, 4), (3, 4), (3, 8), (0xFFFE, 2)]:
        encoding = struct.pack("<HHI4xHH8xH14x", kind, 2, 8000, 2 * size, 8 * size, 1)
        chunks = [(b"fmt ", encoding), (b"LIST", b"INFO"), (b"data", bytes(range(48)))]
        yield b"RIFF\0\0\0\0WAVE" + b"".join(n + struct.pack("<I", len(c)) + c for n, c in chunks)


def seeds(cases: list[Path]) -> Iterator[tuple[str, bytes]]:
    yield from (("files", seed) for seed in file_seeds())
    yield from (("image", seed) for seed in image_seeds())
    yield from (("sound", seed) for seed in sound_seeds())
    yield from (("node", seed) for seed in benchmark_seeds())
    seen: Counter[object] = Counter()
    for path in cases:
        model = onnx.load(path, load_external_data=False)
        operators = frozenset(node.op_type for node in model.graph.node)
        attributes = frozenset(a.name for node in model.graph.node for a in node.attribute)
        seen.update([operators, (operators, attributes)])
        if seen[operators] > CASES_PER_OPERATOR and seen[operators, attributes] > 1:
            continue
        yield "loader", model.SerializeToString()
        data = path.parent / "test_data_set_0"
        if model.graph.input and (data / "input_0.pb").exists():
            kind = model.graph.input[0].type.WhichOneof("value")
            structure = {"sequence_type": 1, "optional_type": 2}.get(kind, 0)
            yield "files", bytes([structure, 0]) + (data / "input_0.pb").read_bytes()
        if "expanded" not in path.parent.name and takes_tensors(model):
            yield "node", with_feeds_as_initializers(model, read_feeds(model.graph, data))


def main(output: Path, *folders: Path) -> None:
    cases = sorted(path for folder in folders for path in folder.rglob("model.onnx"))
    for number, (target, seed) in enumerate(seeds(cases)):
        (output / target).mkdir(parents=True, exist_ok=True)
        if len(seed) <= LARGEST_SEED:
            (output / target / f"seed_{number}").write_bytes(seed)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
