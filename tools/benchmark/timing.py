"""Checks a case's outputs, and then lets the runtimes take turns at it."""

import json
import os
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
OURS = "onnxrun"
FAST = "onnxrun --precision fast"
PEER = "onnxruntime"


@dataclass
class Figures:
    run_us: float
    first_result_us: float
    peak_bytes: float


@dataclass
class Row:
    name: str
    # By runtime and thread count. A peer that cannot run the model has no entry.
    figures: dict[tuple[str, int], Figures]


@dataclass
class Timer:
    build: Path
    runtimes: list[str]
    thread_counts: list[int]
    seconds: float
    rounds: int
    from_python: bool
    weight_cache: Path | None = None
    preload: Path | None = None

    def command(self, runtime: str, case: Path, threads: int) -> list[object]:
        if runtime == FAST:
            return ["env", "ONNXRUN_PRECISION=fast", *self.command(OURS, case, threads)]
        # `onnx-run bench` takes one set of inputs, so changing ones are timed from Python.
        if runtime != OURS or self.from_python or (case / "test_data_set_1").exists():
            worker = [sys.executable, "-m", "tools.benchmark.worker"]
            return [*worker, runtime, case, threads, self.seconds]
        inputs = [case / "model.onnx", "--data", case / "test_data_set_0"]
        options = ["--threads", threads, "--seconds", self.seconds, "--json"]
        return [self.build / "bin/onnx-run", "bench", *inputs, *options]

    def environment(self) -> dict[str, str]:
        cache = str(self.weight_cache or "")
        ours = {"ONNXRUN_CACHE": cache, "ONNXRUN_PRECISION": "exact"}
        if self.preload:
            ours["LD_PRELOAD"] = str(self.preload)
        return {**os.environ, **ours, "PYTHONPATH": str(self.build / "python")}

    def call(self, command: list[object]) -> subprocess.CompletedProcess[str]:
        environment = self.environment()
        words = [str(word) for word in command]
        return subprocess.run(words, capture_output=True, text=True, cwd=ROOT, env=environment)

    def measure(self, runtime: str, case: Path, threads: int) -> Figures | None:
        done = self.call(self.command(runtime, case, threads))
        if done.returncode != 0 and runtime in (OURS, FAST, PEER):
            sys.exit(f"{runtime} failed on {case.name}: {done.stderr}")
        if done.returncode != 0:
            return None
        report = json.loads(done.stdout)
        first_result = report["load_us"] + report["first_run_us"]
        return Figures(report["median_us"], first_result, report["peak_bytes"])

    def is_right(self, case: Path) -> bool:
        checked = self.call([self.build / "bin/onnx-run", "test", case])
        if checked.returncode != 0:
            print(checked.stdout, checked.stderr, file=sys.stderr)
        return checked.returncode == 0

    def time(self, case: Path) -> Row:
        samples: dict[tuple[str, int], list[Figures]] = {}
        for threads in self.thread_counts:
            for runtime in self.runtimes * self.rounds:
                if figures := self.measure(runtime, case, threads):
                    samples.setdefault((runtime, threads), []).append(figures)
        return Row(case.name, {key: median_of(rounds) for key, rounds in samples.items()})


def median_of(rounds: list[Figures]) -> Figures:
    columns = zip(*(vars(figures).values() for figures in rounds), strict=True)
    return Figures(*map(statistics.median, columns))
