"""What options do, and which class each failure has."""

import os
import pickle
import subprocess
import sys

import numpy as np
import onnx
import pytest

import onnxrun
from harness import Graph, assert_same, node

X = np.float32([[1, -2]])
W = np.float32([5, 6])


def with_external_data(model, folder):
    model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(np.float32([1, 2]), "w"))
    path = folder / "model.onnx"
    onnx.save(model, path, save_as_external_data=True, location="w.bin", size_threshold=0)
    return path


def one_node(op, dtype=np.float32, domain=""):
    model = node("Neg", X.astype(dtype)).model
    model.graph.node[0].op_type, model.graph.node[0].domain = op, domain
    model.opset_import.add(domain="org.example", version=1)
    return model.SerializeToString()


def terminated(ort):
    options = ort.RunOptions()
    options.terminate = True
    return options


def cancelled(ort):
    options = ort.SessionOptions()
    options.set_load_cancellation_flag(True)
    return options


@pytest.mark.parametrize(
    ("kind", "mistake"),
    [
        ("NoSuchFile", lambda ort, _: ort.InferenceSession("absent.onnx")),
        ("InvalidProtobuf", lambda ort, _: ort.InferenceSession(b"not a model")),
        ("InvalidGraph", lambda ort, _: ort.InferenceSession(one_node("Nope"))),
        ("InvalidGraph", lambda ort, _: ort.InferenceSession(one_node("Neg", bool))),
        ("Fail", lambda ort, _: ort.InferenceSession(one_node("Nope", domain="org.example"))),
        ("ModelLoadCanceled", lambda ort, _: ort.InferenceSession(one_node("Neg"), cancelled(ort))),
        ("InvalidArgument", lambda _, s: s.run(None, {"x": X, "q": X})),
        ("InvalidArgument", lambda _, s: s.run(["q"], {"x": X})),
        ("InvalidArgument", lambda _, s: s.run(None, {"x": X.astype(float)})),
        ("InvalidArgument", lambda _, s: s.run(None, {"x": X[0]})),
        ("Fail", lambda ort, s: s.run(None, {"x": X}, terminated(ort))),
        (ValueError, lambda _, s: s.run(None, {})),
        (RuntimeError, lambda ort, _: ort.RunOptions().get_run_config_entry("key")),
        (RuntimeError, lambda ort, _: ort.SessionOptions().get_session_config_entry("key")),
    ],
)
def test_the_class_of_a_failure(ort, model, kind, mistake):
    expected = getattr(ort.capi._pybind_state, kind) if isinstance(kind, str) else kind
    with pytest.raises(expected):
        mistake(ort, ort.InferenceSession(model.SerializeToString()))


def test_an_output_that_is_not_asked_for_is_not_computed():
    g = Graph()
    x = g.input(W)
    case = g.case(g.op("Neg", x), g.op("Gather", x, g.input(np.array(9))))
    loaded = onnxrun.InferenceSession(case.model.SerializeToString())
    negated = loaded.get_outputs()[0].name
    assert_same(loaded.run([negated, negated], case.feeds), [-W, -W])
    with pytest.raises(onnxrun.Error, match="Gather"):
        loaded.run(None, case.feeds)


def test_add_initializer(ort, model):
    options, value = ort.SessionOptions(), ort.OrtValue.ortvalue_from_numpy(W)
    options.add_initializer("w", value)
    options.add_initializer("of another model", value)
    loaded = ort.InferenceSession(model.SerializeToString(), options)
    assert_same(loaded.run(["y"], {"x": X}), [X + W])


def test_an_initializer_must_fit(model):
    options = onnxrun.SessionOptions()
    options.add_initializer("w", onnxrun.OrtValue.ortvalue_from_numpy(X))
    with pytest.raises(ValueError, match=r'"w" is float32\[2\], so float32\[1,2\] cannot'):
        onnxrun.InferenceSession(model.SerializeToString(), options)


@pytest.mark.parametrize("as_file", [False, True])
def test_external_data_from_memory(ort, model, tmp_path, as_file):
    path, options = with_external_data(model, tmp_path), ort.SessionOptions()
    (tmp_path / "w.bin").unlink()
    value, contents = ort.OrtValue.ortvalue_from_numpy(W), bytearray(W)
    if as_file:
        options.add_external_initializers_from_files_in_memory(["w.bin"], [contents], [W.nbytes])
    else:
        options.add_external_initializers(["w"], [value])
    assert_same(ort.InferenceSession(path.read_bytes(), options).run(["y"], {"x": X}), [X + W])


@pytest.mark.parametrize(("by", "name"), [("name", "n"), ("denotation", "data_batch")])
def test_free_dimension_override(ort, model, by, name):
    model.graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    options = ort.SessionOptions()
    getattr(options, f"add_free_dimension_override_by_{by}")(name, 3)
    loaded = ort.InferenceSession(model.SerializeToString(), options)
    assert loaded.get_inputs()[0].shape == [3, 2]
    assert loaded.run(["z"], {"x": X.repeat(3, 0)})[0].shape == (3, 2)
    with pytest.raises(ort.capi._pybind_state.InvalidArgument):
        loaded.run(None, {"x": X})


@pytest.mark.parametrize(
    ("name", "external", "written"),
    [
        ("other/saved.onnx", False, True),
        ("model.onnx", False, True),
        ("saved.onnx", True, True),
        ("other/saved.onnx", True, False),
        ("saved.ort", False, False),
    ],
)
def test_optimized_model_filepath(model, tmp_path, name, external, written):
    (tmp_path / "other").mkdir()
    onnx.save(model, path := tmp_path / "model.onnx")
    if external:
        with_external_data(model, tmp_path)
    options = onnxrun.SessionOptions(optimized_model_filepath=str(tmp_path / name))
    with pytest.warns(UserWarning, match="copy of the original" if written else "not written"):
        onnxrun.InferenceSession(path, options)
    assert (tmp_path / name).exists() == written and not list(tmp_path.rglob("*.part"))
    if written:
        assert_same(onnxrun.InferenceSession(tmp_path / name).run(["y"], {"x": X})[0], X + W - 4)


def test_other_files_that_cannot_be_written(model, tmp_path):
    options = onnxrun.SessionOptions()
    options.add_session_config_entry("ep.context_enable", "1")
    with pytest.warns(UserWarning, match="ep.context_enable"):
        onnxrun.InferenceSession(model.SerializeToString(), options)
    options = onnxrun.SessionOptions(optimized_model_filepath=f"{tmp_path}/absent/saved.onnx")
    with pytest.raises(onnxrun.Error, match="cannot write.*saved.onnx"):
        onnxrun.InferenceSession(model.SerializeToString(), options)


def test_settings_of_the_process():
    program = """
import os, sys, numpy as np, onnxrun
model, feed = sys.stdin.buffer.read(), {"v0": np.zeros(1 << 20, np.float32)}
def draw(seed):
    onnxrun.set_seed(seed)
    return onnxrun.InferenceSession(model).run(None, feed)[0][:9].tolist()
assert draw(1) == draw(1) != draw(2)

onnxrun.set_global_thread_pool_sizes(3)
before = len(os.listdir("/proc/self/task"))
shared = onnxrun.SessionOptions(use_per_session_threads=False, logid="mine")
sessions = [onnxrun.InferenceSession(model, shared) for _ in range(4)]
for session in sessions:
    session.run(None, feed)
assert 0 < len(os.listdir("/proc/self/task")) - before <= 2

messages = []
onnxrun.set_default_logger_callback(lambda *message: messages.append(message), 1)
onnxrun.InferenceSession(model, shared)
assert messages[0][0] == 1 and messages[0][2] == "mine" and "nodes" in messages[-1][4]
"""
    model = node("RandomUniformLike", W).model.SerializeToString()
    subprocess.run([sys.executable, "-c", program], input=model, check=True)


def test_private_names_that_clients_read(ort, model, tmp_path):
    onnx.save(model, path := tmp_path / "model.onnx")
    loaded = ort.InferenceSession(path, providers=["CPUExecutionProvider"])
    assert (loaded._model_path, loaded._model_bytes) == (os.fspath(path), None)
    assert loaded._providers == ["CPUExecutionProvider"]
    assert loaded._provider_options == {"CPUExecutionProvider": {}}
    assert [x.name for x in loaded._inputs_meta + loaded._outputs_meta] == ["x", "y", "z"]
    assert_same(loaded._sess.run(["z"], {"x": X}, None), [-X])


class Labelled(onnxrun.InferenceSession):
    def __init__(self, source, label):
        super().__init__(source)
        self.label = label

    def __getstate__(self):
        return self._model_bytes, self.label

    def __setstate__(self, state):
        self.__init__(*state)


def test_a_subclass_pickles_in_its_own_way(model):
    copied = pickle.loads(pickle.dumps(Labelled(model.SerializeToString(), "mine")))
    assert copied.label == "mine"
    assert_same(copied.run(["z"], {"x": X}), [-X])
