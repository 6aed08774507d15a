"""The C interface, through ctypes."""

import ctypes
from concurrent.futures import ThreadPoolExecutor
from ctypes import POINTER, byref, c_char_p, c_int64, c_size_t, c_void_p

import numpy as np
import pytest
from onnx import external_data_helper

from harness import Graph, endless_loop, node, parse

FLOAT32, INT64, STRING, BOOL = 1, 7, 8, 9
SEQUENCE, MAP = 2, 3


class Info(ctypes.Structure):
    _fields_ = [
        ("name", c_char_p),
        ("type", c_char_p),
        ("dtype", ctypes.c_int32),
        ("rank", ctypes.c_int),
        ("shape", POINTER(c_int64)),
        ("has_default", ctypes.c_bool),
        ("axis_names", POINTER(c_char_p)),
    ]


class NodeProfile(ctypes.Structure):
    _fields_ = [
        ("seconds", ctypes.c_double),
        ("calls", c_int64),
        ("name", c_char_p),
        ("op", c_char_p),
        ("shapes", c_char_p),
    ]


class Failure(Exception):
    pass


class Library:
    def __init__(self, path):
        self.library = ctypes.CDLL(path)

    def get(self, result_type, name, *arguments):
        function = self.library[f"onnxrun_{name}"]
        function.restype = result_type
        return function(*(c_size_t(x) if isinstance(x, int) else x for x in arguments))

    def do(self, name, *arguments):
        if self.get(ctypes.c_int, name, *arguments) != 0:
            raise Failure(self.get(c_char_p, "last_error").decode())

    def make(self, name, *arguments):
        handle = c_void_p()
        self.do(name, *arguments, byref(handle))
        return handle

    def view(self, array, dtype=FLOAT32):
        return self.make(
            "tensor_view", dtype, array.ctypes.shape, array.ndim, array.ctypes, array.nbytes
        )

    def floats(self, tensor):
        data = self.get(POINTER(ctypes.c_float), "tensor_data", tensor, FLOAT32)
        return data[: self.get(c_size_t, "value_size", tensor)]

    def load(self, case, options=None):
        data = case.model.SerializeToString()
        return self.make("model_load_memory", data, len(data), options)

    def session(self, case, options=None):
        model = self.load(case, options)
        session = self.make("session_create", model, options)
        self.get(None, "model_free", model)
        return session

    def run(self, session, *inputs, output=None):
        output = output or c_void_p()
        self.do("session_run", session, handles(*inputs), len(inputs), byref(output), 1)
        return output


def handles(*values):
    return (c_void_p * len(values))(*values)


@pytest.fixture(scope="module")
def c(build):
    return Library(build / "lib" / "libonnxrun.so")


X = np.float32([1, -2])
BIASED = parse("""
<ir_version: 10, opset_import: ["": 18], metadata_props: ["key": "value"]>
main (float[n] x, float[1] bias = {10}) => (float[n] y) {
    hidden = Neg(x)
    y = Add(hidden, bias)
}""")


def test_declarations(c):
    model = c.load(BIASED)
    x, bias, beyond = (c.get(POINTER(Info), "model_input", model, index) for index in range(3))
    assert (x[0].name, x[0].type, x[0].dtype) == (b"x", b"float32[n]", FLOAT32)
    assert (x[0].shape[: x[0].rank], bias[0].shape[: bias[0].rank]) == ([-1], [1])
    assert (x[0].has_default, bias[0].has_default, bool(beyond)) == (False, True, False)
    assert c.get(POINTER(Info), "model_output", model, 0)[0].name == b"y"
    assert c.get(c_char_p, "model_property", model, b"key") == b"value"
    assert c.get(c_char_p, "model_property", model, b"other") is None


def test_a_result_outlives_its_session(c):
    session = c.session(BIASED)
    first = c.run(session, c.view(X), None)
    assert c.floats(c.run(session, c.view(X), c.view(X[:1]))) == [0, 3]
    c.get(None, "session_free", session)
    assert c.floats(first) == [9, 12]
    assert c.get(c_void_p, "tensor_data", first, INT64) is None


def test_output_into_the_callers_memory(c):
    session, y = c.session(BIASED), np.zeros(2, np.float32)
    with pytest.raises(Failure, match='"y"'):
        c.run(session, c.view(X), output=c.view(y[:1]))
    c.run(session, c.view(X), output=c.view(y))
    assert y.tolist() == [9, 12]


def test_options(c):
    options, messages = c.make("options_create"), []
    callback_type = ctypes.CFUNCTYPE(None, c_void_p, ctypes.c_int, c_char_p)
    log = callback_type(lambda context, level, message: messages.append((context, message)))
    c.do("options_set_log", options, log, 42)
    c.do("options_add_output", options, b"hidden")
    c.get(None, "options_set_threads", options, 1)
    c.get(None, "options_set_optimize", options, 0)
    assert c.floats(c.run(c.session(BIASED, options), c.view(X))) == [-1, 2]
    assert messages and all(context == 42 and message for context, message in messages)


def test_cache(c, tmp_path):
    options, x = c.make("options_create"), np.ones(2, np.float32)
    c.do("options_set_cache", options, bytes(tmp_path))
    case = node("MatMul", x, np.ones([2, 1024], np.float32)).with_initializers()
    assert c.floats(c.run(c.session(case, options), c.view(x))) == [2] * 1024
    assert len(list(tmp_path.iterdir())) == 1


def test_limits_and_cancellation(c):
    options, go = c.make("options_create"), np.array(True)
    c.get(None, "options_set_timeout", options, ctypes.c_double(0.01))
    c.get(None, "options_set_max_memory", options, 10**6)
    looping, size = c.session(endless_loop(), options), np.array([10**6])
    with pytest.raises(Failure, match="time"):
        c.run(looping, c.view(go, BOOL))
    with pytest.raises(Failure, match="memory"):
        c.run(c.session(node("ConstantOfShape", size), options), c.view(size, INT64))
    c.get(None, "session_set_cancelled", looping, 1)
    with pytest.raises(Failure, match="cancel"):
        c.run(looping, c.view(go, BOOL))


def test_state(c, root):
    options, frame = c.make("options_create"), np.ones(512, np.float32)
    c.do("options_add_state", options, b"next_state", b"state")
    model = c.make("model_load", bytes(root / "examples/level_meter.onnx"), None)
    session, outputs = c.make("session_create", model, options), handles(None, None)

    def level():
        c.do("session_run", session, handles(c.view(frame)), 1, outputs, 2)
        return c.floats(outputs[0])

    assert [level(), level()] == [[0.5], [0.75]]
    c.do("session_reset_state", session)
    assert level() == [0.5]


def test_strings(c):
    words = c.make("tensor_create", STRING, (c_int64 * 1)(2), 1)
    c.do("tensor_set_string", words, 1, b"a\0b", 3)
    result = c.run(c.session(node("Identity", np.array([""], object))), words)
    length = c_size_t()
    text = c.get(c_void_p, "tensor_string", result, 1, byref(length))
    assert ctypes.string_at(text, length.value) == b"a\0b"
    assert c.get(c_char_p, "tensor_string", result, 0, None) == b""
    assert c.get(c_char_p, "tensor_string", result, 2, None) is None


def test_sequences_and_maps(c):
    sequence = c.make("sequence_create", FLOAT32, handles(c.view(X), c.view(X[1:])), 2)
    result = c.run(c.session(node("Identity", [X])), sequence)
    assert c.get(ctypes.c_int, "value_kind", result) == SEQUENCE
    assert c.floats(c.make("sequence_item", result, 1)) == [-2]

    g, keys = Graph(), np.int64([5, 6])
    session = c.session(g.case(g.input({0: X[0]})))
    result = c.run(session, c.make("map_create", c.view(keys, INT64), c.view(X)))
    assert c.get(ctypes.c_int, "value_kind", result) == MAP
    assert c.get(POINTER(c_int64), "tensor_data", c.make("map_keys", result), INT64)[:2] == [5, 6]
    assert c.floats(c.make("map_values", result)) == [1, -2]


@pytest.mark.parametrize(
    ("message", "mistake"),
    [
        ("absent.onnx", lambda c: c.make("model_load", b"absent.onnx", None)),
        ("path is NULL", lambda c: c.make("model_load", None, None)),
        ("result is NULL", lambda c: c.do("options_create", None)),
        ("session is NULL", lambda c: c.run(None)),
        ('"x"', lambda c: c.run(c.session(BIASED))),
        (
            "output",
            lambda c: c.do("session_run", c.session(BIASED), handles(c.view(X)), 1, None, 0),
        ),
        ("8 bytes do not make", lambda c: c.view(X, INT64)),
        ("99 is not an element type", lambda c: c.view(X, 99)),
        ("strings", lambda c: c.view(X, STRING)),
        ("negative|-1", lambda c: c.make("tensor_create", FLOAT32, (c_int64 * 1)(-1), 1)),
        ("17", lambda c: c.make("tensor_create", FLOAT32, (c_int64 * 17)(), 17)),
        ("sequence", lambda c: c.make("sequence_item", c.view(X), 0)),
        ("item 0 is float32", lambda c: c.make("sequence_create", INT64, handles(c.view(X)), 1)),
    ],
)
def test_mistakes_give_a_status_and_a_message(c, message, mistake):
    with pytest.raises(Failure, match=message):
        mistake(c)


def test_running_out_of_memory_has_a_status_of_its_own(c):
    out_of_memory, code = 2, 6
    options = c.make("options_create")
    c.get(None, "options_set_max_memory", options, 10**6)
    for limits, size in ((options, 10**6), (None, 10**15)):
        session = c.session(node("ConstantOfShape", np.array([1])), limits)
        inputs = handles(c.view(shape := np.array([size]), INT64))
        assert (
            c.get(ctypes.c_int, "session_run", session, inputs, 1, handles(None), 1)
            == out_of_memory
        )
        assert c.get(ctypes.c_int, "last_error_code") == code
    result = byref(c_void_p())
    assert c.get(ctypes.c_int, "tensor_create", FLOAT32, shape.ctypes, 1, result) == out_of_memory


def test_options_for_one_run(c):
    g = Graph()
    x = g.input(X)
    session = c.session(g.case(g.op("Neg", x), g.op("Abs", x)))
    options, outputs = c.make("run_options_create"), handles(None, None)
    c.do("run_options_select_output", options, 1)
    c.do("session_run_with", session, options, handles(c.view(X)), 1, outputs, 2)
    assert outputs[0] is None and c.floats(outputs[1]) == [1, 2]
    c.get(None, "run_options_set_cancelled", options, 1)
    with pytest.raises(Failure, match="cancelled"):
        c.do("session_run_with", session, options, handles(c.view(X)), 1, outputs, 2)
    c.do("session_run", session, handles(c.view(X)), 1, outputs, 2)
    assert c.floats(outputs[0]) == [-1, 2]


def test_threads_share_a_session_with_replaced_parts(c):
    options = c.make("options_create")
    c.do("options_share_threads", options, 2)
    c.do("options_add_initializer", options, b"bias", c.view(X[:1]))
    c.do("options_add_dimension", options, b"n", 100_000)
    session = c.session(BIASED, options)

    def last(value):
        x = np.full(100_000, value, np.float32)
        return c.floats(c.run(session, c.view(x)))[-1]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(last, range(40))) == [1 - value for value in range(40)]
    with pytest.raises(Failure, match="100000"):
        c.run(session, c.view(X))


def test_axis_names(c, root):
    model = c.make("model_load", bytes(root / "examples/classifier.onnx"), None)
    assert c.get(POINTER(Info), "model_input", model, 0)[0].axis_names[:2] == [b"batch", b""]


def test_a_copy_of_options_profiles(c):
    options, x = c.make("options_create"), np.float32([1, 2])
    c.get(None, "options_set_profile", options, True)
    copy = c.make("options_copy", options)
    c.get(None, "options_free", options)
    session = c.session(node("Neg", x), copy)
    for _ in range(3):
        c.run(session, c.view(x))
    nodes, count = POINTER(NodeProfile)(), c_size_t()
    c.do("session_profile", session, byref(nodes), byref(count))
    assert (count.value, nodes[0].op, nodes[0].calls) == (1, b"Neg", 3)
    with pytest.raises(Failure, match="without profiling"):
        c.do("session_profile", c.session(node("Neg", x)), byref(nodes), byref(count))


def test_external_data_from_a_reader(c):
    x, weights = np.float32([1, 2]), np.float32([10, 20])
    case = node("Add", x, weights).with_initializers()
    (stored,) = case.model.graph.initializer
    external_data_helper.set_external_data(stored, "far away", offset=1 << 33)
    stored.ClearField("raw_data")
    problem, requests = ctypes.create_string_buffer(b"it is gone"), []

    @ctypes.CFUNCTYPE(c_void_p, c_void_p, c_char_p, ctypes.c_uint64, c_void_p, c_size_t)
    def read(_, location, offset, target, size):
        requests.append((location, offset, size))
        ctypes.memmove(target, weights.ctypes, size)
        return ctypes.addressof(problem) if len(requests) > 1 else None

    options = c.make("options_create")
    c.do("options_set_external_reader", options, read, None)
    assert c.floats(c.run(c.session(case, options), c.view(x))) == [11, 22]
    assert requests == [(b"far away", 1 << 33, 8)]
    with pytest.raises(Failure, match='"far away": it is gone'):
        c.load(case, options)
