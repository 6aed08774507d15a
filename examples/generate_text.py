"""Generates text greedily from a decoder whose key-value cache stays in the session.

    pip install "tokenizers<1" huggingface_hub onnxruntime-genai onnx-ir torch transformers
    python examples/generate_text.py "Why is the sky blue?"
    python examples/generate_text.py --model path/to/folder --plain "Once upon a time"

The last four packages only convert a model that is not to be had as ONNX. See
docs/text-generation.md.
"""

import argparse
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

import onnxrun

CHAT = "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n"
END_TOKENS = ("<|im_end|>", "<|endoftext|>")


def open_decoder(path: Path, threads: int = 0) -> onnxrun.InferenceSession:
    """A session that feeds each output present.N.key back to past_key_values.N.key, and so on."""
    options = onnxrun.SessionOptions()
    options.intra_op_num_threads = threads
    for output in onnxrun.InferenceSession(path).get_outputs():
        if output.name.startswith("present."):
            options.state[output.name] = output.name.replace("present", "past_key_values", 1)
    return onnxrun.InferenceSession(path, options)


def generate(session: onnxrun.InferenceSession, prompt: Sequence[int]) -> Iterator[int]:
    """Yields the likeliest next token, without end."""
    wanted = {value.name for value in session.get_inputs()}
    session.reset_state()
    tokens, seen = list(prompt), 0
    while True:
        total = seen + len(tokens)
        feeds = {
            "input_ids": np.array([tokens], np.int64),
            "attention_mask": np.ones([1, total], np.int64),
            "position_ids": np.arange(seen, total, dtype=np.int64)[None],
        }
        (logits,) = session.run(["logits"], {name: feeds[name] for name in wanted & feeds.keys()})
        tokens, seen = [int(logits[0, -1].argmax())], total
        yield tokens[0]


def find_file(model: str, name: str) -> Path:
    """A file of a local folder, or else of the Hugging Face repository of that name."""
    if Path(model).is_dir():
        flat = Path(model) / Path(name).name
        return flat if flat.exists() else Path(model) / name
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(model, name))


def find_decoder(model: str, name: str) -> Path:
    """The model's ONNX file. If there is none, ONNX Runtime's model builder makes one, once."""
    if Path(model).is_dir():
        return find_file(model, name)
    from huggingface_hub.constants import HF_ASSETS_CACHE, HF_HUB_CACHE
    from huggingface_hub.errors import EntryNotFoundError

    try:
        return find_file(model, name)
    except EntryNotFoundError:
        folder = Path(HF_ASSETS_CACHE, "onnxrun", model)
    if not folder.exists():
        print(f"Found no {name} in {model}; converting it into {folder}", file=sys.stderr)
        partial = folder.with_name(f"{folder.name}.part")
        builder = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-m", model]
        options = ["-o", str(partial), "-c", HF_HUB_CACHE, "-p", "fp32", "-e", "cpu"]
        options += ["--extra_options", "hf_token=false"]
        done = subprocess.run([*builder, *options], capture_output=True, text=True)
        if done.returncode != 0:
            sys.exit(done.stderr)
        partial.rename(folder)
    return folder / "model.onnx"


def main() -> None:
    parser = argparse.ArgumentParser(description="Generates text greedily from an ONNX decoder.")
    parser.add_argument("prompt")
    parser.add_argument(
        "--model",
        default="HuggingFaceTB/SmolLM2-135M-Instruct",
        help="a folder or a Hugging Face repository, with tokenizer.json",
    )
    parser.add_argument("--file", default="onnx/model.onnx", help="the ONNX file within it")
    parser.add_argument(
        "--plain", action="store_true", help="continue the prompt, do not answer it"
    )
    parser.add_argument("--tokens", type=int, default=64, help="the most tokens to generate")
    parser.add_argument("--threads", type=int, default=0)
    arguments = parser.parse_args()

    from tokenizers import Tokenizer
    from tokenizers.decoders import DecodeStream

    tokenizer = Tokenizer.from_file(str(find_file(arguments.model, "tokenizer.json")))
    session = open_decoder(find_decoder(arguments.model, arguments.file), arguments.threads)
    prompt = tokenizer.encode(
        arguments.prompt if arguments.plain else CHAT.format(arguments.prompt)
    )
    if not prompt.ids:
        parser.error("the prompt is empty")
    ends = {tokenizer.token_to_id(token) for token in END_TOKENS}
    stream = DecodeStream(skip_special_tokens=True)
    start, count = time.perf_counter(), 0
    for _, token in zip(range(arguments.tokens), generate(session, prompt.ids), strict=False):
        if token in ends:
            break
        print(stream.step(tokenizer, token) or "", end="", flush=True)
        count += 1
    print()
    print(f"{count} tokens in {time.perf_counter() - start:.2f} s", file=sys.stderr)


if __name__ == "__main__":
    main()
