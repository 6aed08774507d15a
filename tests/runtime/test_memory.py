"""What a Session and a Model keep in memory. Limits stand in for measurements where they can."""

import json
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import helper

import onnxrun
from harness import Case, Graph, assert_same, draw, node, ort, run, session

MB = 1 << 20


def limited(case, max_memory):
    options = onnxrun.SessionOptions(max_memory=max_memory, intra_op_num_threads=1)
    return onnxrun.InferenceSession(case.model.SerializeToString(), options)


def body(nodes, inputs, outputs):
    untyped = helper.make_empty_tensor_value_info
    return helper.make_graph(nodes, "body", [*map(untyped, inputs)], [*map(untyped, outputs)])


def branch(g, condition, then_nodes, else_nodes):
    """An If. The nodes of each branch are (operator, inputs), where "" is the last one's result."""

    def graph_of(steps):
        nodes, last = [], None
        for op, inputs in steps:
            inputs, last = [name or last for name in inputs], next(g.names)
            nodes.append(helper.make_node(op, inputs, [last]))
        return body(nodes, [], [last])

    return g.op("If", condition, then_branch=graph_of(then_nodes), else_branch=graph_of(else_nodes))


def loop_layer(g, x):
    trip, go, old, new = (next(g.names) for _ in range(4))
    nodes = [helper.make_node("Tanh", [old], [new])]
    return g.op("Loop", np.array(3), None, x, body=body(nodes, [trip, go, old], [go, new]))


def scan_layer(g, x):
    item, result = next(g.names), next(g.names)
    nodes = [helper.make_node("Tanh", [item], [result])]
    return g.op("Scan", x, body=body(nodes, [item], [result]), num_scan_inputs=1)


EYE = np.eye(64, dtype=np.float32)[::-1]
LAYERS = {
    "fallback": lambda g, x, c, b: g.op("Tanh", g.op("Add", g.op("MatMul", x, EYE), b)),
    "composite": lambda g, x, c, b: g.op("Einsum", x, EYE, equation="bld,de->lbe"),
    "if": lambda g, x, c, b: branch(g, c, [("Softmax", [x]), ("Neg", [""])], [("Abs", [x])]),
    "if of a view": lambda g, x, c, b: branch(
        g, c, [("Softmax", [x]), ("Reshape", ["", g.op("Shape", x)])], [("Abs", [x])]
    ),
    "loop": lambda g, x, c, b: loop_layer(g, x),
    "scan": lambda g, x, c, b: scan_layer(g, x),
}


@pytest.mark.parametrize("layer", LAYERS)
def test_memory_does_not_grow_with_depth(rng, layer):
    g = Graph(opset=21)
    x = g.input(draw(rng, "float32", [8, 512, 64]))
    condition, bias = g.input(True), g.input(draw(rng, "float32", [8, 1, 64]))
    for _ in range(24):
        x = LAYERS[layer](g, x, condition, bias)
    case = g.case(x)
    ours = limited(case, 9 * MB)
    for _ in range(3):
        assert_same(ours.run(None, case.feeds), run(case, optimize=False), atol=1e-4)


@pytest.mark.parametrize("optimize", [False, True])
def test_branches_share_blocks_over_changing_shapes(rng, optimize):
    """A Transpose is a view for some shapes, and each result is read after later branches ran."""
    g = Graph(opset=21)
    x, first, second = g.input(np.zeros([1, 1], np.float32)), g.input(True), g.input(True)
    a = branch(g, first, [("Neg", [x]), ("Transpose", [""])], [("Transpose", [x])])
    b = branch(g, second, [("Abs", [a]), ("Transpose", [""])], [("Transpose", [a]), ("Neg", [""])])
    c = branch(g, first, [("Add", [b, x])], [("Identity", [b])])
    ours = session(g.case(g.op("Add", g.op("Transpose", a), b), c), optimize)
    for _ in range(200):
        value = draw(rng, "float32", rng.choice([1, 1, 5, 40], 2))
        for _ in range(rng.integers(1, 4)):
            p, q = rng.random(2) < 0.7
            want_a = -value if p else value
            want_b = abs(want_a) if q else -want_a
            got = ours.run(None, {x: value, first: np.array(p), second: np.array(q)})
            assert_same(got, [want_a + want_b, want_b + value if p else want_b])


def test_nonzero_needs_room_for_its_result_alone():
    x = np.zeros([2048, 4096], np.uint8)
    x[3, 5] = x[-1, -1] = 7
    case = node("NonZero", x)
    assert_same(limited(case, MB).run(None, case.feeds), [np.array(np.nonzero(x))])


@pytest.mark.parametrize("share", [0, 0.3, 1])
def test_a_long_condition_is_counted_first(rng, share):
    mask = rng.random([1031, 1021]) < share
    assert_same(run(node("NonZero", mask.astype(np.float32))), [np.array(np.nonzero(mask))])
    values = draw(rng, "int8", [mask.size])
    assert_same(run(node("Compress", values, mask.ravel())), [values[mask.ravel()]])


def test_filters_for_earlier_shapes_are_dropped(rng):
    g = Graph()
    x = g.input(np.zeros([1, 128, 1, 1], np.float32))
    ours = limited(g.case(g.op("Conv", x, draw(rng, "float32", [128, 128, 3, 3]))), 20 * MB)
    for height in range(4, 57, 3):
        for width in range(4, 57, 7):
            (y,) = ours.run(None, {x: np.ones([1, 128, height, width], np.float32)})
            assert y.shape == (1, 128, height - 2, width - 2)


def test_a_narrow_lstm_is_packed_once_for_all_lengths(rng, tmp_path):
    """The cache shows it: once its files are gone, packing again would write them again."""
    g = Graph(opset=21)
    x = g.input(np.ones([1, 1, 32], np.float16))
    weights = [draw(rng, "float16", [1, 128, 32], -0.3, 0.3) for _ in range(2)]
    case = g.case(g.op("LSTM", x, *weights, hidden_size=32))
    options = onnxrun.SessionOptions(cache=tmp_path)
    ours = onnxrun.InferenceSession(case.model.SerializeToString(), options)
    ours.run(None, case.feeds)
    assert len([path.unlink() for path in list(tmp_path.iterdir())]) >= 3
    for length in (2, 7, 3):
        longer = case.with_feeds(draw(rng, "float16", [length, 1, 32]))
        assert_same(ours.run(None, longer.feeds), ort(longer))
    assert not list(tmp_path.iterdir())


# Prints the resident megabytes that each step has added, and the most there ever were.
MEASURE = """
import json, re, sys, time, numpy as np, onnxrun
def status(field):
    return int(re.search(field + r":\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024
start, seen = status("VmRSS"), []
session = onnxrun.InferenceSession(sys.argv[1])
def run(**feeds):
    session.run(None, feeds)
    seen.append(status("VmRSS") - start)
exec(sys.argv[2])
print(json.dumps([*seen, status("VmHWM") - start]))
"""


def resident(tmp_path, model, script, **saving):
    onnx.save(model, tmp_path / "model.onnx", **saving)
    command = [sys.executable, "-c", MEASURE, tmp_path / "model.onnx", script]
    return json.loads(subprocess.check_output(command))


@pytest.mark.parametrize("wait", ["for _ in range(40): small()", "time.sleep(1.1); small()"])
def test_memory_returns_after_a_huge_request(tmp_path, wait):
    g = Graph()
    x = g.input(np.zeros([1, 8], np.float32))
    model = g.case(g.op("ReduceMax", g.op("Softmax", g.op("Tile", x, [1, 1024])))).model
    script = f"""
small = lambda: run(v0=np.ones([1, 8], 'f'))
run(v0=np.ones([2048, 8], 'f'))
{wait}"""
    after_huge, *_, at_last, _ = resident(tmp_path, model, script)
    assert after_huge > 60 and at_last < 16


def test_the_memory_of_a_burst_of_callers_returns(tmp_path):
    g = Graph()
    x = g.input(np.zeros([1, 8], np.float32))
    model = g.case(g.op("ReduceMax", g.op("Softmax", g.op("Tile", x, [1, 1024])))).model
    script = """
from concurrent.futures import ThreadPoolExecutor
with ThreadPoolExecutor(3) as pool:
    list(pool.map(lambda _: run(v0=np.ones([1024, 8], 'f')), range(9)))
time.sleep(1.1)
run(v0=np.ones([1, 8], 'f'))"""
    *_, at_last, _ = resident(tmp_path, model, script)
    assert at_last < 16


def layers(rng, count, width=1024):
    g = Graph(opset=21)
    x = g.input(draw(rng, "float32", [1, width]))
    for _ in range(count):
        x = g.op("Tanh", g.op("MatMul", x, draw(rng, "float32", [width, width], -0.05, 0.05)))
    return g, x


def with_defaults(case, count=None):
    for tensor in case.model.graph.initializer[:count]:
        declared = helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
        case.model.graph.input.append(declared)
    return case


def test_defaults_are_not_resident_beside_their_packings(tmp_path, rng):
    g, y = layers(rng, 16)
    model = with_defaults(g.case(y)).model
    assert max(resident(tmp_path, model, "run(v0=np.ones([1, 1024], 'f'))")) < 64 * 1.4


def test_overriding_a_default_shares_the_other_weights(tmp_path, rng):
    g, y = layers(rng, 16)
    model = with_defaults(g.case(y), 1).model
    script = "run(v0=np.ones([1, 1024], 'f'), v1=np.ones([1024, 1024], 'f'))"
    assert max(resident(tmp_path, model, script)) < 64 * 1.5


@pytest.mark.parametrize("cached", [False, True])
@pytest.mark.parametrize("count", [1, None])
def test_a_default_can_be_overridden_after_the_file_has_changed(
    tmp_path, rng, monkeypatch, count, cached
):
    if cached:
        monkeypatch.setenv("ONNXRUN_CACHE", str(tmp_path / "cache"))
    g, y = layers(rng, 3)
    case = with_defaults(g.case(y), count)
    onnx.save(case.model, path := tmp_path / "model.onnx")
    ours = onnxrun.InferenceSession(path)
    path.write_bytes(b"")
    overriding = {**case.feeds, "v1": draw(rng, "float32", [1024, 1024], -0.05, 0.05)}
    for feeds in (case.feeds, overriding, case.feeds):
        assert_same(ours.run(None, feeds), ort(Case(case.model, feeds)))


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_branches_share_one_packing(tmp_path, rng, dtype):
    g = Graph(opset=21)
    x, condition = g.input(np.ones([1, 1024], dtype)), g.input(True)
    rows = 4096 // np.dtype(dtype).itemsize
    weights = [g.constant(draw(rng, dtype, [1024, rows][:: (-1) ** i])) for i in range(16)]
    steps = [("MatMul", ["" if i else x, w]) for i, w in enumerate(weights)]
    model = g.case(branch(g, condition, steps, [*steps, ("Neg", [""])])).model
    script = f"for c in (True, False): run(v0=np.ones([1, 1024], '{dtype}'), v1=np.array(c))"
    assert max(resident(tmp_path, model, script)) < 64 * 1.4


def test_branches_share_the_packing_of_what_both_fold(tmp_path, rng):
    g = Graph(opset=21)
    x, condition = g.input(np.ones([1, 1024], np.float32)), g.input(True)
    weights = g.constant(draw(rng, "float32", [16384, 1024]))
    steps = [("Abs", [weights]), ("Transpose", [""]), ("MatMul", [x, ""])]
    model = g.case(branch(g, condition, steps, [*steps, ("Neg", [""])])).model
    script = "run(v0=np.ones([1, 1024], 'f'), v1=np.array(True))"
    assert resident(tmp_path, model, script)[0] < 64 * 1.4


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("transposed", [0, 1])
def test_a_large_matrix_is_not_resident_twice(tmp_path, rng, transposed, dtype):
    g = Graph(opset=21)
    x = g.input(np.ones([1, 4096], dtype))
    shape = [4096, 24576 // np.dtype(dtype).itemsize][:: -1 if transposed else 1]
    model = g.case(g.op("Gemm", x, np.ones(shape, dtype), transB=transposed)).model
    script = f"run(v0=np.ones([1, 4096], '{dtype}'))"
    assert max(resident(tmp_path, model, script, save_as_external_data=True)) < 96 * 1.3


@pytest.mark.parametrize("transposed", [0, 1])
def test_a_matrix_that_is_packed_in_pieces(rng, transposed):
    a, b = draw(rng, "float32", [2, 1101], 0, 1), draw(rng, "float32", [1101, 2003], 0, 1)
    scales = draw(rng, "float32", [2003])
    g = Graph()
    product = g.op("Gemm", g.input(a), b.T if transposed else b, transB=transposed)
    assert_same(run(g.case(g.op("Mul", product, scales))), [a @ b * scales])


@pytest.mark.parametrize("shape", [[1, 16, 512, 512], [1, 1, 2048, 2048], [1, 1, 4 * MB]])
@pytest.mark.parametrize("stride", [2, 32])
def test_max_pool_makes_no_copy_of_its_bytes(rng, shape, stride):
    x, rank = rng.integers(0, 256, shape, np.uint8), len(shape) - 2
    case = node("MaxPool", x, kernel_shape=[2] * rank, strides=[stride] * rank)
    assert_same(limited(case, 3 * MB).run(None, case.feeds), ort(case))
