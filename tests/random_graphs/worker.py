"""Runs the models that arrive on standard input, on the instruction set that ONNXRUN_SIMD names."""

import pickle
import sys

import onnxrun


def run(model, feed_sets, optimize, threads):
    options = onnxrun.SessionOptions()
    options.intra_op_num_threads = threads
    if not optimize:
        options.graph_optimization_level = onnxrun.GraphOptimizationLevel.ORT_DISABLE_ALL
    try:
        session = onnxrun.InferenceSession(model, options)
        shapes = [output.shape for output in session.get_outputs()]
        return shapes, [session.run(None, feeds) for feeds in feed_sets]
    except onnxrun.Error as error:
        return str(error)


while sys.stdin.buffer.peek():
    pickle.dump(run(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
    sys.stdout.buffer.flush()
