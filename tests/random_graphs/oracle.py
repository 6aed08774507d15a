"""ONNX's reference evaluator, with NumPy forms of what it loops over or sums in 16 bits.

These cover the attributes that the motifs use, and compute in float64.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun
from scipy.special import erf, expit


def windows(x, kernel, strides=(1, 1), dilations=(1, 1), pad=0):
    """[n, channels, rows, columns, kernel rows, kernel columns]."""
    (down, across), (far, wide) = strides, dilations
    padded = np.pad(x, [(0, 0), (0, 0), (pad, pad), (pad, pad)])
    extent = (kernel[0] - 1) * far + 1, (kernel[1] - 1) * wide + 1
    return sliding_window_view(padded, extent, (2, 3))[:, :, ::down, ::across, ::far, ::wide]


def conv(x, w, bias=None, *, group, pads, dilations, **_):
    patches = windows(x, w.shape[2:], (1, 1), dilations or (1, 1), pads[0])
    n, _, rows, columns = patches.shape[:4]
    patches = patches.transpose(0, 1, 4, 5, 2, 3).reshape(n, group, -1, rows * columns)
    y = (w.reshape(group, len(w) // group, -1) @ patches).reshape(n, -1, rows, columns)
    return y if bias is None else y + bias[:, None, None]


def conv_transpose(x, w, *, pads, **_):
    """Of stride 2."""
    n, _, rows, columns = x.shape
    size, pad = w.shape[2], pads[0]
    y = np.zeros([n, w.shape[1], 2 * rows + size - 2, 2 * columns + size - 2])
    for i, j in np.ndindex(size, size):
        part = w[:, :, i, j].T @ x.reshape(n, -1, rows * columns)
        y[:, :, i : i + 2 * rows : 2, j : j + 2 * columns : 2] += part.reshape(n, -1, rows, columns)
    return y[:, :, pad : pad + 2 * rows, pad : pad + 2 * columns]


def pooled(x, kernel_shape, strides, **_):
    return windows(x, kernel_shape, strides)


def softmax(x, axis):
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


INEXACT = {
    "Conv": conv,
    "ConvTranspose": conv_transpose,
    "AveragePool": lambda x, **attributes: pooled(x, **attributes).mean((4, 5)),
    "GlobalAveragePool": lambda x: x.mean((2, 3), keepdims=True),
    "MatMul": np.matmul,
    "ReduceMean": lambda x, axes, **_: x.mean(tuple(axes.astype(int)), keepdims=True),
    "Softmax": softmax,
    "Erf": erf,
    "Sigmoid": expit,
    "Tanh": np.tanh,
}
SELECTIONS = {
    "MaxPool": lambda x, **attributes: pooled(x, **attributes).max((4, 5)),
    "Resize": lambda x, *_, **__: x.repeat(2, 2).repeat(2, 3),
}


def evaluate(model, feed_sets, shake=lambda y: y):
    """The outputs for each set of inputs. `shake` may add rounding errors to an inexact result."""

    def operator(name, function):
        def run(_, *inputs, **attributes):
            y = function(*(x if x is None else x.astype(float) for x in inputs), **attributes)
            return (np.asarray(shake(y) if name in INEXACT else y).astype(inputs[0].dtype),)

        return type(name, (OpRun,), {"_run": run})

    with np.errstate(all="ignore"):
        own = [operator(*item) for item in (INEXACT | SELECTIONS).items()]
        evaluator = ReferenceEvaluator(model, new_ops=own)
        return [evaluator.run(None, feeds) for feeds in feed_sets]
