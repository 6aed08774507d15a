import onnx
import onnxruntime
import pytest

import onnxrun

MODEL = """
<ir_version: 10, opset_import: ["": 18]>
main (float[n, 2] x) => (float[n, 2] y, float[n, 2] z) <float[2] w = {1, 2}> {
    y = Add(x, w)
    z = Neg(x)
}"""


@pytest.fixture(params=[onnxrun, onnxruntime], ids=lambda module: module.__name__)
def ort(request):
    """A test that takes this runs on the peer too, which shows what is expected."""
    return request.param


@pytest.fixture
def model():
    return onnx.parser.parse_model(MODEL)
