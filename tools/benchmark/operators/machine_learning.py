"""Cases for the operators of ai.onnx.ml."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from onnx.numpy_helper import from_array

from .case import OperatorCase, case, rng, x


def ml(op: str, *inputs: Any, **attributes: Any) -> OperatorCase:
    return case(f"ai.onnx.ml:{op}", *inputs, **attributes)


def features_and_models(n: int) -> Iterator[OperatorCase]:
    rows, numbers, codes = x(4 * n, 16), x(16).tolist(), x(16 * n, dtype="int64")
    yield from (
        ml("Binarizer", rows),
        ml("Normalizer", rows),
        ml("ArrayFeatureExtractor", rows, [3, 1]),
    )
    yield from (
        ml("Scaler", rows, offset=numbers, scale=numbers),
        ml("Imputer", rows, imputed_value_floats=numbers),
    )
    yield ml("FeatureVectorizer", rows, rows, inputdimensions=[16, 16])
    yield ml("OneHotEncoder", codes, cats_int64s=range(10))
    yield ml("LabelEncoder", codes, keys_int64s=range(10), values_floats=numbers[:10])
    yield ml("CategoryMapper", codes, cats_int64s=[1, 2], cats_strings=["a", "b"])
    yield ml("ZipMap", rows, classlabels_int64s=range(16))
    numbered = dict(enumerate(x(n).tolist()))
    yield ml("CastMap", numbered)
    yield ml("DictVectorizer", numbered, int64_vocabulary=range(n))
    yield ml("LinearRegressor", rows, coefficients=numbers)
    classes = {"classlabels_ints": [0, 1, 2], "outputs": 2}
    yield ml("LinearClassifier", rows, coefficients=numbers * 3, intercepts=numbers[:3], **classes)
    vectors = {
        "support_vectors": x(48 * 16).tolist(),
        "kernel_type": "RBF",
        "kernel_params": [0.1, 0.0, 3.0],
    }
    yield ml("SVMRegressor", rows, coefficients=numbers * 3, n_supports=48, rho=[0.0], **vectors)
    yield ml(
        "SVMClassifier",
        rows,
        coefficients=numbers * 6,
        vectors_per_class=[16] * 3,
        rho=numbers[:3],
        **vectors,
        **classes,
    )


def trees(n: int) -> Iterator[OperatorCase]:
    """50 full trees of depth 6, on one row or 100,000."""
    rows, count, branches = 100 * x(1 if n < 100 else 100_000, 16), 50, 2**6 - 1
    tree, index = np.divmod(np.arange(count * (2 * branches + 1)), 2 * branches + 1)
    leaf = index >= branches
    features, thresholds = rng.integers(16, size=index.size), 100 * x(index.size)
    weights = x(leaf.sum())
    nodes = lists(
        "nodes",
        treeids=tree,
        nodeids=index,
        featureids=features,
        values=thresholds,
        modes=np.where(leaf, "LEAF", "BRANCH_LEQ"),
        truenodeids=np.where(leaf, 0, 2 * index + 1),
        falsenodeids=np.where(leaf, 0, 2 * index + 2),
    )
    votes = {"treeids": tree[leaf], "nodeids": index[leaf], "weights": weights}
    targets = lists("target", ids=0 * index[leaf], **votes)
    yield ml("TreeEnsembleRegressor", rows, n_targets=1, **nodes, **targets)
    classes = lists("class", ids=index[leaf] % 3, **votes) | {"classlabels_int64s": [0, 1, 2]}
    yield ml("TreeEnsembleClassifier", rows, outputs=2, **nodes, **classes)

    # TreeEnsemble numbers the splits of all trees, and their leaves, apart.
    numbers = np.where(leaf, leaf.cumsum(), (~leaf).cumsum()) - 1
    left = np.flatnonzero(~leaf) + index[~leaf] + 1
    yield ml(
        "TreeEnsemble",
        rows,
        n_targets=1,
        tree_roots=numbers[index == 0].tolist(),
        leaf_targetids=[0] * weights.size,
        leaf_weights=from_array(weights),
        nodes_splits=from_array(thresholds[~leaf]),
        nodes_modes=from_array(np.zeros(left.size, "uint8")),
        **lists(
            "nodes",
            featureids=features[~leaf],
            truenodeids=numbers[left],
            falsenodeids=numbers[left + 1],
            trueleafs=1 * leaf[left],
            falseleafs=1 * leaf[left + 1],
        ),
    )


def lists(prefix: str, **columns: np.ndarray) -> dict[str, Any]:
    return {f"{prefix}_{name}": column.tolist() for name, column in columns.items()}


FAMILIES = [features_and_models, trees]
