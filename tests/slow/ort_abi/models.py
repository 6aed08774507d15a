"""Puts the clients' models into a folder, in the forms that they ask for."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnx import helper, numpy_helper

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
LAYERS, HEADS, KV_HEADS, DEPTH, VOCABULARY, CONTEXT = 2, 4, 2, 16, 300, 64


def save_with_metadata(source, target, **metadata):
    model = onnx.load(source)
    helper.set_model_props(model, {key: str(value) for key, value in metadata.items()})
    onnx.save(model, target)


def write_denoiser(work):
    (source,) = work.glob("packages/**/gtcrn_simple.onnx")
    shapes = {
        f"{value.name}_shape": ",".join(str(d.dim_value) for d in value.type.tensor_type.shape.dim)
        for value in onnx.load(source).graph.input
    }
    stft = {"n_fft": 512, "hop_length": 256, "window_length": 512, "window_type": "hann_sqrt"}
    about = {"model_type": "gtcrn", "version": 1, "sample_rate": 16000}
    save_with_metadata(source, work / "gtcrn.onnx", **about, **stft, **shapes)


def write_voice(work):
    model, settings = (hf_hub_download("rhasspy/piper-voices", VOICE + x) for x in ("", ".json"))
    settings = json.loads(Path(settings).read_text())
    tokens = "".join(f"{sound} {ids[0]}\n" for sound, ids in settings["phoneme_id_map"].items())
    (work / "tokens.txt").write_text(tokens)
    about = {"model_type": "vits", "comment": "piper", "language": "English", "voice": "en-us"}
    sound = {"has_espeak": 1, "n_speakers": 1, "sample_rate": settings["audio"]["sample_rate"]}
    save_with_metadata(model, work / "voice.onnx", **about, **sound)


def decoder():
    """Random weights, in the form that onnxruntime-genai's model builder gives a Llama."""
    rng = np.random.default_rng(0)
    width = HEADS * DEPTH
    angles = np.outer(np.arange(CONTEXT), 10000 ** -np.linspace(0, 1, DEPTH // 2, endpoint=False))
    weights = {"cos": np.cos(angles), "sin": np.sin(angles), "gain": np.ones(width)}
    weights["table"] = rng.normal(size=(VOCABULARY, width))
    columns = {"head": VOCABULARY}
    cache = f"float[batch,{KV_HEADS},?,{DEPTH}]"
    pasts = presents = nodes = ""
    for i in range(LAYERS):
        columns |= {f"in{i}": (HEADS + 2 * KV_HEADS) * DEPTH, f"out{i}": width}
        pasts += f", {cache} past_key{i}, {cache} past_value{i}"
        presents += f", {cache} key{i}, {cache} value{i}"
        nodes += f"""
            normal{i} = SimplifiedLayerNormalization(x{i}, gain) qkv{i} = MatMul(normal{i}, in{i})
            mixed{i}, key{i}, value{i} = com.microsoft.GroupQueryAttention
                <num_heads = {HEADS}, kv_num_heads = {KV_HEADS}, do_rotary = 1>
                (qkv{i}, , , past_key{i}, past_value{i}, last, total, cos, sin)
            change{i} = MatMul(mixed{i}, out{i}) x{i + 1} = Add(x{i}, change{i})"""
    weights |= {name: rng.normal(size=(width, n)) / 4 for name, n in columns.items()}
    model = onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>
        decoder (int64[batch,new] input_ids, int64[batch,all] attention_mask {pasts})
            => (float[batch,new,{VOCABULARY}] logits {presents})
            <int64[1] one = {{1}}, int64 axis = {{1}}> {{
            lengths = ReduceSum<keepdims = 0>(attention_mask, one) before = Sub(lengths, one)
            last = Cast<to = 6>(before)
            shape = Shape(attention_mask) length = Gather(shape, axis) total = Cast<to = 6>(length)
            x0 = Gather(table, input_ids) {nodes} logits = MatMul(x{LAYERS}, head) }}""")
    for name, array in weights.items():
        model.graph.initializer.append(numpy_helper.from_array(array.astype(np.float32), name))
    return model


def write_decoder(work):
    sizes = {"head_size": DEPTH, "hidden_size": HEADS * DEPTH, "num_hidden_layers": LAYERS}
    sizes |= {"num_attention_heads": HEADS, "num_key_value_heads": KV_HEADS}
    names = {
        "filename": "model.onnx",
        "session_options": {"intra_op_num_threads": 1},
        "inputs": {"past_key_names": "past_key%d", "past_value_names": "past_value%d"},
        "outputs": {"present_key_names": "key%d", "present_value_names": "value%d"},
    }
    model = {"type": "llama", "vocab_size": VOCABULARY, "context_length": CONTEXT}
    model |= {"bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0, "decoder": sizes | names}
    folder = work / "decoder"
    folder.mkdir(exist_ok=True)
    (folder / "genai_config.json").write_text(json.dumps({"model": model}))
    onnx.save(decoder(), folder / "model.onnx")


if __name__ == "__main__":
    work = Path(sys.argv[1])
    shutil.copy(work / "packages/silero_vad/data/silero_vad.onnx", work)
    write_denoiser(work)
    write_voice(work)
    write_decoder(work)
