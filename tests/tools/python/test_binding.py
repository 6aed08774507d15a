"""OrtValue and IOBinding."""

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest

import onnxrun
from harness import assert_same, node, session

X = np.float32([[1, -2], [3, 4]])
Y = X + np.float32([1, 2])


@pytest.fixture
def loaded(ort, model):
    return ort.InferenceSession(model.SerializeToString())


@pytest.mark.parametrize("element_type", [np.float32, onnx.TensorProto.FLOAT])
def test_raw_pointers_are_read_and_written_at_each_run(ort, loaded, element_type):
    x, y, binding = X.copy(), np.zeros_like(X), ort.IOBinding(loaded)
    binding.bind_input("x", "cpu", 0, element_type, x.shape, x.ctypes.data)
    binding.bind_output("z", "cpu", 0, element_type, x.shape)
    binding.bind_output("y", "cpu", 0, element_type, y.shape, y.ctypes.data)
    loaded.run_with_iobinding(binding)
    assert_same([*binding.copy_outputs_to_cpu(), y], [-X, Y, Y])
    x += 1
    loaded.run_with_iobinding(binding)
    assert_same(y, Y + 1)
    assert binding.get_outputs()[1].data_ptr() == y.ctypes.data
    binding.clear_binding_outputs()
    assert binding.copy_outputs_to_cpu() == []
    loaded.run(None, {"x": X})
    assert_same(y, Y + 1)


def test_an_output_may_be_bound_to_its_input(ort, loaded):
    value, binding = ort.OrtValue.ortvalue_from_numpy(X.copy()), loaded.io_binding()
    binding.bind_ortvalue_input("x", value)
    binding.bind_ortvalue_output("y", value)
    loaded.run_with_iobinding(binding)
    assert_same(value.numpy(), Y)


def run_into(loaded, binding, array):
    binding.bind_cpu_input("x", X)
    binding.bind_ortvalue_output("y", onnxrun.OrtValue(array))
    loaded.run_with_iobinding(binding)


@pytest.mark.parametrize(
    ("message", "mistake"),
    [
        ("no output is bound", lambda s, b: s.run_with_iobinding(b)),
        ('no input "q"', lambda s, b: b.bind_cpu_input("q", X)),
        ('no output "q"', lambda s, b: (b.bind_output("q"), s.run_with_iobinding(b))),
        ("cuda", lambda s, b: b.bind_output("y", "cuda")),
        ("address", lambda s, b: b.bind_input("x", "cpu", 0, np.float32, [1, 2], 0)),
        ("address", lambda s, b: b.bind_input("x", "cpu", 0, 8, [1], X.ctypes.data)),
        ("packed int4", lambda s, b: b.bind_input("x", "cpu", 0, 22, [2], X.ctypes.data)),
        ("99", lambda s, b: b.bind_input("x", "cpu", 0, 99, [2], X.ctypes.data)),
        ("-1|negative", lambda s, b: b.bind_input("x", "cpu", 0, 1, [-1], X.ctypes.data)),
        ("type and a shape", lambda s, b: b.bind_output("y", buffer_ptr=X.ctypes.data)),
        (r"buffer given for it is float32\[3\]", lambda s, b: run_into(s, b, np.zeros(3, "f"))),
        ("writable", lambda s, b: run_into(s, b, np.frombuffer(X.tobytes(), "f").reshape(2, 2))),
        ("contiguous", lambda s, b: run_into(s, b, X.copy().T)),
    ],
)
def test_mistakes(model, message, mistake):
    loaded = onnxrun.InferenceSession(model.SerializeToString())
    with pytest.raises(onnxrun.Error, match=message):
        mistake(loaded, loaded.io_binding())
    assert_same(loaded.run(None, {"x": X}), [Y, -X])


def test_what_an_ort_value_tells(ort):
    value = ort.OrtValue.ortvalue_from_numpy(X)
    assert (value.data_type(), value.element_type(), value.shape()) == ("tensor(float)", 1, [2, 2])
    assert (value.data_ptr(), value.tensor_size_in_bytes()) == (X.ctypes.data, 16)
    assert value.has_value() and value.is_tensor() and not value.is_tensor_sequence()
    assert ort.OrtValue.ortvalue_from_shape_and_type([2], 7).data_type() == "tensor(int64)"
    assert_same(ort.OrtValue.ortvalue_from_numpy(X.T).numpy(), X.T)

    target = ort.OrtValue.ortvalue_from_shape_and_type([2, 2], np.float32)
    target.update_inplace(Y.ravel())
    assert_same(target.numpy(), Y)
    with pytest.raises(RuntimeError):
        target.update_inplace(Y[0])


def test_sequences_pass_between_sessions(ort):
    def load(case):
        return ort.InferenceSession(case.model.SerializeToString())

    feed = {"v0": ort.OrtValue.ortvalue_from_numpy(X)}
    (items,) = load(node("SequenceConstruct", X)).run_with_ort_values(None, feed)
    assert (items.data_type(), items.is_tensor_sequence()) == ("seq(tensor(float))", True)
    (length,) = load(node("SequenceLength", [X])).run_with_ort_values(None, {"v0": items})
    assert length.numpy() == 1


@pytest.mark.parametrize(
    ("stored", "dtype", "expected"),
    [
        (np.uint16([0x3F80, 0xC000]), ml_dtypes.bfloat16, [1, -2]),
        (np.uint8([0xE1, 0x73, 0, 0]), ml_dtypes.int4, [1, -2, 3, 7]),
    ],
)
def test_bytes_under_an_onnx_type(ort, stored, dtype, expected):
    code = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    value = ort.OrtValue.ortvalue_from_numpy_with_onnx_type(stored, code)
    case = node("Cast", np.zeros(stored.shape, dtype), to=1, opset=21)
    loaded = ort.InferenceSession(case.model.SerializeToString())
    assert loaded.run(None, {"v0": value})[0].tolist() == expected


@pytest.mark.parametrize("as_capsule", [False, True])
def test_dlpack_shares_memory_both_ways(ort, as_capsule):
    array = X.copy()
    value = ort.OrtValue.from_dlpack(array.__dlpack__() if as_capsule else array)
    value.update_inplace(Y)
    assert_same(array, Y)
    assert np.shares_memory(np.from_dlpack(value), array)


def test_bfloat16_passes_through_dlpack_to_the_peer_and_back():
    array = X.astype(ml_dtypes.bfloat16)
    theirs = onnxruntime.OrtValue.from_dlpack(onnxrun.OrtValue.ortvalue_from_numpy(array))
    assert (theirs.data_type(), theirs.data_ptr()) == ("tensor(bfloat16)", array.ctypes.data)
    assert_same(onnxrun.OrtValue.from_dlpack(theirs).numpy(), array, exact=True)


def test_vectors_of_values(ort, loaded):
    feeds, fetches = (ort.capi._pybind_state.OrtValueVector() for _ in range(2))
    feeds.push_back(ort.OrtValue.ortvalue_from_numpy(X)._get_c_value())
    device = ort.OrtDevice.make("cpu", 0)._get_c_device()
    loaded.run_with_ortvaluevector(ort.RunOptions(), ["x"], feeds, ["z"], fetches, [device])
    assert_same([value.numpy() for value in fetches], [-X])


def test_a_result_outlives_the_next_run():
    ours = session(node("Neg", X))
    binding = ours.io_binding()
    binding.bind_output(ours.get_outputs()[0].name)
    results = []
    for x in (X, Y, X[:1]):
        binding.bind_cpu_input("v0", x)
        ours.run_with_iobinding(binding)
        results += binding.get_outputs()
    assert_same([result.numpy() for result in results], [-X, -Y, -X[:1]])
