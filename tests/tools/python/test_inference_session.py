"""ONNX Runtime's interface. Where it can, a test runs on the peer too, to show what is expected."""

import json
import pickle
import queue
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import onnxrun
import onnxrun.backend
from harness import assert_same, draw, endless_loop, node, session

MODEL = onnx.parser.parse_model("""
<ir_version: 10, opset_import: ["": 18], producer_name: "maker", domain: "org.example",
 model_version: 7, doc_string: "about", metadata_props: ["key": "value"]>
main (float[batch, 2, ?] x, float[1] bias = {10}) => (float[batch, 2, ?] y, float[batch, 2, ?] z) {
    hidden = Neg(x)
    y = Add(hidden, bias)
    z = Abs(hidden)
}""")
X = np.float32([[[1], [-2]]])
FEED, Y, Z = {"x": X}, 10 - X, abs(X)


@pytest.fixture
def path(tmp_path):
    onnx.save(MODEL, tmp_path / "modèle 1.onnx")
    return tmp_path / "modèle 1.onnx"


def test_declarations(ort, path):
    loaded = ort.InferenceSession(path, providers=["CPUExecutionProvider"])
    (x,) = loaded.get_inputs()
    assert (x.name, x.type, x.shape) == ("x", "tensor(float)", ["batch", 2, None])
    assert [entry.name for entry in loaded.get_overridable_initializers()] == ["bias"]
    assert [entry.name for entry in loaded.get_outputs()] == ["y", "z"]
    meta = loaded.get_modelmeta()
    assert (meta.producer_name, meta.graph_name, meta.domain) == ("maker", "main", "org.example")
    assert (meta.version, meta.description) == (7, "about")
    assert meta.custom_metadata_map == {"key": "value"}
    assert loaded.get_providers() == ["CPUExecutionProvider"]


def test_choosing_outputs_and_overriding_a_default(ort, path):
    loaded = ort.InferenceSession(str(path))
    assert_same(loaded.run(None, {"x": X, "bias": np.float32([0])}), [-X, Z])
    assert_same(loaded.run([], FEED), [Y, Z])
    assert_same(loaded.run(["z", "y"], FEED, ort.RunOptions()), [Z, Y])
    assert_same(loaded.run(output_names=["z"], input_feed=FEED), [Z])


def test_io_binding_and_ort_values(ort, path):
    loaded = ort.InferenceSession(path)
    z = np.zeros_like(X)
    binding = loaded.io_binding()
    binding.bind_cpu_input("x", X)
    binding.bind_output("y")
    binding.bind_ortvalue_output("z", ort.OrtValue.ortvalue_from_numpy(z))
    loaded.run_with_iobinding(binding)
    assert_same([*binding.copy_outputs_to_cpu(), z], [Y, Z, Z])
    feed = {"x": ort.OrtValue.ortvalue_from_numpy(X)}
    assert_same(loaded.run_with_ort_values(["y"], feed)[0].numpy(), Y)
    assert_same(loaded.run(["y"], feed), [Y])


def test_external_data_of_a_model_in_memory(tmp_path):
    case = node("Add", X, np.ones(1000, np.float32)).with_initializers()
    onnx.save(case.model, tmp_path / "model.onnx", save_as_external_data=True)
    options = onnxrun.SessionOptions()
    key = "session.model_external_initializers_file_folder_path"
    options.add_session_config_entry(key, str(tmp_path))
    loaded = onnxrun.InferenceSession((tmp_path / "model.onnx").read_bytes(), options)
    assert_same(loaded.run(None, case.feeds), [X + np.ones(1000, np.float32)])


@pytest.mark.parametrize(
    ("names", "feed", "message"),
    [
        (None, {"w": X}, 'no input "w".*x'),
        (["w"], FEED, 'no output "w".*y'),
        (None, {}, '"x"'),
        (None, {"x": X.astype(float)}, "float64.*float32"),
    ],
)
def test_mistakes_are_named_and_leave_the_session_usable(path, names, feed, message):
    loaded = onnxrun.InferenceSession(path)
    with pytest.raises(onnxrun.Error, match=message):
        loaded.run(names, feed)
    assert_same(loaded.run(None, FEED), [Y, Z])


def test_a_missing_file_is_named():
    with pytest.raises(onnxrun.Error, match="absent.onnx"):
        onnxrun.InferenceSession("absent.onnx")


def test_another_provider_warns(path):
    with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
        onnxrun.InferenceSession(path, providers=[("CUDAExecutionProvider", {})])


@pytest.mark.parametrize("from_bytes", [False, True])
def test_pickle_keeps_the_options(path, monkeypatch, from_bytes):
    monkeypatch.chdir(path.parent)
    source = path.read_bytes() if from_bytes else path.name
    saved = pickle.dumps(
        onnxrun.InferenceSession(source, onnxrun.SessionOptions(outputs=["hidden"]))
    )
    monkeypatch.chdir("/")
    assert_same(pickle.loads(saved).run(None, FEED), [-X])


def test_threads_share_a_session(rng):
    inputs = [draw(rng, "float32", [size]) for size in rng.integers(1, 200_000, 200)]
    shared = session(node("Neg", inputs[0]), threads=2)
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda x: shared.run(None, {"v0": x})[0], inputs))
    assert_same(results, [-x for x in inputs], exact=True)


def test_run_releases_the_gil():
    case = node("Neg", np.zeros(1 << 20, np.float32))
    ours, wake, awake = session(case), threading.Event(), []
    other = threading.Thread(target=lambda: awake.append(wake.wait()))
    other.start()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # From here on, only a thread that gives up the GIL loses it.
    try:
        wake.set()
        assert any(ours.run(None, case.feeds) and awake for _ in range(5000))
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_a_forked_child_uses_and_drops_its_parents_session():
    program = """
import os, sys, numpy as np, onnxrun
options = onnxrun.SessionOptions(intra_op_num_threads=2)
session = onnxrun.InferenceSession(sys.stdin.buffer.read(), options)
feed = {"v0": np.ones(1 << 22, np.float32)}
session.run(None, feed)
if os.fork() == 0:
    right = (session.run(None, feed)[0] == -1).all()
    del session
    os._exit(0 if right else 1)
sys.exit(os.wait()[1] != 0)
"""
    model = node("Neg", np.float32([1])).model.SerializeToString()
    subprocess.run([sys.executable, "-c", program], input=model, check=True, timeout=60)


def test_terminate_stops_a_run_in_another_thread():
    case, options = endless_loop(), onnxrun.RunOptions()
    ours = session(case)
    threading.Timer(0.05, setattr, (options, "terminate", True)).start()
    with pytest.raises(onnxrun.Error, match="cancel"):
        ours.run(None, case.feeds, options)
    assert_same(ours.run(None, {"go": False}), [False])


@pytest.mark.parametrize(
    ("case", "limit", "message"),
    [
        (endless_loop(), {"timeout": 0.01}, "time"),
        (node("ConstantOfShape", np.array([10**6])), {"max_memory": 10**6}, "memory"),
    ],
)
def test_limits(case, limit, message):
    ours = onnxrun.InferenceSession(case.model.SerializeToString(), onnxrun.SessionOptions(**limit))
    with pytest.raises(onnxrun.Error, match=message):
        ours.run(None, case.feeds)


def test_state(root):
    options = onnxrun.SessionOptions(state={"next_state": "state"})
    meter = onnxrun.InferenceSession(root / "examples/level_meter.onnx", options)
    feed = {"frame": np.ones(512, np.float32)}
    assert [meter.run(None, feed) for _ in range(2)] == [[0.5, None], [0.75, None]]
    meter.reset_state()
    assert meter.run(["level"], feed) == [0.5]


def test_run_async(path):
    loaded, done = onnxrun.InferenceSession(path), queue.Queue()
    loaded.run_async(["y"], FEED, lambda *arguments: done.put(arguments), "mine")
    outputs, *rest = done.get()
    assert_same(outputs, [Y])
    assert rest == ["mine", ""]
    loaded.run_async(["w"], FEED, lambda *arguments: done.put(arguments), None)
    assert "no output" in done.get()[2]


def test_profiling(ort, tmp_path):
    case, options = node("Neg", X), ort.SessionOptions()
    case.model.graph.node[0].name = 'a "nœud"\\\n' if ort is onnxrun else "a"
    options.enable_profiling, options.profile_file_prefix = True, f"{tmp_path}/p"
    loaded = ort.InferenceSession(case.model.SerializeToString(), options)
    for _ in range(3):
        loaded.run(None, case.feeds)
    with open(loaded.end_profiling()) as trace:
        events = json.load(trace)
    nodes = [(e["name"], e["args"]["op_name"]) for e in events if e["cat"] == "Node"]
    assert nodes == [(f"{case.model.graph.node[0].name}_kernel_time", "Neg")] * 3
    assert [event["name"] for event in events].count("model_run") == 3
    assert abs(loaded.get_profiling_start_time_ns() / 1e9 - time.time()) < 3600
    assert loaded.end_profiling() == ""

    # ONNX Runtime's names would be the same within a millisecond.
    options.profile_file_prefix = f"{tmp_path}/p2"
    ort.InferenceSession(case.model.SerializeToString(), options).run(None, case.feeds)
    assert len(list(tmp_path.glob("p*.json"))) == 2, "a session writes its profile as it ends"


def test_logging_is_silent_unless_asked(path, capfd):
    onnxrun.InferenceSession(path)
    assert capfd.readouterr() == ("", "")
    onnxrun.InferenceSession(path, onnxrun.SessionOptions(log_severity_level=0))
    assert capfd.readouterr().err


def test_backend_runs_a_node():
    assert_same(onnxrun.backend.run_node(onnx.helper.make_node("Neg", "x", "y"), [X]), [-X])
