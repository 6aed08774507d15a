"""Runs each client on ONNX Runtime, and on onnxrun by both routes, and compares the answers."""

import argparse
import importlib.metadata
import os
import pickle
import subprocess
import sys
import tempfile
import time
import traceback
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from programs import CLIENTS

PEER, STAND_IN, SWAP = "ONNX Runtime", "the stand-in", "sys.modules"
QUIET = {
    "ANONYMIZED_TELEMETRY": "False",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "ORT_DISABLE_TELEMETRY": "1",
}


def is_onnxrun():
    import onnxruntime

    return onnxruntime.InferenceSession.__module__.startswith("onnxrun.")


def keep_to_one_thread():
    """Most clients have no setting for this."""
    import onnxruntime

    create = onnxruntime.InferenceSession.__init__

    def create_with_one_thread(session, model, sess_options=None, *others, **keywords):
        options = sess_options or onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        create(session, model, options, *others, **keywords)

    onnxruntime.InferenceSession.__init__ = create_with_one_thread


def cpu_seconds(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def answer(arguments):
    """In a process of its own: saves each client's answer and time, or None if it fails."""
    if arguments.route == SWAP:
        sys.modules["onnxruntime"] = importlib.import_module("onnxrun")
    assert is_onnxrun() == (arguments.route != PEER)
    if arguments.route == STAND_IN:
        assert importlib.metadata.version("onnxruntime").endswith("+onnxrun")
        with ProcessPoolExecutor(1, get_context("spawn")) as workers:
            assert workers.submit(is_onnxrun).result()
    if arguments.time:
        keep_to_one_thread()
    answers = {}
    for name in arguments.clients:
        try:
            work = CLIENTS[name][0](arguments.work / "files")
            answers[name] = (
                work(),
                min((cpu_seconds(work) for _ in range(arguments.time)), default=0),
            )
        except Exception:
            traceback.print_exc()
            answers[name] = None
    (Path.home() / "answers").write_bytes(pickle.dumps(answers))


def answers_by(route, work):
    environment = {**os.environ, **QUIET, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    environment["PYTHONPATH"] = "" if route == STAND_IN else str(work / "peer")
    with tempfile.TemporaryDirectory() as home:
        command = [sys.executable, *sys.argv, "--route", route]
        subprocess.run(command, env={**environment, "HOME": home}, check=True)
        return pickle.loads(Path(home, "answers").read_bytes())


def difference(got, want):
    """The greatest between two floats, as a share of the largest in their array."""
    if isinstance(want, list | tuple):
        return max(map(difference, got, want), default=0) if len(got) == len(want) else np.inf
    if not isinstance(want, np.ndarray | np.floating):
        return 0 if got == want else np.inf
    if got.shape != want.shape or not np.isfinite([got, want]).all():
        return np.inf
    return np.abs(got - want).max() / np.abs(want).max()


def compare(arguments):
    wanted, failures = answers_by(PEER, arguments.work), 0
    for route in [STAND_IN] if arguments.time else [STAND_IN, SWAP]:
        for name, got in answers_by(route, arguments.work).items():
            want = wanted[name]
            off = difference(got[0], want[0]) if got and want else np.inf
            agrees = off <= CLIENTS[name][1]
            failures += not agrees
            line = f"{'ok' if agrees else 'FAILED':6} {name:24} by {route:12} differs by {off:.0e}"
            if arguments.time and got and want:
                line += f"  {want[1] * 1e3:7.1f} ms against our {got[1] * 1e3:7.1f}: "
                line += f"{want[1] / got[1]:.1f}x"
            print(line, flush=True)
    return failures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="the folder that clients.sh has filled")
    parser.add_argument("--clients", nargs="+", choices=CLIENTS, default=list(CLIENTS))
    parser.add_argument(
        "--time",
        type=int,
        default=0,
        metavar="N",
        help="the least CPU time of N runs on one thread",
    )
    parser.add_argument("--route", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    sys.exit(answer(arguments) if arguments.route else compare(arguments) > 0)
