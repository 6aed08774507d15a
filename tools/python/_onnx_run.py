"""Starts the program that the package carries, without the time that importing it would take."""

import os
import sys
from importlib.util import find_spec


def main() -> int:
    package = find_spec("onnxrun")
    assert package and package.origin
    program = os.path.join(os.path.dirname(package.origin), "onnx-run")
    if os.name != "nt":
        os.execv(program, ["onnx-run", *sys.argv[1:]])

    # On Windows, execv would return to the shell at once. Ctrl-C reaches the program too.
    import signal
    import subprocess

    signal.signal(signal.SIGINT, lambda *_: None)
    return subprocess.call([f"{program}.exe", *sys.argv[1:]])
