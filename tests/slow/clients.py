"""Prints the answers of three packages, with the named module standing in for onnxruntime.

Usage: clients.py MODULE SPEECH.f32
"""

import importlib
import os
import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

ROOT = Path(__file__).resolve().parents[2]


def file_types():
    from magika import Magika

    magika = Magika()
    for name, label in (("tests/harness.py", "python"), ("examples/run_model_c.c", "c")):
        result = magika.identify_path(ROOT / name)
        assert result.output.label == label, result
        yield f"{label} {result.score:.2f}"


def text_lines():
    from rapidocr import RapidOCR

    lines = ("Every valid model runs", "Invoice 2048")
    image = Image.new("RGB", (640, 200), "white")
    font = ImageFont.load_default(40)
    ImageDraw.Draw(image).multiline_text((30, 30), "\n".join(lines), "black", font, spacing=40)
    result = RapidOCR()(np.asarray(image))
    assert result.txts == lines, result.txts
    for text, box, score in zip(result.txts, result.boxes, result.scores, strict=True):
        yield f"{text} {box.tolist()} {score:.2f}"


def speech_spans():
    import torch
    from silero_vad import get_speech_timestamps, load_silero_vad

    audio = torch.from_numpy(np.fromfile(sys.argv[2], np.float32))
    for opset in (15, 16):
        spans = get_speech_timestamps(audio, load_silero_vad(onnx=True, opset_version=opset))
        assert len(spans) == 2, spans
        yield spans


if __name__ == "__main__":
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    sys.modules["onnxruntime"] = importlib.import_module(sys.argv[1])
    for client in (file_types, text_lines, speech_spans):
        for answer in client():
            print(client.__name__, answer)
