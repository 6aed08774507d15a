"""The checks of web-selective.sh."""

import os

import numpy as np
import onnx
import pytest

from harness import Case, assert_same, draw, node, ort
from slow.web.in_node import BUILDS, Node, Refusal, gzipped_sizes


def test_size():
    assert max(gzipped_sizes().values()) <= 390_000, gzipped_sizes()


@pytest.mark.parametrize("build", BUILDS)
def test_results(rng, build):
    model = onnx.load(os.environ["SILERO_VAD"])
    with Node(build) as web:
        for rate, samples in ((16000, 576), (8000, 288)):
            sound, state = draw(rng, "float32", [1, samples]), draw(rng, "float32", [2, 1, 128])
            case = Case(model, {"input": sound / 4, "state": state / 4, "sr": np.array(rate)})
            assert_same(web.outputs(case), ort(case), rtol=1e-3, atol=1e-4)
        with pytest.raises(Refusal, match="Softmax"):
            web.outputs(node("Softmax", sound))
