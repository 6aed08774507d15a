"""What loading infers about each official case's outputs, against the shapes that they have."""

import numpy as np
import onnx
import pytest

from conformance.exceptions import EXCEPTIONS
from conformance.official import data_sets, node_cases
from harness import Case, onnx_type, session

CASES = [case for case in node_cases() if "Gradient" not in EXCEPTIONS.get(case.name, "")]

# The first input's elements decide a size.
BY_ELEMENTS = {"Compress", "NonMaxSuppression", "NonZero", "StringSplit", "Unique"}
BY_ELEMENTS |= {"BlackmanWindow", "HammingWindow", "HannWindow", "MelWeightMatrix"}
BY_ELEMENTS |= {"ConstantOfShape", "Range", "Loop", "If"}
# Nothing is known of the tensors in a sequence or an optional, or of an extra operator's.
OPAQUE = {"ConcatFromSequence", "SequenceAt", "OptionalGetElement"}
OPAQUE |= {"ImageDecoder", "RegexFullMatch", "StringNormalizer"}


def redeclared(case, declare):
    """Without the outputs' types. declare(index, shape) gives what an input declares."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    for output in model.graph.output:
        if output.type.HasField("tensor_type"):
            output.ClearField("type")
    for index, given in enumerate(model.graph.input):
        if given.type.HasField("tensor_type"):
            sizes = declare(index, np.shape(case.feeds[given.name]))
            code = given.type.tensor_type.elem_type
            given.type.CopyFrom(onnx.helper.make_tensor_type_proto(code, sizes))
    return Case(model, case.feeds)


def named(index, shape):
    """Each name says how long its axis really is."""
    return [f"{size} {index} {axis}" for axis, size in enumerate(shape)]


DECLARATIONS = {
    "fixed": lambda _, shape: shape,
    "named": named,
    "a named first axis": lambda index, shape: [*named(index, shape)[:1], *shape[1:]],
    "only the first is named": lambda index, shape: shape if index else named(index, shape),
    "the first has no rank": lambda index, shape: shape if index else None,
    "only the first has a rank": lambda index, shape: None if index else shape,
}


def inferred(case):
    """Each output's type and shape, where a rank is inferred."""
    outputs = session(case, optimize=False).get_outputs()
    return [(x.type, x.shape) if x.type.startswith("tensor") else None for x in outputs]


def assert_true_of(facts, value, where):
    name = onnx.TensorProto.DataType.Name(onnx_type(value.dtype)).lower()
    assert facts[0] == f"tensor({name})", where
    sizes = [int(size.split()[0]) if isinstance(size, str) else size for size in facts[1]]
    assert len(sizes) == value.ndim, where
    assert all(size in (None, real) for size, real in zip(sizes, value.shape, strict=True)), where


@pytest.mark.parametrize("official", CASES, ids=lambda case: case.name)
def test_what_is_inferred_is_true(official):
    case, expected = next(data_sets(official))
    tensors = [x.type.HasField("tensor_type") for x in case.model.graph.output]
    for label, declare in DECLARATIONS.items():
        declared = redeclared(case, declare)
        for variant in (declared, declared.with_initializers()):
            for is_tensor, facts, value in zip(tensors, inferred(variant), expected, strict=True):
                if is_tensor and facts:
                    assert_true_of(facts, value, f"{label}: {facts} for {value.shape}")


@pytest.mark.parametrize(
    "official", [case for case in CASES if len(case.model.graph.node) == 1], ids=lambda x: x.name
)
def test_every_size_is_inferred_that_can_be(official):
    case, expected = next(data_sets(official))
    (node,) = case.model.graph.node
    is_scan_8 = node.op_type == "Scan" and case.model.opset_import[0].version < 9
    unknowable = node.op_type in BY_ELEMENTS | OPAQUE or is_scan_8
    found = inferred(redeclared(case, DECLARATIONS["fixed"]).with_initializers())
    for output, facts, value in zip(case.model.graph.output, found, expected, strict=True):
        if output.type.HasField("tensor_type") and not unknowable:
            assert facts and facts[1] == list(value.shape), f"{output.name}: {facts}"
