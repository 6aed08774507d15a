"""What a run costs through libonnxruntime.so, and what a program gains by it."""

import shutil
import subprocess
import sys
import time
import wave
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnx

from .report import duration, markdown_table, times
from .scaling import HEAD, inputs_and_outputs

SHERPA_ONNX = ["sherpa-onnx-bin==2.0.1", "sherpa-onnx-core==2.0.1", "silero-vad==6.3"]
SAMPLE_RATE = 16_000
AUDIO_SECONDS = 300


def overhead(build: Path, folder: Path, rounds: int) -> str:
    peer = find_spec("onnxruntime")
    assert peer and peer.origin
    libraries = [build / "lib/libonnxruntime.so"]
    libraries += Path(peer.origin).parent.glob("capi/libonnxruntime.so.*")
    lines = [["Inputs and outputs", "Our API", "Through the ABI", "Added", "ORT"]]
    for count in (1, 4):
        model = folder / "negations.onnx"
        onnx.save(onnx.parser.parse_model(HEAD + inputs_and_outputs(2 * count)), model)
        command = [build / "bin/ort_abi_overhead", model, *libraries]
        samples = np.array([subprocess.check_output(command).split() for _ in range(rounds)], float)
        least = samples.min(axis=0).reshape(3, 2).T
        for outputs, (ours, abi, theirs) in zip(("given", "new"), least, strict=True):
            figures = [f"{microseconds:.2f} µs" for microseconds in (ours, abi, abi - ours, theirs)]
            lines.append([f"{count} of each, into {outputs} outputs", *figures])
    return markdown_table(lines)


def write_noise(path: Path) -> None:
    """The detector does the same work for every window, whatever it hears."""
    samples = np.random.default_rng(0).integers(-1000, 1000, AUDIO_SECONDS * SAMPLE_RATE, np.int16)
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
        file.writeframes(samples.tobytes())


def voice_activity(build: Path, folder: Path, rounds: int) -> str:
    published, swapped = folder / "published", folder / "swapped"
    if not published.exists():
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile"]
        subprocess.run([*pip, "--prefix", published, *SHERPA_ONNX], check=True)
    shutil.copytree(published, swapped, dirs_exist_ok=True)
    (library,) = swapped.rglob("libonnxruntime.so")
    shutil.copy(build / "lib/libonnxruntime.so", library)
    (model,) = published.rglob("silero_vad.onnx")
    write_noise(folder / "noise.wav")

    def seconds(prefix: Path) -> float:
        command = [f"{prefix}/bin/sherpa-onnx-vad", f"--silero-vad-model={model}"]
        start = time.perf_counter()
        subprocess.run(
            [*command, "noise.wav", "speech.wav"], cwd=folder, check=True, capture_output=True
        )
        return time.perf_counter() - start

    ours, theirs = np.min([[seconds(swapped), seconds(published)] for _ in range(rounds)], axis=0)
    name = f"sherpa-onnx-vad on {AUDIO_SECONDS} s of sound"
    figures = [duration(ours * 1e6), times(theirs / ours)]
    return markdown_table([["Program", "With our library", "With its own"], [name, *figures]])


def report(build: Path, rounds: int) -> str:
    folder = build / "benchmark" / "ort-abi"
    folder.mkdir(parents=True, exist_ok=True)
    subprocess.run(["cmake", "--build", build, "--target", "ort_abi_overhead"], check=True)
    return f"{overhead(build, folder, rounds)}\n\n{voice_activity(build, folder, rounds)}"
