"""Valid calls of every operator, from which test_every_type.py derives the rest."""

import functools
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import onnx
from onnx import helper, numpy_helper

from conformance.official import data_sets, node_cases
from harness import schema


@dataclass
class Seed:
    #: The values for each formal input, by its name; a variadic one has several.
    inputs: dict
    attributes: dict = field(default_factory=dict)
    outputs: list = field(default_factory=lambda: [True])
    #: The inputs that are declared as optionals.
    optional: tuple = ()
    #: For a call that no oracle runs: its output by the specification, given its first input.
    formula: Callable | None = None


def formal(parameters, index):
    return parameters[min(index, len(parameters) - 1)]


def _official_seeds():
    for official in node_cases():
        (node, *others) = official.model.graph.node
        case, _ = next(data_sets(official))
        kinds = {declared.type.WhichOneof("value") for declared in case.model.graph.input}
        if others or "optional_type" in kinds:
            continue
        op = f"{node.domain}:{node.op_type}".lstrip(":")
        opset = next(x.version for x in case.model.opset_import if x.domain == node.domain)
        inputs = defaultdict(list)
        for index, name in enumerate(node.input):
            if name:
                inputs[formal(schema(op, opset).inputs, index).name].append(case.feeds[name])
        attributes = {x.name: helper.get_attribute_value(x) for x in node.attribute}
        for name, value in attributes.items():
            if isinstance(value, onnx.TensorProto):
                attributes[name] = numpy_helper.to_array(value)
        yield op, Seed(dict(inputs), attributes, [bool(name) for name in node.output])


def _body(inputs, outputs):
    """A subgraph without nodes or types, which therefore passes on values of any type."""
    declare = helper.make_empty_tensor_value_info
    return helper.make_graph([], "body", map(declare, inputs), map(declare, outputs))


X = np.float32([[1, 2], [3, 4]])
IMAGE = np.arange(16, dtype=np.float32).reshape(1, 1, 4, 4)
TRUE = np.array(True)
LABELS = {"ints": [0, 1], "strings": ["no", "yes"]}


def _passing_seeds():
    for value in (X, [X]):
        yield "Optional", Seed({"input": [value]})
        for optional in ((), ("input", "v_initial", "captured")):
            for op in ("Identity", "OptionalGetElement", "OptionalHasElement"):
                yield op, Seed({"input": [value]}, optional=optional)
            branches = {name: _body([], ["captured"]) for name in ("then_branch", "else_branch")}
            yield "If", Seed({"cond": [TRUE], "captured": [value]}, branches, optional=optional)
            inputs = {"M": [np.array(2)], "cond": [TRUE], "v_initial": [value]}
            yield "Loop", Seed(inputs, {"body": _body("icv", "cv")}, optional=optional)
        inputs = {"input_sequence": [[X]], "additional_inputs": [value]}
        yield "SequenceMap", Seed(inputs, {"body": _body("ab", "a")})
    attributes = {"body": _body("x", "x"), "num_scan_inputs": 1}
    yield "Scan", Seed({"initial_state_and_scan_inputs": [X]}, attributes)
    lengths = {"sequence_lens": [np.array([2, 2])]}
    yield (
        "Scan",
        Seed({**lengths, "initial_state_and_scan_inputs": [X]}, attributes, formula=lambda _: X),
    )


def _core_seeds():
    def normalized(x):
        return (x - 2) / np.sqrt(2 + 1e-5) * 2 + 2

    def doubled(x):
        return x.repeat(2, 2).repeat(2, 3)

    sequence, position = {"input_sequence": [[X, X]]}, {"position": [np.array(1)]}
    yield "SequenceAt", Seed(sequence | position)
    yield "SequenceErase", Seed(sequence | position)
    yield "SequenceLength", Seed(sequence)
    yield "ConcatFromSequence", Seed(sequence, {"axis": 0})
    yield "SequenceConstruct", Seed({"inputs": [X, X]})
    yield "SequenceEmpty", Seed({})
    for op in ("RandomNormal", "RandomUniform"):
        yield op, Seed({}, {"shape": [2]})
    for op in ("RandomNormalLike", "RandomUniformLike", "Multinomial"):
        yield op, Seed({"input": [X]}, {"dtype": 6 if op == "Multinomial" else 1})
    regions = np.float32([[0, 0, 0, 3, 3]])
    yield "MaxRoiPool", Seed({"X": [IMAGE], "rois": [regions]}, {"pooled_shape": [2, 2]})
    statistics = {name: [np.float32([2])] for name in ("scale", "B", "mean", "var")}
    for attributes in ({}, {"is_test": 1}, {"is_test": 1, "consumed_inputs": [0] * 5}):
        yield (
            "BatchNormalization",
            Seed({"X": [IMAGE], **statistics}, attributes, formula=normalized),
        )
    yield "Dropout", Seed({"data": [X]}, {"is_test": 1}, formula=lambda x: x)
    yield "Dropout", Seed({"data": [X]}, {}, [True, True])
    for op in ("ReduceLogSum", "ReduceLogSumExp"):
        yield op, Seed({"data": [X]})
    yield "DepthToSpace", Seed({"input": [IMAGE.reshape(1, 4, 2, 2)]}, {"blocksize": 2})
    yield "DFT", Seed({"input": [X.reshape(1, 4, 1)], "dft_length": [np.array(3)]})
    inputs = {"X": [IMAGE], "rois": [regions[:, 1:]], "batch_indices": [np.array([0])]}
    yield "RoiAlign", Seed(inputs)
    counts = {"min_gram_length": 1, "max_gram_length": 1, "max_skip_count": 0, "ngram_counts": [0]}
    pool = {"mode": "TF", "ngram_indexes": [0], "pool_strings": ["a"]}
    yield "TfIdfVectorizer", Seed({"X": [np.array(["a"], object)]}, counts | pool)
    yield "LpPool", Seed({"X": [IMAGE]}, {"kernel_shape": [2, 2]})
    for op, gates in (("RNN", 1), ("GRU", 3)):
        weights = [np.full((1, gates, 1), 0.5, np.float32)]
        inputs = {"X": [X.reshape(2, 2, 1)], "W": weights, "R": weights}
        inputs["sequence_lens"] = [np.int32([2, 1])]
        yield op, Seed(inputs, {"hidden_size": 1}, [True, True])
    inputs = {"x": [IMAGE.astype(np.uint8)], "w": [np.ones((1, 1, 1, 1), np.uint8)]}
    for name in "xwy":
        inputs |= {f"{name}_scale": [np.float32(1)], f"{name}_zero_point": [np.uint8(0)]}
    yield "QLinearConv", Seed({**inputs, "B": [np.int32([1])]})
    inputs = {"x": [X.astype(np.int8)], "x_scale": [np.float32(2)]}
    yield "DequantizeLinear", Seed(inputs, {"output_dtype": 1})
    # The oracles take the zero point of a float8 to be 0.
    scale, zero = [np.array(2, np.float32)], [np.array(0, np.int8)]
    codes = [X.astype(np.int8)]
    yield "DequantizeLinear", Seed({"x": codes, "x_scale": scale, "x_zero_point": zero})
    yield "QuantizeLinear", Seed({"x": [X], "y_scale": scale, "y_zero_point": zero})
    inputs = {"a": codes, "b": [np.int8([[1, 0], [0, 2]])]}
    for name in "aby":
        inputs |= {f"{name}_scale": scale, f"{name}_zero_point": zero}
    yield "QLinearMatMul", Seed(inputs)
    yield "Pad", Seed({"data": [X]}, {"paddings": [1, 0, 0, 1]})
    inputs = {"input": [X], "tiles": [np.float32(2)], "axis": [np.float32(1)]}
    yield "Tile", Seed(inputs, formula=lambda x: np.tile(x, 2))
    for attributes in ({"height_scale": 2.0, "width_scale": 2.0}, {"scales": [1.0, 1.0, 2.0, 2.0]}):
        yield "Upsample", Seed({"X": [IMAGE]}, attributes, formula=doubled)
    scales = {"scales": [np.float32([1, 1, 2, 2])]}
    yield "Resize", Seed({"X": [IMAGE], "roi": [np.float32([])], **scales})
    yield "Cast", Seed({"input": [X]}, {"to": 1})
    yield "Cast", Seed({"input": [X]}, {"to": "FLOAT"}, formula=lambda x: x)
    yield "CastLike", Seed({"input": [X], "target_type": [X]})
    yield "BitCast", Seed({"input": [X]}, {"to": 1})


def _tree(prefix):
    nodes = {"treeids": [0] * 3, "nodeids": [0, 1, 2], "featureids": [0] * 3}
    nodes |= {"modes": ["BRANCH_LEQ", "LEAF", "LEAF"], "values": [2.0, 0.0, 0.0]}
    nodes |= {"truenodeids": [1, 0, 0], "falsenodeids": [2, 0, 0]}
    leaves = {"treeids": [0, 0], "nodeids": [1, 2], "ids": [0, 1], "weights": [1.0, 2.0]}
    named = (("nodes", nodes), (prefix, leaves))
    return {f"{start}_{name}": value for start, group in named for name, value in group.items()}


def _ml_seeds():
    def on_x(outputs=1, value=X, formula=None, **attributes):
        return Seed({"X": [value]}, attributes, [True] * outputs, formula=formula)

    weights = [1.0, 2.0, -3.0, 4.0]
    yield "Scaler", on_x(scale=[2.0], offset=[1.0])
    yield "Normalizer", on_x(norm="L1")
    yield "Imputer", on_x(imputed_value_floats=[7.0], replaced_value_float=1.0)
    yield "Imputer", on_x(1, X.astype(int), imputed_value_int64s=[7], replaced_value_int64=1)
    yield "FeatureVectorizer", on_x(inputdimensions=[2])
    yield "OneHotEncoder", on_x(cats_int64s=[1, 2])
    yield "OneHotEncoder", on_x(1, np.array(["a"], object), cats_strings=["a"])
    yield "LinearRegressor", on_x(coefficients=weights, intercepts=[0.0, 1.0], targets=2)
    yield "SVMRegressor", on_x(coefficients=[1.0, 2.0], rho=[0.5])
    yield "TreeEnsembleRegressor", on_x(n_targets=2, **_tree("target"))
    for kind, labels in LABELS.items():
        short, long = {f"classlabels_{kind}": labels}, kind.replace("ints", "int64s")
        yield "LinearClassifier", on_x(2, coefficients=weights, intercepts=[0.0, 1.0], **short)
        support = {"support_vectors": weights, "vectors_per_class": [1, 1], "rho": [0.5]}
        support["kernel_params"] = [0.0] * 3
        yield "SVMClassifier", on_x(2, coefficients=[1.0, -1.0], **support, **short)
        yield "TreeEnsembleClassifier", on_x(2, **_tree("class"), **{f"classlabels_{long}": labels})
        yield "ZipMap", on_x(**{f"classlabels_{long}": labels})
        keys = np.array(labels, object if kind == "strings" else np.int64)
        yield "CategoryMapper", on_x(1, keys, cats_int64s=[0, 1], cats_strings=["no", "yes"])
        default = {"default_int64": 0} if kind == "strings" else {"default_string": ""}
        yield "LabelEncoder", on_x(1, keys, classes_strings=["no", "yes"], **default)
        for item in (np.float32(1), np.float64(1), np.int64(1), "1"):
            vocabulary = {f"{long[:-1]}_vocabulary": labels}
            yield "DictVectorizer", on_x(1, {labels[0]: item}, lambda _: [[1, 0]], **vocabulary)
    for item in (np.float32(1), "1"):
        for to in ("TO_FLOAT", "TO_STRING", "TO_INT64"):
            yield "CastMap", on_x(1, {0: item}, lambda _: [[1]], cast_to=to)
    for kind, dtype in (("floats", np.float32), ("int64s", np.int64), ("strings", object)):
        row = np.array(["a"] if dtype is object else [1], dtype)
        listed = {f"keys_{kind}": row.tolist(), f"values_{kind}": row.tolist()}
        yield "LabelEncoder", on_x(1, row, **listed)
    yield "LabelEncoder", on_x(keys_tensor=X[0], values_tensor=X[1], default_tensor=X[0, :1])


def _plainness(seed):
    """Float seeds come first, since they can vouch for the values of other types."""
    first = next((values[0] for values in seed.inputs.values()), X)
    return getattr(first, "dtype", np.float32) != np.float32


@functools.cache
def seeds_by_operator():
    seeds = defaultdict(list)
    for op, seed in (*_passing_seeds(), *_core_seeds()):
        seeds[op].append(seed)
    for op, seed in _ml_seeds():
        seeds[f"ai.onnx.ml:{op}"].append(seed)
    for op, seed in sorted(_official_seeds(), key=lambda entry: _plainness(entry[1])):
        if op not in ("If", "Loop", "Scan", "SequenceMap"):
            seeds[op].append(seed)
    return seeds
