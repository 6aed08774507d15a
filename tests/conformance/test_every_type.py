"""Runs every version of every operator in onnx.defs with every type that its schema allows.

Each call is a seed with some of its values converted. Its outputs must have the schema's types,
and, where the new type can hold them, the values that the seed's own types give.
"""

from dataclasses import replace

import numpy as np
import onnx
import pytest
from onnx import helper

import onnxrun
from conformance.seeds import formal, seeds_by_operator
from harness import FLOATS, INTEGERS, TOLERANCES, Graph, dtype_of, onnx_type, run, type_of

# The only exception.
UNSUPPORTED = {"ai.onnx.preview.training:Gradient"}

# Another type rightly gives these other values.
UNCOMPARABLE = {
    *("Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform"),
    *("RandomUniformLike", "BitCast", "BitShift", "BitwiseNot", "QuantizeLinear"),
    *("QLinearConv", "QLinearMatMul", "Pack"),
}

TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype", "output_datatype", "output_type", "stash_type")


def element_name(dtype):
    return onnx.TensorProto.DataType.Name(onnx_type(dtype)).lower()


def type_name(value):
    """As a schema spells it."""
    if isinstance(value, list):
        return f"seq({type_name(value[0])})" if value else "seq()"
    if isinstance(value, dict):
        entry = next(iter(value.items()))
        key, item = (np.float32(x) if type(x) is float else x for x in entry)
        return "map({}, {})".format(*(type_name(x)[len("tensor(") : -1] for x in (key, item)))
    return f"tensor({element_name(type_of(value).tensor_type.elem_type)})"


def element_type(value):
    if isinstance(value, list):
        return element_type(value[0]) if value else None
    return getattr(value, "dtype", None)


def convert(value, dtype):
    if isinstance(value, list):
        return [convert(item, dtype) for item in value]
    if element_type(value) in (None, dtype):
        return value
    if dtype.kind == "O":
        return np.array(value.astype(float).astype(str), object)
    numbers = value.astype(complex).real
    unsigned = dtype.name.startswith(("uint", "float8_e8m0"))
    return np.array(np.abs(numbers) if unsigned else numbers).astype(dtype)


def adapt(seed, schema):
    """The seed for a version that may have attributes in place of inputs, or None."""
    names = {parameter.name for parameter in schema.inputs} | {"captured"}
    inputs, attributes = {}, dict(seed.attributes)
    for name, values in seed.inputs.items():
        if name in names:
            inputs[name] = values
        elif name.lower() in schema.attributes:
            is_list = schema.attributes[name.lower()].type.name.endswith("S")
            attributes[name.lower()] = values[0].ravel().tolist() if is_list else values[0].item()
        elif len(seed.inputs) == 1:
            inputs[schema.inputs[0].name] = values
        else:
            return None
    known = attributes.keys() <= schema.attributes.keys()
    return replace(seed, inputs=inputs, attributes=attributes) if known else None


def variants(seed, schema, variable, dtype):
    """Seeds in which `variable` may have the type: alone, or with all that shared its old one."""

    def with_converted(names, **attributes):
        inputs = {k: convert(v, dtype) if k in names else v for k, v in seed.inputs.items()}
        return replace(seed, inputs=inputs, attributes=seed.attributes | attributes)

    own = [x.name for x in schema.inputs if x.type_str == variable and x.name in seed.inputs]
    named = {name: onnx_type(dtype) for name in TYPE_ATTRIBUTES if name in schema.attributes}
    if isinstance(seed.attributes.get("to"), str):
        named["to"] = element_name(dtype).upper()
    if own:
        yield with_converted(own)
        old = element_type(seed.inputs[own[0]])
    else:
        yield with_converted([], **named)
        old = np.dtype(np.float32)
    alike = [name for name, values in seed.inputs.items() if element_type(values) == old]
    arrays = {k: v for k, v in seed.attributes.items() if isinstance(v, np.ndarray)}
    arrays = {name: convert(array, dtype) for name, array in arrays.items()}
    named.pop("stash_type", None)
    yield with_converted(alike, **arrays)
    yield with_converted(alike, **arrays, **named)


def run_seed(op, schema, seed):
    g = Graph(opsets={schema.domain: schema.since_version})

    def declare(name, value):
        declared = type_of(value)
        optional = name in seed.optional
        return g.input(value, helper.make_optional_type_proto(declared) if optional else declared)

    names = []
    for parameter in schema.inputs:
        names += [declare(parameter.name, x) for x in seed.inputs.get(parameter.name, [])] or [None]
    while names and names[-1] is None:
        names.pop()
    for value in seed.inputs.get("captured", []):
        g.feeds["captured"] = g.feeds.pop(declare("captured", value))
        g.graph.input[-1].name = "captured"
    return run(g.case(*g.op(op, *names, outputs=seed.outputs, **seed.attributes)))


def types_seen(schema, seed, outputs):
    """The (variable, type) pairs of a call that ran."""
    allowed = {x.type_param_str: x.allowed_type_strs for x in schema.type_constraints}
    seen = set()
    for parameter in schema.inputs:
        for value in seed.inputs.get(parameter.name, []):
            pattern = "optional({})" if parameter.name in seed.optional else "{}"
            seen.add((parameter.type_str, pattern.format(type_name(value))))
    positions = [index for index, wanted in enumerate(seed.outputs) if wanted]
    for index, value in zip(positions, outputs, strict=True):
        parameter, name = formal(schema.outputs, index), type_name(value)
        if schema.name == "SequenceEmpty":
            name = f"seq(tensor({element_name(seed.attributes.get('dtype', 1))}))"
        passes_optional = seed.optional and schema.name in ("Identity", "If", "Loop")
        if passes_optional or schema.name == "Optional":
            name = f"optional({name})"
        bound = {other for variable, other in seen if variable == parameter.type_str}
        if bound and parameter.is_homogeneous:
            assert bound == {name}, f"output {index} is {name}, but its inputs are {bound}"
        if parameter.type_str not in allowed:
            assert name == parameter.type_str
        seen.add((parameter.type_str, name))
    return seen


def assert_alike(got, want, dtype):
    if isinstance(want, list):
        for pair in zip(got, want, strict=True):
            assert_alike(*pair, dtype)
        return
    assert got.shape == want.shape
    if "O" in (got.dtype.kind, want.dtype.kind):
        return
    exact = want.astype(complex).real
    if got.dtype.name in FLOATS:
        rtol = max(TOLERANCES.get(x.name, [1e-4])[0] for x in (got.dtype, want.dtype, dtype))
        rtol = 4 * max(rtol, 1e-4)
        rounded = exact.astype(got.dtype).astype(float)
        scale = np.abs(rounded[np.isfinite(rounded)]).max(initial=0)
        np.testing.assert_allclose(got.astype(float), rounded, rtol, rtol * scale)
    elif np.array_equal(exact.astype(got.dtype).astype(complex), exact):
        np.testing.assert_array_equal(got.astype(complex), exact)


def same_numbers(a, b):
    if isinstance(a, list):
        return all(same_numbers(*pair) for pair in zip(a, b, strict=True))
    return a is b or np.allclose(a.astype(complex), b.astype(complex), 1e-3, 0, equal_nan=True)


def compare_with_seed(op, schema, seed, variant, outputs, dtype):
    """Runs the variant's values in the seed's types, where those hold them."""
    old = {name: element_type(values) for name, values in seed.inputs.items()}
    inputs = {name: convert(values, old[name]) for name, values in variant.inputs.items()}
    # Integers cannot vouch for floats, which do not round a quotient.
    floats_from_integers = dtype.name in FLOATS and str(next(iter(old.values()), "")) in INTEGERS
    held = same_numbers(list(inputs.values()), list(variant.inputs.values()))
    if op in UNCOMPARABLE or floats_from_integers or not held or not inputs:
        return
    try:
        wanted = run_seed(op, schema, replace(seed, inputs=inputs))
    except onnxrun.Error:
        return  # This version does not allow the seed's own types.
    arrays = [name for name, value in seed.attributes.items() if isinstance(value, np.ndarray)]
    if all(same_numbers(seed.attributes[name], variant.attributes[name]) for name in arrays):
        assert_alike(outputs, wanted, dtype)


def cover(op, schema, seeds, variable, name):
    """Runs calls until one shows the pair. Returns the last error if none does."""
    why = "no seed fits"
    dtype = None if "map" in name else dtype_of(name[name.index("tensor(") :].rstrip(")") + ")")
    for seed in seeds:
        try:
            calls = [seed] if dtype is None else list(variants(seed, schema, variable, dtype))
        except ValueError:
            continue  # Words do not convert to numbers.
        for call in calls:
            try:
                outputs = run_seed(op, schema, call)
            except onnxrun.Error as error:
                why = str(error)
                continue
            try:
                if (variable, name) in types_seen(schema, call, outputs):
                    if dtype is not None and not name.startswith("tensor(string"):
                        compare_with_seed(op, schema, seed, call, outputs, dtype)
                    return None
            except AssertionError as error:
                return f"{error}"
    return why


SCHEMAS = {
    (f"{schema.domain}:{schema.name}".lstrip(":"), schema.since_version): schema
    for schema in onnx.defs.get_all_schemas_with_history()
    if not schema.deprecated
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(("op", "version"), sorted(x for x in SCHEMAS if x[0] not in UNSUPPORTED))
def test_every_type(op, version):
    schema = SCHEMAS[op, version]
    seeds = [adapted for seed in seeds_by_operator()[op] if (adapted := adapt(seed, schema))]
    if not schema.type_constraints:
        types_seen(schema, seeds[0], run_seed(op, schema, seeds[0]))
    used = {parameter.type_str for parameter in (*schema.inputs, *schema.outputs)}
    failures = []
    for constraint in schema.type_constraints:
        variable = constraint.type_param_str
        for name in constraint.allowed_type_strs if variable in used else ():
            if why := cover(op, schema, seeds, variable, name):
                failures.append(f"{variable} = {name}: {why}")
    assert not failures, "\n".join(sorted(failures))
