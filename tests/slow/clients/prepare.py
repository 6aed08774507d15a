"""Puts the clients' models and inputs into WORK/files, so that they need no network.

Usage: prepare.py WORK. It needs ONNX Runtime, for optimum's exporter.
"""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnx import helper, numpy_helper


def fetch(folder, repository, *names):
    for name in names:
        (folder / Path(name).name).symlink_to(Path(hf_hub_download(repository, name)).resolve())


def minilm(folder):
    texts = ("config", "special_tokens_map", "tokenizer", "tokenizer_config")
    names = ("onnx/model.onnx", "vocab.txt", *(f"{name}.json" for name in texts))
    fetch(folder, "Xenova/all-MiniLM-L6-v2", *names)


def gpt2(folder):
    from optimum.exporters.onnx import main_export

    main_export("distilbert/distilgpt2", folder, "text-generation-with-past", do_validation=False)


def piper(folder):
    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    fetch(folder, "rhasspy/piper-voices", voice, f"{voice}.json")


def kokoro(folder):
    """The voice is a random style, and one of those that give speech at a usual level."""
    fetch(folder, "onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx")
    style = -np.random.default_rng(6).normal(0, 0.2, (1, 1, 256)).astype(np.float32)
    np.savez(folder / "voices.npz", random=style)


def speech(folder):
    """The wake word needs a more natural voice than espeak's."""
    voice = folder.parent / "piper/en_US-ljspeech-medium.onnx"
    noiseless = ["--noise-scale", "0", "--noise-w-scale", "0"]
    speakers = {
        "sentence": ["espeak-ng", "-w", "said.wav", "A tiny runtime listens for speech."],
        "alexa": [
            sys.executable,
            "-m",
            "piper",
            "-m",
            voice,
            *noiseless,
            "-f",
            "said.wav",
            "Alexa.",
        ],
    }
    for name, speaker in speakers.items():
        subprocess.run(speaker, cwd=folder, check=True)
        convert = f"sox said.wav -r 16000 -t f32 {name}.f32 gain -3 pad 1 3 repeat 1"
        subprocess.run(convert.split(), cwd=folder, check=True)


class Network:
    """A convolutional network with seeded weights."""

    def __init__(self, shape):
        self.input = helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, shape)
        self.nodes, self.weights, self.rng = [], [], np.random.default_rng(0)

    def add(self, op, *inputs, **attributes):
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        self.nodes.append(helper.make_node(op, names, [f"n{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def constant(self, array):
        self.weights.append(numpy_helper.from_array(array, f"w{len(self.weights)}"))
        return self.weights[-1].name

    def conv(self, x, channels, filters, stride=1, bias=0):
        weights = self.rng.normal(0, (2 / 9 / channels) ** 0.5, (filters, channels, 3, 3))
        operands = weights.astype(np.float32), np.full(filters, bias, np.float32)
        return self.add("Conv", x, *operands, pads=[1] * 4, strides=[stride] * 2)

    def stages(self):
        """The features at strides of 2 to 32, each with its channels."""
        x, channels = "image", 3
        for filters in (16, 32, 48, 64, 96):
            x, channels = self.add("Relu", self.conv(x, channels, filters, 2)), filters
            yield x, channels

    def save(self, path, outputs):
        declared = [helper.make_tensor_value_info(name, 1, [None, n]) for name, n in outputs]
        graph = helper.make_graph(self.nodes, path.stem, [self.input], declared, self.weights)
        opsets = [helper.make_opsetid("", 13)]
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)


def faces(folder):
    """insightface's models are not for commercial use, so these only have the same interfaces."""
    net, outputs = Network([1, 3, "height", "width"]), []
    features = list(net.stages())[2:]
    # For two anchors in each place: a score, the distances to a box's sides, and five landmarks.
    for width, bias in ((1, -0.5), (4, 3), (10, 0)):
        for x, channels in features:
            y = net.add("Transpose", net.conv(x, channels, 2 * width, bias=bias), perm=[0, 2, 3, 1])
            y = net.add("Reshape", y, np.array([-1, width]))
            outputs.append((net.add("Sigmoid", y) if width == 1 else y, width))
    net.save(folder / "detection.onnx", outputs)

    net = Network(["batch", 3, 112, 112])
    pooled = net.add("GlobalAveragePool", net.conv(*list(net.stages())[-1], 512))
    net.save(folder / "recognition.onnx", [(net.add("Flatten", pooled), 512)])


if __name__ == "__main__":
    for make in (minilm, gpt2, piper, kokoro, speech, faces):
        finished = Path(sys.argv[1], "files", make.__name__)
        if not finished.exists():
            partial = finished.with_suffix(".part")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir(parents=True)
            make(partial)
            partial.rename(finished)
