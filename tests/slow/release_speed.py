"""Times released programs beside the development build, and fails if one is slower.

Usage: release_speed.py DEVELOPMENT STATIC SHARED MODEL...
"""

import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

ROUNDS = 5
# Two builds of the same source differ by this much through the placement of their code alone.
NOISE = 1.05


def bench(program, model):
    command = [program, "bench", model, "--threads", "1", "--seconds", "0.2", "--json"]
    return json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL))


def process_ms(program):
    start = time.perf_counter()
    subprocess.run([program, "examples/neg.onnx"], capture_output=True, check=True)
    return (time.perf_counter() - start) * 1e3


programs, models = sys.argv[1:4], sys.argv[4:]
ratios = {"min_us": [], "load_us": []}
print("The least time of the static onnx-run, then of the library, over the development build's")
for model in models:
    rounds = [[bench(program, model) for program in programs] for _ in range(ROUNDS)]
    line = f"{Path(model).parent.name}/{Path(model).stem}"
    for figure, rows in ratios.items():
        development, *released = (
            min(x[figure] for x in runs) for runs in zip(*rounds, strict=True)
        )
        rows.append([least / development for least in released])
        line += f"  {figure}: {rows[-1][0]:.2f} {rows[-1][1]:.2f}"
    print(line, flush=True)

means = [statistics.geometric_mean(column) for column in zip(*ratios["min_us"], strict=True)]
whole = statistics.median(process_ms(programs[1]) for _ in range(50))
print(f"Runs, in geometric means: {means[0]:.3f} {means[1]:.3f}. A whole process: {whole:.1f} ms")
sys.exit(max(means) > NOISE or whole >= 5)
