"""Text generation as clients drive it, and with state, beside ONNX Runtime.

optimum needs an older transformers than the other groups, so it runs in the environment that
`tools/dev test-all clients` makes.
"""

import argparse
import multiprocessing
import os
import pickle
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import onnx
from onnx import numpy_helper

from . import decoding
from .optimum_worker import CASES
from .report import markdown_table, times
from .timing import OURS, PEER, ROOT
from .worker import resident_bytes

CLIENTS = ROOT / "build-clients"
CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT, TOKENS = 512, 48
SHORT, LONG = 64, 4096
# Of the spread of the logits. It allows for activations in 8 bits.
TOLERANCE = 0.1

# What each step of a decoder was fed, and a sample of its logits.
Steps = list[tuple[Any, np.ndarray]]


def agreement(case: str, ours: Steps, theirs: Steps) -> str:
    """Once greedy tokens part, so do the logits, which are therefore compared only that far."""
    worst = 0.0
    for step, ((fed, logits), (peer_fed, wanted)) in enumerate(zip(ours, theirs, strict=True)):
        if fed != peer_fed:
            return f"part at {step}; logits within {worst:.0e}"
        error = float(np.abs(logits - wanted).max() / np.ptp(wanted))
        if not error < TOLERANCE:
            sys.exit(f"{case}: the logits of step {step} are off by {error:.2g} of their spread")
        worst = max(worst, error)
    return "same"


def alone(function: Callable[..., Any], *arguments: Any) -> Any:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def run_optimum(path: list[Path], *arguments: object) -> None:
    python = CLIENTS / "conda/bin/python"
    if not python.exists():
        sys.exit(f"{python} is missing; `tools/dev test-all clients` makes it")
    script = Path(__file__).with_name("optimum_worker.py")
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, path))}
    # -P keeps this folder's modules from hiding others of their names.
    command = [str(word) for word in (python, "-P", "-B", script, *arguments)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(done.stderr)


def time_optimum(args: argparse.Namespace, folder: Path, path: list[Path]) -> Any:
    with tempfile.NamedTemporaryFile() as results:
        run_optimum(path, "time", folder, results.name, args.filter, args.rounds, *args.threads)
        return pickle.load(results)


def optimum_table(args: argparse.Namespace, folder: Path) -> str:
    ours = time_optimum(args, folder, [args.build / "python", ROOT / "tools/python/stand_in"])
    peer = time_optimum(args, folder, [CLIENTS / "peer"])
    cases = [case for case in CASES if re.search(args.filter, case)]
    columns = [(precision, n) for precision in ("exact", "fast") for n in args.threads]
    first = args.threads[0]
    ratios = {
        case: [peer[case, "", n][0] / ours[case, precision, n][0] for precision, n in columns]
        for case in cases
    }
    heads = [f"{precision.title()}, {n}" for precision, n in columns]
    lines = [["optimum's `generate()`", f"In sessions, {first}", *heads, "Tokens", "With fast"]]
    for case in cases:
        checks = [
            agreement(case, ours[case, precision, first][1], peer[case, "", first][1])
            for precision in ("exact", "fast")
        ]
        taken = f"{ours[case, 'exact', first][0] * 1e3:.0f} ms"
        lines.append([case, taken, *map(times, ratios[case]), *checks])
    means = map(statistics.geometric_mean, zip(*ratios.values(), strict=True))
    lines.append(["**Geometric mean**", "", *(f"**{times(mean)}**" for mean in means), "", ""])
    text = markdown_table(lines)
    if {"t5-small", "t5-small, four beams"} <= set(cases):
        beams, one = (ours[f"t5-small{kind}", "exact", first][0] for kind in (", four beams", ""))
        text += f"\n\nFour beams take {beams / one:.2f} times as long as one."
    return text


def loaded_bytes(*models: Path) -> int:
    runtime = import_module(OURS)
    before = resident_bytes("VmRSS")
    sessions = [runtime.InferenceSession(model) for model in models]
    return resident_bytes("VmRSS") - before if sessions else 0


def merged_table(folder: Path) -> str:
    lines = [["Loaded decoder, MB", "Merged", "Split", "Its first half alone"]]
    for name in ("t5-small", "whisper-tiny"):
        merged, first, later = (
            folder / name / f"decoder_{kind}.onnx"
            for kind in ("model_merged", "model", "with_past_model")
        )
        sizes = [alone(loaded_bytes, *models) for models in ([merged], [first, later], [first])]
        lines.append([name, *(f"{size / 1e6:.0f}" for size in sizes)])
    return markdown_table(lines)


def chat_model(folder: Path, precision: str) -> Path:
    """By ONNX Runtime's own model builder."""
    finished = folder / f"smollm2-{precision}"
    if not finished.exists():
        partial = finished.with_suffix(".part")
        builder = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-m", CHAT_MODEL]
        options = ["-o", str(partial), "-c", str(folder / "downloads"), "-p", precision]
        options += ["-e", "cpu", "--extra_options", "hf_token=false"]
        subprocess.run([*builder, *options], check=True, stdout=sys.stderr)
        partial.rename(finished)
    return finished / "model.onnx"


def bandwidth(threads: int) -> float:
    """Bytes a second, of a plain pass over far more memory than the caches hold."""
    parts = np.split(np.ones(threads << 26, np.int32), threads)
    least = np.inf
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(10):
            start = time.perf_counter()
            list(pool.map(np.max, parts))
            least = min(least, time.perf_counter() - start)
    return sum(part.nbytes for part in parts) / least


def token_cost(
    model: Path, graph: onnx.GraphProto, threads: int, positions: int
) -> tuple[float, int]:
    """The least time for a token after so many others, and the bytes of their cache."""
    runtime, state = import_module(OURS), decoding.cache_pairs(graph)
    options = runtime.SessionOptions(state=state)
    options.intra_op_num_threads = threads
    session = runtime.InferenceSession(model, options)
    heads = next(value.shape[1] for value in session.get_inputs() if value.name in state.values())
    past = np.random.default_rng(0).normal(size=[1, heads, positions, decoding.DEPTH])
    given = dict.fromkeys(state.values(), past.astype(np.float32))
    seconds = []
    for seen in range(positions, positions + TOKENS):
        feeds = decoding.token_feeds(session, [seen], seen) | (given if seen == positions else {})
        start = time.perf_counter()
        session.run(["logits"], feeds)
        seconds.append(time.perf_counter() - start)
    return min(seconds), sum(cache.nbytes for cache in given.values())


def decoding_tables(args: argparse.Namespace, folder: Path) -> str:
    speeds = [["SmolLM2-135M", "Threads", "Tokens/s", "Ratio", "Prompt's", "Peak MB", "Tokens"]]
    limits = [["In 4 bits, threads", "Memory", "A token's share", "Long cache over its reading"]]
    for precision in ("fp32", "int4"):
        model = chat_model(folder, precision)
        graph = decoding.graph_without_weights(model)
        task = argparse.Namespace(model=model, positions=PROMPT, tokens=TOKENS)
        for threads in args.threads:
            ours, peer = (alone(decoding.measure, r, threads, graph, task) for r in (OURS, PEER))
            figures = [
                f"{1 / ours.token_seconds:.0f}",
                times(peer.token_seconds / ours.token_seconds),
                times(peer.prompt_seconds / ours.prompt_seconds),
                f"{ours.peak_bytes / 1e6:.0f} / {peer.peak_bytes / 1e6:.0f}",
            ]
            check = agreement(precision, ours.steps, peer.steps)
            speeds.append([precision, str(threads), *figures, check])
            if precision == "int4":
                limits.append(limits_line(model, graph, threads))
    return f"{markdown_table(speeds)}\n\n{markdown_table(limits)}"


def product_bytes(model: Path) -> int:
    """The least that a token can read: each product's weights, and its scales without loss."""
    graph = onnx.load(model).graph
    constants = {tensor.name: tensor for tensor in graph.initializer}
    total = 0
    for node in (node for node in graph.node if node.op_type == "MatMulNBits"):
        weights, scales = (numpy_helper.to_array(constants[name]) for name in node.input[1:3])
        narrow = any((scales.astype(t) == scales).all() for t in (np.float16, ml_dtypes.bfloat16))
        total += weights.nbytes + scales.size * (2 if narrow else 4)
    return total


def limits_line(model: Path, graph: onnx.GraphProto, threads: int) -> list[str]:
    rate = bandwidth(threads)
    short, short_cache = alone(token_cost, model, graph, threads, SHORT)
    long, long_cache = alone(token_cost, model, graph, threads, LONG)
    read = product_bytes(model) + short_cache
    excess = (long - short) / ((long_cache - short_cache) / rate)
    return [str(threads), f"{rate / 1e9:.0f} GB/s", f"{read / short / rate:.0%}", f"{excess:.2f}"]


def report(args: argparse.Namespace) -> str:
    folder = (args.cache or args.build / "benchmark/generation").resolve()
    folder.mkdir(parents=True, exist_ok=True)
    sys.path.insert(0, str(args.build / "python"))
    run_optimum([CLIENTS / "peer"], "export", folder)
    parts = []
    if any(re.search(args.filter, case) for case in CASES):
        parts.append(optimum_table(args, folder))
    if re.search(args.filter, "merged"):
        parts.append(merged_table(folder))
    if re.search(args.filter, "smollm2"):
        parts.append(decoding_tables(args, folder))
    return "\n\n".join(parts)
