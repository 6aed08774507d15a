"""Models exported from scikit-learn and LightGBM give those libraries' own predictions."""

import lightgbm
import numpy as np
import onnxmltools
import pytest
from onnxmltools.convert.common.data_types import FloatTensorType
from skl2onnx import to_onnx
from skl2onnx.common import data_types
from sklearn import ensemble, linear_model, svm
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from harness import Case, run

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


def draw_problem(rng, classes):
    """Features and what to predict from them: numbers if `classes` is 0."""
    x = rng.normal(size=[300, 5]).astype(np.float32)
    y = x[:, 0] + x[:, 1] * x[:, 2] + 0.3 * rng.normal(size=len(x))
    names = np.array(["low", "high", "mid", "top"])
    return x, names[y.argsort().argsort() * classes // len(y)] if classes else y


def assert_predicts(outputs, model, x):
    if not hasattr(model, "classes_"):
        np.testing.assert_allclose(outputs[0].ravel(), model.predict(x), rtol=1e-4, atol=1e-4)
        return
    assert outputs[0].tolist() == model.predict(x).tolist()
    if hasattr(model, "predict_proba"):
        chances = [[row[label] for label in model.classes_] for row in outputs[1]]
        np.testing.assert_allclose(chances, model.predict_proba(x), atol=1e-4)


CLASSIFIERS = [
    linear_model.LogisticRegression(),
    linear_model.SGDClassifier(loss="log_loss", alpha=0.1, random_state=0),
    svm.SVC(),
    svm.SVC(probability=True, random_state=0),
    svm.SVC(kernel="poly", probability=True, random_state=0),
    ensemble.RandomForestClassifier(15, random_state=0),
    ensemble.GradientBoostingClassifier(n_estimators=10, random_state=0),
]
REGRESSORS = [
    linear_model.Ridge(),
    svm.SVR(),
    svm.OneClassSVM(nu=0.3),
    ensemble.RandomForestRegressor(15, random_state=0),
]


@pytest.mark.parametrize(
    ("estimator", "classes"),
    [(c, n) for c in CLASSIFIERS for n in (2, 4)] + [(r, 0) for r in REGRESSORS],
    ids=str,
)
def test_scikit_learn(rng, estimator, classes):
    x, y = draw_problem(rng, classes)
    x[rng.random(x.shape) < 0.05] = np.nan
    model = make_pipeline(SimpleImputer(), StandardScaler(), estimator).fit(x[:200], y[:200])
    assert_predicts(run(Case(to_onnx(model, x), {"X": x[200:]})), model, x[200:])


def test_one_hot_and_scaling(rng):
    x, y = draw_problem(rng, 3)
    colours = rng.choice(["red", "green", "blue"], [len(x), 1]).astype(object)
    colours[-1] = "unheard of"
    table = np.hstack([colours, x])
    steps = [("c", OneHotEncoder(handle_unknown="ignore"), [0]), ("x", StandardScaler(), [1, 2, 3])]
    model = make_pipeline(ColumnTransformer(steps), linear_model.LogisticRegression())
    model.fit(table[:200], y[:200])
    types = [
        ("c", data_types.StringTensorType([None, 1])),
        ("x", data_types.FloatTensorType([None, 5])),
    ]
    exported = to_onnx(model, initial_types=types)
    assert_predicts(run(Case(exported, {"c": colours, "x": x})), model, table)


@pytest.mark.parametrize("classes", [0, 2, 4])
def test_lightgbm(rng, classes):
    x, y = draw_problem(rng, classes)
    x[:, 4] = np.digitize(x[:, 0], [-1, 0, 0.5, 1]) * 3 % 5
    x[:, :4][rng.random([len(x), 4]) < 0.1] = np.nan
    kind = lightgbm.LGBMClassifier if classes else lightgbm.LGBMRegressor
    model = kind(n_estimators=12, min_child_samples=5, min_data_per_group=5, n_jobs=1, verbose=-1)
    model.fit(x[:200], y[:200], categorical_feature=[4])
    exported = onnxmltools.convert_lightgbm(
        model, initial_types=[("X", FloatTensorType([None, 5]))]
    )
    assert_predicts(run(Case(exported, {"X": x[200:]})), model, x[200:])
