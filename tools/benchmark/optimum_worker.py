"""Exports models with optimum, or times its generate() on whatever `onnxruntime` is there.

optimum_worker.py export FOLDER
optimum_worker.py time FOLDER RESULTS FILTER ROUNDS THREADS...
"""

import pickle
import re
import sys
import time
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

EXPORTS = {
    "distilbert/distilgpt2": "text-generation-with-past",
    "google-t5/t5-small": "text2text-generation-with-past",
    "openai/whisper-tiny": "automatic-speech-recognition-with-past",
}
# The model, optimum's class for it, and the beams.
CASES = {
    "distilgpt2": ("distilgpt2", "ORTModelForCausalLM", 1),
    "t5-small": ("t5-small", "ORTModelForSeq2SeqLM", 1),
    "t5-small, four beams": ("t5-small", "ORTModelForSeq2SeqLM", 4),
    "whisper-tiny": ("whisper-tiny", "ORTModelForSpeechSeq2Seq", 1),
}
TOKENS = 32
TEXT = (
    "translate English to German: The old ship left the harbour at dawn, and nobody in the town"
    " believed that it would come back before the first storms of the winter had passed."
)


def export(folder: Path) -> None:
    for repository, task in EXPORTS.items():
        finished = folder / Path(repository).name
        if not finished.exists():
            partial = finished.with_suffix(".part")
            exporter = import_module("optimum.exporters.onnx")
            exporter.main_export(repository, partial, task, do_validation=False)
            partial.rename(finished)


class Stopwatch:
    """Adds up the time in all sessions, and notes what each step of a decoder took and gave."""

    def __init__(self, runtime: Any) -> None:
        self.seconds = 0.0
        self.steps: list[tuple[list[int], np.ndarray]] = []
        run = runtime.InferenceSession.run

        def timed(session: Any, names: Any, feeds: dict[str, np.ndarray], *rest: Any) -> Any:
            start = time.perf_counter()
            results = run(session, names, feeds, *rest)
            self.seconds += time.perf_counter() - start
            if session.get_outputs()[0].name == "logits":
                self.steps.append((feeds["input_ids"].tolist(), results[0][:, -1, ::64].copy()))
            return results

        runtime.InferenceSession.run = timed


def inputs_for(model: Path) -> Any:
    transformers = import_module("transformers")
    if "whisper" not in model.name:
        return transformers.AutoTokenizer.from_pretrained(model)(TEXT, return_tensors="pt")
    seconds = np.arange(5 * 16000) / 16000
    sweep = 0.3 * np.sin(2 * np.pi * (200 + 100 * seconds) * seconds)
    features = transformers.AutoFeatureExtractor.from_pretrained(model)
    return {**features(sweep, sampling_rate=16000, return_tensors="pt"), "language": "en"}


def time_cases(folder: Path, pattern: str, rounds: int, thread_counts: list[int]) -> dict[Any, Any]:
    """By case, precision and threads: the least time, and the steps."""
    runtime, classes = import_module("onnxruntime"), import_module("optimum.onnxruntime")
    import_module("torch").set_num_threads(1)
    stopwatch, results = Stopwatch(runtime), {}
    precisions = ["exact", "fast"] if hasattr(runtime.SessionOptions(), "precision") else [""]
    for case in (case for case in CASES if re.search(pattern, case)):
        name, kind, beams = CASES[case]
        inputs = inputs_for(folder / name)
        for precision, threads in ((p, n) for p in precisions for n in thread_counts):
            options = runtime.SessionOptions()
            options.intra_op_num_threads = threads
            if precision:
                options.precision = precision
            merged = {} if name == "distilgpt2" else {"use_merged": True}
            model = getattr(classes, kind).from_pretrained(
                folder / name, session_options=options, use_io_binding=False, **merged
            )
            times = []
            for _ in range(1 + rounds):
                stopwatch.seconds, stopwatch.steps = 0, []
                lengths = {"min_new_tokens": TOKENS, "max_new_tokens": TOKENS}
                model.generate(**inputs, **lengths, num_beams=beams, do_sample=False)
                times.append(stopwatch.seconds)
            results[case, precision, threads] = min(times[1:]), stopwatch.steps
    return results


if __name__ == "__main__":
    if sys.argv[1] == "export":
        export(Path(sys.argv[2]))
    else:
        folder, target, pattern, rounds, *threads = sys.argv[2:]
        timed = time_cases(Path(folder), pattern, int(rounds), [int(n) for n in threads])
        Path(target).write_bytes(pickle.dumps(timed))
