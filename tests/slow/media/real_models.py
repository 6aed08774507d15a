"""Run by media.sh, which installs what this needs."""

# The fixture `cli` is imported, and then named as a parameter.
# ruff: noqa: F811

import json
import os
import subprocess
import wave
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import sklearn.datasets
import timm
import torch
from huggingface_hub import hf_hub_download
from onnx import numpy_helper
from PIL import Image

from tests.tools.conftest import cli  # noqa: F401
from tests.tools.test_cli_faults import report, save_reference

WORK = Path(os.environ["ONNXRUN_MEDIA_DIR"])
PHOTOS = sorted((Path(sklearn.datasets.__file__).parent / "images").glob("*.jpg"))
IMAGENET = ["--mean", "0.485,0.456,0.406", "--std", "0.229,0.224,0.225"]


@pytest.fixture(scope="module")
def resnet():
    network = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    if not (WORK / "resnet18.onnx").exists():
        example = (torch.zeros(1, 3, 224, 224),)
        torch.onnx.export(network, example, WORK / "resnet18.onnx", external_data=False)
    return network


@pytest.mark.parametrize("photo", PHOTOS, ids=lambda path: path.name)
def test_the_top_five_are_pytorchs(cli, resnet, photo):
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(resnet))
    with torch.no_grad():
        want = resnet(prepare(Image.open(photo))[None])[0].topk(5)
    options = ["--resize", 235, "--interpolation", "bicubic", *IMAGENET, "--top", 5]
    (top,) = cli.json(WORK / "resnet18.onnx", "-i", photo, *options)["outputs"][0]["top"]
    assert [best["class"] for best in top] == want.indices.tolist()
    np.testing.assert_allclose([best["score"] for best in top], want.values, atol=0.01)


def test_silero_marks_the_speech(cli):
    speech = subprocess.check_output(["espeak-ng", "--stdout", "A tiny runtime listens for speech"])
    convert = "sox -R - -r 44100 -c 2 -b 24 speech.wav gain -3 pad 1 1"
    subprocess.run(convert.split(), input=speech, check=True)
    options = ["--rate", 16000, "--frame", 512, "--context", 64, "--state", "stateN=state"]
    done = cli(WORK / "silero_vad/data/silero_vad.onnx", "-i", "speech.wav", *options)
    seconds, probability = np.loadtxt(done.stdout.splitlines(), skiprows=1).T
    end = seconds[-1] - 1
    assert (probability[(seconds < 0.95) | (seconds > end + 0.2)] < 0.1).all()
    assert (probability[(seconds > 1.1) & (seconds < end - 0.4)] > 0.5).mean() > 0.95


def test_pipers_speech_is_read_by_other_programs(cli):
    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    model, config = (hf_hub_download("rhasspy/piper-voices", voice + x) for x in ("", ".json"))
    id_of = json.loads(Path(config).read_text())["phoneme_id_map"]
    ids = [id_of[phoneme][0] for phoneme in "_".join("^həlˈoʊ wˈɜːld$")]  # noqa: RUF001
    # Without noise, the result can be compared.
    feeds = {"input": np.int64([ids]), "input_lengths": np.int64([len(ids)])}
    feeds["scales"] = np.float32([0, 1, 0])
    np.savez("hello.npz", **feeds)
    cli(model, "-i", "hello.npz", "--rate", 22050, "--save", "hello.wav")

    want = onnxruntime.InferenceSession(model).run(None, feeds)[0].ravel()
    with wave.open("hello.wav") as file:
        assert (file.getframerate(), file.getnchannels()) == (22050, 1)
    decoded = subprocess.check_output(["sox", "hello.wav", "-t", "f32", "-"])
    np.testing.assert_allclose(np.frombuffer(decoded, np.float32), want, atol=2e-3)
    assert want.max() > 0.1


@pytest.mark.parametrize("which", [0, 10, 20, 30])
def test_a_changed_node_is_named_first(cli, rng, which):
    model = onnx.load(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    ids = rng.integers(1000, 20000, (1, 16))
    feeds = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    save_reference(model, feeds)
    weights = {tensor.name: tensor for tensor in model.graph.initializer}
    node = [n for n in model.graph.node if n.op_type == "MatMul" and n.input[1] in weights][which]
    changed = numpy_helper.to_array(weights[node.input[1]]) * 1.01
    weights[node.input[1]].CopyFrom(numpy_helper.from_array(changed, node.input[1]))
    assert f'"{node.name}"' in report(cli, model)[1]
