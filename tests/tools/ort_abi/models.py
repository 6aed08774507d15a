"""The models that ort_abi_tests loads, by name."""

import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

HEAD = '<ir_version: 11, opset_import: ["": 25, "ai.onnx.ml": 3, "own": 1]>'
GRAPHS = {
    "arithmetic": """(float[n,2] a, float[n,2] b) => (float[n,2] sum, float[n,2] product)
        { sum = Add(a, b) product = Mul(a, b) }""",
    "weighted": """(float[2] x, float[2] bias) => (float[2] y)
        <float[2] bias = {1, 2}, float[2] scale = {10, 100}>
        { scaled = Mul(x, scale) y = Add(scaled, bias) }""",
    "strings": "(string[n] x) => (string[n] y) { y = StringConcat(x, x) }",
    "sequence": """(seq(float[?]) items, float[?] item) => (seq(float[?]) longer)
        { longer = SequenceInsert(items, item) }""",
    "optional": """(optional(float[2]) x) => (bool has, optional(float[2]) same)
        { has = OptionalHasElement(x) same = Identity(x) }""",
    "zip_map": """(float[n,3] x) => (seq(map(int64, float)) y)
        { y = ai.onnx.ml.ZipMap<classlabels_int64s = [30, 10, 20]>(x) }""",
    "dictionary": """(map(string, float) x) => (float[1,3] y)
        { y = ai.onnx.ml.DictVectorizer<string_vocabulary = ["a", "b", "c"]>(x) }""",
    "narrow": """(int4[3] x) => (float[3] wide, int2[3] two, float8e8m0[3] power) {
        wide = Cast<to = 1>(x) two = Cast<to = 26>(wide)
        size = Abs(wide) power = Cast<to = 24>(size) }""",
    "lookup": """(int64[1] index) => (float[1] y, int64[1] negated) <float[2] table = {5, 7}>
        { y = Gather(table, index) negated = Neg(index) }""",
    "endless": """(int64 trips) => (int64 last) { last = Loop<body = body
        (int64 i, bool more, int64 before) => (bool again, int64 after)
        { again = Identity(more) after = Identity(i) }>(trips, , trips) }""",
    "regex": '(string[1] x) => (bool[1] y) { y = RegexFullMatch<pattern = "a+">(x) }',
    "wrong_type": "(string[1] x) => (string[1] y) { y = Relu(x) }",
    "unknown_operator": "(float[1] x) => (float[1] y) { y = NoSuchOperator(x) }",
    "own_operator": "(float[1] x) => (float[1] y) { y = own.Operator(x) }",
}


def describe(model):
    model.producer_name, model.domain, model.model_version = "producer", "domain", 7
    model.doc_string, model.graph.doc_string = "of the model", "of the graph"
    helper.set_model_props(model, {"first": "1", "second": ""})
    for value in model.graph.input:
        value.type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"


def externalise(model):
    """Its weights are 3 and 4, in a file that is not there."""
    scale = model.graph.initializer[1]
    scale.CopyFrom(numpy_helper.from_array(np.float32([3, 4]), "scale"))
    onnx.external_data_helper.set_external_data(scale, "weights.bin", 0, 8)
    scale.ClearField("raw_data")
    scale.data_location = TensorProto.EXTERNAL


def write_models(folder):
    (folder / "weights").mkdir(parents=True)

    def parsed(name):
        return onnx.parser.parse_model(f"{HEAD} {name} {GRAPHS[name]}")

    models = {name: parsed(name) for name in GRAPHS} | {"external": parsed("weighted")}
    models["future"] = parsed("weighted")
    models["future"].opset_import[0].version = 999
    describe(models["arithmetic"])
    externalise(models["external"])
    for name, model in models.items():
        (folder / f"{name}.onnx").write_bytes(model.SerializeToString())
    (folder / "garbage.onnx").write_bytes(b"\xff" * 64)
    np.float32([3, 4]).tofile(folder / "weights" / "weights.bin")


if __name__ == "__main__":
    write_models(Path(sys.argv[1]))
