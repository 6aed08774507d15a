"""Random forests in both of ONNX's encodings, against a plain walk."""

import operator
from dataclasses import dataclass

import numpy as np
import pytest

from harness import assert_same, check, check_changing_shapes, check_error, node, run

MODES = ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"]
TESTS = [operator.le, operator.lt, operator.ge, operator.gt, operator.eq, operator.ne]
MEMBER = len(TESTS)
AGGREGATES = ["AVERAGE", "SUM", "MIN", "MAX"]
# Few values, so that features meet thresholds. 0.1 differs between float32 and float64.
VALUES = [-np.inf, -2, -0.0, 0.0, 0.1, float(np.float32(0.1)), 1, 3, np.inf, np.nan]
FEATURES, TARGETS = 4, 3


@dataclass
class Split:
    test: int
    feature: int
    values: list
    nan_is_true: int
    branches: list


def draw_tree(rng, depth, sets):
    """A leaf is a list of (target, weight). With `sets`, the tree is one for TreeEnsemble."""
    if depth == 0:
        votes = 1 if sets else rng.integers(3)
        return [(int(rng.integers(TARGETS)), float(rng.integers(-9, 9))) for _ in range(votes)]
    test = int(rng.integers(len(TESTS) + sets))
    values = rng.choice(VALUES[:-1], rng.integers(1, 6)) if test == MEMBER else [rng.choice(VALUES)]
    branches = [draw_tree(rng, rng.integers(depth), sets) for _ in range(2)]
    return Split(test, int(rng.integers(FEATURES)), list(values), int(rng.integers(2)), branches)


def walk(tree, row):
    while isinstance(tree, Split):
        x = float(row[tree.feature])
        holds = x in tree.values if tree.test == MEMBER else TESTS[tree.test](x, tree.values[0])
        tree = tree.branches[not (tree.nan_is_true if np.isnan(x) else holds)]
    return tree


def predict(trees, x, aggregate):
    combine = [lambda w: sum(w) / len(trees), sum, min, max][aggregate]
    y = np.zeros([len(x), TARGETS])
    for row, scores in zip(x, y, strict=True):
        votes = [vote for tree in trees for vote in walk(tree, row)]
        for target in {target for target, _ in votes}:
            scores[target] = combine([weight for voted, weight in votes if voted == target])
    return y


def columns(prefix, names, rows):
    return {prefix + name: list(values) for name, *values in zip(names.split(), *rows, strict=True)}


def as_nodes(rng, trees, prefix):
    """The older encoding, with nodes and votes in no particular order."""
    nodes, votes = [], []

    def add(tree_id, tree):
        if isinstance(tree, Split):
            children = [add(tree_id, branch) for branch in tree.branches]
            fields = [f"BRANCH_{MODES[tree.test]}", tree.feature, *tree.values, tree.nan_is_true]
        else:
            children, fields = [0, 0], ["LEAF", 0, 0.0, 0]
            votes.extend((tree_id, len(nodes), *vote) for vote in tree)
        nodes.append((tree_id, len(nodes), *fields, *children))
        return len(nodes) - 1

    for tree_id, tree in enumerate(trees):
        add(7 * tree_id, tree)
    rng.shuffle(nodes)
    rng.shuffle(votes)
    names = "treeids nodeids modes featureids values_as_tensor missing_value_tracks_true"
    attributes = columns("nodes_", names + " truenodeids falsenodeids", nodes)
    attributes["nodes_values_as_tensor"] = np.array(attributes["nodes_values_as_tensor"])
    return attributes | columns(prefix, "treeids nodeids ids weights", votes)


def as_splits(trees):
    nodes, leaves, members = [], [], []

    def add(tree):
        if not isinstance(tree, Split):
            leaves.extend(tree)
            return len(leaves) - 1, 1
        yes, no = map(add, tree.branches)
        members.extend([*tree.values, np.nan] if tree.test == MEMBER else [])
        nodes.append((tree.test, tree.feature, tree.values[0], tree.nan_is_true, *yes, *no))
        return len(nodes) - 1, 0

    roots = [add(tree)[0] for tree in trees]
    names = "modes featureids splits missing_value_tracks_true"
    attributes = columns("nodes_", names + " truenodeids trueleafs falsenodeids falseleafs", nodes)
    attributes |= columns("leaf_", "targetids weights", leaves)
    for name, dtype in [
        ("nodes_modes", np.uint8),
        ("nodes_splits", float),
        ("leaf_weights", float),
    ]:
        attributes[name] = np.array(attributes[name], dtype)
    return attributes | {"tree_roots": roots, "membership_values": np.array(members, float)}


def draw_rows(rng, dtype, count):
    return rng.choice(VALUES if "float" in dtype else [-2, 0, 1, 3], [count, FEATURES]).astype(
        dtype
    )


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("aggregate", range(4))
def test_tree_ensemble(rng, aggregate, dtype):
    for count, rows in [(1, 70), (11, 29), (19, 0)]:
        trees, x = [draw_tree(rng, 9, True) for _ in range(count)], draw_rows(rng, dtype, rows)
        attributes = as_splits(trees) | {"n_targets": TARGETS, "aggregate_function": aggregate}
        want = predict(trees, x, aggregate).astype(dtype)
        check(node("ai.onnx.ml:TreeEnsemble", x, **attributes), want)


def regressor(x, **attributes):
    return node("ai.onnx.ml:TreeEnsembleRegressor", x, opset=3, **attributes)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64"])
@pytest.mark.parametrize("aggregate", range(4))
def test_regressor_and_classifier(rng, aggregate, dtype):
    trees = [draw_tree(rng, depth, False) for depth in range(11)]
    x, base = draw_rows(rng, dtype, 45), [0.5, 0.25, -1.0]
    want = (predict(trees, x, aggregate) + base).astype(np.float32)
    attributes = {"aggregate_function": AGGREGATES[aggregate], "n_targets": TARGETS}
    check(regressor(x, base_values=base, **attributes, **as_nodes(rng, trees, "target_")), want)
    if AGGREGATES[aggregate] == "SUM":
        labels = np.array(["a", "b", "c"], object)
        attributes = as_nodes(rng, trees, "class_") | {"classlabels_strings": labels.tolist()}
        op = "ai.onnx.ml:TreeEnsembleClassifier"
        case = node(op, x, opset=3, outputs=2, base_values=base, **attributes)
        check(case, [labels[want.argmax(1)], want])


def test_a_row_scores_the_same_in_any_batch(rng):
    attributes = as_nodes(rng, [draw_tree(rng, 9, False) for _ in range(30)], "target_")
    attributes["target_weights"] = rng.random(len(attributes["target_weights"])).tolist()
    x = draw_rows(rng, "float32", 9001)
    case = regressor(x, n_targets=TARGETS, **attributes)
    (y,) = run(case)
    assert_same(run(case, threads=2), [y], exact=True)
    assert_same(run(case.with_feeds(x[5000:5003])), [y[5000:5003]], exact=True)
    check_changing_shapes(case, case.with_feeds(x[:1]))


def chain(length):
    """Node i leads to i + 1 on both branches, so the paths are too many to list."""
    ids = list(range(length + 1))
    nodes = {"treeids": [0] * len(ids), "nodeids": ids, "featureids": [0] * len(ids)}
    nodes |= {"modes": ["BRANCH_LEQ"] * length + ["LEAF"], "values": [0.0] * len(ids)}
    nodes |= {"truenodeids": [*ids[1:], 0], "falsenodeids": [*ids[1:], 0]}
    votes = {"treeids": [0], "nodeids": [length], "ids": [0], "weights": [5.0]}
    return {f"nodes_{k}": v for k, v in nodes.items()} | {
        f"target_{k}": v for k, v in votes.items()
    }


def test_a_deep_tree_with_shared_branches():
    check(regressor(np.float32([[1]]), **chain(50_000)), np.float32([[5]]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"nodes_truenodeids": [1, 1, 0]}, "cycle"),
        ({"nodes_truenodeids": [1, 0, 0]}, "cycle"),
        ({"nodes_truenodeids": [1, 9, 0]}, "no node 9"),
        ({"nodes_nodeids": [0, 1, 1]}, "twice"),
        ({"nodes_featureids": [0, 1, 0]}, "2 features"),
        ({"nodes_featureids": [0, -1, 0]}, "feature -1"),
        ({"nodes_featureids": [0]}, "nodes_featureids"),
        ({"nodes_modes": ["BRANCH", "LEAF", "LEAF"]}, "BRANCH"),
        ({"target_ids": [1], "n_targets": 1}, "votes for 1"),
        ({"base_values": [1.0, 2.0]}, "base values"),
    ],
)
def test_malformed_trees(change, message):
    check_error(regressor(np.float32([[1]]), **chain(2) | change), message)
