"""Translates between the names of element types. optimum needs it to run a model."""

from typing import Any

import numpy as np

from onnxrun import InferenceSession, NodeArg, _core
from onnxrun._absent import absent_names
from onnxrun._value import ELEMENT_TYPES

__getattr__ = absent_names(__name__)


def _type_of(name: str, values: list[NodeArg]) -> str:
    for value in values:
        if value.name == name:
            return value.type
    raise ValueError(f'there is no "{name}" among {[value.name for value in values]}')


def _declared(session: InferenceSession) -> list[NodeArg]:
    return session.get_inputs() + session.get_outputs()


class TypeHelper:
    """An `ort_type` is a NodeArg's, such as "tensor(float)"."""

    @staticmethod
    def get_input_type(ort_session: InferenceSession, name: str) -> str:
        return _type_of(name, ort_session.get_inputs())

    @staticmethod
    def get_output_type(ort_session: InferenceSession, name: str) -> str:
        return _type_of(name, ort_session.get_outputs())

    @staticmethod
    def ort_type_to_onnx_type(ort_type: str) -> int:
        if ort_type not in ELEMENT_TYPES:
            raise ValueError(f"{ort_type} is not the type of a tensor")
        return ELEMENT_TYPES[ort_type]

    @staticmethod
    def ort_type_to_numpy_type(ort_type: str) -> Any:
        return _core.numpy_type(TypeHelper.ort_type_to_onnx_type(ort_type)).type

    @staticmethod
    def ort_type_to_torch_type(ort_type: str) -> Any:
        return TypeHelper.numpy_type_to_torch_type(TypeHelper.ort_type_to_numpy_type(ort_type))

    @staticmethod
    def numpy_type_to_torch_type(numpy_type: Any) -> Any:
        import torch

        name = np.dtype(numpy_type).name
        if not isinstance(getattr(torch, name, None), torch.dtype):
            raise ValueError(f"PyTorch has no {name}")
        return getattr(torch, name)

    @staticmethod
    def torch_type_to_numpy_type(torch_type: Any) -> Any:
        name = str(torch_type).removeprefix("torch.")
        for element_type in ELEMENT_TYPES.values():
            if _core.numpy_type(element_type).name == name:
                return _core.numpy_type(element_type).type
        raise ValueError(f"ONNX has no {name}")

    @staticmethod
    def get_io_onnx_type_map(ort_session: InferenceSession) -> dict[str, int]:
        return {x.name: TypeHelper.ort_type_to_onnx_type(x.type) for x in _declared(ort_session)}

    @staticmethod
    def get_io_numpy_type_map(ort_session: InferenceSession) -> dict[str, Any]:
        return {x.name: TypeHelper.ort_type_to_numpy_type(x.type) for x in _declared(ort_session)}

    @staticmethod
    def get_io_torch_type_map(ort_session: InferenceSession) -> dict[str, Any]:
        return {x.name: TypeHelper.ort_type_to_torch_type(x.type) for x in _declared(ort_session)}
