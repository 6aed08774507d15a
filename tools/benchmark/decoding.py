"""Times greedy text generation beside ONNX Runtime, and checks that the tokens are the same.

python -m tools.benchmark.decoding path/to/model.onnx
"""

import argparse
import multiprocessing
import statistics
import sys
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx

from .timing import OURS, PEER, ROOT
from .worker import resident_bytes

# Of a head, for a model that leaves it free.
DEPTH = 64
# Takes the new tokens and the number before them, and returns the logits.
Step = Callable[[list[int], int], np.ndarray]


class Measurement(NamedTuple):
    tokens: list[int]
    prompt_seconds: float
    token_seconds: float
    peak_bytes: int
    # What each step was fed, and a sample of its logits.
    steps: list[tuple[list[int], np.ndarray]]


def graph_without_weights(model: Path) -> onnx.GraphProto:
    graph = onnx.load(model, load_external_data=False).graph
    del graph.initializer[:]
    return graph


def cache_pairs(graph: onnx.GraphProto) -> dict[str, str]:
    presents = [output.name for output in graph.output if output.name.startswith("present")]
    return {name: name.replace("present", "past_key_values", 1) for name in presents}


def token_feeds(session: Any, tokens: list[int], seen: int) -> dict[str, np.ndarray]:
    total = seen + len(tokens)
    feeds = {
        "input_ids": np.array([tokens], np.int64),
        "attention_mask": np.ones([1, total], np.int64),
        "position_ids": np.arange(seen, total, dtype=np.int64)[None],
    }
    return {value.name: feeds[value.name] for value in session.get_inputs() if value.name in feeds}


def peer_step(
    module: Any, session: Any, graph: onnx.GraphProto, state: dict[str, str], room: int
) -> Step:
    """ONNX Runtime at its best: GroupQueryAttention appends in place to a buffer bound twice."""
    in_place = any(node.op_type == "GroupQueryAttention" for node in graph.node)
    shapes = {value.name: value.shape for value in session.get_inputs()}
    caches = {}
    for past in state.values():
        _, heads, _, depth = shapes[past]
        depth = depth if isinstance(depth, int) else DEPTH
        zeros = np.zeros([1, heads, room if in_place else 0, depth], np.float32)
        caches[past] = module.OrtValue.ortvalue_from_numpy(zeros)
    empty = dict(caches)

    def step(tokens: list[int], seen: int) -> np.ndarray:
        binding = session.io_binding()
        feeds = token_feeds(session, tokens, seen)
        for name, array in feeds.items():
            binding.bind_cpu_input(name, array)
        binding.bind_output("logits")
        for present, past in state.items():
            binding.bind_ortvalue_input(past, (caches if seen else empty)[past])
            if in_place:
                binding.bind_ortvalue_output(present, caches[past])
            else:
                binding.bind_output(present)
        session.run_with_iobinding(binding)
        logits, *presents = binding.get_outputs()
        if not in_place:
            caches.update(zip(state.values(), presents, strict=True))
        return np.asarray(logits.numpy())

    return step


def open_decoder(
    runtime: str, model: Path, graph: onnx.GraphProto, threads: int, room: int
) -> Step:
    module = import_module(runtime)
    state = cache_pairs(graph)
    options = module.SessionOptions()
    options.intra_op_num_threads = threads
    if runtime == PEER:
        return peer_step(module, module.InferenceSession(model, options), graph, state, room)
    options.state = state
    session = module.InferenceSession(model, options)

    def step(tokens: list[int], seen: int) -> np.ndarray:
        if seen == 0:
            session.reset_state()
        return np.asarray(session.run(["logits"], token_feeds(session, tokens, seen))[0])

    return step


def measure(
    runtime: str, threads: int, graph: onnx.GraphProto, args: argparse.Namespace
) -> Measurement:
    import_module(runtime)
    baseline = resident_bytes("VmRSS")
    step = open_decoder(runtime, args.model, graph, threads, args.positions + args.tokens)
    prompt = np.random.default_rng(0).integers(200, 5000, args.positions).tolist()
    tokens: list[int] = []
    times, steps = [], []
    # The prompt runs twice, so that neither runtime is timed while it first allocates.
    for seen in [0, 0, *range(args.positions, args.positions + args.tokens - 1)]:
        fed = tokens[-1:] if seen else prompt
        start = time.perf_counter()
        logits = step(fed, seen)[0, -1].copy()
        tokens.append(int(logits.argmax()))
        times.append(time.perf_counter() - start)
        steps.append((fed, logits[::64].copy()))
    peak = resident_bytes("VmHWM") - baseline
    return Measurement(tokens[1:], times[1], statistics.median(times[2:]), peak, steps[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--positions", type=int, default=1024, help="the length of the prompt")
    parser.add_argument("--tokens", type=int, default=64)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    args = parser.parse_args()
    graph = graph_without_weights(args.model)

    print("| Threads | Tokens/s | Ratio | Prompt | Ratio | Peak memory | Peer's | Same tokens |")
    print("|--:|--:|--:|--:|--:|--:|--:|---|")
    sys.path.insert(0, str(args.build / "python"))
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for threads in args.threads:
            ours, peer = (pool.apply(measure, (r, threads, graph, args)) for r in (OURS, PEER))
            print(
                f"| {threads} | {1 / ours.token_seconds:.0f}"
                f" | {peer.token_seconds / ours.token_seconds:.2f}x"
                f" | {ours.prompt_seconds * 1e3:.0f} ms"
                f" | {peer.prompt_seconds / ours.prompt_seconds:.2f}x"
                f" | {ours.peak_bytes / 1e6:.0f} MB | {peer.peak_bytes / 1e6:.0f} MB"
                f" | {'yes' if ours.tokens == peer.tokens else 'no'} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
