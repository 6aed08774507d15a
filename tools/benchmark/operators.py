"""Times every operator beside ONNX Runtime. Both run on one thread, in turns, from Python."""

import re
import statistics
import time
from functools import partial
from typing import Any

import numpy as np

from .operator_cases import all_cases
from .report import duration, times

RANDOM = re.compile("Random|Bernoulli|Multinomial")


def runner(module: Any, model: bytes, feeds: dict[str, np.ndarray]) -> Any:
    options = module.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return partial(module.InferenceSession(model, options).run, None, feeds)


def median_microseconds(run: Any, seconds: float) -> float:
    samples: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(samples) < 3 or time.perf_counter() < deadline:
        start = time.perf_counter()
        run()
        samples.append(time.perf_counter() - start)
    return statistics.median(samples) * 1e6


def agree(ours: Any, theirs: Any) -> bool:
    if isinstance(theirs, dict):
        return ours.keys() == theirs.keys() and agree([*map(ours.get, theirs)], [*theirs.values()])
    if isinstance(theirs, list):
        return len(ours) == len(theirs) and all(map(agree, ours, theirs))
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    if ours.shape != theirs.shape or theirs.dtype.kind != "f":
        return np.array_equal(ours, theirs)
    return np.allclose(ours, theirs, rtol=2e-3, atol=1e-4 * np.abs(theirs).max(initial=0))


def report(pattern: str, seconds: float) -> str:
    """Prints each case, and returns a summary with the ten worst."""
    import onnxruntime

    import onnxrun

    rows, names, left_out = [], set(), []
    for case in all_cases():
        if not re.search(pattern, case.label()):
            continue
        model, feeds = case.model_and_feeds()
        ours = runner(onnxrun, model, feeds)
        try:
            theirs = runner(onnxruntime, model, feeds)
            comparable = RANDOM.match(case.op) or agree(ours(), theirs())
        except Exception as error:
            if isinstance(error, onnxrun.Error):
                raise
            print(f"the peer cannot run {case.label()}: {str(error)[-100:]}")
            continue
        if not comparable:
            left_out.append(case.label())
            continue
        rounds = [[median_microseconds(run, seconds) for run in (ours, theirs)] for _ in range(2)]
        our_time, their_time = map(min, zip(*rounds, strict=True))
        rows.append((their_time / our_time, f"`{case.label()}` | {duration(our_time)}"))
        names.add(case.op)
        print(f"{times(rows[-1][0]):>7}  {rows[-1][1]}", flush=True)

    ratios = [ratio for ratio, _ in rows]
    lines = [
        f"Over {len(rows)} cases of {len(names)} operators, the geometric mean is "
        f"**{times(statistics.geometric_mean(ratios))}**, and "
        f"{sum(ratio < 0.8 for ratio in ratios)} are below 0.8x. The ten worst:",
        "\n| Case | Run | ORT |\n| --- | ---: | ---: |",
        *(f"| {text} | {times(ratio)} |" for ratio, text in sorted(rows)[:10]),
    ]
    if left_out:
        lines.append(f"\nNot timed, since the two give different results: {'; '.join(left_out)}.")
    return "\n".join(lines)
