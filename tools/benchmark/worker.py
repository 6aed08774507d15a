"""Times one runtime on one case from Python, in a process of its own, and prints JSON."""

import json
import re
import statistics
import sys
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from .cases import Feeds, read_feeds

# Loads a model, and returns a function that readies a run on some inputs.
Runtime = Callable[[Any, Path, int], Callable[[Feeds], Callable[[], Any]]]


def load_session(module: Any, model: Path, threads: int) -> Callable[[Feeds], Callable[[], Any]]:
    options = module.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = module.InferenceSession(model, options)

    def plain(feeds: Feeds) -> Callable[[], Any]:
        return lambda: session.run(None, feeds)

    def bound(feeds: Feeds) -> Callable[[], Any]:
        """ONNX Runtime is fastest with its inputs and outputs bound to arrays."""
        results = session.run(None, feeds)
        if not all(getattr(r, "dtype", object) != object for r in [*results, *feeds.values()]):  # noqa: E721
            return plain(feeds)
        binding = session.io_binding()
        for name, array in feeds.items():
            binding.bind_cpu_input(name, array)
        for output, array in zip(session.get_outputs(), results, strict=True):
            binding.bind_output(output.name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)
        return lambda: (session.run_with_iobinding(binding), results)

    first = True

    def ready(feeds: Feeds) -> Callable[[], Any]:
        nonlocal first
        is_first, first = first, False
        return plain(feeds) if is_first or module.__name__ == "onnxrun" else bound(feeds)

    return ready


def load_openvino(module: Any, model: Path, threads: int) -> Callable[[Feeds], Callable[[], Any]]:
    settings = {
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
    }
    request = module.Core().compile_model(model, "CPU", settings).create_infer_request()
    return lambda feeds: lambda: request.infer(feeds, share_inputs=True, share_outputs=True)


def resident_bytes(field: str) -> int:
    found = re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    assert found
    return int(found[1]) * 1024


def measure(runtime: str, case: Path, threads: int, seconds: float) -> dict[str, float]:
    module = import_module(runtime)
    # The interpreter and its modules are not the runtime's doing, so the peak counts from here.
    baseline = resident_bytes("VmRSS")
    feed_sets = read_feeds(case)
    Path("/proc/self/clear_refs").write_text("5")

    start = time.perf_counter()
    load: Runtime = load_openvino if runtime == "openvino" else load_session
    ready = load(module, case / "model.onnx", threads)
    loaded = time.perf_counter()
    ready(feed_sets[0])()
    first = time.perf_counter()

    runs = [ready(feeds) for feeds in feed_sets]
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < deadline:
        before = time.perf_counter()
        for run in runs:
            run()
        times.append((time.perf_counter() - before) / len(runs))
    return {
        "load_us": (loaded - start) * 1e6,
        "first_run_us": (first - loaded) * 1e6,
        "median_us": statistics.median(times) * 1e6,
        "peak_bytes": resident_bytes("VmHWM") - baseline,
    }


if __name__ == "__main__":
    name, folder, thread_count, duration = sys.argv[1:]
    print(json.dumps(measure(name, Path(folder), int(thread_count), float(duration))))
