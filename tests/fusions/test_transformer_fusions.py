"""Formulas that exporters spell out become one node, and their lookalikes stay right."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from harness import (
    Graph,
    check,
    check_changing_shapes,
    check_error,
    check_on_each_simd_target,
    draw,
    operators_run,
    ort,
    reference,
    session,
)

f32 = np.float32
LOWEST = np.finfo("float32").min


def ints(*values):
    return np.int64(values)


def operators(case):
    return set(operators_run(case))


# Activations


def exact_gelu(g, x, root=2**0.5, one=1.0):
    gate = g.op("Add", g.op("Erf", g.op("Div", x, f32(root))), f32(one))
    return g.op("Mul", g.op("Mul", x, gate), f32(0.5))


def half_first_gelu(g, x):
    gate = g.op("Add", f32(1), g.op("Erf", g.op("Mul", x, f32(0.5**0.5))))
    return g.op("Mul", g.op("Mul", f32(0.5), x), gate)


def tanh_gelu(g, x, cubic=0.044715, by_power=True):
    if by_power:
        cube = g.op("Mul", g.op("Pow", x, f32(3)), f32(cubic))
    else:
        cube = g.op("Mul", x, g.op("Mul", x, g.op("Mul", f32(cubic), x)))
    tanh = g.op("Tanh", g.op("Mul", f32((2 / np.pi) ** 0.5), g.op("Add", x, cube)))
    return g.op("Mul", x, g.op("Mul", f32(0.5), g.op("Add", tanh, f32(1))))


ACTIVATIONS = {
    "exact": (exact_gelu, "Gelu"),
    "half first": (half_first_gelu, "Gelu"),
    "tanh": (tanh_gelu, "Gelu"),
    "tanh by products": (lambda g, x: tanh_gelu(g, x, by_power=False), "Gelu"),
    "silu": (lambda g, x: g.op("Mul", g.op("Sigmoid", x), x), "Swish"),
    "quick": (lambda g, x: g.op("Mul", x, g.op("Sigmoid", g.op("Mul", x, f32(1.702)))), "Swish"),
    "another root": (lambda g, x: exact_gelu(g, x, root=1.42), None),
    "another offset": (lambda g, x: exact_gelu(g, x, one=1.01), None),
    "another cubic": (lambda g, x: tanh_gelu(g, x, cubic=0.05), None),
    "another gate": (lambda g, x: g.op("Mul", g.op("Sigmoid", g.op("Abs", x)), x), None),
}


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations(rng, name):
    spell, fused = ACTIVATIONS[name]
    g = Graph(opset=17)
    case = g.case(spell(g, g.input(draw(rng, "float32", [3, 21], -4, 4))))
    check(case)
    assert operators(case) == {fused} if fused else not operators(case) & {"Gelu", "Swish"}


def test_a_constant_of_gelu_raises_the_rank(rng):
    g = Graph(opset=17)
    check(g.case(exact_gelu(g, g.input(draw(rng, "float32", [5])), one=[[[1.0]]])))


# Embeddings


def spelled_embedding(rng, shape=(2, 6, 1), classes=((range(5),),), poisoned=False):
    g = Graph(opset=17)
    table = draw(rng, "float32", [5, 3])
    table[0, 0] = np.inf if poisoned else 1
    declared = helper.make_tensor_type_proto(
        TensorProto.INT32, [*[None] * len(shape[1:]), shape[-1]]
    )
    ids = g.input(draw(rng, "int32", shape, -1, 5), declared)
    matches = g.op("Equal", ids, np.int32(classes))
    return g.case(g.op("MatMul", g.op("Cast", matches, to=1), table))


def test_embedding(rng):
    case = spelled_embedding(rng)
    check(case)
    assert operators(case) == {"onnxrun:OneHotProduct"}


@pytest.mark.parametrize(
    "change",
    [{"shape": (2, 6, 5)}, {"shape": (6, 1)}, {"classes": [0, 1, 1, 3, 4]}, {"poisoned": True}],
)
def test_lookalikes_of_embeddings(rng, change):
    check(spelled_embedding(rng, **change))


def tied_embedding(rng, holds_table, axis=0, ids=((0, 69, -1), (64, 5, -70))):
    g = Graph(opset=17)
    held = g.constant(
        draw(rng, "float32", [70, 70] if axis else [70, 9] if holds_table else [9, 70])
    )
    table, matrix = (held, g.op("Transpose", held))[:: 1 if holds_table else -1]
    rows = g.op("Gather", table, g.input(np.int64(ids)), axis=axis)
    return g.case(rows, g.op("MatMul", g.op("Transpose", rows) if axis else rows, matrix))


@pytest.mark.parametrize("holds_table", [False, True])
def test_tied_embedding(rng, holds_table):
    case = tied_embedding(rng, holds_table)
    check_on_each_simd_target([case])
    assert operators(case) == {"onnxrun:PackedEmbedding", "onnxrun:MatMul"}
    check(tied_embedding(rng, holds_table, axis=1))
    check_error(tied_embedding(rng, holds_table, ids=[70]), "outside")


@pytest.mark.parametrize("is_repeated", [True, False])
def test_an_embedding_that_the_file_holds_twice(rng, is_repeated):
    g, table = Graph(), draw(rng, "float32", [2100, 32])
    matrix = table.T.copy()
    table[-1, -1] += not is_repeated
    rows = g.op("Gather", table, g.input(np.int64([[5, -1, 130]])))
    case = g.case(rows, g.op("MatMul", rows, matrix))
    check(case, [table[None, [5, -1, 130]], table[None, [5, -1, 130]] @ matrix], atol=1e-3)
    assert ("onnxrun:PackedEmbedding" in operators(case)) == is_repeated


# Normalisations


def spelled_norm(rng, style="torch", shape=(3, 8, 8), axes=(-1,), parameter=(8,), **changes):
    g = Graph(opset=17)
    x = g.input(draw(rng, "float32", shape))
    scale, bias = (g.constant(draw(rng, "float32", parameter)) for _ in range(2))
    keepdims = changes.get("keepdims", 1)
    mean = g.op("ReduceMean", x, axes=changes.get("mean_axes", axes), keepdims=keepdims)
    centred = x if style == "rms" else g.op("Sub", x, mean)
    square = g.op("Pow", centred, f32(2)) if style != "keras" else g.op("Mul", centred, centred)
    variance = g.op("ReduceMean", square, axes=axes, keepdims=keepdims)
    root = g.op("Sqrt", g.op("Add", variance, f32(changes.get("epsilon", 1e-3))))
    if style == "torch":
        y = g.op("Add", g.op("Mul", g.op("Div", centred, root), scale), bias)
    elif style == "rms":
        y = g.op("Mul", scale, g.op("Mul", x, g.op("Div", f32(1), root)))
    else:
        factor = g.op("Mul", g.op("Reciprocal", root), scale)
        y = g.op("Add", g.op("Mul", x, factor), g.op("Sub", bias, g.op("Mul", mean, factor)))
    return g.case(
        y, *{"root": [root], "centred": [g.op("Neg", centred)]}.get(changes.get("also"), [])
    )


@pytest.mark.parametrize("style", ["torch", "rms", "keras"])
@pytest.mark.parametrize(
    "geometry",
    [{}, {"axes": (-2, -1), "parameter": (8, 8)}, {"axes": (1,), "parameter": (1, 8, 1)}],
)
def test_normalizations(rng, style, geometry):
    case = spelled_norm(rng, style, **geometry)
    check(case)
    assert operators(case) == {"onnxrun:Standardize"}


@pytest.mark.parametrize("style", ["torch", "rms", "keras"])
@pytest.mark.parametrize(
    "change",
    [
        {"keepdims": 0, "shape": (8, 8)},
        {"mean_axes": (1,)},
        {"axes": (0, 2)},
        {"axes": (1,)},
        {"parameter": (2, 1, 1, 8)},
        {"parameter": (8, 1)},
        {"epsilon": [[[[1e-3]]]]},
        {"also": "root"},
        {"also": "centred"},
    ],
)
def test_lookalikes_of_normalizations(rng, style, change):
    check(spelled_norm(rng, style, **change))


# Attention


def spelled_attention(rng, tokens=20, scaling="divide", mask="add", guard=False, **changes):
    g = Graph(opset=17)
    inputs = [g.input(draw(rng, "float32", [2, tokens, 24])) for _ in range(3)]
    q, k, v = (g.op("Reshape", x, ints(0, 0, 3, 8)) for x in inputs)
    q, v = (g.op("Transpose", x, perm=[0, 2, 1, 3]) for x in (q, v))
    k = g.op("Transpose", k, perm=[0, 2, 3, 1])
    if scaling == "by shape":
        depth = g.op("Cast", g.op("Slice", g.op("Shape", q), ints(-1), ints(9)), to=1)
        factor = g.op("Sqrt", g.op("Div", f32([1]), g.op("Sqrt", depth)))
        q, k = g.op("Mul", q, factor), g.op("Mul", factor, k)
    scores = g.op("MatMul", q, k)
    if scaling == "divide":
        scores = g.op("Div", scores, f32(changes.get("divisor", 8**0.5)))
    if mask in ("select", "both"):
        causal = g.input(np.tril(np.ones([tokens, tokens], bool), -1))
        scores = g.op("Where", causal, scores, f32(changes.get("fill", LOWEST)))
    if mask in ("add", "both"):
        scores = g.op(
            "Add", g.input(draw(rng, "float32", changes.get("bias", [2, 1, 1, tokens]))), scores
        )
    weights = probabilities = g.op("Softmax", scores, axis=changes.get("axis", 3))
    if guard:
        weights = g.op("Where", g.op("IsNaN", weights), f32(0), weights)
    mixed = g.op("MatMul", weights, v)
    y = g.op("Transpose", mixed, perm=[0, 2, 1, 3]) if "bias" not in changes else mixed
    others = {"scores": [scores], "probabilities": [probabilities], "mixed": [mixed]}
    others["shapes"] = (
        [g.op("Shape", mixed), g.op("Shape", v, start=1)] if "also" in changes else []
    )
    return g.case(y, *others.get(changes.get("also"), []))


SPELLINGS = [
    {},
    {"tokens": 1},
    {"tokens": 70, "scaling": "by shape", "mask": None},
    {"mask": "both"},
    {"mask": "select", "fill": -np.inf},
    {"mask": "select", "fill": -np.inf, "guard": True},
    {"mask": "select", "fill": -np.inf, "guard": True, "tokens": 2},
    {"also": "shapes"},
]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_attention(rng, spelling):
    case = spelled_attention(rng, **spelling)
    check(case, oracles=[reference])
    profiled = session(case, profile=True)
    profiled.run(None, case.feeds)
    assert [entry.op for entry in profiled.profile() if entry.flops] == ["onnxrun:Attention"]
    assert not operators(case) & {"Softmax", "Transpose"}


def test_attention_on_each_target(rng):
    cases = [spelled_attention(rng, **spelling) for spelling in SPELLINGS]
    check_on_each_simd_target(cases, oracles=[reference])


@pytest.mark.parametrize(
    "change",
    [
        {"axis": 2},
        {"bias": [3, 2, 1, 1, 20]},
        {"divisor": np.linspace(1, 2, 20)},
        {"mask": "select", "fill": -3},
        {"also": "scores"},
        {"also": "probabilities"},
        {"also": "mixed"},
    ],
)
def test_lookalikes_of_attention(rng, change):
    check(spelled_attention(rng, **change))


@pytest.mark.parametrize(
    "shapes",
    [
        [(5, 4), (4, 6), (6, 3)],
        [(2, 5, 4), (2, 4, 6), (6, 3)],
        [(2, 3, 5, 4), (1, 1, 4, 6), (2, 3, 6, 3)],
        [(1, 5, 4), (2, 4, 6), (2, 6, 3)],
        [(2, 2, 2, 5, 4), (2, 4, 6), (6, 3)],
        [(4,), (4, 6), (6,)],
        [(2, 0, 4), (2, 4, 6), (2, 6, 3)],
    ],
)
def test_attention_of_any_rank_and_broadcast(rng, shapes):
    g = Graph(opset=17)
    q, k, v = (g.input(draw(rng, "float32", shape)) for shape in shapes)
    check(g.case(g.op("MatMul", g.op("Softmax", g.op("MatMul", q, k)), v)), oracles=[ort])


def test_attention_with_changing_lengths(rng):
    cases = [spelled_attention(rng, tokens) for tokens in (20, 1, 67)]
    check_changing_shapes(*cases)
