"""examples/generate_text.py on a tiny decoder."""

import runpy
from itertools import islice

import numpy as np
import onnx
from onnx import numpy_helper

from harness import draw

DECODER = """<ir_version: 10, opset_import: ["": 23]>
    g (int64[1,n] input_ids, float[1,1,past,8] "past_key_values.0.key",
       float[1,1,past,8] "past_key_values.0.value")
    => (float[1,n,50] logits, float[1,1,all,8] "present.0.key", float[1,1,all,8] "present.0.value")
    {
      x = Gather(table, input_ids)
      y, "present.0.key", "present.0.value" =
        Attention<q_num_heads = 1, kv_num_heads = 1, is_causal = 1, scale = 0.1>
          (x, x, x, "", "past_key_values.0.key", "past_key_values.0.value")
      logits = MatMul(y, head)
    }"""


def test_greedy_tokens_equal_those_without_a_cache(rng, root, tmp_path):
    table, head = draw(rng, "float32", [50, 8]), draw(rng, "float32", [8, 50])
    model = onnx.parser.parse_model(DECODER)
    for name, weights in (("table", table), ("head", head)):
        model.graph.initializer.append(numpy_helper.from_array(weights, name))
    onnx.save(model, tmp_path / "model.onnx")

    expected = [3, 1, 4]
    for _ in range(20):
        x = table[expected].astype(float)
        expected.append(int((np.exp(0.1 * x @ x[-1]) @ x @ head).argmax()))

    example = runpy.run_path(root / "examples/generate_text.py")
    session = example["open_decoder"](tmp_path / "model.onnx")
    for _ in range(2):
        assert list(islice(example["generate"](session, expected[:3]), 20)) == expected[3:]
