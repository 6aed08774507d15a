"""The loader: every way that a model can be written, and the ways that it can be broken."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import onnxrun
from harness import Case, Graph, assert_same, check, check_error, draw, dtype_of, parse, run

HEADER = '<ir_version: 10, opset_import: ["": 21, "local": 1]>'
ALL_TYPES = [code for code in TensorProto.DataType.values() if code != TensorProto.UNDEFINED]


def returning(*tensors, sparse=()):
    """A model whose outputs are its initializers."""
    names = [tensor.name for tensor in tensors] + [tensor.values.name for tensor in sparse]
    outputs = [helper.make_empty_tensor_value_info(name) for name in names]
    graph = helper.make_graph([], "g", [], outputs, tensors, sparse_initializer=sparse)
    return Case(helper.make_model(graph), {})


def external(shape, **entries):
    tensor = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=shape)
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))
    return returning(tensor).model.SerializeToString()


def load(path):
    return onnxrun.InferenceSession(path).run(None, {})[0]


@pytest.mark.parametrize("code", ALL_TYPES)
@pytest.mark.parametrize("shape", [[], [0], [3, 3], [20001]])
def test_every_element_type_in_both_encodings(rng, code, shape):
    array = draw(rng, dtype_of(code), shape)
    typed = helper.make_tensor("typed", code, shape, array.ravel())
    assert_same(
        run(returning(numpy_helper.from_array(array, "raw"), typed)), [array] * 2, exact=True
    )


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_initializers(indices):
    values = numpy_helper.from_array(np.float32([7, 8]), "w")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.array(indices)), [2, 3])
    check(returning(sparse=[sparse]), np.float32([[0, 7, 0], [0, 0, 8]]))
    sparse.dims[1] = 2
    check_error(returning(sparse=[sparse]), "outside its shape")


def test_external_data_at_an_odd_offset_in_a_subfolder(rng, tmp_path):
    weights = draw(rng, "float32", [5000])
    (tmp_path / "é x").mkdir()
    (tmp_path / "é x/w.bin").write_bytes(b"abc" + weights.tobytes() + b"rest")
    (tmp_path / "m.onnx").write_bytes(external([5000], location="é x/w.bin", offset=3))
    assert_same(load(tmp_path / "m.onnx"), weights, exact=True)


def test_external_data_beyond_2_gb(tmp_path):
    with open(tmp_path / "w.bin", "wb") as file:
        file.seek(5 << 30)
        file.write(np.float32([1, 2]).tobytes())
    (tmp_path / "m.onnx").write_bytes(external([2], location="w.bin", offset=5 << 30, length=8))
    assert_same(load(tmp_path / "m.onnx"), np.float32([1, 2]))


def test_external_data_in_a_download_cache(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots/main"
    blobs.mkdir()
    snapshot.mkdir(parents=True)
    for name, content in {
        "m.onnx": external([1], location="w"),
        "w": np.float32(3).tobytes(),
    }.items():
        (blobs / f"hash-{name}").write_bytes(content)
        (snapshot / name).symlink_to(f"../../blobs/hash-{name}")
    assert_same(load(snapshot / "m.onnx"), np.float32([3]))


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"location": "../beside.bin"}, "outside the model's folder"),
        ({"location": "link.bin"}, "link that leads outside"),
        ({"location": "absent.bin"}, "absent.bin: No such file"),
        ({"location": "w.bin", "offset": 2}, "too short"),
        ({"location": "w.bin", "offset": -1}, "not a count"),
        ({"location": "w.bin", "length": 2}, "takes 4 bytes"),
        ({}, "no location"),
    ],
)
def test_bad_external_data(tmp_path, entries, message):
    folder = tmp_path / "model"
    folder.mkdir()
    for path in (tmp_path / "beside.bin", folder / "w.bin"):
        path.write_bytes(bytes(4))
    (folder / "link.bin").symlink_to("../beside.bin")
    (folder / "m.onnx").write_bytes(external([1], **entries))
    with pytest.raises(onnxrun.Error, match=message):
        load(folder / "m.onnx")


@pytest.mark.parametrize("ir_version", [3, 10])
def test_an_initializer_that_is_an_input_is_a_default(ir_version):
    text = f"""<ir_version: {ir_version}, opset_import: ["": 8]>
    g (float[2] w = {{1, 2}}, float[2] x) => (float[2] y) {{ m = Neg(w) y = Add(x, m) }}"""
    ours = onnxrun.InferenceSession(parse(text).model.SerializeToString())
    x = np.float32([10, 20])
    for feeds, want in (({}, [9, 18]), ({"w": x}, [0, 0]), ({}, [9, 18])):
        assert_same(ours.run(None, {"x": x, **feeds}), [np.float32(want)])


def test_unsorted_nodes_and_both_names_of_the_default_domain():
    text = """<ir_version: 8, opset_import: ["ai.onnx": 18]>
    g (int8[1] x) => (int8[1] z) { z = ai.onnx.Neg(y) y = BitwiseNot(x) }"""
    check(parse(text, x=np.int8([5])), np.int8([6]))


def test_functions_with_attributes_defaults_and_results_that_are_inputs():
    text = f"""{HEADER}
    g (float[2] x) => (float[2] a, float[2] b, float[2] c, float[2] same) {{
        a, same = local.Outer<slope = 0.5>(x)
        b = local.Outer(x)
        c = local.Inner(x)
    }}
    <domain: "local", opset_import: ["": 21, "local": 1]>
    Outer <slope: float = 0.25> (x) => (y, x) {{ y = local.Inner<alpha: float = @slope>(x) }}
    <domain: "local", opset_import: ["": 21]>
    Inner <alpha> (x) => (y) {{ y = LeakyRelu<alpha: float = @alpha>(x) }}"""
    x = np.float32([-4, 4])
    check(parse(text, x=x), [*(np.float32([-4 * slope, 4]) for slope in (0.5, 0.25, 0.01)), x])


def test_functions_that_expand_without_end_are_refused():
    def model(body_of, count):
        head = '<domain: "local", opset_import: ["": 21, "local": 1]>'
        functions = [f"{head} F{i} (x) => (y) {{ {body_of(i)} }}" for i in range(count)]
        functions.append(f"{head} F{count} (x) => (y) {{ y = Neg(x) }}")
        graph = "g (float x) => (float y) { y = local.F0(x) }"
        return parse(HEADER + graph + "".join(functions), x=np.array(1, np.float32))

    check_error(model(lambda i: "y = local.F0(x)", 1), "recursive")
    check_error(model(lambda i: f"y = local.F{i + 1}(x)", 200), "more than 100 deep")
    with pytest.raises(onnxrun.Error, match="expand to more than"):
        run(model(lambda i: f"t = local.F{i + 1}(x) y = local.F{i + 1}(t)", 40))


def nested_ifs(depth):
    """Built in place, since protobuf's Python classes refuse to copy so deep a message."""
    case = parse(
        HEADER + "g (bool c, float x) => (float y0) {}", c=np.array(True), x=np.array(2, "f")
    )
    graph = case.model.graph
    for level in range(depth):
        made = graph.node.add(op_type="If", input=["c"], output=[f"y{level}"])
        made.attribute.add(name="else_branch", type=onnx.AttributeProto.GRAPH).g.output.add(
            name="x"
        )
        graph = made.attribute.add(name="then_branch", type=onnx.AttributeProto.GRAPH).g
        graph.output.add(name=f"y{level + 1}")
    graph.node.add(op_type="Neg", input=["x"], output=[f"y{depth}"])
    return case


def test_bodies_read_outer_values_at_any_depth_up_to_the_limit():
    assert_same(run(nested_ifs(64)), [np.array(-2, np.float32)])
    with pytest.raises(onnxrun.Error, match="nested more than 64 deep"):
        run(nested_ifs(65))


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = Neg(z) z = Neg(y)", "cycle"),
        ("y = Neg(x) y = Abs(x)", '"y" is defined twice'),
        ("y = Neg(nowhere)", '"nowhere" is undefined'),
        ("y = other.Neg(x)", "other:Neg is an unknown operator"),
        ("y = onnxrun.Elementwise(x)", "onnxrun"),
    ],
)
def test_broken_graphs(nodes, message):
    check_error(parse(f"{HEADER} g (float x) => (float y) {{ {nodes} }}"), message)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"dims": [3], "raw_data": bytes(8)}, "takes 12 bytes, but 8"),
        ({"dims": [-2]}, "negative"),
        ({"dims": [1 << 40, 1 << 40]}, "too many elements"),
        ({"dims": [1 << 40]}, "but 0 are stored"),
        ({"dims": [1] * 17, "float_data": [1]}, "rank of 17"),
        ({"data_type": 99}, "99"),
    ],
)
def test_broken_tensors(fields, message):
    check_error(
        returning(TensorProto(**{"name": "w", "data_type": 1, **fields})), f'"w".*{message}'
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"\n<!DOCTYPE html><html>", "HTML page"),
        (b"PK\3\4\0\0archive/data.pkl", "PyTorch checkpoint"),
        (b"plain words", "not an ONNX model"),
    ],
)
def test_files_that_are_no_model(tmp_path, content, message):
    (tmp_path / "m.onnx").write_bytes(content)
    with pytest.raises(onnxrun.Error, match=f"m.onnx .*{message}"):
        load(tmp_path / "m.onnx")


def test_a_model_cut_off_anywhere_is_refused(rng):
    g = Graph()
    whole = g.case(g.op("Neg", draw(rng, "float32", [3000]))).model.SerializeToString()
    for length in rng.integers(20, len(whole) - 20, 50):
        with pytest.raises(onnxrun.Error, match="truncated"):
            onnxrun.InferenceSession(whole[:length])
