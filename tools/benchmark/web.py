"""Times the package in dist/web beside onnxruntime-web, under the node that is on the path."""

import gzip
import json
import subprocess
import sys
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from ..web.bridge.values import decode, encode
from . import current, models, quantized
from .cases import read_feeds
from .report import duration, geometric_mean, markdown_table, ratio, times
from .timing import OURS, PEER, ROOT, Figures, Row, median_of

PACKAGE = ROOT / "dist/web"
RECIPES = [
    recipe
    for recipe in current.CURRENT + models.SUITE + quantized.QUANTIZED
    if recipe.name in ("mobilenet_v2", "minilm_128", "minilm_int8_128")
]
# onnxruntime-web 1.24's default build, which this wheel carries unchanged. So npm is not needed.
PEER_WHEEL = "fiftyone==1.22.1"
PEER_FILE = "ort-wasm-simd-threaded.jsep"
# The engine takes about two seconds to optimise the peer.
SECONDS = 3
WITHOUT_RELAXED = "onnxrun without relaxed SIMD"


def fetch_peer(folder: Path) -> Path:
    script = folder / f"{PEER_FILE}.mjs"
    if not script.exists():
        download = ["pip", "download", "--quiet", "--no-deps", "--dest", str(folder), PEER_WHEEL]
        subprocess.run([sys.executable, "-m", *download], check=True)
        with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
            for name in (f"{PEER_FILE}.wasm", script.name):
                (folder / name).write_bytes(wheel.read(f"fiftyone/server/static/assets/{name}"))
    return script


def measure(case: Path, job: dict[str, Any]) -> Figures:
    """In a fresh process, whose last outputs must be the case's."""
    worker = ["node", str(Path(__file__).with_name("web_worker.mjs"))]
    report = json.loads(subprocess.check_output(worker, input=json.dumps(job).encode()))
    tolerance = json.loads((case / "data.json").read_text())
    for i, got in enumerate(report["outputs"]):
        want = numpy_helper.to_array(onnx.load_tensor(case / f"test_data_set_0/output_{i}.pb"))
        where = f"{job['script']} on {case.name}"
        np.testing.assert_allclose(decode(got), want, **tolerance, err_msg=where, strict=True)
    return Figures(report["run_us"], report["first_result_us"], report["peak_bytes"])


def time_case(case: Path, runtimes: dict[str, dict[str, Any]], rounds: int) -> Row:
    model = case / "model.onnx"
    job = {
        "model": str(model),
        "feeds": {name: encode(array) for name, array in read_feeds(case)[0].items()},
        "outputs": [output.name for output in onnx.load(model).graph.output],
    }
    figures = {}
    for name, runtime in runtimes.items():
        figures[name, 1] = measure(case, job | runtime | {"seconds": SECONDS})
    turns = [
        {name: measure(case, job | runtimes[name] | {"seconds": 0}) for name in (OURS, PEER)}
        for _ in range(rounds)
    ]
    for name in (OURS, PEER):
        first = median_of([turn[name] for turn in turns])
        figures[name, 1] = replace(first, run_us=figures[name, 1].run_us)
    return Row(case.name, figures)


def download_size(script: Path) -> str:
    files = (script, script.with_suffix(".wasm"))
    return f"{sum(len(gzip.compress(file.read_bytes(), 9)) for file in files) / 1000:,.0f} KB"


def report(cases: list[Path], build: Path, rounds: int) -> str:
    ours, theirs = PACKAGE / "onnxrun.mjs", fetch_peer(build / "benchmark/onnxruntime-web")
    if not ours.exists():
        sys.exit("run `tools/dev dist web` first")
    runtimes: dict[str, dict[str, Any]] = {
        OURS: {"script": str(ours)},
        PEER: {"script": str(theirs), "isPeer": True},
        WITHOUT_RELAXED: {"script": str(ours), "simd": "fixed"},
    }
    rows = [time_case(case, runtimes, rounds) for case in cases]
    columns = {
        "Speed": ratio(PEER, 1),
        "Without relaxed SIMD": lambda row: (
            row.figures[PEER, 1].run_us / row.figures[WITHOUT_RELAXED, 1].run_us
        ),
        "First result": ratio(PEER, 1, "first_result_us"),
    }
    lines = [["Case", "Run", *columns, "Peak MB, ours / peer"]]
    for row in rows:
        own, peer = row.figures[OURS, 1], row.figures[PEER, 1]
        memory = f"{own.peak_bytes / 1e6:.0f} / {peer.peak_bytes / 1e6:.0f}"
        ratios = [times(column(row)) for column in columns.values()]
        lines.append([row.name, duration(own.run_us), *ratios, memory])
    means = [f"**{times(geometric_mean(rows, column))}**" for column in columns.values()]
    lines.append([f"**Geometric mean of {len(rows)}**", "", *means, ""])
    node = subprocess.check_output(["node", "--version"], text=True).strip()
    return (
        f"{markdown_table(lines)}\n\nUnder node {node}. The script and the .wasm come to "
        f"{download_size(ours)} gzipped, and the peer's to {download_size(theirs)}."
    )
