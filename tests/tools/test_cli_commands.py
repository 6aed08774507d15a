"""onnx-run's test, bench, inspect and ops."""

import json
import os
import pty
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

HOSTILE_NAME = 'a<b>&"c"]]>\\N\x01\n'


def write_case(cli, name, given, expected):
    """A case whose model returns its input."""
    data = Path("cases", name, "test_data_set_0")
    data.mkdir(parents=True)
    if isinstance(given, list):
        model = cli.model("g (seq(float[1]) x) => (seq(float[1]) y) { y = Identity(x) }")
        to_proto = numpy_helper.from_list
    else:
        model, to_proto = cli.identity(given.dtype), numpy_helper.from_array
    os.rename(model, data.parent / "model.onnx")
    (data / "input_0.pb").write_bytes(to_proto(given).SerializeToString())
    (data / "output_0.pb").write_bytes(to_proto(expected).SerializeToString())
    return data


floats = np.float32


@pytest.mark.parametrize(
    ("given", "altered", "message"),
    [
        (floats([[1, 2], [3, 4]]), floats([[1.1, 2], [9, 4]]), "at [1,0], is 3.0 instead of 9.0"),
        (floats([1]), floats([1.002]), "1 of 1 element off"),
        (floats([np.nan]), floats([1]), "nan instead of 1.0"),
        (floats([1]), floats([np.inf]), "1.0 instead of inf"),
        (np.array([2**60]), np.array([2**60 + 1]), f"instead of {2**60 + 1}"),
        (np.array([10000]), np.array([10005]), "10000 instead of 10005"),
        (np.array([1 + 2j]), np.array([1 + 3j]), "instead of 1.0+3.0j"),
        (np.array(["a"], object), np.array(["A"], object), "'a' instead of 'A'"),
        (floats([1]), floats([[1]]), "got float32[1], expected float32[1,1]"),
        (floats([1]), np.array([1.0]), "expected float64[1]"),
        ([floats([1])], [floats([1]), floats([1])], "expected sequence of 2"),
        ([floats([1])], [floats([2])], "item 0"),
    ],
)
def test_one_altered_value_fails(cli, given, altered, message):
    write_case(cli, "right", given, given)
    write_case(cli, "wrong", given, altered)
    failure, total = cli("test", "cases", status=1).stdout.splitlines()
    assert failure.startswith('FAIL wrong: output "y": ') and message in failure
    assert total == "1 passed, 1 failed"


def test_tolerance_comes_from_the_options_or_else_the_case(cli):
    data = write_case(cli, "near", floats([1]), floats([1.05]))
    cli("test", "cases", status=1)
    cli("test", "cases", "--atol", 0.1)
    (data.parent / "data.json").write_text('{"rtol": 0.1, "url": "ignored"}')
    cli("test", "cases/near/")
    cli("test", "cases", "--rtol", 0.01, status=1)


def test_nothing_to_compare_is_no_success(cli):
    assert "no test case" in cli.error("test", ".")
    data = write_case(cli, "only", floats([1]), floats([1]))
    assert "none of the 1 case" in cli.error("test", "cases", "--filter", "other")
    (data / "output_0.pb").unlink()
    assert "the case expects 0" in cli("test", "cases", status=1).stdout
    shutil.rmtree(data)
    assert "no test_data_set" in cli("test", "cases", status=1).stdout


def test_every_data_set_counts(cli):
    data = write_case(cli, "two", floats([1]), floats([1]))
    later = shutil.copytree(data, data.with_name("test_data_set_1"))
    onnx.save_tensor(numpy_helper.from_array(floats([2])), later / "input_0.pb")
    assert "FAIL two: test_data_set_1" in cli("test", "cases", status=1).stdout


def test_filters_and_junit(cli):
    for name in ["add", "add_expanded", "sub"]:
        write_case(cli, name, floats([1]), floats([1]))
    write_case(cli, HOSTILE_NAME, floats([1]), floats([2]))
    os.symlink("..", "cases/cycle")
    cli("test", "cases", "--filter", "^a", "--exclude", "expanded$", "--junit", "r.xml", status=1)
    suite = ElementTree.parse("r.xml").getroot()
    assert (suite.get("tests"), suite.get("failures")) == ("2", "1")
    assert [case.get("name") for case in suite] == [HOSTILE_NAME.replace("\x01", "\\x01"), "add"]
    assert "instead of 2.0" in suite[0].find("failure").get("message")
    assert "regular expression" in cli.error("test", "cases", "--filter", "(", status=2)


def test_progress_bar_only_on_a_terminal(cli):
    write_case(cli, "only", floats([1]), floats([1]))
    assert cli("test", "cases").stderr == ""
    ours, theirs = pty.openpty()
    subprocess.run([cli.binary, "test", "cases"], stderr=theirs, check=True)
    assert b"] 0/1 only\r" in os.read(ours, 1000)
    os.close(ours)
    os.close(theirs)


def test_bench_profile_and_trace(cli):
    model = cli.model("""
        g (float[8,16] a, float[16,4] b) => (float[8,4] y) {
            [product] p = MatMul(a, b)
            [last] y = Softmax(p)
        }""")
    arguments = ["bench", model, "--seconds", 0, "--profile", "--no-optimize"]
    report = cli.json(*arguments, "--trace", "trace.json")
    assert report["load_us"] > 0 and report["first_run_us"] > 0 and report["runs"] == 3
    assert 0 < report["median_us"] <= report["p99_us"]
    (product,) = [node for node in report["nodes"] if node["name"] == "product"]
    assert product["shapes"] == "float32[8,16] float32[16,4] -> float32[8,4]"
    assert product["calls"] == 1 and product["gflops"] > 0
    assert {entry["op"] for entry in report["operators"]} == {"MatMul", "Softmax"}
    assert "GFLOP/s" in cli(*arguments).stdout

    first, second = json.loads(Path("trace.json").read_text())["traceEvents"]
    assert (first["name"], first["ph"], second["args"]["node"]) == ("MatMul", "X", "last")
    assert 0 <= first["ts"] <= second["ts"]


BRANCHING = """
    g (bool c, float[n,2] x) => (float[n,2] y) <float[2] w = {1, 2}> {
        v = Neg(w)
        y = If(c) <then_branch = a () => (t) { t = Mul(x, w) }, else_branch = b () => (e) {
            e = Mul(x, v)
        }>
    }"""


def test_inspect(cli):
    model = cli.model(BRANCHING)
    report = cli.json("inspect", model)
    assert report["operators"] == {"If": 1, "Mul": 2, "Neg": 1}
    assert (report["parameters"], report["parameter_bytes"], report["problems"]) == (2, 8, [])
    assert report["inputs"][1]["shape"] == ["n", 2] and report["opsets"]["ai.onnx"] == 21
    assert report["nodes"][1]["bodies"][0]["nodes"][0]["inputs"] == ["x", "w"]
    assert "Neg" not in cli.json("inspect", model, "--optimized")["operators"]
    assert "  x  float32[n,2]\n" in cli("inspect", model).stdout


def test_a_fusion_counts_as_one_node(cli, chain):
    assert cli.json("inspect", chain, "--optimized")["operators"] == {"onnxrun:Elementwise": 1}
    assert ">Neg Abs Add <" in cli("inspect", chain, "--optimized", "--dot").stdout
    assert cli("ops", chain).stdout == "Abs;Add;Neg;onnxrun:Elementwise\n"


def test_inspect_names_everything_unsupported(cli):
    model = cli.model("g (float x) => (float y) { a = Frob(x) b = Neg(a) y = vendor.Twirl(b) }")
    for options in [], ["--optimized"]:
        frob, twirl = cli.json("inspect", model, *options)["problems"]
        assert "Frob" in frob and "vendor:Twirl" in twirl
    assert "cannot run" in cli("inspect", model).stdout
    assert "Frob" in cli.error("ops", model)


def test_inspect_names_other_faults(cli):
    model = cli.model("g (uint8 x) => (uint8 y) { y = Neg(x) }")
    report = cli.json("inspect", model)
    assert "uint8" in report["problems"][0] and report["operators"] == {"Neg": 1}


def test_inspect_without_the_external_data(cli):
    model = cli.parse("g (float[9] x) => (float[9] y) { y = Add(x, w) }")
    model.graph.initializer.append(numpy_helper.from_array(np.ones(9, np.float32), "w"))
    onnx.save(model, "model.onnx", save_as_external_data=True, location="w.bin", size_threshold=0)
    os.remove("w.bin")
    report = cli.json("inspect", "model.onnx")
    assert "w.bin" in report["problems"][0] and report["parameters"] == 9


def test_dot_keeps_names_as_text(cli):
    model = cli.parse(BRANCHING)
    model.graph.node[0].name = HOSTILE_NAME
    dot = cli("inspect", cli.save(model), "--dot").stdout
    drawn = subprocess.run(["dot", "-Tsvg"], input=dot.encode(), capture_output=True, check=True)
    svg = ElementTree.fromstring(drawn.stdout)
    texts = [text.text.strip() for text in svg.findall(".//{*}text")]
    assert drawn.stderr == b"" and texts.count("Mul") == 2 and "then_branch" in texts
    assert 'a<b>&"c"]]>\\N\\x01\\x0a' in texts
    # c and both branches into If, x into both branches, v into one, and If into y.
    assert len(svg.findall(".//{*}g[@class='edge']")) == 7


def test_ops(cli, neg, add):
    assert {"domain": "", "name": "Neg", "versions": [1, 6, 13]} in cli.json("ops")["operators"]
    assert "ImageDecoder" in cli("ops").stdout
    assert cli("ops", neg, add).stdout == "Add;Neg\n"


def test_ops_include_what_an_operator_is_built_from(cli):
    model = cli.model("g (float[2,2,2,2] x) => (y) { y = MeanVarianceNormalization(x) }")
    assert {"MeanVarianceNormalization", "ReduceMean"} <= set(cli.json("ops", model)["operators"])


def test_inspect_shows_inferred_shapes(cli):
    model = cli.model(
        """g (float[batch,3] x) => (float[] y, float[9,wide] stale) <float[3,2] w = {1,2,3,4,5,6}> {
            p = MatMul(x, w) y = Transpose(p) stale = Transpose(x)
        }"""
    )
    for options in [], ["--optimized"]:
        report = cli.json("inspect", model, *options)
        assert [output["shape"] for output in report["outputs"]] == [[2, "batch"], [3, "wide"]]
        assert report["nodes"][0]["output_types"] == ["float32[batch,2]"]
        assert "[label=< [batch,2&#93; >]" in cli("inspect", model, "--dot", *options).stdout


def test_inspect_names_a_certain_mismatch_of_shapes_unless_it_never_runs(cli):
    text = "g (float[2] a, float[3] b) => (float[] {}) {{ y = Add(a, b) z = Neg(a) }}"
    (problem,) = cli.json("inspect", cli.model(text.format("y")))["problems"]
    assert "cannot broadcast" in problem
    assert cli.json("inspect", cli.model(text.format("z")))["problems"] == []
