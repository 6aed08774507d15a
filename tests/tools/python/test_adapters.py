"""LoRA adapters, in files that each runtime writes for the other."""

import numpy as np
import onnx
import onnxruntime
import pytest

import onnxrun
from harness import assert_same

X = np.float32([[1, 2]])
PARAMETERS = {"a": np.float32([[1, 0, 2], [3, 1, 1]]), "b": np.float32([[1, 2], [3, 4], [5, 6]])}


def write(module, path, parameters=PARAMETERS):
    adapter = module.AdapterFormat()
    adapter.set_adapter_version(3)
    adapter.set_model_version(5)
    adapter.set_parameters(
        {k: module.OrtValue.ortvalue_from_numpy(v) for k, v in parameters.items()}
    )
    adapter.export_adapter(str(path))
    return str(path)


@pytest.mark.parametrize("writer", [onnxrun, onnxruntime], ids=["ours", "theirs"])
def test_an_adapter_changes_the_runs_that_have_it(ort, writer, tmp_path):
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 18]>
        main (float[1, 2] x, float[2, rank] a, float[rank, 2] b) => (float[1, 2] y) {
            low = MatMul(x, a)
            change = MatMul(low, b)
            y = Add(x, change)
        }""")
    for name, shape in (("a", (2, 0)), ("b", (0, 2))):
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.zeros(shape, "f"), name))
    path = write(writer, tmp_path / "tuned.onnx_adapter")
    adapter, options = ort.LoraAdapter(), ort.RunOptions()
    adapter.Load(path)
    options.add_active_adapter(adapter)
    loaded = ort.InferenceSession(model.SerializeToString())
    assert_same(loaded.run(None, {"x": X}, options), [X + X @ PARAMETERS["a"] @ PARAMETERS["b"]])
    assert_same(loaded.run(None, {"x": X}), [X])

    read = ort.AdapterFormat.read_adapter(path)
    versions = read.get_format_version(), read.get_adapter_version(), read.get_model_version()
    assert versions == (1, 3, 5)
    assert_same(read.get_parameters()["b"].numpy(), PARAMETERS["b"])


def test_a_damaged_file_is_an_error_that_names_it(tmp_path):
    path = tmp_path / "damaged.onnx_adapter"
    write(onnxrun, path)
    whole = path.read_bytes()
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(onnxrun.Error, match="damaged.onnx_adapter"):
            onnxrun.AdapterFormat.read_adapter(path)
    for at in range(len(whole)):
        path.write_bytes(whole[:at] + b"\xff" + whole[at + 1 :])
        try:
            onnxrun.AdapterFormat.read_adapter(path)
        except onnxrun.Error as error:
            assert "damaged.onnx_adapter" in str(error)


def test_strings_are_refused_and_nothing_is_written(tmp_path):
    with pytest.raises(onnxrun.Error, match="string"):
        write(onnxrun, tmp_path / "text.onnx_adapter", {"a": np.array(["text"], object)})
    assert not list(tmp_path.iterdir())
