"""Benchmark cases: folders in the layout of ONNX's backend tests, made on first use."""

import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from .float64 import float64_outputs

Feeds = Mapping[str, np.ndarray]

# A change in the order of a sum moves such a model's largest error up or down by this factor.
PEER_ERRORS = 3


@dataclass
class Recipe:
    """`write` puts the model at the given path, and returns one or more sets of inputs."""

    name: str
    write: Callable[[Path], list[Feeds]]
    # Outputs may differ from the peer's by this share of the largest one, beyond 0.1% of their own.
    tolerance: float = 1e-4
    # If set, a run in float64 is the judge instead, and the peer's own error widens the tolerance.
    magnifies_rounding: bool = False


def peer_outputs(model: Path, feed_sets: list[Feeds]) -> list[list[Any]]:
    """What ONNX Runtime gives with its optimisations off."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model, options)
    return [session.run(None, dict(feeds)) for feeds in feed_sets]


def make_case(recipe: Recipe, cache: Path) -> Path:
    folder = cache / recipe.name
    if folder.exists():
        return folder
    draft = cache.parent / f"{cache.name}.draft" / recipe.name
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    feed_sets = recipe.write(draft / "model.onnx")
    largest = peer_error = 0.0
    for index, outputs in enumerate(peer_outputs(draft / "model.onnx", feed_sets)):
        if recipe.magnifies_rounding:
            exact = float64_outputs(draft / "model.onnx", dict(feed_sets[index]))
            pairs = list(zip(exact, outputs, strict=True))
            peer_error = max(peer_error, *(float(np.abs(a - b).max()) for a, b in pairs))
            outputs = [a.astype(b.dtype) for a, b in pairs]
        data = draft / f"test_data_set_{index}"
        data.mkdir()
        for number, (name, array) in enumerate(feed_sets[index].items()):
            onnx.save_tensor(numpy_helper.from_array(array, name), data / f"input_{number}.pb")
        for number, array in enumerate(outputs):
            onnx.save_tensor(numpy_helper.from_array(array), data / f"output_{number}.pb")
            largest = max(largest, float(np.abs(array.astype(float)).max(initial=0)))
    atol = max(recipe.tolerance * largest, PEER_ERRORS * peer_error)
    (draft / "data.json").write_text(f'{{"rtol": 1e-3, "atol": {atol}}}\n')
    cache.mkdir(parents=True, exist_ok=True)
    return draft.rename(folder)


def read_feeds(case: Path) -> list[dict[str, np.ndarray]]:
    tensor_sets = [
        [onnx.load_tensor(path) for path in data.glob("input_*.pb")]
        for data in sorted(case.glob("test_data_set_*"))
    ]
    return [{t.name: numpy_helper.to_array(t).copy() for t in tensors} for tensors in tensor_sets]
