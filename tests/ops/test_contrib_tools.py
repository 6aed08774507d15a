"""What ONNX Runtime's quantisers and optimiser and skl2onnx really write gives their results."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime import quantization
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_opkernel_def
from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer
from skl2onnx import to_onnx
from skl2onnx.common.data_types import StringTensorType
from sklearn.feature_extraction import FeatureHasher
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.neighbors import KNeighborsRegressor

import onnxrun
from contrib_cases import float_source, like_ort
from harness import Case, Graph, draw


def test_each_cpu_kernel_is_supported_or_listed_as_left_out(root):
    theirs = {
        kernel.op_name
        for kernel in get_all_opkernel_def()
        if (kernel.provider, kernel.domain) == ("CPUExecutionProvider", "com.microsoft")
    }
    ours = {name for domain, name in onnxrun.supported_operators() if domain == "com.microsoft"}
    section = (root / "docs/operators.md").read_text().split("| Left out | Why |")[1]
    rows = section.split("\n\n")[0].splitlines()[2:]
    assert theirs - ours == {name for row in rows for name in row.split("|")[1].strip().split(", ")}


def finished(g, y):
    case = g.case(y)
    case.model.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    return case


def image_network(rng):
    g, floats = Graph(17), float_source(rng)
    x = g.op("Conv", g.input(floats(1, 4, 8, 8)), floats(8, 4, 3, 3) / 4, floats(8), pads=[1] * 4)
    x = g.op("Clip", x, np.float32(0), np.float32(6))
    x = g.op("Add", x, g.op("LeakyRelu", g.op("Conv", x, floats(8, 8, 1, 1) / 2), alpha=0.1))
    x = g.op("Concat", x, g.op("Mul", x, g.op("Sigmoid", x)), axis=1)
    x = g.op("GlobalAveragePool", g.op("AveragePool", x, kernel_shape=[3, 3]))
    x = g.op("Tanh", g.op("Gemm", g.op("Flatten", x), floats(32, 16) / 4, floats(32), transB=1))
    return finished(g, g.op("Softmax", g.op("MatMul", x, floats(32, 5))))


def text_network(rng):
    g, floats = Graph(17), float_source(rng)
    ids = g.input(draw(rng, "int32", [2, 4], 0, 8))
    tables = [floats(9, 8), floats(4, 8), None, floats(8), floats(8)]
    mask = g.input(np.int32([[1, 1, 1, 1], [1, 1, 0, 0]]))
    x, ends = g.op("com.microsoft:EmbedLayerNormalization", ids, None, *tables, mask, outputs=2)
    typed = [onnx.helper.make_tensor_value_info(x, onnx.TensorProto.FLOAT, None)]
    x = g.op("com.microsoft:Attention", x, floats(8, 24), floats(24), ends, num_heads=2)
    typed.append(onnx.helper.make_tensor_value_info(x, onnx.TensorProto.FLOAT, None))
    g.graph.value_info.extend(typed)
    weights = floats(2, 24, 8), floats(2, 24, 6), floats(2, 48)
    return finished(g, g.op("LSTM", x, *weights, hidden_size=6, direction="bidirectional"))


def rewritten(case, path, *expected):
    """The case with the model at `path`, which must have these operators."""
    model = onnx.load(path)
    assert {node.op_type for node in model.graph.node} >= set(expected)
    return Case(model, case.feeds)


def extended(case, path, *expected):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(path)
    onnxruntime.InferenceSession(case.model.SerializeToString(), options)
    return rewritten(case, path, *expected)


def test_extended_level(rng, tmp_path):
    like_ort(
        extended(image_network(rng), tmp_path / "a.onnx", "FusedConv", "FusedGemm", "QuickGelu")
    )


@pytest.mark.parametrize("per_channel", [False, True])
def test_dynamic_quantisation(rng, tmp_path, per_channel):
    path = tmp_path / "a.onnx"
    how = {"per_channel": per_channel, "reduce_range": True}
    case = text_network(rng)
    quantization.quantize_dynamic(case.model, path, **how)
    like_ort(rewritten(case, path, "QAttention", "DynamicQuantizeLSTM"), atol=0.01)
    case = image_network(rng)
    quantization.quantize_dynamic(
        case.model, path, weight_type=quantization.QuantType.QUInt8, **how
    )
    like_ort(extended(rewritten(case, path), path, "DynamicQuantizeMatMul"), atol=0.01)


@pytest.mark.parametrize("form", list(quantization.QuantFormat))
def test_static_quantisation(rng, tmp_path, form):
    case, path = image_network(rng), tmp_path / "a.onnx"

    class Once(quantization.CalibrationDataReader):
        feeds = iter([case.feeds])

        def get_next(self):
            return next(self.feeds, None)

    how = {"activation_type": quantization.QuantType.QUInt8, "reduce_range": True}
    quantization.quantize_static(case.model, path, Once(), form, **how)
    expected = "QLinearConv QLinearAdd QLinearConcat QLinearAveragePool QGemm QLinearSoftmax"
    like_ort(extended(rewritten(case, path), path, *expected.split()), atol=0.01)


@pytest.mark.parametrize("kind", [MatMulBnb4Quantizer.FP4, MatMulBnb4Quantizer.NF4])
def test_bitsandbytes(rng, kind):
    case = image_network(rng)
    quantizer = MatMulBnb4Quantizer(case.model, kind, 16)
    quantizer.process()
    assert "MatMulBnb4" in [node.op_type for node in quantizer.model.model.graph.node]
    like_ort(Case(quantizer.model.model, case.feeds))


TEXTS = np.array(
    ["Red apples and pears", "green pears fall", "fast cars race", "cars, trucks"], object
)


@pytest.mark.parametrize(
    "model",
    [
        TfidfVectorizer(ngram_range=(1, 2)),
        CountVectorizer(analyzer="char"),
        FeatureHasher(8, input_type="string"),
    ],
)
def test_text_features(model):
    x = TEXTS[:, None]
    model.fit(x if isinstance(model, FeatureHasher) else TEXTS)
    options = None if isinstance(model, FeatureHasher) else {"locale": "C"}
    exported = to_onnx(model, initial_types=[("x", StringTensorType([None, 1]))], options=options)
    assert "com.microsoft" in [node.domain for node in exported.graph.node]
    like_ort(Case(exported, {"x": x}))


def test_nearest_neighbours(rng):
    x = draw(rng, "float32", [30, 4])
    model = KNeighborsRegressor(3).fit(x[5:], x[5:, 0])
    exported = to_onnx(model, x[:1], options={"optim": "cdist"})
    assert "CDist" in [node.op_type for node in exported.graph.node]
    like_ort(Case(exported, {"X": x[:5]}))
