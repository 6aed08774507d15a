import numpy as np
import pytest

from harness import check, check_error, check_on_each_simd_target, draw, node, ort, reference

NUMBERS = ["float32", "float64", "int32", "int64"]


def ml(op, *inputs, **attributes):
    return node(f"ai.onnx.ml:{op}", *inputs, **attributes)


def strings(*values):
    return np.array(values, object)


def reals(rng, count):
    return rng.uniform(-1, 1, count).tolist()


@pytest.mark.parametrize("dtype", NUMBERS)
def test_features(rng, dtype):
    x = draw(rng, dtype, [6, 5], -4, 4)
    x[0] = 0
    check(ml("Scaler", x, offset=reals(rng, 5), scale=reals(rng, 5)), oracles=[ort])
    check(ml("Scaler", x[1], offset=[1.0], scale=[2.0]), oracles=[ort])
    for norm in ["MAX", "L1", "L2"]:
        check(ml("Normalizer", x, norm=norm), oracles=[ort])
    check(ml("Binarizer", x, threshold=-0.5), (x > -0.5).astype(dtype))
    check(ml("ArrayFeatureExtractor", x, np.array([[4, 0], [0, 2]])), x[:, [4, 0, 0, 2]])
    check(ml("ArrayFeatureExtractor", x[1], np.array([3])), x[1:2, 3:4])
    check(ml("FeatureVectorizer", x, x[:, :2], inputdimensions=[3, 4]), oracles=[ort])
    fill = np.arange(1, 6).astype(dtype)
    name = "imputed_value_floats" if "float" in dtype else "imputed_value_int64s"
    check(ml("Imputer", x, **{name: fill.tolist()}), np.where(x == 0, fill, x))


def test_imputer_replaces_nan():
    x = np.float32([[np.nan, 0], [1, np.nan]])
    case = ml("Imputer", x, imputed_value_floats=[7.0], replaced_value_float=np.nan)
    check(case, np.float32([[7, 0], [1, 7]]))


def test_label_encoder_between_all_types(rng):
    def of(dtype, values):
        return (
            np.array(values).astype(str).astype(object)
            if dtype == "string"
            else np.array(values, dtype)
        )

    types = [*NUMBERS, "int16", "string"]
    keys, values, x = rng.integers(-40, 40, [3, 60])
    mapping = dict(zip(keys, values, strict=True))
    for source in types:
        for target in types:
            tensors = {"keys_tensor": of(source, keys), "values_tensor": of(target, values)}
            case = ml("LabelEncoder", of(source, x), default_tensor=of(target, [99]), **tensors)
            check(case, of(target, [mapping.get(key, 99) for key in x]))


def test_label_encoder_matches_nan_and_either_zero():
    x = np.float32([-np.nan, -0.0, 5])
    case = ml("LabelEncoder", x, opset=2, keys_floats=[0.0, np.nan], values_int64s=[1, 2])
    check(case, np.array([2, 1, -1]))


def test_categories_either_way():
    words, numbers = strings("b", "?", "a"), np.array([1, -1, 0])
    back = strings("b", "_Unused", "a")
    for op, attributes in [
        ("LabelEncoder", {"classes_strings": ["a", "b"]}),
        ("CategoryMapper", {"cats_strings": ["b", "a"], "cats_int64s": [1, 0]}),
    ]:
        check(ml(op, words, opset=1, **attributes), numbers)
        check(ml(op, numbers, opset=1, **attributes), back)


@pytest.mark.parametrize("dtype", NUMBERS)
def test_one_hot_encoder(rng, dtype):
    x, categories = draw(rng, dtype, [70, 9], -3, 3), [2, -1, 0]
    want = (np.trunc(x)[..., None] == categories).astype(np.float32)
    check(ml("OneHotEncoder", x, cats_int64s=categories), want)


def test_maps():
    vocabulary = ["a", "c", "b", "z"]
    case = ml("DictVectorizer", {"a": 4, "c": 8, "?": 1}, string_vocabulary=vocabulary)
    check(case, np.array([[4, 8, 0, 0]]))
    check(ml("DictVectorizer", {5: "x"}, int64_vocabulary=[1, 5]), strings(["", "x"]))
    floats = {3: np.float32(1.5), 1: np.float32(-2)}
    check(ml("CastMap", floats), np.float32([[-2, 1.5]]))
    check(ml("CastMap", floats, cast_to="TO_STRING"), strings(["-2.000000", "1.500000"]))
    sparse = {"map_form": "SPARSE", "max_map": 4, "cast_to": "TO_INT64"}
    check(ml("CastMap", {3: "12", 1: "-7"}, **sparse), np.array([[0, -7, 0, 12]]))
    x = np.float32([[1, 2], [3, 4]])
    check(
        ml("ZipMap", x, classlabels_strings=["a", "b"]),
        [[{"a": 1.0, "b": 2.0}, {"a": 3.0, "b": 4.0}]],
    )
    check(ml("ZipMap", x[0], classlabels_int64s=[9, 7]), [[{9: 1.0, 7: 2.0}]])


@pytest.mark.parametrize("transform", ["NONE", "LOGISTIC", "SOFTMAX", "SOFTMAX_ZERO"])
@pytest.mark.parametrize("dtype", NUMBERS)
def test_linear_classifier(rng, dtype, transform):
    x = draw(rng, dtype, [9 if "32" in dtype else 41, 5], -2, 2)
    model = {"coefficients": reals(rng, 10) + [0.0] * 5, "intercepts": [*reals(rng, 2), 0.0]}
    model |= {"post_transform": transform, "classlabels_strings": ["a", "b", "c"]}
    check(ml("LinearClassifier", x, outputs=2, **model), oracles=[ort])


def test_two_classes_share_a_score(rng):
    model = {"coefficients": reals(rng, 5), "intercepts": [0.1], "classlabels_ints": [4, 6]}
    case = ml("LinearClassifier", draw(rng, "float32", [9, 5]), outputs=2, **model)
    check(case, oracles=[reference])
    labels_only = ml("LinearClassifier", *case.feeds.values(), outputs=[True, False], **model)
    check(labels_only, reference(case)[:1])


def test_probit_inverts_the_normal_distribution():
    x = np.float32([[0], [1e-6], [0.025], [0.5], [0.975], [1], [2]])
    want = np.float32([[-np.inf], [-4.753424], [-1.959964], [0], [1.959964], [np.inf], [np.nan]])
    check(ml("LinearRegressor", x, coefficients=[1.0], post_transform="PROBIT"), want)


def test_support_vectors_on_each_simd_target(rng):
    cases = []
    for kernel in ["LINEAR", "POLY", "RBF", "SIGMOID"]:
        for count in [1, 23, 150]:
            x = draw(rng, "float32", [29, 7], -1, 1)
            model = {"support_vectors": reals(rng, count * 7), "coefficients": reals(rng, count)}
            model |= {"kernel_type": kernel, "kernel_params": [0.3, 0.5, 3.0], "rho": [0.2]}
            cases.append(ml("SVMRegressor", x, n_supports=count, **model))
    primal = {"coefficients": reals(rng, 7), "rho": [0.1], "kernel_params": [0.0] * 3}
    cases.append(ml("SVMRegressor", x, one_class=1, **primal))
    check_on_each_simd_target(cases, oracles=[ort], atol=1e-4)


def test_gaussian_kernel_far_from_the_origin():
    model = {"support_vectors": [1e4], "coefficients": [1.0], "rho": [0.0], "n_supports": 1}
    model |= {"kernel_type": "RBF", "kernel_params": [1.0, 0.0, 0.0]}
    check(ml("SVMRegressor", np.float32([[1e4 + 1]]), **model), np.float32([[np.exp(-1)]]))


def test_bad_input(rng):
    x = draw(rng, "float32", [2, 3])
    check_error(ml("Scaler", x, scale=[1.0, 2.0]), "2 values for 3 features")
    check_error(ml("Imputer", x), "imputed_value_floats")
    check_error(ml("ArrayFeatureExtractor", x, np.array([3])), "index 3")
    check_error(ml("LabelEncoder", x, keys_strings=["a"], values_int64s=[1]), "float32")
    check_error(ml("LabelEncoder", x, keys_floats=[1.0], values_int64s=[1, 2]), "1 keys")
    check_error(ml("OneHotEncoder", strings("a", "?"), cats_strings=["a"], zeros=0), "element 1")
    check_error(ml("CastMap", {9: "1"}, map_form="SPARSE"), "key 9")
    check_error(ml("CastMap", {0: "one"}), "as a number")
    check_error(ml("ZipMap", x, classlabels_int64s=[1]), "1 labels")
    check_error(ml("LinearRegressor", x, coefficients=[1.0]), "do not fit")
    check_error(ml("LinearRegressor", x, coefficients=[1.0] * 3, targets=0), "do not fit")
    check_error(ml("LinearClassifier", x, coefficients=[1.0] * 3, outputs=2), "labels")
    check_error(
        ml("SVMRegressor", x, n_supports=2, support_vectors=[0.0] * 4, rho=[0.0]), "do not fit"
    )
    svm = {"classlabels_ints": [0, 1], "vectors_per_class": [1, -1], "rho": [0.0]}
    check_error(ml("SVMClassifier", x, support_vectors=[0.0] * 3, outputs=2, **svm), "-1")
