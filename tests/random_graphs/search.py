"""Compares random graphs, optimised and not and on each instruction set, with an oracle.

python -m random_graphs.search SECONDS [FIRST_SEED]
"""

import os
import pickle
import subprocess
import sys
import time
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper, numpy_helper

import onnxrun
from random_graphs import motifs, oracle
from random_graphs.growing import Growing


class Worker:
    """A process for one instruction set, whose crash is then a finding like any other."""

    def __init__(self, target):
        self.target = target
        self.process = None

    def run(self, model, feed_sets, optimize, threads=1):
        """The inferred shapes and each run's outputs, or else what went wrong."""
        self.process = self.process or subprocess.Popen(
            [sys.executable, Path(__file__).with_name("worker.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, "ONNXRUN_SIMD": self.target},
        )
        pickle.dump((model.SerializeToString(), feed_sets, optimize, threads), self.process.stdin)
        self.process.stdin.flush()
        if self.process.stdout.peek():
            return pickle.load(self.process.stdout)
        status, self.process = self.process.wait(), None
        return f"the process ended with status {status}"


class Trial:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.graph = Growing(self.rng)
        self.feed_sets = [self.graph.draw_feeds(sizes) for sizes in motifs.grow(self.graph)]
        self.model = self.graph.case(*dict.fromkeys(self.graph.outputs)).model
        self.wanted = oracle.evaluate(self.model, self.feed_sets)
        # The relative error of one step. Winograd's is the largest in float32.
        self.epsilon = max(float(ml_dtypes.finfo(self.graph.dtype).eps), 1e-5)

    def evaluate_shaken(self, evaluate, feeds, amount):
        # Where a result underflows, its last bit decides between zero and the least number.
        least = float(ml_dtypes.finfo(self.graph.dtype).smallest_subnormal) * self.rng.integers(2)
        # Noise turns near ties around, and rounding to a coarser grid makes them exact.
        is_coarse = self.graph.chance(0.2)

        def shake(array):
            if is_coarse:
                fraction, exponent = np.frexp(array.astype(float))
                step = amount * self.rng.uniform(1, 2)
                shaken = np.ldexp(np.round(fraction / step) * step, exponent)
            else:
                shaken = array.astype(float) * (1 + amount * self.rng.standard_normal(array.shape))
            return np.asarray(np.sign(shaken) * np.maximum(abs(shaken), least)).astype(array.dtype)

        model = onnx.ModelProto()
        model.CopyFrom(self.model)
        for tensor in model.graph.initializer:
            if tensor.name in self.graph.inexact:
                tensor.CopyFrom(
                    numpy_helper.from_array(shake(numpy_helper.to_array(tensor)), tensor.name)
                )
        feeds = {name: shake(x) if name in self.graph.inexact else x for name, x in feeds.items()}
        return evaluate(model, [feeds], shake)[0]

    def beyond_rounding(self, evaluate, run, output, want, error):
        """Where `error` cannot be put down to rounding.

        A graph may round, compare or cancel, and so turn a last bit into a large change. An error
        is therefore put down to rounding if the oracle's own result moves as far, in that element,
        when inputs, weights and results change in their last bits.
        """
        allowed = 8 * self.epsilon * (1 + np.nan_to_num(np.abs(want), posinf=0))
        # The smallest is a last bit of float32, for near ties in any type.
        for amount in [1, 2, 0.5, 3, 0.005] * 100:
            if (error <= allowed).all():
                break
            shaken = self.evaluate_shaken(evaluate, self.feed_sets[run], self.epsilon * amount)
            allowed = np.maximum(allowed, 4 * distance(np.asarray(shaken[output], float), want))
        return ~(error <= allowed)

    def difference(self, run, output, got):
        """What is wrong with an output, if anything."""
        want = np.asarray(self.wanted[run][output])
        if (got.dtype, got.shape) != (want.dtype, want.shape):
            return f"{got.dtype}{got.shape} instead of {want.dtype}{want.shape}"
        got, want = got.astype(float), want.astype(float)
        error = distance(got, want)
        overflowed = ~np.isfinite(want) & (error > 0)
        if self.graph.dtype == np.float16 and overflowed.any():
            # ONNX Runtime, too, stays in float32 between nodes, where less overflows on the way.
            theirs = evaluate_peer(self.model, [self.feed_sets[run]])[0][output].astype(float)
            apart = np.where(overflowed, distance(got, theirs), 0)
            differs = self.beyond_rounding(evaluate_peer, run, output, theirs, apart)
            error = np.where(overflowed & ~differs, 0, error)
        wrong = np.argwhere(self.beyond_rounding(oracle.evaluate, run, output, want, error))
        if not len(wrong):
            return None
        first = tuple(wrong[0].tolist())
        return f"{len(wrong)} of {want.size} differ; {first} is {got[first]}, not {want[first]}"

    def wrong_fact(self, worker):
        """Holds the inferred shape of every value in the main graph against the real one."""
        model = onnx.ModelProto()
        model.CopyFrom(self.model)
        del model.graph.output[:]
        names = [name for node in model.graph.node for name in node.output]
        model.graph.output.extend(helper.make_empty_tensor_value_info(name) for name in names)
        answer = worker.run(model, self.feed_sets[:2], optimize=False)
        if isinstance(answer, str):
            return answer
        for values in answer[1]:
            for name, shape, value in zip(names, answer[0], values, strict=True):
                sizes = zip(shape, value.shape, strict=False)
                if shape and (
                    len(shape) != value.ndim or any(type(a) is int and a != b for a, b in sizes)
                ):
                    return f"{name} is {value.shape}, but was inferred to be {shape}"
        return None

    def finding(self, workers):
        for worker in workers:
            for optimize in (True, False):
                where = f"{worker.target}, {'optimised' if optimize else 'unoptimised'}"
                answer = worker.run(self.model, self.feed_sets, optimize, self.graph.pick(1, 1, 2))
                if isinstance(answer, str):
                    return f"{where}: {answer}"
                for run, outputs in enumerate(answer[1]):
                    for output, got in enumerate(outputs):
                        if problem := self.difference(run, output, got):
                            name = self.model.graph.output[output].name
                            return f"{where}, run {run}, output {name}: {problem}"
        return self.wrong_fact(workers[0])


def evaluate_peer(model, feed_sets, _shake=None):
    peer = ort.InferenceSession(model.SerializeToString())
    return [peer.run(None, feeds) for feeds in feed_sets]


def distance(a, b):
    """Infinite between a number, an infinity and NaN."""
    same = (a == b) | (np.isnan(a) & np.isnan(b))
    with np.errstate(invalid="ignore"):
        return np.where(same, 0, np.nan_to_num(np.abs(a - b), nan=np.inf, posinf=np.inf))


def search(seeds):
    """Yields what is wrong with each seed's graph, or None."""
    workers = [Worker(target) for target in onnxrun.simd_targets()]
    for seed in seeds:
        finding = Trial(seed).finding(workers)
        yield finding and f"seed {seed}: {finding}"


def main():
    end = time.monotonic() + float(sys.argv[1])
    first = int(sys.argv[2]) if sys.argv[2:] else int(time.time()) * 1000
    findings = 0
    for count, finding in enumerate(search(range(first, sys.maxsize)), 1):
        if finding:
            findings += 1
            print(finding, flush=True)
        if time.monotonic() > end:
            print(f"{count} graphs from seed {first}, {findings} findings")
            sys.exit(findings > 0)


if __name__ == "__main__":
    main()
