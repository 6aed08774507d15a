"""The test suite of the pinned onnx release."""

import functools
import warnings

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests

from harness import Case

_RANDOM = "the expected values come from a random stream that no runtime is asked to reproduce"
_GRADIENT = "Gradient is out of scope"

# The cases that we do not pass, however they are run.
EXCEPTIONS = {
    "test_bernoulli": _RANDOM,
    "test_bernoulli_double": _RANDOM,
    "test_bernoulli_double_expanded": _RANDOM,
    "test_bernoulli_expanded": _RANDOM,
    "test_bernoulli_seed": _RANDOM,
    "test_bernoulli_seed_expanded": _RANDOM,
    "test_gradient_of_add": _GRADIENT,
    "test_gradient_of_add_and_mul": _GRADIENT,
}


@functools.cache
def node_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return load_model_tests(kind="node")


def _value(value):
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    return value if isinstance(value, list | dict | None) else np.asarray(value)


def data_sets(official):
    """Each of an official case's data sets as a Case and its expected outputs."""
    names = [declared.name for declared in official.model.graph.input]
    for inputs, outputs in official.data_sets:
        feeds = dict(zip(names, map(_value, inputs), strict=False))
        yield Case(official.model, feeds), [_value(output) for output in outputs]
