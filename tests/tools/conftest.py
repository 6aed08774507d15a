import json
import subprocess

import numpy as np
import onnx
import pytest
from onnx import helper


class Cli:
    """Runs the built onnx-run in a scratch folder, and writes models there."""

    def __init__(self, binary):
        self.binary = binary

    def __call__(self, *arguments, status=0, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        done = subprocess.run([self.binary, *map(str, arguments)], timeout=120, **options)
        done.stdout, done.stderr = (done.stdout or b"").decode(), done.stderr.decode()
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def error(self, *arguments, status=1, **options):
        """The message of a command that must fail and print no results."""
        done = self(*arguments, status=status, **options)
        assert done.stdout == ""
        return done.stderr[done.stderr.index("error: ") :].rstrip("\n")

    def json(self, *arguments, **options):
        """Strict JSON, without Python's NaN and Infinity."""
        text = self(*arguments, "--json", **options).stdout
        return json.loads(text, parse_constant=pytest.fail)

    def data(self, *arguments, **options):
        return [output["data"] for output in self.json(*arguments, **options)["outputs"]]

    def save(self, model, path="model.onnx"):
        onnx.save(model, str(path), format="protobuf")
        return path

    def parse(self, text):
        header = '<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 3, "vendor": 1]>'
        return onnx.parser.parse_model(header + text)

    def model(self, text, path="model.onnx"):
        """Saves a graph that is given in ONNX's textual syntax."""
        return self.save(self.parse(text), path)

    def identity(self, dtype, shape=None):
        code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        x, y = (helper.make_tensor_value_info(name, code, shape) for name in "xy")
        graph = helper.make_graph([helper.make_node("Identity", ["x"], ["y"])], "g", [x], [y])
        return self.save(helper.make_model(graph))


@pytest.fixture
def cli(onnx_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Cli(onnx_run)


@pytest.fixture
def neg(cli):
    return cli.model("g (float[batch,3] x) => (float[batch,3] y) { y = Neg(x) }", "neg.onnx")


@pytest.fixture
def add(cli):
    text = "g (float[n] left, float[n] right) => (float[n] sum) { sum = Add(left, right) }"
    return cli.model(text, "add.onnx")


@pytest.fixture
def chain(cli):
    """The names are in the reverse of the order in which they are computed."""
    text = "g (float[2] x) => (float[2] a) { [first] c = Neg(x) [second] b = Abs(c) a = Add(b, x) }"
    return cli.model(text, "chain.onnx")
