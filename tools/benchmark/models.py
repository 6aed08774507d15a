"""The suite of older and smaller models."""

import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnx import numpy_helper

from .cases import Feeds, Recipe

LIGHT_MODELS = Path(onnx.__file__).parent / "backend/test/data/light"
SHAPE_COUNT = 50


def noise(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def download(repository: str, file: str, path: Path) -> None:
    shutil.copyfile(hf_hub_download(repository, file), path)


def refilled(name: str, path: Path) -> list[Feeds]:
    """One of onnx's light models, whose constant weights would hide faults, with random ones."""
    model = onnx.load(LIGHT_MODELS / f"light_{name}.onnx")
    graph = model.graph
    rng = np.random.default_rng(0)
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    readers = {value: (node, i) for node in graph.node for i, value in enumerate(node.input)}
    for node in [node for node in graph.node if node.op_type == "ConstantOfShape"]:
        shape = constants.pop(node.input[0])
        weights = rng.standard_normal(shape, np.float32)
        reader, position = readers[node.output[0]]
        if reader.op_type == "BatchNormalization" and position in (1, 4):
            weights = rng.uniform(0.5, 1, shape).astype(np.float32)
        else:
            fan_in = np.prod(shape[1:]) if len(shape) > 1 else 100
            weights *= np.float32(np.sqrt(1.5 / fan_in))
        constants[node.output[0]] = weights
        graph.node.remove(node)
    # A softmax would hide errors in every class but the first.
    if graph.node[-1].op_type == "Softmax":
        graph.node[-1].op_type = "Identity"
        del graph.node[-1].attribute[:]
    produced = {tensor.name for tensor in graph.initializer}
    (image,) = [value for value in graph.input if value.name not in produced]
    del graph.initializer[:], graph.input[:]
    graph.input.append(image)
    graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in constants.items())
    model.ir_version = 7
    onnx.save(model, path)
    return [{image.name: noise(1, 3, 224, 224)}]


def features(name: str, path: Path) -> list[Feeds]:
    """A light model up to its last pooling, on images of many sizes."""
    ((image, _),) = refilled(name, path)[0].items()
    model = onnx.load(path)
    graph = model.graph
    last = max(i for i, node in enumerate(graph.node) if node.op_type.endswith("Pool"))
    del graph.node[last:], graph.output[:], graph.value_info[:]
    graph.output.append(onnx.helper.make_empty_tensor_value_info(graph.node[-1].output[0]))
    read = {value for node in graph.node for value in node.input}
    for tensor in [tensor for tensor in graph.initializer if tensor.name not in read]:
        graph.initializer.remove(tensor)
    for axis, free in ((2, "height"), (3, "width")):
        graph.input[0].type.tensor_type.shape.dim[axis].dim_param = free
    onnx.save(model, path)
    sizes = np.random.default_rng(0).integers(64, 321, (SHAPE_COUNT, 2))
    return [{image: noise(1, 3, *size)} for size in sizes]


def token_feeds(length: int) -> Feeds:
    tokens = np.random.default_rng(length).integers(1000, 20000, (1, length))
    return {
        "input_ids": tokens,
        "attention_mask": np.ones_like(tokens),
        "token_type_ids": np.zeros_like(tokens),
    }


def minilm(lengths: list[int], path: Path, file: str = "model") -> list[Feeds]:
    download("Xenova/all-MiniLM-L6-v2", f"onnx/{file}.onnx", path)
    return [token_feeds(length) for length in lengths]


def piper(path: Path, lengths: Sequence[int] = (48,)) -> list[Feeds]:
    download("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx", path)
    no_noise = np.array([0, 1, 0], np.float32)
    phonemes = [np.random.default_rng(0).integers(14, 60, (1, length)) for length in lengths]
    return [{"input": p, "input_lengths": np.array([p.size]), "scales": no_noise} for p in phonemes]


def export(module: Any, example: np.ndarray, path: Path, dynamo: bool) -> list[Feeds]:
    import torch

    arguments = (torch.from_numpy(example),)
    options = {"input_names": ["input"], "dynamo": dynamo, "external_data": False}
    torch.onnx.export(module.eval(), arguments, path, **options)
    return [{"input": example}]


def whisper_encoder(path: Path) -> list[Feeds]:
    from transformers import WhisperModel

    encoder = WhisperModel.from_pretrained("openai/whisper-tiny").encoder
    return export(encoder, noise(1, 80, 3000), path, dynamo=True)


CONVOLUTIONAL = ["resnet50", "vgg19", "squeezenet", "shufflenet", "inception_v1"]
CHANGING_LENGTHS = [16, 120, 37, 128, 9, 64, 90, 23]

SUITE = [
    *(Recipe(name, partial(refilled, name)) for name in CONVOLUTIONAL),
    Recipe("minilm_16", partial(minilm, [16])),
    Recipe("minilm_128", partial(minilm, [128])),
    Recipe("minilm_changing", partial(minilm, CHANGING_LENGTHS)),
    Recipe("piper", piper, magnifies_rounding=True),
    Recipe("whisper_encoder", whisper_encoder),
]

LENGTHS = np.random.default_rng(0).permutation(range(8, 8 + SHAPE_COUNT)).tolist()
MANY_SHAPES = [
    *(
        Recipe(f"{name}_50", partial(features, name))
        for name in ("resnet50", "vgg19", "inception_v1")
    ),
    Recipe("minilm_50", partial(minilm, [4 * length for length in LENGTHS])),
    Recipe("piper_50", partial(piper, lengths=LENGTHS)),
]
