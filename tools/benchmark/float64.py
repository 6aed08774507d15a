"""Runs a float32 model in float64, as the judge of one that magnifies rounding errors."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun


def convolve(function: str, x: Any, w: Any, b: Any, attributes: dict[str, Any]) -> tuple[Any]:
    """By PyTorch, since the reference evaluator would take minutes."""
    import torch

    rank = x.ndim - 2
    pads = attributes["pads"] or [0] * 2 * rank
    if pads[:rank] != pads[rank:] or attributes["auto_pad"] != "NOTSET":
        raise NotImplementedError("pads that differ between the two ends")
    y = getattr(torch.nn.functional, f"{function}{rank}d")(
        *(None if array is None else torch.tensor(array.copy()) for array in (x, w, b)),
        stride=attributes["strides"] or 1,
        padding=pads[:rank],
        dilation=attributes["dilations"] or 1,
        groups=attributes["group"],
    )
    return (y.numpy(),)


class Conv(OpRun):
    def _run(self, x: Any, w: Any, b: Any = None, **attributes: Any) -> tuple[Any]:
        return convolve("conv", x, w, b, attributes)


class ConvTranspose(OpRun):
    def _run(self, x: Any, w: Any, b: Any = None, **attributes: Any) -> tuple[Any]:
        return convolve("conv_transpose", x, w, b, attributes)


def widened(array: np.ndarray) -> np.ndarray:
    return array.astype(np.float64) if array.dtype == np.float32 else array


def float64_outputs(path: Path, feeds: dict[str, np.ndarray]) -> list[Any]:
    """For a model without subgraphs."""
    model = onnx.load(path)
    attributes = [attribute for node in model.graph.node for attribute in node.attribute]
    for tensor in [*model.graph.initializer, *(a.t for a in attributes if a.HasField("t"))]:
        tensor.CopyFrom(
            numpy_helper.from_array(widened(numpy_helper.to_array(tensor)), tensor.name)
        )
    for attribute in attributes:
        if attribute.name in ("to", "dtype") and attribute.i == onnx.TensorProto.FLOAT:
            attribute.i = onnx.TensorProto.DOUBLE
    evaluator = ReferenceEvaluator(model, new_ops=[Conv, ConvTranspose])
    return list(evaluator.run(None, {name: widened(array) for name, array in feeds.items()}))
