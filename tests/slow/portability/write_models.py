"""Writes the models for check.py, so that the system under test needs no onnx package.

Usage: write_models.py FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import onnx

folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
HEADER = '<ir_version: 10, opset_import: ["": 21]>'

product = onnx.parser.parse_model(
    HEADER + "product (float[n,512] x) => (float[n,512] y) { y = MatMul(x, w) }"
)
weights = np.random.default_rng(0).integers(-4, 4, (512, 512)).astype(np.float32)
np.save(folder / "weights.npy", weights)
product.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
onnx.save(product, folder / "product.onnx", save_as_external_data=True, location="веса 重み.bin")

for name, graph in {
    "bytes": "(uint8[n] x) => (uint8[n] y) { y = BitwiseNot(x) }",
    "upper": """(string[1] x) => (string[1] y) {
        y = StringNormalizer<case_change_action = "UPPER">(x)
    }""",
    "endless": """(float[1] x) => (float[1] y) {
        y = Loop<body = step (int64 i, bool go, float[1] a) => (bool on, float[1] b) {
            on = Identity(go)
            b = Sin(a)
        }>("", "", x)
    }""",
}.items():
    onnx.save(onnx.parser.parse_model(f"{HEADER} {name} {graph}"), folder / f"{name}.onnx")
