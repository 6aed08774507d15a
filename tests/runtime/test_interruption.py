"""Timeouts, cancelling, signals and forks, in the middle of a run."""

import signal
import subprocess
import sys
import threading

import numpy as np
import pytest

import onnxrun
from harness import Graph, endless_loop, node, session


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


def scattered(count):
    return np.random.default_rng(0).random(count, np.float32)


def recurrent(op, gates, directions=1):
    weights = ones(directions, gates * 512, 1), ones(directions, gates * 512, 512)
    direction = "forward" if directions == 1 else "bidirectional"
    return node(op, ones(10_000, 1, 1), *weights, hidden_size=512, direction=direction)


def disjoint_boxes(count=60_000):
    corners = np.arange(count, dtype=np.float32)[:, None] + np.float32([0, 0, 0.5, 0.5])
    return node("NonMaxSuppression", corners[None], ones(1, 1, count), np.array([count]))


# Each is one node of a tenth of a second or more. Nothing is checked after a graph's last node, so
# a run that fails was stopped inside it.
LONG_NODES = {
    "MatMul": lambda: node("MatMul", ones(3000, 3000), ones(3000, 3000)),
    "MatMul of float64": lambda: node("MatMul", *[ones(2000, 2000, dtype=float)] * 2),
    "MatMulInteger": lambda: node("MatMulInteger", *[ones(5000, 5000, dtype=np.uint8)] * 2),
    "Conv": lambda: node("Conv", ones(1, 64, 256, 256), ones(64, 64, 15, 15)),
    "depthwise Conv": lambda: node("Conv", ones(1, 16, 400, 400), ones(16, 1, 99, 99), group=16),
    "Attention": lambda: node("Attention", *[ones(1, 1, 16_000, 64)] * 3),
    "LSTM": lambda: recurrent("LSTM", 4),
    "bidirectional GRU": lambda: recurrent("GRU", 3, 2),
    "TopK": lambda: node("TopK", scattered(10**7), np.array([10**7]), outputs=2),
    "Unique": lambda: node("Unique", scattered(3 * 10**6)),
    "NonMaxSuppression": disjoint_boxes,
    "Det": lambda: node("Det", scattered(2000 * 2000).reshape(2000, 2000)),
}


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("name", LONG_NODES)
def test_a_timeout_ends_a_long_node(name, threads):
    case = LONG_NODES[name]()
    options = onnxrun.SessionOptions(intra_op_num_threads=threads, timeout=0.01)
    with pytest.raises(onnxrun.Error, match="timeout") as raised:
        onnxrun.InferenceSession(case.model.SerializeToString(), options).run(None, case.feeds)
    assert raised.value.code == "timed_out"


def test_cancelling_ends_a_long_node_and_leaves_the_session_usable():
    case, options = disjoint_boxes(300_000), onnxrun.RunOptions()
    ours = session(case)
    threading.Timer(0.05, setattr, (options, "terminate", True)).start()
    with pytest.raises(onnxrun.Error, match="cancelled"):
        ours.run(None, case.feeds, options)
    assert ours.run(None, disjoint_boxes(2).feeds)[0].tolist() == [[0, 0, 0], [0, 0, 1]]


@pytest.fixture
def on_alarm():
    """Calls a handler every 50 ms."""
    before = signal.getsignal(signal.SIGALRM)

    def start(handler):
        signal.signal(signal.SIGALRM, handler)
        signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)

    yield start
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, before)


def test_a_signal_handler_runs_during_a_run_and_ends_it_only_by_raising(on_alarm):
    case, answers = endless_loop(), []
    ours = session(case)

    def handler(*_):
        answers.append(ours.run(None, {"go": False})[0])
        if len(answers) == 3:
            raise LookupError

    on_alarm(handler)
    with pytest.raises(LookupError):
        ours.run(None, case.feeds)
    assert answers[:3] == [False] * 3


def python(program, case):
    """Runs a program in a process of its own, with the case's bytes as `model`."""
    start = "import os, signal, sys, threading, time, numpy as np, onnxrun\n"
    start += "model = sys.stdin.buffer.read()\n"
    model = case.model.SerializeToString()
    subprocess.run([sys.executable, "-c", start + program], input=model, check=True, timeout=120)


@pytest.mark.parametrize("in_child_of_a_thread", [False, True])
def test_ctrl_c_ends_a_run(in_child_of_a_thread):
    program = """
def interrupted():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.alarm(60)
    session = onnxrun.InferenceSession(model)
    try:
        threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
        session.run(None, {"go": True})
    except KeyboardInterrupt:
        os._exit(0)

def in_child():
    os._exit(os.wait()[1] != 0) if os.fork() else interrupted()
"""
    start = "threading.Thread(target=in_child).start(); time.sleep(100)"
    python(f"{program}{start if in_child_of_a_thread else 'interrupted()'}; 1/0", endless_loop())


def test_a_child_forked_during_a_first_run_can_run():
    g = Graph()
    x = g.input(ones(1, 256, 28, 28))
    weights = g.constant(np.zeros((256, 256, 3, 3), np.float32))
    for _ in range(8):
        x = g.op("Conv", x, weights, pads=[1] * 4)
    program = """
for delay in range(6):
    session = onnxrun.InferenceSession(model, onnxrun.SessionOptions(intra_op_num_threads=2))
    feed = {"v0": np.ones((1, 256, 28, 28), np.float32)}
    first = threading.Thread(target=session.run, args=(None, feed))
    first.start()
    time.sleep(0.002 * delay)
    if os.fork() == 0:
        signal.alarm(60)
        os._exit(int(session.run(None, feed)[0].any()))
    first.join()
    assert os.wait()[1] == 0
"""
    python(program, g.case(x))
