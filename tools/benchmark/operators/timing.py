"""Runs the cases. Both runtimes work on one thread, in turns, from Python."""

import json
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..report import duration, markdown_table, times
from . import contrib, machine_learning, standard
from .case import OperatorCase

RANDOM = re.compile("Random|Bernoulli|Multinomial")
FLOOR = 0.8


@dataclass(order=True)
class Timing:
    ratio: float
    microseconds: float
    label: str


def all_cases() -> Iterator[OperatorCase]:
    for family in (*standard.FAMILIES, *machine_learning.FAMILIES, *contrib.FAMILIES):
        for size in (16, 1024):
            for case in family(size):
                yield from case.in_common_types()


def runner(module: Any, model: bytes, feeds: dict[str, Any]) -> Any:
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
    share = 2e-3 if theirs.dtype == np.float16 else 1e-4
    largest = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
    return np.allclose(ours, theirs, rtol=2e-3, atol=share * largest)


def time_cases(pattern: str, seconds: float, differing: list[str]) -> Iterator[Timing]:
    """Leaves out the cases that the peer cannot run, and notes those whose results differ."""
    import onnxruntime

    import onnxrun

    for case in all_cases():
        if not re.search(pattern, case.label()):
            continue
        model, feeds = case.model_and_feeds()
        try:
            theirs = runner(onnxruntime, model, feeds)
            expected = theirs()
        except Exception:  # It has a class for each kind of error, with no base of their own.
            continue
        ours = runner(onnxrun, model, feeds)
        if not RANDOM.match(case.op) and not agree(ours(), expected):
            differing.append(case.label())
            continue
        del expected
        rounds = [[median_microseconds(run, seconds) for run in (ours, theirs)] for _ in range(3)]
        our_time, their_time = map(min, zip(*rounds, strict=True))
        yield Timing(their_time / our_time, our_time, case.label())


def operators_of(build: Path) -> set[str]:
    listing = subprocess.check_output([build / "bin/onnx-run", "ops", "--json"])
    return {f"{op['domain']}:{op['name']}".lstrip(":") for op in json.loads(listing)["operators"]}


def report(build: Path, pattern: str, seconds: float) -> str:
    """Prints each case, and returns a summary with the ten worst."""
    sys.path.insert(0, str(build / "python"))
    timings, differing = [], list[str]()
    for timing in time_cases(pattern, seconds, differing):
        timings.append(timing)
        print(f"{times(timing.ratio):>7} {duration(timing.microseconds):>9}  {timing.label}")

    timings.sort()
    names = {timing.label.split()[0] for timing in timings}
    worst = [[f"`{t.label}`", duration(t.microseconds), times(t.ratio)] for t in timings[:10]]
    lines = [
        f"Over {len(timings):,} cases of {len(names)} operators, the geometric mean is "
        f"**{times(statistics.geometric_mean(timing.ratio for timing in timings))}**, and "
        f"{sum(timing.ratio < FLOOR for timing in timings)} are below {FLOOR}x. The ten worst:",
        "",
        markdown_table([["Case", "Run", "ORT"], *worst]),
    ]
    if trees := [timing.ratio for timing in timings if "Tree" in timing.label]:
        lines.append(f"\nTree ensembles range from {times(trees[0])} to {times(trees[-1])}.")
    if differing:
        kinds = ", ".join(dict.fromkeys(label.split("[")[0] for label in differing))
        lines.append(f"\nNot timed, since the two give different results: {kinds}.")
    if not pattern:
        lacking = ", ".join(sorted(operators_of(build) - names))
        lines.append(f"\nNot timed, since the peer cannot run them alone: {lacking}.")
    return "\n".join(lines)
