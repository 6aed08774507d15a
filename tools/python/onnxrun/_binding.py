"""ONNX Runtime's OrtValue and IOBinding, over NumPy arrays: there is no other device."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ._core import Error


def _require_cpu(device_type: str) -> None:
    if device_type != "cpu":
        raise Error(f'there is no device "{device_type}", only "cpu"')


class OrtValue:
    def __init__(self, value: Any) -> None:
        self._value = value

    @classmethod
    def ortvalue_from_numpy(
        cls, array: NDArray[Any], device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        _require_cpu(device_type)
        return cls(array)

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: DTypeLike,
        device_type: str = "cpu",
        device_id: int = 0,
    ) -> "OrtValue":
        return cls.ortvalue_from_numpy(np.zeros(shape, element_type), device_type)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self._value, dtype) if copy else np.asarray(self._value, dtype)

    def numpy(self) -> Any:
        return self._value

    def shape(self) -> list[int]:
        return list(self._value.shape)

    def is_tensor(self) -> bool:
        return isinstance(self._value, np.ndarray)

    def device_name(self) -> str:
        return "cpu"

    def update_inplace(self, array: NDArray[Any]) -> None:
        if (array.dtype, array.shape) != (self._value.dtype, self._value.shape):
            given, held = (f"{x.dtype}{list(x.shape)}" for x in (array, self._value))
            raise Error(f"{given} does not fit an OrtValue of {held}")
        self._value[...] = array


class IOBinding:
    def __init__(self) -> None:
        self._inputs: dict[str, Any] = {}
        self._targets: dict[str, OrtValue | None] = {}
        self._results: list[OrtValue] = []

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[name] = ortvalue.numpy()

    def bind_output(self, name: str, device_type: str = "cpu", device_id: int = 0) -> None:
        _require_cpu(device_type)
        self._targets[name] = None

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._targets[name] = ortvalue

    def get_outputs(self) -> list[OrtValue]:
        return self._results

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [result.numpy().copy() for result in self._results]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._targets.clear()

    def synchronize_inputs(self) -> None:
        """There is nothing to wait for."""

    def synchronize_outputs(self) -> None:
        """There is nothing to wait for."""

    def _store(self, values: Sequence[Any]) -> None:
        self._results = []
        for target, value in zip(self._targets.values(), values, strict=True):
            if target is not None:
                target.update_inplace(value)
            self._results.append(target or OrtValue(value))
