"""The interface of onnx.backend, which ONNX's own test runner takes. It needs the onnx package."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

from onnxrun import Error, InferenceSession, SessionOptions


class PreparedModel(base.BackendRep):
    def __init__(self, session: InferenceSession) -> None:
        self.session = session

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """`inputs` is a mapping by name, a list in the model's order, or the only array."""
        if not isinstance(inputs, Mapping):
            values = [inputs] if isinstance(inputs, np.ndarray) else list(inputs)
            declared = self.session.get_inputs() + self.session.get_overridable_initializers()
            if len(values) > len(declared):
                raise Error(f"{len(values)} inputs were given, but the model has {len(declared)}")
            inputs = {entry.name: value for entry, value in zip(declared, values, strict=False)}
        return tuple(self.session.run(None, inputs))


class Backend(base.Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def prepare(cls, model: Any, device: str = "CPU", **kwargs: Any) -> PreparedModel:
        """`model` is a ModelProto, its bytes or a path. Keywords may name SessionOptions."""
        if not cls.supports_device(device):
            raise Error(f'there is no device "{device}", only "CPU"')
        options = {key: value for key, value in kwargs.items() if hasattr(SessionOptions, key)}
        source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
        return PreparedModel(InferenceSession(source, SessionOptions(**options)))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Any = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Runs one node on a list of arrays, at `opset_version` or else at its newest version."""
        feed = dict(zip(filter(None, node.input), map(np.asarray, inputs), strict=True))
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feed.items()
        ]
        results = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        opset = kwargs.get("opset_version")
        opset = opset or onnx.defs.get_schema(node.op_type, node.domain).since_version
        graph = helper.make_graph([node], node.op_type, declared, results)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid(node.domain, opset)])
        return cls.prepare(model, device, **kwargs).run(feed)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run = run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
