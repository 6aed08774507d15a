"""A size that needs more than 32 bits is never cut short."""

import numpy as np
import onnx
import pytest

import onnxrun
from conformance.official import data_sets, node_cases
from harness import Case, assert_same
from slow.web.in_node import Crash, Node, Refusal

MEMORY = 1 << 24
SECONDS = 1
CASES_FOR_EACH_OPERATOR = 6


def enlarged(case, amount):
    """The case with one of its integer attributes, or of its short lists, larger by `amount`."""
    for position, attribute in enumerate(case.model.graph.node[0].attribute):
        for index in range(len(attribute.ints) or attribute.type == attribute.INT):
            model = onnx.ModelProto.FromString(case.model.SerializeToString())
            changed = model.graph.node[0].attribute[position]
            if changed.ints:
                changed.ints[index] += amount
            else:
                changed.i += amount
            yield f"{attribute.name}[{index}]", Case(model, case.feeds)
    for name, value in case.feeds.items():
        if getattr(value, "dtype", None) == np.int64:
            for index in range(min(value.size, 4)):
                changed = value.copy()
                changed.flat[index] += amount if abs(int(value.flat[index])) < 1 << 62 else 0
                yield f"{name}[{index}]", Case(case.model, {**case.feeds, name: changed})


def cases():
    counts = {}
    for official in node_cases():
        graph = official.model.graph
        operator = graph.node[0].op_type
        is_random = "Random" in operator or operator in ("Bernoulli", "Dropout", "Multinomial")
        if len(graph.node) > 1 or is_random or operator == "Loop":
            continue
        counts[operator] = counts.get(operator, 0) + 1
        if counts[operator] <= CASES_FOR_EACH_OPERATOR:
            yield official.name, next(data_sets(official))[0]


def native_outputs(case):
    options = onnxrun.SessionOptions()
    options.max_memory, options.timeout, options.intra_op_num_threads = MEMORY, SECONDS, 1
    try:
        return onnxrun.InferenceSession(case.model.SerializeToString(), options).run(
            None, case.feeds
        )
    except onnxrun.Error:
        return None


@pytest.mark.parametrize("amount", [1 << 32, (1 << 32) - 1, 1 << 31, 1 << 30])
def test_results_are_those_of_64_bits(amount):
    failures, count = [], 0
    with Node("relaxed") as web:
        for name, official in cases():
            for where, case in enlarged(official, amount):
                count += 1
                want = native_outputs(case)
                try:
                    got = web.outputs(case, maxMemory=MEMORY, timeout=SECONDS)
                    assert want is not None, "it runs only with 32 bits"
                    assert_same(got, want, rtol=2e-2, atol=1e-3)
                except Refusal as error:
                    if want is not None and error.code not in ("out_of_memory", "not_implemented"):
                        failures.append(f"{name}, {where}: {error}")
                except (AssertionError, Crash) as error:
                    failures.append(f"{name}, {where}: {error}")
    assert count > 500
    assert not failures, "\n".join(failure[:300] for failure in failures)
