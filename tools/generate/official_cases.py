"""Writes the installed onnx release's node and simple tests as folders for `onnx-run test`.

Usage: official_cases.py FOLDER

The release keeps its node tests only in memory, and takes a while to compute them.
"""

import json
import shutil
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.case.test_case import TestCase
from onnx.backend.test.loader import DATA_DIR, load_model_tests

DEFAULT_TOLERANCE = {"rtol": 1e-3, "atol": 1e-7}


def serialize(value: Any, declared: onnx.ValueInfoProto) -> bytes:
    """The bytes of the .pb file for a graph's input or output."""
    if isinstance(value, onnx.TensorProto):
        return value.SerializeToString()
    converters: dict[str | None, Any] = {
        "tensor_type": lambda array, name: numpy_helper.from_array(np.asarray(array), name),
        "sequence_type": numpy_helper.from_list,
        "optional_type": numpy_helper.from_optional,
        "map_type": numpy_helper.from_dict,
    }
    convert = converters[declared.type.WhichOneof("value")]
    return bytes(convert(value, declared.name).SerializeToString())


def tolerance(case: TestCase) -> dict[str, float]:
    """What ONNX's runner allows. For bfloat16 that is two units in the last place."""
    assert case.model is not None
    types = {output.type.tensor_type.elem_type for output in case.model.graph.output}
    least = 2**-6 if types == {onnx.TensorProto.BFLOAT16} else 0
    return {"rtol": max(case.rtol, least), "atol": case.atol}


def write_case(case: TestCase, folder: Path) -> None:
    assert case.model is not None and case.data_sets is not None
    folder.mkdir(parents=True)
    onnx.save(case.model, folder / "model.onnx")
    if tolerance(case) != DEFAULT_TOLERANCE:
        (folder / "data.json").write_text(json.dumps(tolerance(case)))
    graph = case.model.graph
    for number, (inputs, outputs) in enumerate(case.data_sets):
        data = folder / f"test_data_set_{number}"
        data.mkdir()
        for kind, values, declared in (
            ("input", inputs, graph.input),
            ("output", outputs, graph.output),
        ):
            for index, value in enumerate(values):
                (data / f"{kind}_{index}.pb").write_bytes(serialize(value, declared[index]))


def write_cases(folder: Path) -> None:
    """Makes `folder`, with node/ and simple/ in it. It appears whole or not at all."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Some cases overflow or divide by zero on purpose.
        staged = Path(scratch, "cases")
        for case in load_model_tests(kind="node"):
            write_case(case, staged / "node" / case.name)
        shutil.copytree(Path(DATA_DIR, "simple"), staged / "simple")
        staged.rename(folder)


if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    if Path(sys.argv[1]).exists():
        sys.exit(f"{sys.argv[1]} exists already")
    write_cases(Path(sys.argv[1]))
