"""Inputs as people give them to onnx-run."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

X = np.arange(6, dtype=np.float32).reshape(2, 3)
NEGATED = [(-X).tolist()]


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("dtype", ["<f4", ">f4", ">i2", ">c8", ">U3", "?"])
@pytest.mark.parametrize("order", "CF")
def test_npy_in_any_layout(cli, version, dtype, order):
    array = np.arange(24).reshape(2, 3, 4).astype(dtype, order)
    with open("x.npy", "wb") as file:
        np.lib.format.write_array(file, array, version)
    model = cli.identity(object if "U" in dtype else array.dtype.newbyteorder("="))
    cli(model, "-i", "x.npy", "--save", ".")
    np.testing.assert_array_equal(np.load("output_0.npy"), array)


@pytest.mark.parametrize(
    "array",
    [
        np.array(1.5, np.float16),
        np.zeros((0, 2), np.uint64),
        np.array(["", "naïve 🙂"]),
        np.array([-1.5, 3], ml_dtypes.bfloat16),
        np.array([-8, 7, 1], ml_dtypes.int4),
    ],
    ids=lambda array: array.dtype.name,
)
def test_npy_and_npz_round_trip(cli, array):
    model = cli.identity(object if array.dtype.kind == "U" else array.dtype)
    np.save("x.npy", array)
    cli(model, "-i", "x.npy", "--save", "y.npz")
    np.testing.assert_array_equal(np.load("y.npz")["y"].view(array.dtype), array, strict=True)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-1], "23 bytes of data"),
        (lambda data: data + b"more", "28 bytes of data"),
        (lambda data: data[:40], "ends within its header"),
        (lambda data: b"", "not a .npy file"),
        (lambda data: data.replace(b"(2, 3)", b"(-2,3)"), "shape is malformed"),
        (lambda data: data.replace(b"'<f4'", b"'|O' "), "pickled"),
        (lambda data: data.replace(b"'<f4'", b"[('a'"), "records"),
        (lambda data: data.replace(b"'<f4'", b"'<M8'"), "element type, M8"),
    ],
)
def test_damaged_npy(cli, neg, damage, message):
    np.save("x.npy", X)
    Path("x.npy").write_bytes(damage(Path("x.npy").read_bytes()))
    error = cli.error(neg, "-i", "x.npy")
    assert error.startswith("error: x.npy: ") and message in error


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_by_name(cli, add, neg, save):
    save("in.npz", right=X[0], left=X[1])
    assert cli.data(add, "-i", "in.npz") == [[3, 5, 7]]
    save("unnamed.npz", X)
    assert cli.data(neg, "-i", "unnamed.npz") == NEGATED


def test_npz_with_the_fields_of_a_file_over_4_gb(cli, add, monkeypatch):
    monkeypatch.setattr("zipfile.ZIP64_LIMIT", 8)
    np.savez("in.npz", right=X[0], left=X[1])
    assert cli.data(add, "-i", "in.npz") == [[3, 5, 7]]


def test_npz_with_a_flipped_bit(cli, neg):
    np.savez("in.npz", x=X)
    Path("in.npz").write_bytes(Path("in.npz").read_bytes().replace(X.tobytes(), (-X).tobytes()))
    assert "damaged" in cli.error(neg, "-i", "in.npz")


@pytest.mark.parametrize(
    "document", [X.tolist(), {"x": X.tolist()}, {"shape": [2, 3], "data": X.ravel().tolist()}]
)
def test_json_file_from_windows(cli, neg, document):
    path = Path("mes données=1.JSON")
    path.write_text(json.dumps(document, indent=2), "utf-8-sig", newline="\r\n")
    assert cli.data(neg, "-i", path) == NEGATED


@pytest.mark.parametrize(
    ("dtype", "data"),
    [
        (np.int64, [-(2**63), 2**63 - 1, 2**53 + 1]),
        (np.uint64, [2**64 - 1]),
        (np.float64, [0.1, 5e-324, 1e300, "NaN", "-Infinity"]),
        (np.complex64, [[1.5, -2.0]]),
        (np.int8, -7),
        (bool, [[True], [False]]),
        (object, ['a,"b"=c', "\x1b[2J", "é"]),
    ],
)
def test_inline_json_round_trip(cli, dtype, data):
    assert cli.data(cli.identity(dtype), "-i", json.dumps(data)) == [data]


@pytest.mark.parametrize(
    ("dtype", "text", "message"),
    [
        (np.uint8, "[1, 256]", "256 does not fit in uint8"),
        (np.uint64, "[-1]", "-1 is not a value of type uint64"),
        (np.int64, "[9223372036854775808]", "is not a value of type int64"),
        (np.int64, "[-9223372036854775809]", "is not a value of type int64"),
        (np.int32, "[1.5]", "1.5 is not a value of type int32"),
        (np.float16, "[1e6]", "does not fit in float16"),
        (np.float32, '["1"]', '"1" is not a value of type float32'),
        (np.float32, "[null]", "null is not a value"),
        (np.float32, "[[1], [2, 3]]", "differ in length"),
        (np.float32, "[1, [2]]", "differ in length"),
        (np.float32, "[NaN]", "in quotes"),
        (np.float32, "-Infinity", '"-Infinity" in quotes'),
        (np.float32, "[1, 2", "not valid JSON"),
        (np.float32, '{"shape": [3], "data": [1]}', "its shape is [3]"),
        (np.float32, '{"data": [1], "data": [2]}', "appears twice"),
        pytest.param(np.float32, "[" * 50000 + "]" * 50000, "rank", id="deep"),
    ],
)
def test_bad_json(cli, dtype, text, message):
    assert message in cli.error(cli.identity(dtype), "-i", f"x={text}")


def test_sequences_maps_and_optionals_from_json(cli):
    model = cli.model("""
        g (seq(int32[n]) s, optional(float[1]) o, map(string, float) m)
          => (seq(int32[n]) t, bool has, float[1,2] row) {
            t = Identity(s)
            has = OptionalHasElement(o)
            row = ai.onnx.ml.DictVectorizer<string_vocabulary = ["a", "b"]>(m)
        }""")
    items, has, row = cli.data(model, "-i", "s=[[1],[2,3]]", "-i", 'm={"b": 2}')
    assert ([item["data"] for item in items], has, row) == ([[1], [2, 3]], False, [[0, 2]])
    assert cli.data(model)[1] is True


@pytest.mark.parametrize(("given", "declared"), [("f8", "f4"), ("i8", "u1"), ("i8", "f4")])
def test_conversion_is_announced(cli, given, declared):
    np.save("x.npy", X.astype(given))
    done = cli(cli.identity(declared), "-i", "x.npy", "--json")
    assert f'converted input "x" from {np.dtype(given)} to {np.dtype(declared)}' in done.stderr
    assert json.loads(done.stdout)["outputs"][0]["data"] == X.tolist()


@pytest.mark.parametrize(
    ("array", "declared"),
    [
        (np.array([1.0]), "int64"),
        (np.array([1], np.float32), "float16"),
        (np.array([-1]), "uint64"),
        (np.array([2**53 + 1]), "float64"),
        (np.array([1]), "bool"),
    ],
)
def test_other_conversions_are_refused(cli, array, declared):
    np.save("x.npy", array)
    error = cli.error(cli.identity(declared, [1]), "-i", "x.npy")
    assert f'input "x" is {array.dtype}[1], but the model takes {declared}[1]' in error


def test_mismatch_names_the_type_as_given(cli, neg):
    np.save("x.npy", np.zeros((2, 4)))
    expected = 'error: input "x" is float64[2,4], but the model takes float32[batch,3]\n'
    assert cli(neg, "-i", "x=x.npy", status=1).stderr == expected


@pytest.mark.parametrize("named", [False, True])
def test_data_folder_by_name_or_else_by_number(cli, named):
    names = [f"v{number}" for number in range(12)]
    values = [helper.make_tensor_value_info(name, onnx.TensorProto.INT64, []) for name in names]
    model = cli.save(helper.make_model(helper.make_graph([], "g", values, values)))
    for number, name in enumerate(names):
        tensor = numpy_helper.from_array(np.array(number), name if named else None)
        onnx.save_tensor(tensor, f"input_{11 - number if named else number}.pb")
    assert cli.data(model, "--data", ".") == list(range(12))


def test_pb_file(cli, neg):
    onnx.save_tensor(numpy_helper.from_array(X, "other"), "x.pb")
    assert cli.data(neg, "-i", "x.pb") == cli.data(neg, "-i", "x=x.pb") == NEGATED


def test_standard_input(cli, neg):
    assert cli.data("-", "-i", str(X.tolist()), input=Path(neg).read_bytes()) == NEGATED
    large = np.arange(90000.0).reshape(-1, 3)
    assert cli.data(neg, "-i", "-", input=str(large.tolist()).encode()) == [(-large).tolist()]


def test_generated_inputs_follow_the_seed(cli, neg):
    assert "generated x as float32[1,3]" in cli(neg).stderr
    assert cli.data(neg) == cli.data(neg, "--seed", 0) != cli.data(neg, "--seed", 1)
    assert np.shape(cli.data(neg, "--dim", "batch=5")[0]) == (5, 3)
    assert np.shape(cli.data(neg, "--shape", "x=4x3")[0]) == (4, 3)


@pytest.mark.parametrize("rows", [1, 2])
def test_generated_integers_are_indices(cli, rows):
    model = cli.model("g (float[n] t, int64[50] i) => (float[50] y) { y = Gather(t, i) }")
    assert len(set(cli.data(model, "--dim", f"n={rows}")[0])) == rows


def test_failure_names_the_guessed_sizes(cli):
    model = cli.model("g (float[n] x) => (float[2] y) <int64[1] s = {2}> { y = Reshape(x, s) }")
    error = cli.error(model)
    assert "n=1" in error and "--dim" in error and "--shape" in error


def test_fill(cli, add):
    assert 'input "right" (float32[n]) is not given' in cli.error(add, "-i", "left=[1,2]")
    assert "generated right as float32[2]" in cli(add, "-i", "left=[1,2]", "--fill").stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-i", "rigth=[1]"], 'no input "rigth"; did you mean "right"?'),
        (["-i", "q=[1]"], 'it has "left", "right"'),
        (["-i", "[1]"], "say which input"),
        (["-i", "left=[1]", "-i", "left=[1]"], "given twice"),
        (["-i", "left=absent.npy"], "cannot open absent.npy"),
        (["--dim", "N=2"], 'did you mean "n"?'),
        (["--output", "summ"], 'did you mean "sum"?'),
        (["--data", "."], "no input_N.pb"),
    ],
)
def test_mistakes(cli, add, arguments, message):
    assert message in cli.error(add, *arguments)


@pytest.mark.parametrize(
    ("total", "arguments", "sizes"),
    [
        ("past_length + length", [], [1, 1, 2]),
        ("past_length + length", ["--dim", "past_length=5", "--dim", "length=3"], [3, 5, 8]),
        ("past_length+length", ["--shape", "mask=9", "-i", "ids=[1,2]", "--fill"], [2, 7, 9]),
        ("total_length", ["--dim", "past_length=0", "--dim", "length=4"], [4, 0, 4]),
        ("2*past_length - 1", ["--dim", "past_length=4"], [1, 4, 7]),
        ("past_length-length", ["--dim", "past_length=4"], [1, 4, 1]),
    ],
)
def test_dimensions_that_are_formulas(cli, total, arguments, sizes):
    model = cli.parse("""g (int64[length] ids, float[past_length] past, int64[t] mask)
        => (int64[?] ids, float[?] past, int64[?] mask) {}""")
    model.graph.input[2].type.tensor_type.shape.dim[0].dim_param = total
    assert [len(data) for data in cli.data(cli.save(model), *arguments)] == sizes


def test_a_head_size_that_stands_beside_the_model(cli):
    model = cli.identity(np.float32, ["kv_cache_dim"])
    Path("genai_config.json").write_text('{"model": {"decoder": {"head_size": 6}}}')
    assert len(cli.data(model)[0]) == 6
    assert len(cli.data(model, "--dim", "kv_cache_dim=2")[0]) == 2


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("/layer.3/Neg_output", 'did you mean "/layer.3/Neg_output_0" or'),
        ("layer.3/", 'did you mean "/layer.3/Neg_output_0"?'),
        ("/layer.x/Neg_output_0", 'or "/layer.1/Neg_output_0" or "/layer.2/Neg_output_0"?'),
        ("xyz", 'the nearest of 15 are "x"'),
    ],
)
def test_the_nearest_names(cli, name, hint):
    nodes = " ".join(f'"/layer.{i}/Neg_output_0" = Neg(x)' for i in range(13))
    model = cli.model(f"g (float[1] x) => (float[1] y) {{ {nodes} y = Neg(x) }}")
    assert hint in cli.error(model, "--output", name)
