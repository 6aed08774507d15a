"""A model of one node, and short ways to spell its inputs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

rng = np.random.default_rng(0)

# The peer lacks kernels for some newer versions.
OPSET = 21
COMMON_TYPES = ["float16", "float64", "int32", "int64", "uint8"]
TELLING_ATTRIBUTES = ["axis", "perm", "mode", "to", "group", "fmod"]


@dataclass
class Constant:
    """An input that is stored in the model, as weights are. Plain lists and numbers are too."""

    array: np.ndarray


@dataclass
class OperatorCase:
    """An input that is fed is an array, a tuple for a sequence, or a dict for a map."""

    op: str
    inputs: list[Any]
    attributes: dict[str, Any]
    outputs: int
    opset: int

    def label(self) -> str:
        fed = [describe(value) for value in self.inputs if is_fed(value)][:2]
        telling = [f"{k}={v}" for k, v in self.attributes.items() if k in TELLING_ATTRIBUTES]
        return " ".join([self.op, *fed, *telling])

    def schema(self) -> onnx.defs.OpSchema | None:
        """The newest up to the case's opset, or else the first. None outside ONNX."""
        domain, _, name = self.op.rpartition(":")
        for opset in range(self.opset, onnx.defs.onnx_opset_version() + 1):
            if onnx.defs.has(name, opset, domain):
                return onnx.defs.get_schema(name, opset, domain)
        return None

    def in_common_types(self) -> Iterator["OperatorCase"]:
        """The case, and then with other types that its schema allows in place of float32."""
        yield self
        schema = self.schema()
        floats = [index for index, value in enumerate(self.inputs) if is_float32(value)]
        if not schema or not floats or "body" in self.attributes:
            return
        variables = [schema.inputs[min(i, len(schema.inputs) - 1)].type_str for i in floats]
        changing = [i for i, name in zip(floats, variables, strict=True) if name == variables[0]]
        constraints = {c.type_param_str: c.allowed_type_strs for c in schema.type_constraints}
        for dtype in COMMON_TYPES:
            allowed = f"tensor({dtype.replace('float64', 'double')})"
            if allowed in constraints.get(variables[0], []) and is_fed(self.inputs[floats[0]]):
                inputs = [cast(v, dtype) if i in changing else v for i, v in enumerate(self.inputs)]
                yield replace(self, inputs=inputs)

    def model_and_feeds(self) -> tuple[bytes, dict[str, Any]]:
        domain, _, name = self.op.rpartition(":")
        graph = helper.make_graph([], name, [], [])
        names, feeds = [], {}
        for index, value in enumerate(self.inputs):
            names.append("" if value is None else f"x{index}")
            if is_fed(value):
                feeds[names[-1]] = list(value) if isinstance(value, tuple) else value
                graph.input.append(helper.make_value_info(names[-1], type_of(value)))
            elif value is not None:
                array = value.array if isinstance(value, Constant) else np.asarray(value)
                graph.initializer.append(numpy_helper.from_array(array, names[-1]))
        outputs = [f"y{index}" for index in range(self.outputs)]
        graph.node.append(helper.make_node(name, names, outputs, domain=domain, **self.attributes))
        graph.output.extend(map(helper.make_empty_tensor_value_info, outputs))
        schema = self.schema()
        since = schema.since_version if schema else 1
        opsets = {"": self.opset, domain: since if domain else max(since, self.opset)}
        if name in ("TreeEnsembleRegressor", "TreeEnsembleClassifier"):
            opsets[domain] = 3  # They are deprecated after it.
        imports = [helper.make_opsetid(*entry) for entry in opsets.items()]
        model = helper.make_model(graph, opset_imports=imports, ir_version=10)
        return model.SerializeToString(), feeds


def is_fed(value: Any) -> bool:
    return isinstance(value, np.ndarray | tuple | dict)


def is_float32(value: Any) -> bool:
    array = value.array if isinstance(value, Constant) else value
    return isinstance(array, np.ndarray) and array.dtype == np.float32


def cast(value: Any, dtype: str) -> Any:
    if isinstance(value, Constant):
        return Constant(cast(value.array, dtype))
    are_fractions = "int" in dtype and np.abs(value).max() < 1
    return np.asarray(np.abs(value) * 10 if are_fractions else value).astype(dtype)


def describe(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"{value.dtype}{list(value.shape)}".replace(" ", "")
    return f"{len(value)}x{describe(value[0]) if isinstance(value, tuple) else 'entry'}"


def type_of(value: Any) -> onnx.TypeProto:
    if isinstance(value, tuple):
        return helper.make_sequence_type_proto(type_of(value[0]))
    if isinstance(value, dict):
        return helper.make_map_type_proto(onnx.TensorProto.INT64, type_of(x()))
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)


def case(op: str, *inputs: Any, **attributes: Any) -> OperatorCase:
    outputs, opset = attributes.pop("outputs", 1), attributes.pop("opset", OPSET)
    return OperatorCase(op, list(inputs), attributes, outputs, opset)


def x(*shape: int, dtype: str = "float32") -> np.ndarray:
    """Floats in (0.1, 0.9), integers in [1, 9], or booleans."""
    values = rng.uniform(0.1, 0.9, shape)
    return np.asarray(values < 0.5) if dtype == "bool" else cast(values, dtype)


def w(*shape: int, dtype: str = "float32") -> Constant:
    return Constant(x(*shape, dtype=dtype) - (0.5 if "float" in dtype else 0))


def fixed(value: float | list[float], dtype: str = "float32") -> Constant:
    return Constant(np.array(value, dtype))
