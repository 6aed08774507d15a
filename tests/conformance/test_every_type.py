"""Runs every version of every operator in onnx.defs with every type that its schema allows.

Each call is a seed with some of its values converted. Its outputs must have the schema's types,
and the values of ONNX's reference evaluator or of ONNX Runtime. Neither has every type and version,
so they are also asked about the same numbers in the seed's own types, and about other versions.
A call for which no oracle vouches fails.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import onnx
import pytest
from onnx import helper

import onnxrun
from conformance.seeds import formal, seeds_by_operator
from harness import FLOATS, TOLERANCES, Graph, dtype_of, onnx_type, ort, reference, run, type_of

# The only exception.
UNSUPPORTED = {"ai.onnx.preview.training:Gradient"}

# The oracles draw other numbers, so only the shapes are compared.
RANDOM = {"Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform"}
RANDOM |= {"RandomUniformLike"}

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
    # NumPy takes None for float64, so == will not do.
    if element_type(value) is None or dtype is None or element_type(value) == dtype:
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


def case_of(op, schema, seed):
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
    return g.case(*g.op(op, *names, outputs=seed.outputs, **seed.attributes))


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


def numbers_of(array):
    """Complex numbers, with "" as the 0 of strings, or else the words themselves."""
    try:
        if array.dtype.kind in "OU":
            return np.where(array == "", 0, array.astype(object)).astype(complex)
        return array.astype(complex)
    except ValueError:
        return array.astype(object)


def assert_alike(got, want, dtype, values=True):
    """`want` may be in other types. Floats are as close as the narrowest type in play allows."""
    if isinstance(want, list | tuple):
        for pair in zip(got, want, strict=True):
            assert_alike(*pair, dtype, values)
        return
    if isinstance(want, dict):
        assert list(got) == list(want)
        got, want = (np.float32(list(x.values())) for x in (got, want))
    got, want = np.asarray(got), np.asarray(want)
    assert got.shape == want.shape, f"shape {got.shape}, not {want.shape}"
    if not values:
        return
    ours, theirs = numbers_of(got), numbers_of(want)
    assert ours.dtype == theirs.dtype, f"{got} is not {want}"
    if "float" in got.dtype.name or got.dtype == bool:
        theirs = theirs.real.astype(got.dtype).astype(complex)
    # Cast prints a float with the digits that tell it from its neighbours, and no more.
    printed = got.dtype.kind == "O" and ours.dtype.kind == "c" and dtype.kind == "O"
    if got.dtype.name in FLOATS or printed:
        rtol = max(TOLERANCES.get(x.name, [1e-4])[0] for x in (got.dtype, want.dtype, dtype))
        rtol = 4 * max(rtol, 1e-4)
        scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
        np.testing.assert_allclose(ours.real, theirs.real, rtol, rtol * scale)
    elif "int" in got.dtype.name and want.dtype.kind == "f":
        assert np.all(np.abs(ours - theirs) < 1), f"{got} is not {want}, rounded either way"
    else:
        np.testing.assert_array_equal(ours, theirs)


def same_numbers(a, b):
    if isinstance(a, list):
        return all(same_numbers(*pair) for pair in zip(a, b, strict=True))
    return a is b or np.allclose(a.astype(complex), b.astype(complex), 1e-3, 0, equal_nan=True)


def in_types_of(seed, call):
    """The call with its numbers in the seed's types, or None if those cannot hold them."""
    inputs = {k: convert(v, element_type(seed.inputs[k])) for k, v in call.inputs.items()}
    arrays = {k: v for k, v in call.attributes.items() if isinstance(v, np.ndarray)}
    back = {k: convert(v, seed.attributes[k].dtype) for k, v in arrays.items()}
    new, old = [*inputs.values(), *back.values()], [*call.inputs.values(), *arrays.values()]
    if not same_numbers(new, old):
        return None
    return replace(seed, inputs=inputs, attributes=seed.attributes | back)


def answers(op, schema, seed, call):
    """What the oracles give for models that mean what the call does, the closest first."""
    plain = in_types_of(seed, call)
    calls = [call, plain] if plain else [call]
    others = [other for (name, _), other in SCHEMAS.items() if name == op and other is not schema]
    for version in [schema, *others]:
        for each in filter(None, (adapt(each, version) for each in calls)):
            case = case_of(op, version, each)
            for oracle in (reference, ort):
                with suppress(Exception):
                    yield f"{oracle.__name__} at version {version.since_version}", oracle(case)
    if plain and seed.formula:
        yield "the formula", [seed.formula(next(iter(plain.inputs.values()))[0])]


def check_values(op, schema, seed, call, outputs, dtype):
    """Each oracle has faults of its own in rare types, so the first to agree settles it."""
    complaints = []
    for source, wanted in answers(op, schema, seed, call):
        try:
            return assert_alike(outputs, wanted, dtype, values=op not in RANDOM)
        except AssertionError as error:
            complaints.append(f"against {source}: {' '.join(str(error).split())}")
    raise AssertionError(
        "; ".join(dict.fromkeys(complaints)) if complaints else "no oracle runs it"
    )


def is_invalid(op, schema, call):
    """Calls that ONNX Runtime runs all the same: a later version's mode, and words for numbers."""
    if op == "ai.onnx.ml:OneHotEncoder":
        return call.inputs["X"][0].dtype == object and "cats_strings" not in call.attributes
    return (
        call.attributes.get("reduction") == b"mean"
        and op.startswith("Scatter")
        and schema.since_version < 29
    )


def runs(oracle, case):
    try:
        oracle(case)
    except Exception:
        return False
    return True


def cover(op, schema, seeds, variable, name):
    """Checks the first call that shows the pair. Returns what is wrong, or None."""
    why = "no seed fits"
    element = "tensor(float)" if "map" in name else name[name.index("tensor(") :].rstrip(")") + ")"
    dtype = dtype_of(element)
    for seed in seeds:
        try:
            calls = [seed] if "map" in name else list(variants(seed, schema, variable, dtype))
        except ValueError:
            continue  # Words do not convert to numbers.
        for call in calls:
            case = case_of(op, schema, call)
            try:
                outputs = run(case)
            except onnxrun.Error as error:
                # Converting a seed can make it invalid, and then another must serve.
                why = str(error)
                if not is_invalid(op, schema, call) and runs(ort, case):
                    return f"ONNX Runtime runs what we refuse: {why}"
                continue
            try:
                if (variable, name) in types_seen(schema, call, outputs):
                    return check_values(op, schema, seed, call, outputs, dtype)
            except AssertionError as error:
                return str(error)
    return why


SCHEMAS = {
    (f"{schema.domain}:{schema.name}".lstrip(":"), schema.since_version): schema
    for schema in sorted(onnx.defs.get_all_schemas_with_history(), key=lambda x: x.since_version)
    if not schema.deprecated
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(("op", "version"), sorted(x for x in SCHEMAS if x[0] not in UNSUPPORTED))
def test_every_type(op, version):
    schema = SCHEMAS[op, version]
    seeds = [adapted for seed in seeds_by_operator()[op] if (adapted := adapt(seed, schema))]
    if not schema.type_constraints:
        outputs = run(case_of(op, schema, seeds[0]))
        types_seen(schema, seeds[0], outputs)
        check_values(op, schema, seeds[0], seeds[0], outputs, np.dtype(np.float32))
    used = {parameter.type_str for parameter in (*schema.inputs, *schema.outputs)}
    failures = []
    for constraint in schema.type_constraints:
        variable = constraint.type_param_str
        for name in constraint.allowed_type_strs if variable in used else ():
            if why := cover(op, schema, seeds, variable, name):
                failures.append(f"{variable} = {name}: {why}")
    assert not failures, "\n".join(sorted(failures))
