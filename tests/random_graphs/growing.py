"""A graph that is grown from motifs, with the small deviations that a pass might overlook."""

import numpy as np
from onnx import helper

from harness import Graph, dtype_of, onnx_type

COMMUTATIVE = ("Add", "Mul", "Equal")


class Growing(Graph):
    """Its motifs pass on an image [n, channels, h, w] or a sequence [n, h, channels]."""

    def __init__(self, rng):
        super().__init__(opset=20)
        self.rng = rng
        self.dtype = dtype_of(self.pick("float32", "float32", "float32", "float16", "bfloat16"))
        self.chosen_opsets[""] = 24 if self.dtype.name == "bfloat16" else self.pick(19, 20, 22)
        # Quantising and ranking say nothing of NaN, so a graph has either those or such inputs.
        self.is_tame = self.chance(0.5)
        self.deviation = self.pick(0, 0.02, 0.02, 0.1)
        self.outputs = []
        # By input, what makes its value from the free sizes.
        self.makers = {}
        # The inputs and constants that were measured or learned, whose last bits are chance.
        self.inexact = set()
        self.is_image = self.channels = None

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def chance(self, probability):
        return self.rng.random() < probability

    def free_input(self, shape, make, dtype=None):
        """`shape` holds sizes and the names of free ones. `make` takes the shape of one run."""
        dtype = dtype_of(dtype or self.dtype)
        name = self.input(0, helper.make_tensor_type_proto(onnx_type(dtype), shape))
        self.makers[name] = lambda sizes: np.asarray(make([sizes.get(n, n) for n in shape]), dtype)
        return name

    def data(self, *shape):
        name = self.free_input(shape, self._draw_data)
        self.inexact.add(name)
        return name

    def _draw_data(self, shape):
        values = self.rng.normal(size=shape)
        if values.size and self.chance(0.2):
            values[..., : shape[-1] // 2] = 0
        if values.size and not self.is_tame and self.chance(0.5):
            # After attention it would make many tokens equal, and chance would pick among them.
            huge = [1e8] if self.dtype == np.float32 and self.is_image else []
            values.flat[self.rng.integers(values.size)] = self.pick(np.nan, np.inf, -np.inf, *huge)
        return values

    def learned(self, *shape, scale=1.0, mean=0.0):
        name = self.constant((mean + self.rng.normal(size=shape) * scale).astype(self.dtype))
        self.inexact.add(name)
        return name

    def number(self, value):
        """Now and then a little off, or with axes of its own."""
        shape = self.pick([1], [1, 1, 1]) if self.chance(2 * self.deviation) else []
        return np.full(shape, value * (1.25 if self.chance(self.deviation / 2) else 1), self.dtype)

    def exact(self, value):
        return np.array(value, self.dtype)

    def add(self, op, *inputs, **attributes):
        """Like op(), but the result may also be an output, or have further readers."""
        if op in COMMUTATIVE and self.chance(0.5):
            inputs = inputs[::-1]
        result = self.op(op, *inputs, **attributes)
        if self.chance(self.deviation):
            self.outputs.append(result)
        elif self.chance(self.deviation):
            self.outputs.append(self.op(self.pick("Shape", "Shape", "Transpose", "Size"), result))
        return result

    def combine(self, op, whole, operand):
        """A binary node whose result has the shape of `whole`. It may read that twice."""
        return self.add(op, whole, whole if self.chance(2 * self.deviation) else operand)

    def cast(self, value, dtype=None):
        return self.add("Cast", value, to=onnx_type(dtype or self.dtype))

    def sizes_of(self, value, *entries):
        """A shape in which "0" stands for the first size of `value`, and so on."""
        shape = self.op("Shape", value)
        parts = [
            self.op("Gather", shape, np.array([int(entry)]))
            if isinstance(entry, str)
            else np.array([entry])
            for entry in entries
        ]
        return self.op("Concat", *parts, axis=0)

    def draw_feeds(self, sizes):
        return {name: make(sizes) for name, make in self.makers.items()}
