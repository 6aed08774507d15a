"""Files that break ONNX's rules, but whose meaning is plain and which ONNX Runtime runs."""

import json
import subprocess

import numpy as np
import pytest
from onnx import TensorProto

import onnxrun
from harness import assert_same, check, check_error, draw, node, ort, parse

X = np.float32([[[-1, 0.5, 2], [4, -3, 0.25]]])


def model(nodes, imports='"": 17', constants=""):
    text = f"g (float[1,2,3] x) => (float[] y) <{constants}> {{ {nodes} }}".replace("<> ", "")
    return parse(f"<ir_version: 8, opset_import: [{imports}]> {text}", x=X)


def inspect(onnx_run, case):
    command = [onnx_run, "inspect", "-", "--json"]
    return json.loads(subprocess.check_output(command, input=case.model.SerializeToString()))


ONE = "w = Constant<value = float {1}>()"
SCALE = "float[3] s = {1, 2, 3}"
SLOPPY = {
    "com.microsoft is not imported": model("y = com.microsoft.Gelu(x)"),
    "ai.onnx.ml is not imported": model("y = ai.onnx.ml.Binarizer(x)"),
    "ai.onnx is not imported": model("y = Softmax<axis = 1>(x)", '"ai.onnx.ml": 1'),
    "LayerNormalization is used before opset 17": model(
        "y = LayerNormalization(x, s, s)", '"": 11', SCALE
    ),
    "ThresholdedRelu is used before opset 10": model("y = ThresholdedRelu(x)", '"": 8'),
    "Scale is not part of ONNX": model("y = Scale<scale = 3.0>(x)", '"": 8'),
    "GroupNormalization is deprecated": model(
        "y = GroupNormalization<num_groups = 1>(x, s, s)", '"": 18', "float[1] s = {2}"
    ),
    'attribute "__note"': model("y = Relu<__note = 1>(x)"),
    'attribute "eps"': model("y = LayerNormalization<eps = 0.5>(x, s)", constants=SCALE),
    'attribute "gain"': model("y = SimplifiedLayerNormalization<gain = 2>(x, s)", constants=SCALE),
    "stash_type 0": model("y = LayerNormalization<stash_type = 0>(x, s)", constants=SCALE),
    "stash_type 7": model("y = RMSNormalization<stash_type = 7>(x, s)", '"": 23', SCALE),
    '"s" is defined twice': model("y = Add(x, s)", constants=f"{SCALE}, {SCALE}"),
    '"w" is defined twice': model(f"{ONE} {ONE} y = Add(x, w)", constants="float w = {1}"),
    "besides its value": model("w = Constant<value = float {1}, dtype = 1>() y = Add(x, w)"),
    "value_ints before": model("s = Constant<value_ints = [6]>() y = Reshape(x, s)", '"": 11'),
    "Squeeze names an axis twice": model("y = Squeeze(x, a)", constants="int64[2] a = {0, 0}"),
    "ReduceMean names an axis twice": model(
        "t = Transpose<perm = [0, 2, 1]>(x) r = ReduceMean<axes = [0, -3, 0], keepdims = 0>(t)"
        "y = Transpose<perm = [1, 0]>(r)"
    ),
    "empty input": model(
        "y = Concat<axis = 1>(e, x, e)", constants="float[4,0,0] e = {}", imports='"": 13'
    ),
    "[1] for the scalar input 1": model("y = Clip(x, low)", constants="float[1] low = {0}"),
    "counter or condition as [1]": model(
        """y = Loop(n, go) <body = b (int64[1] i, bool[1] c) => (bool[1] more, float[] row) {
            more = Identity(c)
            row = Gather<axis = 2>(x, i)
        }>""",
        constants="int64[1] n = {3}, bool[1] go = {1}",
    ),
}


@pytest.mark.parametrize("line", SLOPPY)
def test_it_runs_as_in_onnx_runtime_and_inspect_says_so(line, onnx_run):
    case = SLOPPY[line]
    # An empty input of other sizes gets past ONNX Runtime's own inference only without a shape.
    check(case, X if line == "empty input" else ort(case))
    report = inspect(onnx_run, case)
    assert report["problems"] == []
    assert any(line in listed for listed in report["tolerated"]), report["tolerated"]


def test_a_valid_file_has_nothing_to_tolerate(onnx_run):
    case = model(f"{ONE} c = Clip(x, w) y = LayerNormalization(c, s)", constants=SCALE)
    assert inspect(onnx_run, case)["tolerated"] == []


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (model("y = Add(x, w)", constants="float w = {1}, float w = {2}"), '"w" is defined twice'),
        (model(f"w = Neg(x) {ONE} y = Add(x, w)"), '"w" is defined twice'),
        (model("y = LeakyRelu<slope = 0.5>(x)"), 'no attribute "slope"'),
        (model("y = Neg(x)", ""), "imports no opset"),
        (model("y = Gelu(x)"), "exists from opset 20"),
        (model("y = Unsqueeze<axes = [0, 0]>(x)", '"": 11'), "twice"),
        (model("y = Concat<axis = 1>(x, e)", constants="float[1,5,0] e = {}"), "cannot join"),
        (model("y = com.microsoft.nchwc.ReorderInput(x)"), "use the original model"),
        (model("y = com.ms.internal.nhwc.MaxPool(x)"), "use the original model"),
    ],
)
def test_what_is_ambiguous_is_refused(case, message):
    check_error(case, message)


def test_the_ort_format_is_named():
    with pytest.raises(onnxrun.Error, match=r"use the original \.onnx file"):
        onnxrun.InferenceSession(b"\x14\0\0\0ORTM" + bytes(100))


def test_external_data_of_length_0(tmp_path):
    case = model("t = Add(x, w) y = Concat<axis = 0>(t, e)")
    for name, dims in (("w", [3]), ("e", [0, 2, 3])):
        tensor = case.model.graph.initializer.add(name=name, dims=dims, data_type=TensorProto.FLOAT)
        tensor.data_location = TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value=name)
        tensor.external_data.add(key="length", value="0")
    (tmp_path / "w").write_bytes(X.tobytes())
    (tmp_path / "m.onnx").write_bytes(case.model.SerializeToString())
    ours = onnxrun.InferenceSession(tmp_path / "m.onnx")
    assert_same(ours.run(None, case.feeds), [X + X[0, 0]])


def test_a_deprecated_operator_keeps_its_last_meaning():
    for op, last, inputs in [
        ("Upsample", 9, (X[None], np.float32([1, 1, 2, 2]))),
        ("Scatter", 10, (X[0, 0], np.array([1]), X[0, 1, :1])),
    ]:
        check(node(op, *inputs, opset=13), ort(node(op, *inputs, opset=last)))


def test_a_scalar_may_be_reduced_along_its_last_axis():
    check(node("ReduceMax", X[0, 0, 0], axes=[-1], opset=11), oracles=[ort])


def test_squeeze_with_an_empty_list_and_compress_with_a_long_one():
    check(node("Squeeze", X, np.int64([]), opset=13), oracles=[ort])
    check(node("Compress", X, np.array([False, True, True]), axis=1, opset=11), oracles=[ort])


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("Affine", {"alpha": 2.0, "beta": -1.0}),
        ("Affine", {}),
        ("Scale", {"scale": 0.3}),
        ("ScaledTanh", {"alpha": 1.7, "beta": 0.6}),
        ("ParametricSoftplus", {"alpha": 0.2, "beta": 60.0}),
        ("ThresholdedRelu", {"alpha": 0.5}),
        ("ImageScaler", {"scale": 0.5, "bias": [1.0, -2.0, 3.0]}),
        ("Crop", {"border": [1, 2, 3, 0]}),
        ("Crop", {"border": [1, 2, 0, 1], "scale": [2, 3]}),
        ("MeanVarianceNormalization", {}),
        ("MeanVarianceNormalization", {"across_channels": 1}),
        ("MeanVarianceNormalization", {"normalize_variance": 0}),
        ("MemcpyToHost", {}),
    ],
)
def test_operators_that_were_experimental(rng, op, attributes):
    check(node(op, draw(rng, "float32", [2, 3, 6, 7]), opset=8, **attributes), oracles=[ort])


@pytest.mark.parametrize("shape", [[5, 3], [2, 3, 4]])
def test_mean_variance_normalization_of_fewer_axes(rng, shape):
    check(node("MeanVarianceNormalization", draw(rng, "float32", shape), opset=13), oracles=[ort])


def test_dynamic_slice_and_given_tensor_fill():
    for axes in (None, np.array([2, 1])):
        bounds = np.array([[0, 1], [-1, 99]])
        check(node("DynamicSlice", X, *bounds, axes, opset=9), oracles=[ort])
    fill = {"values": X.ravel().tolist(), "opset": 8}
    check(node("GivenTensorFill", shape=[1, 2, 3], **fill), X)
    check(node("GivenTensorFill", X[..., 0], extra_shape=[3], **fill), X)
    check(node("GivenTensorFill", np.array([1, 2, 3]), input_as_shape=1, **fill), X)


def test_bad_input_to_experimental_operators():
    check_error(node("Crop", X, border=[0] * 4, opset=8), r"\[N,C,H,W\]")
    check_error(node("Crop", X[None], border=[2, 0, 2, 0], opset=8), "border")
    check_error(node("Crop", X[None], border=[1, 0, 0, 0], scale=[1, 3], opset=8), "does not fit")
    check_error(node("ImageScaler", X[None], bias=[1.0, 2.0], opset=8), "2 values for 1 channels")
    check_error(node("GivenTensorFill", values=[1.0], shape=[2], opset=8), "cannot reshape")
