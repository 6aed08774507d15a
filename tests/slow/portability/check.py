"""Checks what differs between systems: paths, standard streams, threads and Ctrl-C.

Usage: check.py RELEASE_FOLDER MODELS_FOLDER

It runs on the system under test, and needs NumPy alone. It checks onnxrun's wheel if that is
installed, which on Windows it must be.
"""

import ctypes
import importlib.util
import io
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

WINDOWS = os.name == "nt"
# A shell has its background jobs ignore Ctrl-C, and their children would too.
signal.signal(signal.SIGINT, signal.default_int_handler)
release = Path(sys.argv[1]).absolute()
program = release / ("onnx-run.exe" if WINDOWS else "onnx-run")
scratch = Path(tempfile.mkdtemp())
models = shutil.copytree(sys.argv[2], scratch / "два слова 模型", copy_function=shutil.copyfile)
x = np.random.default_rng(1).integers(-4, 4, (256, 512)).astype(np.float32)
y = x @ np.load(models / "weights.npy")


def onnx_run(*arguments, given=b"", status=0):
    done = subprocess.run([program, *arguments], input=given, capture_output=True, timeout=120)
    assert done.returncode == status, done.stderr
    return done


def command_takes_any_path():
    np.save(models / "вход 1.npy", x)
    for threads in "1", "4":
        saved, cache = models / f"выход {threads}.npz", models / "кэш"
        arguments = ["-i", models / "вход 1.npy", "--save", saved, "--cache", cache]
        onnx_run(models / "product.onnx", "--threads", threads, *arguments)
        with np.load(saved) as archive:
            assert np.array_equal(archive["y"], y)
        assert list(cache.glob("*.packed"))
    assert "нет.onnx: No such file" in onnx_run(models / "нет.onnx", status=1).stderr.decode()


def command_has_binary_streams():
    file = io.BytesIO()
    np.save(file, np.uint8([13, 10, 26, 10, 0]))
    printed = onnx_run(models / "bytes.onnx", "-i", "-", "--json", given=file.getvalue()).stdout
    assert json.loads(printed)["outputs"][0]["data"] == [242, 245, 229, 245, 255]
    assert b"\r" not in printed
    model = (models / "upper.onnx").read_bytes()
    assert "ЁЖ" in onnx_run("-", "-i", '["ёж"]', given=model).stdout.decode()


def command_keeps_its_timeout():
    assert b"timeout" in onnx_run(models / "endless.onnx", "--timeout", "0.1", status=1).stderr


def command_ends_on_ctrl_c():
    command = [program, models / "endless.onnx", "--timeout", "60"]
    if not WINDOWS:
        running = subprocess.Popen(command, stderr=subprocess.PIPE)
        running.stderr.readline()
        running.send_signal(signal.SIGINT)
        assert running.wait(20) == -signal.SIGINT
        return
    # Ctrl-C goes to all the processes of a console, so two get one of their own.
    sender = """import ctypes, subprocess, sys
ctypes.windll.kernel32.SetConsoleCtrlHandler(None, False)
running = subprocess.Popen(sys.argv[1:], stderr=subprocess.PIPE)
running.stderr.readline()
ctypes.windll.kernel32.SetConsoleCtrlHandler(None, True)
ctypes.windll.kernel32.GenerateConsoleCtrlEvent(0, 0)
try:
    print(running.wait(20))
finally:
    running.kill()"""
    options = {"creationflags": subprocess.CREATE_NO_WINDOW, "stdin": subprocess.DEVNULL}
    status = int(subprocess.check_output([sys.executable, "-c", sender, *command], **options))
    # Windows gives STATUS_CONTROL_C_EXIT, and Wine 0.
    assert status in (0xC000013A, 0), status


def c_interface_takes_utf8_paths():
    (file,) = [*release.glob("onnxrun.dll"), *release.glob("libonnxrun.[sd][oy]*")]
    library = ctypes.CDLL(str(file))
    model = ctypes.c_void_p()
    path = str(models / "product.onnx").encode()
    assert library.onnxrun_model_load(path, None, ctypes.byref(model)) == 0
    library.onnxrun_model_free(model)


def python_runs_on_threads():
    session = onnxrun.InferenceSession(models / "product.onnx")
    with ThreadPoolExecutor(4) as pool:
        for (result,) in pool.map(lambda _: session.run(None, {"x": x}), range(16)):
            assert np.array_equal(result, y)


def python_has_the_extra_operators():
    session = onnxrun.InferenceSession(str(models / "upper.onnx"))
    assert session.run(None, {"x": ["ёж"]})[0].tolist() == ["ЁЖ"]


def python_raises_the_errors_of_the_library():
    try:
        onnxrun.InferenceSession(models / "нет.onnx")
    except onnxrun.capi.onnxruntime_pybind11_state.NoSuchFile as error:
        assert "нет.onnx" in str(error)
    else:
        raise AssertionError("nothing was raised")


def python_stops_on_ctrl_c():
    session = onnxrun.InferenceSession(models / "endless.onnx")
    threading.Timer(0.5, signal.raise_signal, [signal.SIGINT]).start()
    try:
        session.run(None, {"x": np.float32([1])})
    except KeyboardInterrupt:
        return
    raise AssertionError("the run ended by itself")


def python_starts_the_command():
    launcher = "import sys, _onnx_run; sys.exit(_onnx_run.main())"
    command = [sys.executable, "-c", launcher, models / "upper.onnx", "-i", '["ёж"]']
    options = {"capture_output": True, "stdin": subprocess.DEVNULL}
    assert "ЁЖ" in subprocess.run(command, **options).stdout.decode()
    command[3] = models / "нет.onnx"
    refused = subprocess.run(command, **options)
    assert refused.returncode == 1 and "нет.onnx" in refused.stderr.decode()


prefixes = ("command_", "c_")
if WINDOWS or importlib.util.find_spec("onnxrun"):
    import onnxrun
    import onnxrun.capi.onnxruntime_pybind11_state

    prefixes += ("python_",)
for name, check in list(globals().items()):
    if name.startswith(prefixes):
        start = time.monotonic()
        check()
        print(f"{name}: passed in {time.monotonic() - start:.1f} s", flush=True)
shutil.rmtree(scratch, ignore_errors=True)
