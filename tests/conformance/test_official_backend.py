"""The official suite through ONNX's own runner, and again with constant inputs."""

import pytest
from onnx.backend.test import BackendTest

import onnxrun.backend
from conformance.exceptions import EXCEPTIONS, SELF_CONTRADICTORY
from conformance.official import data_sets, node_cases
from harness import assert_same, check, reference, session
from tools.generate.official_cases import tolerance

CASES = [case for case in node_cases() if case.name not in EXCEPTIONS]
RUNNER_TESTS = {
    name.removesuffix("_cpu"): suite(name)
    for suite in BackendTest(onnxrun.backend).test_cases.values()
    for name in dir(suite)
    if name.endswith("_cpu")
}


def test_each_exception_is_a_case():
    assert EXCEPTIONS.keys() < RUNNER_TESTS.keys()


@pytest.mark.parametrize("name", sorted(RUNNER_TESTS.keys() - EXCEPTIONS.keys()))
def test_onnx_runner(name, tmp_path_factory, monkeypatch):
    # The runner writes the inputs of its larger models there.
    monkeypatch.setenv("ONNX_HOME", str(tmp_path_factory.getbasetemp() / "onnx"))
    if name == "test_loop16_seq_none":
        # The runner takes the len() of a sequence's items, and this one expects a scalar there.
        # The test below checks its values.
        with pytest.raises(TypeError, match="Unable to compare"):
            RUNNER_TESTS[name].debug()
    else:
        RUNNER_TESTS[name].debug()


@pytest.mark.parametrize("name", SELF_CONTRADICTORY)
def test_self_contradictory_case_gives_what_its_graph_says(name):
    (official,) = [case for case in node_cases() if case.name == name]
    ((case, expected),) = data_sets(official)
    with pytest.raises(AssertionError):
        assert_same(reference(case), expected, **tolerance(official))
    check(case, oracles=[reference])


def is_random(case):
    """Dropout in training mode is the one random operator whose cases can be reproduced."""
    (node, *_) = case.model.graph.node
    return node.op_type == "Dropout" and len(node.input) == 3


@pytest.mark.parametrize("official", CASES, ids=lambda case: case.name)
def test_with_initializers_twice(official):
    for case, expected in data_sets(official):
        case = case.with_initializers()
        ours = session(case)
        for _ in range(1 if is_random(case) else 2):
            assert_same(ours.run(None, case.feeds), expected, **tolerance(official))
