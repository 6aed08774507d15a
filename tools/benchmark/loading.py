"""The first result with and without a cache, and the memory of many shapes, processes and bytes."""

import re
import statistics
import subprocess
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
from onnx import helper

from .report import duration, markdown_table, times
from .timing import OURS, PEER, Figures, Timer, median_of

PROCESSES = 8
SHARED_BY_PROCESSES = "resnet50|minilm_16"
HUGE_MATRIX = (16_384, 32_768)


def megabytes(count: float) -> str:
    return f"{count / 1e6:.0f}"


def in_turns(contestants: list[tuple[Timer, str]], case: Path, rounds: int) -> list[Figures]:
    turns = [
        [timer.measure(runtime, case, 1) for timer, runtime in contestants] for _ in range(rounds)
    ]
    return [median_of([f for f in samples if f]) for samples in zip(*turns, strict=True)]


def first_results(timer: Timer, cached: Timer, cases: list[Path]) -> str:
    lines = [["Case", "First result", "ORT", "Warm cache", "ORT", "Peak MB, ours / ORT"]]
    ratios: list[list[float]] = []
    for case in cases:
        cached.measure(OURS, case, 1)
        *ours, peer = in_turns([(timer, OURS), (cached, OURS), (timer, PEER)], case, timer.rounds)
        ratios.append([peer.first_result_us / figures.first_result_us for figures in ours])
        line = [case.name]
        for figures, ratio in zip(ours, ratios[-1], strict=True):
            line += [duration(figures.first_result_us), times(ratio)]
        lines.append([*line, f"{megabytes(ours[0].peak_bytes)} / {megabytes(peer.peak_bytes)}"])
    cold, warm = (f"**{times(statistics.geometric_mean(c))}**" for c in zip(*ratios, strict=True))
    return markdown_table([*lines, [f"**Geometric mean of {len(cases)}**", "", cold, "", warm, ""]])


def changing_shapes(timer: Timer, cases: list[Path]) -> str:
    lines = [["Case", "Mean run", "ORT", "Peak MB, ours / ORT"]]
    for case in cases:
        ours, peer = in_turns([(timer, OURS), (timer, PEER)], case, 1)
        memory = f"{megabytes(ours.peak_bytes)} / {megabytes(peer.peak_bytes)}"
        lines.append([case.name, duration(ours.run_us), times(peer.run_us / ours.run_us), memory])
    return markdown_table(lines)


def proportional_bytes(process: subprocess.Popen[bytes]) -> int:
    found = re.search(r"Pss:\s*(\d+) kB", Path(f"/proc/{process.pid}/smaps_rollup").read_text())
    assert found
    return int(found[1]) * 1024


def cpu_ticks(process: subprocess.Popen[bytes]) -> int:
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return int(fields[11]) + int(fields[12])


def memory_of_processes(timer: Timer, case: Path, count: int) -> int:
    """Their sum of proportional set sizes, once each has computed for about half a second."""
    command = [str(word) for word in replace(timer, seconds=600).command(OURS, case, 1)]
    processes = [subprocess.Popen(command, env=timer.environment()) for _ in range(count)]
    try:
        while min(map(cpu_ticks, processes)) < 50:
            assert all(process.poll() is None for process in processes)
            time.sleep(0.1)
        return sum(map(proportional_bytes, processes))
    finally:
        for process in processes:
            process.kill()
            process.wait()


def processes(timer: Timer, cached: Timer, cases: list[Path]) -> str:
    lines = [["Case", "One, MB", f"{PROCESSES} without a cache", f"{PROCESSES} with one"]]
    for case in cases:
        one = memory_of_processes(cached, case, 1)
        many = [memory_of_processes(each, case, PROCESSES) for each in (timer, cached)]
        lines.append([case.name, megabytes(one), *(times(total / one) for total in many)])
    return markdown_table(lines)


def huge_model(timer: Timer, folder: Path) -> str:
    """One matrix of 2 GiB in external data."""
    depth, columns = HUGE_MATRIX
    with (folder / "weights").open("wb") as file:
        for _ in range(depth):
            # A number that 16 bits hold exactly would halve the memory.
            np.full(columns, 0.1, np.float32).tofile(file)
    matrix = onnx.TensorProto(name="w", data_type=onnx.TensorProto.FLOAT, dims=HUGE_MATRIX)
    matrix.data_location = onnx.TensorProto.EXTERNAL
    matrix.external_data.add(key="location", value="weights")
    x = helper.make_tensor_value_info("x", matrix.data_type, [1, depth])
    y = helper.make_tensor_value_info("y", matrix.data_type, [1, columns])
    nodes = [helper.make_node("MatMul", ["x", "w"], ["y"])]
    graph = helper.make_graph(nodes, "huge", [x], [y], [matrix])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    (data := folder / "test_data_set_0").mkdir()
    ones = onnx.numpy_helper.from_array(np.ones((1, depth), np.float32), "x")
    onnx.save_tensor(ones, data / "input_0.pb")
    (figures,) = in_turns([(timer, OURS)], folder, 1)
    share = figures.peak_bytes / (folder / "weights").stat().st_size
    return f"A model whose external data is one matrix of 2 GiB peaks at {times(share)} its size."


def report(timer: Timer, suite: list[Path], shapes: list[Path], with_huge_model: bool) -> str:
    with tempfile.TemporaryDirectory(dir=timer.build) as folder:
        cached = replace(timer, weight_cache=Path(folder) / "cache")
        shared = [case for case in suite if re.fullmatch(SHARED_BY_PROCESSES, case.name)]
        parts = [
            suite and first_results(timer, cached, suite),
            shapes and changing_shapes(timer, shapes),
            shared and processes(timer, cached, shared),
            with_huge_model and huge_model(timer, Path(folder)),
        ]
    return "\n\n".join(part for part in parts if isinstance(part, str))
