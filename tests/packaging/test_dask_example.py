import subprocess
import sys

import numpy as np
from onnx.reference import ReferenceEvaluator


def test_dask_example_on_a_local_cluster(root):
    command = [sys.executable, "dask_scoring.py", "classifier.onnx"]
    printed = subprocess.check_output(command, cwd=root / "examples", text=True, timeout=300)
    rows = np.arange(300_000, dtype=np.float32).reshape(-1, 3) % 7
    (scores,) = ReferenceEvaluator(str(root / "examples/classifier.onnx")).run(None, {"x": rows})
    assert printed == f"{(scores[:, 0] > 0.5).sum()} of 100000 rows are in the first class\n"
