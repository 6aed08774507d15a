"""Transcribes a 16-bit WAV file with Whisper, whose caches stay in the session.

    pip install "tokenizers<1" huggingface_hub
    python examples/transcribe.py speech.wav

See docs/text-generation.md.
"""

import argparse
import wave
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import onnxrun

RATE, WINDOW, HOP = 16000, 400, 160
CHUNK = 30 * RATE
MOST_TOKENS = 448
SPECIAL_TOKENS = ("startoftranscript", "transcribe", "notimestamps", "endoftext")


def read_wav(path: Path) -> np.ndarray:
    """One channel at RATE."""
    with wave.open(str(path)) as file:
        if file.getsampwidth() != 2 or file.getnframes() == 0:
            raise wave.Error("it has no samples of 16 bits")
        frames = np.frombuffer(file.readframes(file.getnframes()), "<i2")
        samples = frames.reshape(-1, file.getnchannels()).mean(axis=1) / 32768
        count = -(-len(samples) * RATE // file.getframerate())
    return np.fft.irfft(np.fft.rfft(samples), count) * count / len(samples)


def log_mel(samples: np.ndarray, bands: int = 80) -> np.ndarray:
    """The encoder's input for at most CHUNK samples."""
    # Slaney's scale is linear up to 1 kHz, which is 15 mels, and then logarithmic.
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(RATE / 2000) / step, bands + 2)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp(step * (mels - 15)))
    hertz = np.fft.rfftfreq(WINDOW, 1 / RATE)
    triangles = [edges[band : band + 3] for band in range(bands)]
    filters = np.array([np.interp(hertz, t, [0, 2 / (t[2] - t[0]), 0]) for t in triangles])

    padded = np.pad(np.pad(samples, (0, CHUNK - len(samples))), WINDOW // 2, "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, WINDOW)[:CHUNK:HOP]
    power = np.abs(np.fft.rfft(frames * np.hanning(WINDOW + 1)[:-1])) ** 2
    levels = np.log10(np.maximum(filters @ power.T, 1e-10))
    return ((np.maximum(levels, levels.max() - 8) + 4) / 4).astype(np.float32)[None]


def decode(
    decoder: onnxrun.InferenceSession, heard: np.ndarray, special: list[int]
) -> Iterator[int]:
    """Whisper names the language, is then told its task, and goes on with the likeliest tokens."""
    token, task, no_timestamps, end = special
    for position in range(MOST_TOKENS):
        feeds = {
            "input_ids": np.array([[token]], np.int64),
            "encoder_hidden_states": heard,
            "use_cache_branch": np.array([position > 0]),
        }
        logits = decoder.run(["logits"], feeds)[0][0, -1]
        token = {1: task, 2: no_timestamps}.get(position, int(logits.argmax()))
        if token == end:
            return
        yield token


def main() -> None:
    parser = argparse.ArgumentParser(description="Transcribes a WAV file with Whisper.")
    parser.add_argument("wav", type=Path)
    parser.add_argument("--model", default="Xenova/whisper-tiny", help="a Hugging Face repository")
    arguments = parser.parse_args()
    try:
        samples = read_wav(arguments.wav)
    except (OSError, EOFError, wave.Error) as error:
        parser.error(f"cannot read {arguments.wav}: {error}")

    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(arguments.model, "tokenizer.json"))
    vocabulary = tokenizer.get_vocab()
    special = [vocabulary[f"<|{name}|>"] for name in SPECIAL_TOKENS]
    encoder = onnxrun.InferenceSession(hf_hub_download(arguments.model, "onnx/encoder_model.onnx"))
    merged = hf_hub_download(arguments.model, "onnx/decoder_model_merged.onnx")
    outputs = [output.name for output in onnxrun.InferenceSession(merged).get_outputs()]
    state = {
        name: name.replace("present", "past_key_values") for name in outputs if "present" in name
    }
    decoder = onnxrun.InferenceSession(merged, onnxrun.SessionOptions(state=state))
    for start in range(0, len(samples), CHUNK):
        heard = encoder.run(None, {"input_features": log_mel(samples[start : start + CHUNK])})[0]
        print(tokenizer.decode(list(decode(decoder, heard, special))).strip(), flush=True)


if __name__ == "__main__":
    main()
