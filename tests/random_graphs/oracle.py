"""ONNX's reference evaluator, with NumPy forms of the operators that are slow or coarse there."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun


def windows(x, kernel, pads=None, strides=None, dilations=None):
    """[n, channels, rows, columns, kernel rows, kernel columns], in float64."""
    top, left, bottom, right = pads or [0] * 4
    (down, across), (far, wide) = strides or [1, 1], dilations or [1, 1]
    padded = np.pad(x.astype(float), [(0, 0), (0, 0), (top, bottom), (left, right)])
    extent = (kernel[0] - 1) * far + 1, (kernel[1] - 1) * wide + 1
    return sliding_window_view(padded, extent, (2, 3))[:, :, ::down, ::across, ::far, ::wide]


class Conv(OpRun):
    def _run(self, x, w, bias=None, group=1, pads=None, dilations=None, **_):
        patches = windows(x, w.shape[2:], pads, None, dilations)
        n, _, rows, columns = patches.shape[:4]
        patches = patches.transpose(0, 1, 4, 5, 2, 3).reshape(n, group, -1, rows * columns)
        y = w.astype(float).reshape(group, len(w) // group, -1) @ patches
        y = y.reshape(n, -1, rows, columns)
        return ((y if bias is None else y + bias.astype(float)[:, None, None]).astype(x.dtype),)


class ConvTranspose(OpRun):
    def _run(self, x, w, pads=None, **_):
        """Of stride 2."""
        n, _, rows, columns = x.shape
        size, pad = w.shape[2], pads[0]
        y = np.zeros([n, w.shape[1], 2 * rows + size - 2, 2 * columns + size - 2])
        for i, j in np.ndindex(size, size):
            part = w[:, :, i, j].astype(float).T @ x.astype(float).reshape(n, -1, rows * columns)
            y[:, :, i : i + 2 * rows : 2, j : j + 2 * columns : 2] += part.reshape(
                n, -1, rows, columns
            )
        return (y[:, :, pad : pad + 2 * rows, pad : pad + 2 * columns].astype(x.dtype),)


class MaxPool(OpRun):
    def _run(self, x, kernel_shape=None, strides=None, **_):
        return (windows(x, kernel_shape, None, strides).max((4, 5)).astype(x.dtype),)


class AveragePool(OpRun):
    def _run(self, x, kernel_shape=None, strides=None, **_):
        return (windows(x, kernel_shape, None, strides).mean((4, 5)).astype(x.dtype),)


class Resize(OpRun):
    def _run(self, x, *_, **__):
        """To the nearest pixel, at twice the size."""
        return (x.repeat(2, 2).repeat(2, 3),)


def summed_in_float64(name, function):
    """The evaluator adds 16-bit floats up one by one, in their own type."""

    def run(_, x, *others, **attributes):
        return (function(x.astype(float), *others, **attributes).astype(x.dtype),)

    return type(name, (OpRun,), {"_run": run})


def softmax(x, axis):
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


QUICK = [
    *(Conv, ConvTranspose, MaxPool, AveragePool, Resize),
    summed_in_float64("MatMul", lambda a, b: a @ b.astype(float)),
    summed_in_float64("Softmax", softmax),
    summed_in_float64("ReduceMean", lambda x, axes, **_: x.mean(tuple(axes), keepdims=True)),
    summed_in_float64("GlobalAveragePool", lambda x: x.mean((2, 3), keepdims=True)),
]


def evaluate(model, feed_sets):
    with np.errstate(all="ignore"):
        evaluator = ReferenceEvaluator(model, new_ops=QUICK)
        return [evaluator.run(None, feeds) for feeds in feed_sets]
