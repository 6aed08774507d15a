"""The package as its users meet it: its size, its types, a bundler, and interface.mjs."""

import json
import os
import subprocess

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from harness import Graph, endless_loop, parse
from slow.web.in_node import BUILDS, HERE, PACKAGE, ROOT, gzipped_sizes

HEADER = '<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 3]>'
MODELS = {
    "two_outputs": """g (float[n] x, float[1] shift) => (float[n] sum, float[n] negated)
        <float[1] shift = {10}> { sum = Add(x, shift) negated = Neg(x) }""",
    "fill": "g (int64[n] shape) => (float[1] y) { x = ConstantOfShape(shape) y = ReduceMax(x) }",
    "outer": """g (float[n, 1] a, float[1, m] b) => (float[1, 1] y) {
        products = MatMul(a, b) y = ReduceMax(products) }""",
    "labels": """g (float[n, 2] x) => (seq(map(string, float)) y) {
        y = ai.onnx.ml.ZipMap <classlabels_strings = ["no", "naïve"]> (x) }""",
}


def layers(count, width):
    """Each multiplies by 2."""
    g = Graph()
    x = g.input(np.ones([1, width], np.float32))
    for layer in range(count):
        matrix = 2 * np.eye(width, dtype=np.float32)
        # No two are alike, and none fits 16 bits.
        matrix[0, 1] = 1e-12 * (layer + 1)
        x = g.op("MatMul", x, g.constant(matrix))
    return g.case(x).model


def nested(depth):
    text = "y0 = Neg(x)"
    for i in range(depth):
        other = f"else_branch = e{i} () => (float[1] z{i}) {{ z{i} = Abs(x) }}"
        text = f"y{i + 1} = If(go) <then_branch = t{i} () => (float[1] y{i}) {{ {text} }}, {other}>"
    return parse(f"{HEADER} g (bool go, float[1] x) => (float[1] y{depth}) {{ {text} }}").model


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name, text in MODELS.items():
        onnx.save(parse(HEADER + text).model, folder / f"{name}.onnx")
    onnx.save(endless_loop().model, folder / "endless.onnx")
    onnx.save(nested(30), folder / "nested.onnx")
    onnx.save(layers(16, 1024), folder / "large.onnx")
    external = {"save_as_external_data": True, "location": "my weights#1.bin"}
    onnx.save(layers(2, 64), folder / "external.onnx", **external)
    escaping = onnx.load(folder / "external.onnx", load_external_data=False)
    escaping.graph.initializer[0].external_data[0].value = f"../{folder.name}/my weights#1.bin"
    (folder / "escaping.onnx").write_bytes(escaping.SerializeToString())
    oversized = layers(1, 2)
    oversized.graph.initializer[0].CopyFrom(numpy_helper.from_array(np.eye(2, dtype="f"), "v1"))
    oversized.graph.initializer[0].dims[0] += 1 << 31
    onnx.save(oversized, folder / "oversized.onnx")
    return folder


@pytest.mark.parametrize("build", BUILDS)
def test_interface(models, build):
    settings = {"script": (PACKAGE / "onnxrun.mjs").as_uri(), "wasm": BUILDS[build]}
    settings |= {"models": str(models), "examples": str(ROOT / "examples")}
    environment = {**os.environ, "SETTINGS": json.dumps(settings)}
    subprocess.run(["node", HERE / "interface.mjs"], env=environment, check=True, timeout=300)


def test_size():
    assert max(gzipped_sizes().values()) <= 800_000, gzipped_sizes()


PROGRAM = """
import * as ort from "onnxruntime-web";

ort.env.wasm.numThreads = 1;
const options: ort.InferenceSession.SessionOptions = { executionProviders: ["wasm"] };
const session: ort.InferenceSession = await ort.InferenceSession.create(MODEL, options);
const x: ort.Tensor = new ort.Tensor("float32", [7, -3, 0, 1, 2, 3], [2, 3]);
const floats: Float32Array = new ort.Tensor("float32", [1]).data;
// @ts-expect-error: there is no such type
const wrong = () => new ort.Tensor("float33", floats);
const { y } = await session.run({ x });
console.log(`${y.data}`);
"""


def test_alias_in_a_typed_and_bundled_program(tmp_path):
    (tmp_path / "node_modules").mkdir()
    (tmp_path / "node_modules/onnxruntime-web").symlink_to(PACKAGE)
    model = json.dumps(str(ROOT / "examples/neg.onnx"))
    (tmp_path / "program.mts").write_text(PROGRAM.replace("MODEL", model))

    def call(command):
        return subprocess.run(command.split(), cwd=tmp_path, check=True, stdout=subprocess.PIPE)

    call("tsc --strict --target es2022 --module nodenext program.mts")
    assert call("node program.mjs").stdout == b"-7,3,0,-1,-2,-3\n"
    # The bundle is for browsers, and has the one file beside it that it cannot do without.
    call("esbuild program.mts --bundle --minify --format=esm --outfile=out/bundle.mjs")
    (tmp_path / "out/onnxrun.wasm").symlink_to(PACKAGE / "onnxrun.wasm")
    assert call("node out/bundle.mjs").stdout == b"-7,3,0,-1,-2,-3\n"
