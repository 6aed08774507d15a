"""examples/generate_text.py and examples/transcribe.py, on tiny decoders."""

import runpy
import wave
from itertools import islice

import numpy as np
import onnx
from onnx import numpy_helper

import onnxrun
from examples import transcribe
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


def test_a_tone_in_a_stereo_file_lands_in_its_mel_band(tmp_path):
    tone = 16384 * np.sin(2 * np.pi * 1000 * np.arange(44100) / 44100)
    with wave.open(str(tmp_path / "tone.wav"), "wb") as file:
        file.setparams((2, 2, 44100, 0, "NONE", ""))
        file.writeframes(np.repeat(tone, 2).astype("<i2").tobytes())
    samples = transcribe.read_wav(tmp_path / "tone.wav")
    np.testing.assert_allclose(samples, 0.5 * np.sin(np.pi / 8 * np.arange(16000)), atol=1e-3)
    features = transcribe.log_mel(samples)
    assert features.shape == (1, 80, 3000)
    # 1 kHz is 15 mels, and 81 steps lead to the 45.2 mels of 8 kHz.
    assert features[0, :, 50].argmax() == round(15 / 45.2 * 81) - 1
    np.testing.assert_allclose(features[0, :, 200:], features.max() - 2, atol=1e-6)


# It answers each token with the next number.
COUNTER = """<ir_version: 10, opset_import: ["": 21]>
    g (int64[1,1] input_ids, float[1] encoder_hidden_states, bool[1] use_cache_branch)
    => (float[1,1,20] logits) <int64 one = {1}, int64 depth = {20}, float[2] levels = {0, 1}> {
      next = Add(input_ids, one)
      logits = OneHot(next, depth, levels)
    }"""


def test_whisper_names_the_language_and_is_told_its_task():
    decoder = onnxrun.InferenceSession(onnx.parser.parse_model(COUNTER).SerializeToString())
    tokens = transcribe.decode(decoder, np.float32([0]), [0, 5, 10, 13])
    assert list(tokens) == [1, 5, 10, 11, 12]
