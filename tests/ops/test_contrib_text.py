"""ONNX Runtime's own operators on text, against ONNX Runtime."""

import numpy as np
import pytest

from contrib_cases import contrib, like_ort
from harness import check_error, draw

TEXTS = np.array(["Hello, wide  world", "", "naïve a bc; déf;;x", " 日本 語 ", "a", "abab"], object)


@pytest.mark.parametrize(
    "how",
    [
        {"tokenexp": "[a-zA-Z0-9_]+"},
        {"tokenexp": r"\b\w\w+\b"},
        {"tokenexp": "a|ab|[^ ]*", "mincharnum": 2},
        {"tokenexp": "^."},
        {"tokenexp": "."},
        {"tokenexp": "absent"},
        {"separators": [""]},
        {"separators": [" "]},
        {"separators": [";+", " ", ","], "mincharnum": 2},
    ],
)
@pytest.mark.parametrize("mark", [0, 1])
def test_tokenizer(how, mark):
    for texts in (TEXTS, TEXTS.reshape(2, 3), TEXTS[:0], TEXTS[:0].reshape(2, 0)):
        like_ort(contrib("Tokenizer", texts, **{"mincharnum": 1, **how}, mark=mark, pad_value="#"))


@pytest.mark.parametrize("dtype", ["string", "int32", "uint32", "int64", "float32", "float64"])
@pytest.mark.parametrize("positive", [0, 1])
def test_murmur_hash(rng, dtype, positive):
    x = TEXTS if dtype == "string" else draw(rng, dtype, [2, 5])
    like_ort(contrib("MurmurHash3", x, positive=positive, seed=42))


def test_bad_input():
    how = {"mark": 0, "mincharnum": 1, "pad_value": "#"}
    check_error(contrib("Tokenizer", TEXTS, **how), "either")
    check_error(contrib("Tokenizer", TEXTS, tokenexp="(", **how), "malformed")
    check_error(contrib("Tokenizer", TEXTS[None, None], tokenexp="a", **how), "shape")
