"""Each of the four builds gives the right results."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests

from conformance.exceptions import EXCEPTIONS
from conformance.official import data_sets, node_cases
from harness import Case, assert_same, draw, node, ort, reference
from random_graphs.search import Trial
from slow.web.in_node import BUILDS, Node, Refusal
from tools.generate.official_cases import DEFAULT_TOLERANCE, tolerance

EXTRA_OPERATORS = {"ImageDecoder", "RegexFullMatch", "StringNormalizer"}


@pytest.fixture(scope="module", params=BUILDS)
def web(request):
    with Node(request.param) as running:
        yield running


def read_values(folder, kind, declared):
    def read(index, value):
        data = (folder / f"{kind}_{index}.pb").read_bytes()
        if value.type.HasField("sequence_type"):
            return numpy_helper.to_list(onnx.SequenceProto.FromString(data))
        return numpy_helper.to_array(onnx.TensorProto.FromString(data))

    return [read(*each) for each in enumerate(declared)]


def official_suite():
    """The name, Case, outputs and tolerance of each data set."""
    for official in node_cases():
        for case, want in data_sets(official):
            yield official.name, case, want, tolerance(official)
    for official in load_model_tests(kind="simple"):
        model = onnx.load(Path(official.model_dir, "model.onnx"))
        for folder in Path(official.model_dir).glob("test_data_set_*"):
            inputs = model.graph.input[: len(list(folder.glob("input_*.pb")))]
            values = read_values(folder, "input", inputs)
            feeds = {declared.name: value for declared, value in zip(inputs, values, strict=True)}
            want = read_values(folder, "output", model.graph.output)
            yield official.name, Case(model, feeds), want, DEFAULT_TOLERANCE


@pytest.mark.parametrize("level", ["all", "disabled"])
def test_official_suite(web, level):
    failures, passed, refused = [], 0, 0
    for name, case, want, allowed in official_suite():
        if name in EXCEPTIONS:
            continue
        extras = EXTRA_OPERATORS & {each.op_type for each in case.model.graph.node}
        try:
            assert_same(web.outputs(case, graphOptimizationLevel=level), want, **allowed)
            assert not extras
            passed += 1
        except Refusal as error:
            if (
                extras
                and error.code == "not_implemented"
                and re.search("|".join(extras), str(error))
            ):
                refused += 1
            else:
                failures.append(f"{name}: {error}")
        except Exception as error:
            failures.append(f"{name}: {error}")
    print(f"{web.target}: {passed} passed, {refused} refused by name")
    assert not failures, "\n".join(failure[:400] for failure in failures)
    assert passed > 1500 and refused > 0


def test_random_graphs(web, rng):
    seeds = rng.integers(1 << 30, size=60)
    assert not [(seed, found) for seed in seeds if (found := Trial(seed).finding([web]))]


def check_integer_products(web, rng):
    for types in (("uint8", "int8"), ("int8", "int8"), ("uint8", "uint8"), ("int8", "uint8")):
        for rows, depth, columns in ((1, 7, 3), (13, 64, 24), (30, 130, 41)):
            shapes = ([rows, depth], [depth, columns])
            zeros = [draw(rng, dtype, []) for dtype in types]
            drawn = [draw(rng, *each) for each in zip(types, shapes, strict=True)]
            # Only the extremes can saturate a pair of products.
            limits = [np.array([np.iinfo(x).min, np.iinfo(x).max], x) for x in types]
            extreme = [rng.choice(*each) for each in zip(limits, shapes, strict=True)]
            for a, b in (drawn, extreme):
                case = node("MatMulInteger", a, b, *zeros).with_initializers()
                want = (a.astype(np.int32) - zeros[0]) @ (b.astype(np.int32) - zeros[1])
                assert_same(web.outputs(case), [want])


def test_integer_products(web, rng):
    check_integer_products(web, rng)


def test_integer_products_where_relaxed_simd_saturates(rng):
    with Node("relaxed", ["--no-enable-avx-vnni"]) as web:
        check_integer_products(web, rng)


@pytest.mark.parametrize("rows", [1, 3, 40])
def test_four_bit_weights(web, rng, rows):
    a, scales = draw(rng, "float32", [rows, 96]), draw(rng, "float32", [20 * 3])
    weights = draw(rng, "uint8", [20, 3, 16])
    sizes = {"K": 96, "N": 20, "bits": 4, "block_size": 32}
    case = node("com.microsoft:MatMulNBits", a, weights, scales, **sizes).with_initializers()
    assert_same(web.outputs(case), ort(case), atol=1e-3)


# Rounding these operands to float16 would give errors with a standard deviation of 0.013.
@pytest.mark.parametrize("precision, atol", [("exact", 1e-4), ("fast", 4 * 0.013)])
def test_products_of_every_tile(web, rng, precision, atol):
    for rows, depth, columns in ((1, 600, 70), (5, 64, 131), (29, 1100, 37), (200, 128, 256)):
        a, b = draw(rng, "float32", [rows, depth]), draw(rng, "float32", [depth, columns])
        got = web.outputs(node("MatMul", a, b).with_initializers(), precision=precision)
        assert_same(got, [np.float32(a.astype(float) @ b)], atol=atol)


@pytest.mark.parametrize("kernel, stride", [(1, 1), (3, 1), (3, 2), (5, 1)])
@pytest.mark.parametrize("group", [1, 18])
def test_convolutions(web, rng, kernel, stride, group):
    x = draw(rng, "float32", [1, 18, 23, 29])
    w = draw(rng, "float32", [18, 18 // group, kernel, kernel])
    case = node("Conv", x, w, group=group, strides=[stride] * 2, pads=[kernel // 2] * 4)
    assert_same(web.outputs(case.with_initializers()), ort(case), atol=2e-3)


def test_text_and_numbers(web):
    texts = np.array(["1.5", "-2e3", " 7 ", "INF", "-inf", "NaN", "1e-310"], object)
    assert_same(web.outputs(node("Cast", texts, to=11)), reference(node("Cast", texts, to=11)))
    for text in ("0x10", "1e999", "1,5", ""):
        with pytest.raises(Refusal, match="as a number"):
            web.outputs(node("Cast", np.array([text], object), to=11))
