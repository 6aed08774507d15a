"""What onnx-run prints and saves, and how it ends."""

import os
import resource
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper


def test_printed_like_numpy(cli, neg):
    printed = cli(neg, "-i", "[[1,-2.5,0],[4,5,0.1]]").stdout
    assert printed == "y: float32[2,3]\n[[-1.0  2.5 -0.0]\n [-4.0 -5.0 -0.1]]\n"


def test_large_tensor_is_elided(cli):
    np.save("x.npy", np.arange(10000).reshape(100, 100))
    lines = cli(cli.identity(np.int64), "-i", "x.npy").stdout.splitlines()
    assert lines[1] == "[[   0    1    2 ...   97   98   99]"
    assert lines[4] == " ..."
    assert lines[8:] == ["min 0, max 9999, mean 4999.5"]


def test_json_floats_read_back_exactly(cli, rng):
    array = rng.integers(0, 2**32, 20000, np.uint32).view(np.float32)
    array = np.append(array[~np.isnan(array)], np.float32([-0.0, np.inf]))
    np.save("x.npy", array)
    (output,) = cli.json(cli.identity(np.float32), "-i", "x.npy")["outputs"]
    assert (output["name"], output["dtype"], output["shape"]) == ("y", "float32", [array.size])
    assert np.array([float(x) for x in output["data"]], np.float32).tobytes() == array.tobytes()


def test_control_characters_do_not_reach_the_terminal(cli):
    model = cli.parse("g (string[1] x) => (string[1] y) { y = Identity(x) }")
    model.graph.node[0].output[0] = model.graph.output[0].name = "y\x1b[2J"
    printed = cli(cli.save(model), "-i", '["\\u009b\\n"]').stdout
    assert printed == "y\\x1b[2J: string[1]\n['\\xc2\\x9b\\x0a']\n"


def test_intermediates_in_the_order_asked_for(cli, chain):
    assert cli.data(chain, "-i", "[1,-2]", "--output", "b", "--output", "c") == [[1, 2], [-1, 2]]


def test_save_as_pb(cli, chain):
    cli(chain, "-i", "[1,-2]", "--save", "new/folder", "--format", "pb")
    saved = onnx.load_tensor("new/folder/output_0.pb")
    assert (saved.name, numpy_helper.to_array(saved).tolist()) == ("a", [2, 0])


def test_sequence_does_not_fit_in_npy(cli):
    model = cli.model("g (float[1] x) => (seq(float[1]) s) { s = SequenceConstruct(x, x) }")
    assert "--format pb" in cli.error(model, "--save", "out")


@pytest.mark.parametrize("target", [["out"], ["out", "--format", "pb"], ["out/all.npz"]])
def test_failed_save_keeps_the_old_file(cli, neg, target):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    os.mkdir("out")
    cli(neg, "--save", *target)
    before = {path: path.read_bytes() for path in Path("out").iterdir()}
    error = cli.error(neg, "--dim", "batch=200", "--save", *target, preexec_fn=limit_file_size)
    assert "cannot write" in error
    assert {path: path.read_bytes() for path in Path("out").iterdir()} == before


@pytest.mark.parametrize("rows", [1, 100000])
def test_full_disk_behind_standard_output(cli, neg, rows):
    with open("/dev/full", "wb") as full:
        assert "No space left" in cli.error(neg, "--dim", f"batch={rows}", "--json", stdout=full)


def test_expect_reports_the_first_value_to_differ(cli, chain):
    np.savez("right.npz", a=[2.0, 0], b=[1.0, 2], c=[-1.0, 2])
    assert cli(chain, "-i", "[1,-2]", "--expect", "right.npz").stdout == "3 matched, 0 differed\n"
    np.savez("wrong.npz", a=[2.0, 1], b=[1.0, 3], c=[-1.0, 2])
    assert cli(chain, "-i", "[1,-2]", "--expect", "wrong.npz", status=1).stdout.splitlines() == [
        "   jump  error in  error out  node            value",
        '447214x   0.0e+00    4.5e-01  "second" (Abs)  b',
        "",
        'the first to differ is "b", from node "second" (Abs):',
        "  1 of 2 elements off; the worst, at [1], is 2.0 instead of 3.0",
        "1 matched, 2 differed",
    ]
    cli(chain, "-i", "[1,-2]", "--expect", "wrong.npz", "--atol", 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "expected onnx-run MODEL"),
        (["inspct", "neg.onnx"], 'did you mean "inspect"?'),
        (["neg.onnx", "--thread", "2"], 'did you mean "--threads"?'),
        (["neg.onnx", "neg.onnx"], "expected one model"),
        (["neg.onnx", "--dim", "batch=-1"], "is not like"),
        (["neg.onnx", "--dim", "batch"], "is not like"),
        (["neg.onnx", "--threads", "many"], "--threads"),
        (["neg.onnx", "--timeout", "-1"], "--timeout"),
        (["neg.onnx", "--max-memory", "lots"], "--max-memory"),
        (["neg.onnx", "--format", "pb"], "--save"),
        (["neg.onnx", "--save", "y.npy"], "takes a folder"),
        (["test", ".", "--filter"], "--filter"),
    ],
)
def test_wrong_usage(cli, neg, arguments, message):
    assert message in cli.error(*arguments, status=2)


@pytest.mark.parametrize("command", [[], ["test"], ["bench"], ["inspect"], ["ops"]])
def test_help_has_examples(cli, command):
    examples = cli(*command, "--help").stdout.partition("Examples:")[2]
    assert " ".join(["onnx-run", *command]) in examples
