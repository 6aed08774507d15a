"""Times whole processes that read a tensor of 1 GB from a file, negate it, and save the result."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from .report import duration, markdown_table, times

ELEMENTS = 1 << 28
MODEL = '<ir_version: 10, opset_import: ["": 21]> g (float[n] x) => (float[n] y) { y = Neg(x) }'

# The peer has no command line, so it gets the script that its users would write.
PEER_SCRIPT = """import numpy, onnx, onnxruntime
y = onnxruntime.InferenceSession("model.onnx").run(None, {{"x": {read}}})[0]
{write}"""
FORMATS = {
    "npy": ("numpy.load('x.npy')", "numpy.save('out/output_0.npy', y)", ["out"]),
    "npz": ("numpy.load('x.npz')['x']", "numpy.savez('out/y.npz', y=y)", ["out/y.npz"]),
    "pb": (
        "onnx.numpy_helper.to_array(onnx.load_tensor('x.pb'))",
        "onnx.save_tensor(onnx.numpy_helper.from_array(y), 'out/output_0.pb')",
        ["out", "--format=pb"],
    ),
}


def least_microseconds(command: list[str], folder: Path, rounds: int) -> float:
    samples = []
    for _ in range(rounds):
        start = time.perf_counter()
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        samples.append(time.perf_counter() - start)
        (saved,) = (folder / "out").iterdir()
        assert saved.stat().st_size >= 4 * ELEMENTS
        saved.unlink()
    return min(samples) * 1e6


def report(build: Path, rounds: int) -> str:
    lines = [["Format", "onnx-run", "ORT from Python", "cp"]]
    with tempfile.TemporaryDirectory(dir=build) as name:
        folder = Path(name)
        (folder / "out").mkdir()
        onnx.save(onnx.parser.parse_model(MODEL), folder / "model.onnx")
        x = np.random.default_rng(0).random(ELEMENTS, np.float32)
        np.save(folder / "x.npy", x)
        np.savez(folder / "x.npz", x=x)
        onnx.save_tensor(numpy_helper.from_array(x, "x"), folder / "x.pb")
        for kind, (read, write, saving) in FORMATS.items():
            commands = [
                [str(build / "bin/onnx-run"), "model.onnx", "-i", f"x.{kind}", "--save", *saving],
                [sys.executable, "-c", PEER_SCRIPT.format(read=read, write=write)],
                ["cp", "--reflink=never", f"x.{kind}", "out"],
            ]
            ours, *others = (least_microseconds(command, folder, rounds) for command in commands)
            lines.append([f".{kind}", duration(ours), *(times(other / ours) for other in others)])
    return markdown_table(lines)
