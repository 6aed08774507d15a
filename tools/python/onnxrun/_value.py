"""ONNX Runtime's OrtValue, over NumPy arrays: there is no other device."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _core
from ._absent import absent
from ._devices import OrtMemoryInfo, require_cpu
from ._errors import InvalidArgument

#: ONNX's number for each type of tensor, by a name such as "tensor(float)".
ELEMENT_TYPES = {
    f"tensor({_core.type_name(code)})": code for code in range(1, _core.ELEMENT_TYPE_COUNT)
}
_DLPACK_CPU = (1, 0)
# NumPy's DLPack knows no bfloat16, so that passes through it as uint16.
_BFLOAT16 = ELEMENT_TYPES["tensor(bfloat16)"]
_DLPACK_UINT, _DLPACK_BFLOAT = 1, 4

SparseTensor: Any = absent("onnxrun", "SparseTensor", "Give the tensor as a dense array")


def element_type_of(element_type: int | DTypeLike) -> int:
    """ONNX's number for a type that is given by that number, or as NumPy's."""
    if isinstance(element_type, int | np.integer):
        return int(element_type)
    return _core.element_type(np.empty(0, element_type))


def _described(array: NDArray[Any]) -> str:
    return f"{array.dtype}{list(array.shape)}"


def _type_name(value: Any) -> str:
    if isinstance(value, list):
        return f"seq({_type_name(value[0]) if value else ''})"
    if isinstance(value, dict):
        names = {str: "string", int: "int64", float: "float"}
        key, item = (names[type(x)] for x in next(iter(value.items()), (0, 0.0)))
        return f"map({key},{item})"
    return f"tensor({_core.type_name(_core.element_type(value))})"


def _unpacked(packed: NDArray[Any], element_type: int) -> NDArray[Any]:
    """ONNX Runtime has several narrow elements in a byte, the first in the lowest bits."""
    bits = _core.element_bits(element_type)
    stream = np.unpackbits(packed.reshape(-1).view(np.uint8), bitorder="little")
    elements = np.packbits(stream[: packed.size * bits].reshape(-1, bits), 1, bitorder="little")
    return elements.view(_core.numpy_type(element_type)).reshape(packed.shape)


class _Capsule:
    """Offers a bare DLPack capsule as NumPy wants it."""

    def __init__(self, capsule: Any) -> None:
        self._capsule = capsule

    def __dlpack__(self, **wishes: Any) -> Any:
        return self._capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CPU


class OrtValue:
    """Holds what InferenceSession.run gives: an array, a list, a dict or None."""

    def __init__(self, ortvalue: Any, numpy_obj: Any = None, session: Any = None) -> None:
        self._onnxrun_value: Any = getattr(ortvalue, "_onnxrun_value", ortvalue)

    @classmethod
    def ortvalue_from_numpy(
        cls,
        numpy_obj: NDArray[Any],
        /,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> "OrtValue":
        """Shares the array's memory if that is contiguous."""
        require_cpu(device_type)
        return cls(np.asarray(numpy_obj, order="C"))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(
        cls, data: NDArray[Any], /, onnx_element_type: int
    ) -> "OrtValue":
        """Reads the array's bytes as another type, such as uint16 as bfloat16."""
        data, dtype = np.asarray(data, order="C"), _core.numpy_type(onnx_element_type)
        if dtype.itemsize != data.itemsize or dtype.hasobject != data.dtype.hasobject:
            raise InvalidArgument(f"{data.dtype} cannot be read as {dtype}")
        if _core.element_bits(onnx_element_type) < 8 and data.dtype != dtype:
            return cls(_unpacked(data, onnx_element_type))
        return cls(data.view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: int | DTypeLike,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
        memory_info: OrtMemoryInfo | None = None,
    ) -> "OrtValue":
        require_cpu(device_type)
        return cls(np.zeros(shape, _core.numpy_type(element_type_of(element_type))))

    @classmethod
    def from_dlpack(cls, data: Any, /) -> "OrtValue":
        """Shares the memory of a DLPack capsule, or of any tensor that can make one."""
        if isinstance(data, np.ndarray | OrtValue):
            return cls.ortvalue_from_numpy(np.asarray(data))
        capsule = data.__dlpack__() if hasattr(data, "__dlpack__") else data
        is_bfloat16 = _core.retype_capsule(capsule, _DLPACK_BFLOAT, _DLPACK_UINT)
        array = np.asarray(np.from_dlpack(_Capsule(capsule)), order="C")
        if is_bfloat16:
            array = array.view(_core.numpy_type(_BFLOAT16))
        # NumPy takes such a capsule for read-only, since it has no way to say.
        return cls(_core.array_at(array.ctypes.data, _core.element_type(array), array.shape, array))

    def __dlpack__(self, *, stream: Any = None, **wishes: Any) -> Any:
        if self.element_type() != _BFLOAT16:
            return self._tensor().__dlpack__(stream=stream, **wishes)
        capsule = self._tensor().view(np.uint16).__dlpack__()
        _core.retype_capsule(capsule, _DLPACK_UINT, _DLPACK_BFLOAT)
        return capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CPU

    def to_dlpack(self) -> Any:
        return self.__dlpack__()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def numpy(self) -> Any:
        return self._onnxrun_value

    def shape(self) -> list[int]:
        return list(self._tensor().shape)

    def data_ptr(self) -> int:
        return self._tensor().ctypes.data

    def data_type(self) -> str:
        return _type_name(self.numpy())

    def element_type(self) -> int:
        """Of a tensor, or of those in a sequence."""
        value = self.numpy()
        return _core.element_type(value[0] if isinstance(value, list) and value else value)

    def tensor_size_in_bytes(self) -> int:
        """The bytes at data_ptr(), where an element of fewer than 8 bits has a byte of its own."""
        return self._tensor().nbytes

    def device_name(self) -> str:
        return "cpu"

    def has_value(self) -> bool:
        return self.numpy() is not None

    def is_tensor(self) -> bool:
        return isinstance(self.numpy(), np.ndarray)

    def is_tensor_sequence(self) -> bool:
        value = self.numpy()
        return isinstance(value, list) and all(isinstance(item, np.ndarray) for item in value)

    def is_sparse_tensor(self) -> bool:
        return False

    def update_inplace(self, data: "NDArray[Any] | OrtValue") -> None:
        """Overwrites the elements with as many others of the same type."""
        given, held = np.asarray(data), self._tensor()
        if (given.dtype, given.size) != (held.dtype, held.size):
            raise InvalidArgument(
                f"{_described(given)} does not fit an OrtValue of {_described(held)}"
            )
        held[...] = given.reshape(held.shape)

    def _tensor(self) -> NDArray[Any]:
        if not self.is_tensor():
            raise InvalidArgument("this OrtValue holds no tensor")
        return self.numpy()

    # ONNX Runtime has two classes of this name, one inside the other, and programs reach for both.
    def _get_c_value(self) -> "OrtValue":
        return self

    _ortvalue = property(_get_c_value)


class OrtValueVector(list[OrtValue]):
    def push_back(self, value: Any) -> None:
        """Takes an OrtValue or a DLPack capsule."""
        self.append(value if isinstance(value, OrtValue) else OrtValue.from_dlpack(value))

    def reserve(self, count: int) -> None:
        """A list grows by itself."""

    def shrink_to_fit(self) -> None:
        """A list shrinks by itself."""

    def element_type_at(self, index: int) -> int:
        return self[index].element_type()

    def dlpack_at(self, index: int) -> Any:
        return self[index].to_dlpack()

    def to_dlpacks(self, to_tensor: Any) -> list[Any]:
        capsules = [value.to_dlpack() for value in self]
        return capsules if to_tensor is None else [to_tensor(capsule) for capsule in capsules]


def copy_tensors(src: Sequence[OrtValue], dst: Sequence[OrtValue], stream: Any = None) -> None:
    if len(src) != len(dst):
        raise InvalidArgument(f"{len(src)} tensors cannot be copied into {len(dst)}")
    for source, target in zip(src, dst, strict=True):
        target.update_inplace(source)
