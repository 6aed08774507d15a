"""Builds small models from NumPy arrays, runs them, and compares with independent oracles.

    def test_add(rng):
        a, b = draw(rng, "int8", [2, 3]), draw(rng, "int8", [3])
        check(node("Add", a, b, opset=14))

    def test_fusion(rng):
        g = Graph()
        x = g.input(draw(rng, "float32", [4]))
        case = g.case(g.op("Mul", g.op("Sigmoid", x), x))
        check(case)
        assert "Sigmoid" not in operators_run(case)

A value is an array, a list (a sequence), a dict (a map) or None (an empty optional). An operator
outside the default domain is written "ai.onnx.ml:Scaler".
"""

import os
import pickle
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import onnxrun

onnxruntime.set_default_logger_severity(4)

FLOATS = ["float32", "float64", "float16", "bfloat16"]
SIGNED = ["int8", "int16", "int32", "int64"]
UNSIGNED = ["uint8", "uint16", "uint32", "uint64"]
INTEGERS = SIGNED + UNSIGNED

# (rtol, atol). Every other type is compared exactly.
TOLERANCES = {
    "float64": (1e-7, 1e-9),
    "complex128": (1e-7, 1e-9),
    "float32": (1e-4, 1e-5),
    "complex64": (1e-4, 1e-5),
    "float16": (4e-3, 2e-3),
    "bfloat16": (3e-2, 2e-2),
}


# Types and values


def dtype_of(name):
    """The NumPy type for "float32", "string", "tensor(float)", a TensorProto number or a dtype."""
    if isinstance(name, str) and name.startswith("tensor("):
        name = onnx.TensorProto.DataType.Value(name[len("tensor(") : -1].upper())
    if isinstance(name, int):
        return helper.tensor_dtype_to_np_dtype(name)
    return np.dtype(object if isinstance(name, str) and name == "string" else name)


def onnx_type(name):
    """The TensorProto number for anything that dtype_of takes, as in Cast's `to`."""
    return helper.np_dtype_to_tensor_dtype(dtype_of(name))


def schema(op, opset=None):
    domain, _, name = op.rpartition(":")
    if opset is None:
        return onnx.defs.get_schema(name, domain)
    return onnx.defs.get_schema(name, opset, domain)


def allowed_types(op, opset=None, variable="T"):
    """The names of the tensor types that one of an operator's type variables allows."""
    (allowed,) = [c for c in schema(op, opset).type_constraints if c.type_param_str == variable]
    return [dtype_of(t).name for t in allowed.allowed_type_strs if t.startswith("tensor(")]


def draw_shape(rng, rank=None, min_size=0):
    """Small, with odd sizes and now and then a 0. `rank` is a number or (least, most)."""
    least, most = (rank, rank) if isinstance(rank, int | np.integer) else rank or (0, 4)
    sizes = [size for size in (0, 1, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 5, 5, 7, 9) if size >= min_size]
    return [int(size) for size in rng.choice(sizes, rng.integers(least, most + 1))]


def draw_broadcast(rng, shape):
    """A shape that broadcasts to `shape`."""
    return [1 if rng.random() < 0.3 else size for size in shape[rng.integers(len(shape) + 1) :]]


def draw(rng, dtype, shape, low=None, high=None):
    """Uniform in [low, high]: by default an integer type's whole range, and [-2, 2] for floats."""
    dtype, shape = dtype_of(dtype), tuple(shape)
    if dtype.kind == "O":
        words = np.array(["", "a", "b", "Monday", "naïve", "two words", "x" * 40], object)
        return np.array(rng.choice(words, shape), object)
    if dtype.kind == "b":
        return np.array(rng.random(shape) < 0.5)
    if "int" in dtype.name:
        limits = ml_dtypes.iinfo(dtype)
        low = limits.min if low is None else max(low, limits.min)
        high = limits.max if high is None else min(high, limits.max)
        wide = np.uint64 if dtype == np.uint64 else np.int64
        return np.array(rng.integers(low, high, shape, wide, endpoint=True)).astype(dtype)
    if low is None:
        low = 0.1 if dtype == ml_dtypes.float8_e8m0fnu else -2
    values = rng.uniform(low, 2 if high is None else high, (2, *shape))
    return np.array(values[0] + 1j * values[1] if dtype.kind == "c" else values[0]).astype(dtype)


def type_of(value):
    """The TypeProto of a value. It fixes a tensor's rank and leaves its sizes free."""
    if isinstance(value, list):
        element = type_of(value[0])
        if element.HasField("tensor_type"):
            element.tensor_type.ClearField("shape")
        return helper.make_sequence_type_proto(element)
    if isinstance(value, dict):
        key, item = next(iter(value.items()))
        return helper.make_map_type_proto(type_of(key).tensor_type.elem_type, type_of(item))
    array = np.asarray(value)
    dtype = object if array.dtype.kind in "US" else array.dtype
    return helper.make_tensor_type_proto(onnx_type(dtype), [None] * array.ndim)


# Models


@dataclass
class Case:
    """A model and its inputs."""

    model: onnx.ModelProto
    feeds: dict

    def __repr__(self):
        with np.printoptions(threshold=64):
            return f"{onnx.printer.to_text(self.model)[:3000]}\n{self.feeds}"

    def with_feeds(self, *values):
        """The same model on other inputs, given in order."""
        return Case(self.model, dict(zip(self.feeds, values, strict=True)))

    def with_initializers(self, keep=1):
        """The tensor inputs after the first `keep` become initializers."""
        model, feeds = onnx.ModelProto(), dict(self.feeds)
        model.CopyFrom(self.model)
        model.ir_version = max(model.ir_version, 4)
        for declared in list(model.graph.input)[keep:]:
            if declared.type.HasField("tensor_type") and declared.name in feeds:
                array = np.asarray(feeds.pop(declared.name))
                model.graph.initializer.append(numpy_helper.from_array(array, declared.name))
                model.graph.input.remove(declared)
        return Case(model, feeds)


class Graph:
    """Builds a Case. By default each domain is imported at its operators' newest version."""

    def __init__(self, opset=None, opsets=None):
        """`opset` is the default domain's, and `opsets` maps other domains to theirs."""
        self.graph = helper.make_graph([], "test", [], [])
        self.feeds = {}
        self.chosen_opsets = {"": opset, **(opsets or {})}
        self.newest_opsets = {}
        self.names = (f"v{number}" for number in range(1 << 30))

    def input(self, value, declared=None):
        """`declared` is a TypeProto, for optionals, empty sequences and fixed shapes."""
        name = next(self.names)
        self.graph.input.append(helper.make_value_info(name, declared or type_of(value)))
        self.feeds[name] = value if isinstance(value, list | dict | None) else np.asarray(value)
        return name

    def constant(self, array):
        name = next(self.names)
        self.graph.initializer.append(numpy_helper.from_array(np.asarray(array), name))
        return name

    def op(self, op, /, *inputs, outputs=1, **attributes):
        """Adds a node and returns its output's name, or a list of several.

        An input is a name, an array (a constant) or None (left out). `outputs` is a count, or a
        list of whether each is wanted. Attributes that are None are left out.
        """
        domain, _, name = op.rpartition(":")
        inputs = ["" if x is None else x if type(x) is str else self.constant(x) for x in inputs]
        wanted = [True] * outputs if isinstance(outputs, int) else outputs
        names = [next(self.names) if is_wanted else "" for is_wanted in wanted]
        made = helper.make_node(name, inputs, names, domain=domain)
        made.attribute.extend(
            _attribute(*item) for item in attributes.items() if item[1] is not None
        )
        self.graph.node.append(made)
        newest = schema(op).since_version if onnx.defs.has(name, domain) else 1
        self.newest_opsets[domain] = max(newest, self.newest_opsets.get(domain, 1))
        return names[0] if outputs == 1 else [name for name in names if name]

    def case(self, *outputs):
        opsets = {"": 21, **self.newest_opsets}
        opsets.update({domain: opset for domain, opset in self.chosen_opsets.items() if opset})
        imports = [helper.make_opsetid(*item) for item in opsets.items()]
        model = helper.make_model(self.graph, opset_imports=imports, ir_version=10)
        model.graph.output.extend(helper.make_empty_tensor_value_info(name) for name in outputs)
        return Case(model, dict(self.feeds))


def _attribute(name, value):
    if isinstance(value, np.ndarray):
        value = numpy_helper.from_array(value)
    empty = isinstance(value, list | tuple) and not value
    return helper.make_attribute(name, value, attr_type=onnx.AttributeProto.INTS if empty else None)


def node(op, /, *inputs, opset=None, outputs=1, **attributes):
    """A Case of one node, whose inputs are all the model's. `opset` is of the operator's domain."""
    g = Graph(opsets={op.rpartition(":")[0]: opset})
    names = [None if value is None else g.input(value) for value in inputs]
    results = g.op(op, *names, outputs=outputs, **attributes)
    return g.case(*([results] if outputs == 1 else results))


def parse(text, /, **feeds):
    """A Case from ONNX's textual syntax, which suits subgraphs and functions."""
    return Case(onnx.parser.parse_model(text), feeds)


def endless_loop():
    """A Case that never ends, unless its input is set to False."""
    return parse(
        """<ir_version: 10, opset_import: ["": 18]>
        main (bool go) => (bool last) {
            last = Loop("", go, go) <body = body (int64 i, bool more, bool a) => (bool on, bool b) {
                on = Identity(more)
                b = Not(a)
            }>
        }""",
        go=np.array(True),
    )


# Running


def session(case, optimize=True, threads=1, profile=False):
    options = onnxrun.SessionOptions()
    options.intra_op_num_threads = threads
    options.enable_profiling = profile
    if not optimize:
        options.graph_optimization_level = onnxrun.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxrun.InferenceSession(case.model.SerializeToString(), options)


def run(case, **options):
    """The list of our outputs. The options are those of session()."""
    return session(case, **options).run(None, case.feeds)


def reference(case):
    """The outputs of onnx's reference evaluator."""
    with np.errstate(all="ignore"):
        return ReferenceEvaluator(case.model).run(None, case.feeds)


def ort(case):
    """The outputs of ONNX Runtime, with its optimisations off."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    model = case.model.SerializeToString()
    peer = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    return peer.run(None, case.feeds)


def operators_run(case):
    """The operator of each node that ran after optimisation."""
    profiled = session(case, profile=True)
    profiled.run(None, case.feeds)
    return [entry.op for entry in profiled.profile() if entry.calls]


def multiplies_int16(target):
    """Whether the precision "fast" uses int16 there: on x86, but on AVX-512 only with VNNI."""
    if target == "AVX3":
        return "avx512_vnni" in Path("/proc/cpuinfo").read_text()
    return target != "NEON"


def run_on_simd_target(cases, target, threads=1):
    """Each case's outputs on one of onnxrun.simd_targets(). It starts a process, so batch."""
    program = f"""
import pickle, sys, onnxrun
assert onnxrun.simd_target() == {target!r}
options = onnxrun.SessionOptions()
options.intra_op_num_threads = {threads}
cases = pickle.load(sys.stdin.buffer)
outputs = [onnxrun.InferenceSession(model, options).run(None, feeds) for model, feeds in cases]
pickle.dump(outputs, sys.stdout.buffer)
"""
    request = pickle.dumps([(case.model.SerializeToString(), case.feeds) for case in cases])
    environment = {**os.environ, "ONNXRUN_SIMD": target}
    command = [sys.executable, "-c", program]
    return pickle.loads(subprocess.check_output(command, input=request, env=environment))


# Comparing


def assert_same(got, want, rtol=None, atol=None, exact=False, where="outputs"):
    """Kinds, types and shapes must be equal. `exact` tells -0 from 0; a NaN always equals a NaN."""
    __tracebackhide__ = True
    if want is None or got is None:
        assert got is want, f"{where}: {got!r} instead of {want!r}"
    elif isinstance(want, dict):
        assert isinstance(got, dict) and got.keys() == want.keys(), f"{where}: {got} is not {want}"
        for key in want:
            assert_same(got[key], want[key], rtol or 1e-4, atol, exact, f"{where}[{key!r}]")
    elif isinstance(want, list | tuple):
        assert isinstance(got, list | tuple), f"{where} is not a sequence"
        assert len(got) == len(want), f"{where}: {len(got)} items instead of {len(want)}"
        for index, pair in enumerate(zip(got, want, strict=True)):
            assert_same(*pair, rtol, atol, exact, f"{where}[{index}]")
    else:
        _assert_same_array(np.asarray(got), np.asarray(want), rtol, atol, exact, where)


def _assert_same_array(got, want, rtol, atol, exact, where):
    __tracebackhide__ = True
    got, want = (x.astype(object) if x.dtype.kind in "UT" else x for x in (got, want))
    assert got.dtype == want.dtype, f"{where} is {got.dtype}, not {want.dtype}"
    assert got.shape == want.shape, f"{where} has shape {got.shape}, not {want.shape}"
    name = want.dtype.name
    if want.dtype.kind != "O" and got.tobytes() == want.tobytes():
        return
    if "float" not in name and "complex" not in name:
        assert got.tolist() == want.tolist(), f"{where} is\n{got}\nnot\n{want}"
        return
    with np.errstate(invalid="ignore"):
        got, want = (x.astype(complex if "complex" in name else float) for x in (got, want))
    usual_rtol, usual_atol = TOLERANCES.get(name, (0, 0))
    rtol = 0 if exact else usual_rtol if rtol is None else rtol
    atol = 0 if exact else usual_atol if atol is None else atol
    np.testing.assert_allclose(got, want, rtol, atol, err_msg=where)
    if exact:
        signs = [np.signbit(x.real)[want == 0] for x in (got, want)]
        assert np.array_equal(*signs), f"{where}: a zero has the wrong sign"


def assert_inferred_shapes(ours, case, results):
    """What a Session says of an output that the model does not describe must be true."""
    __tracebackhide__ = True
    for declared, told, result in zip(
        case.model.graph.output, ours.get_outputs(), results, strict=True
    ):
        if not declared.type.WhichOneof("value") and told.type.startswith("tensor"):
            sizes = [
                size if isinstance(size, int) else real
                for size, real in zip(told.shape, result.shape, strict=True)
            ]
            assert sizes == list(result.shape), f"{told.name} is {result.shape}, not {told.shape}"


def oracle_outputs(case, oracles=(reference, ort)):
    """The outputs of each oracle that can run the case, by name. At least one must."""
    results, errors = {}, {}
    for oracle in oracles:
        try:
            results[oracle.__name__] = oracle(case)
        except Exception as error:
            errors[oracle.__name__] = repr(error)
    assert results, f"no oracle runs this case: {errors}\n{case}"
    return results


def check(case, expected=None, *, oracles=(reference, ort), **tolerance):
    """Asserts that we give `expected`, or else what each of the oracles that can run it gives.

    `expected` is a list of outputs, or the array that is the only one; `tolerance` is as for
    assert_same. The case runs as it is, unoptimised, and with its inputs after the first as
    initializers, each twice on one Session. Returns our outputs.
    """
    __tracebackhide__ = True
    if expected is None:
        wanted = oracle_outputs(case, oracles)
    else:
        wanted = {"expected": expected if isinstance(expected, list | tuple) else [expected]}
    variants = [("unoptimised", case, False)]
    if len(case.feeds) > 1:
        variants.append(("with initializers", case.with_initializers(), True))
    for label, variant, optimize in [*variants, ("optimised", case, True)]:
        try:
            ours = session(variant, optimize)
            got = ours.run(None, variant.feeds)
            for source, want in wanted.items():
                assert_same(got, want, **tolerance, where=f"{label}, against {source}: outputs")
            assert_inferred_shapes(ours, variant, got)
            again = ours.run(None, variant.feeds)
            assert_same(again, got, exact=True, where=f"{label}, second run: outputs")
        except (AssertionError, onnxrun.Error) as error:
            error.add_note(f"{label}: {case}")
            raise
    return got


def check_on_each_simd_target(cases, expected=None, *, oracles=(reference, ort), **tolerance):
    """Like check(), for a list of cases and of what they give, in a process for each target."""
    if expected is None:
        expected = [next(iter(oracle_outputs(case, oracles).values())) for case in cases]
    for target in onnxrun.simd_targets():
        results = run_on_simd_target(cases, target)
        for index, (got, want) in enumerate(zip(results, expected, strict=True)):
            want = want if isinstance(want, list | tuple) else [want]
            assert_same(got, want, **tolerance, where=f"{target}, case {index}: outputs")


def check_changing_shapes(case, *others):
    """Inputs A, B, ..., A on one Session give what fresh Sessions do. See Case.with_feeds."""
    shared = session(case)
    for turn, other in enumerate([case, *others, case]):
        fresh = run(Case(case.model, other.feeds))
        assert_same(shared.run(None, other.feeds), fresh, exact=True, where=f"run {turn}: outputs")


def check_error(case, match=None):
    """Loading or running fails with a message that the regular expression `match` is found in."""
    for variant, optimize in ((case, False), (case, True), (case.with_initializers(), True)):
        with pytest.raises(onnxrun.Error, match=match):
            run(variant, optimize=optimize)
