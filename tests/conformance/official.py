"""The test suite of the pinned onnx release."""

import functools
import warnings

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests

from harness import Case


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
