"""ONNX Runtime's IOBinding. A run reads and writes the memory that is bound, without a copy."""

import copy
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from numpy.typing import DTypeLike, NDArray

from . import _core, _errors
from ._devices import require_cpu
from ._options import RunOptions
from ._value import OrtValue, OrtValueVector, element_type_of

if TYPE_CHECKING:
    from ._session import InferenceSession


def _array_at(address: int, element_type: int | DTypeLike, shape: Sequence[int]) -> NDArray[Any]:
    code = element_type_of(element_type)
    if _core.element_bits(code) < 8:
        raise _errors.NotImplemented(f"packed {_core.type_name(code)} cannot be bound by address")
    return _core.array_at(address, code, [int(size) for size in shape])


class IOBinding:
    def __init__(self, session: "InferenceSession") -> None:
        self._session = session
        self._inputs: dict[str, Any] = {}
        #: What each output was bound to, or else its last result.
        self._outputs: dict[str, OrtValue] = {}
        #: The arrays that outputs must be written into.
        self._targets: dict[str, NDArray[Any]] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        if name not in self._session._input_names:
            raise _errors.InvalidArgument(f'the model has no input "{name}"')
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self.bind_cpu_input(name, ortvalue.numpy())

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: int | DTypeLike,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        """The memory at `buffer_ptr` is the caller's to keep alive."""
        require_cpu(device_type)
        self.bind_cpu_input(name, _array_at(buffer_ptr, element_type, shape))

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: int | DTypeLike | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without `buffer_ptr`, each run makes a new value."""
        require_cpu(device_type)
        if buffer_ptr is None:
            return self.bind_ortvalue_output(name, OrtValue(None))
        if element_type is None or shape is None:
            raise _errors.InvalidArgument(f'the buffer for "{name}" needs a type and a shape')
        self.bind_ortvalue_output(name, OrtValue(_array_at(buffer_ptr, element_type, shape)))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._outputs[name] = ortvalue
        self._targets.pop(name, None)
        if ortvalue.is_tensor():
            self._targets[name] = ortvalue.numpy()

    def get_outputs(self) -> list[OrtValue]:
        return list(self._outputs.values())

    def get_outputs_as_ortvaluevector(self) -> OrtValueVector:
        return OrtValueVector(self._outputs.values())

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [copy.deepcopy(value.numpy()) for value in self._outputs.values()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._targets.clear()

    def synchronize_inputs(self) -> None:
        """There is nothing to wait for."""

    def synchronize_outputs(self) -> None:
        """There is nothing to wait for."""

    @property
    def _iobinding(self) -> "IOBinding":
        """Where ONNX Runtime has its SessionIOBinding."""
        return self

    def _run(self, session: "InferenceSession", run_options: RunOptions | None) -> None:
        if not self._outputs:
            raise _errors.InvalidArgument("no output is bound")
        names = list(self._outputs)
        results = session._run_into(names, self._inputs, self._targets, run_options)
        for name, result in zip(names, results, strict=True):
            if name not in self._targets:
                self._outputs[name] = OrtValue(result)


SessionIOBinding = IOBinding
