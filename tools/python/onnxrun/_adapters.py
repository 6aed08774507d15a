"""LoRA adapters: sets of weights that a run feeds to a model's inputs, and ONNX Runtime's files.

A file is a FlatBuffer. Its root table has the format's version, the adapter's, the model's and the
parameters. Each of those is a table of name, dimensions, element type and bytes.
"""

import os
import struct
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core, _errors
from ._files import write_whole
from ._value import OrtValue

_IDENTIFIER = b"TORT"
_FORMAT_VERSION = 1
_FIELDS = 4


class _Reader:
    def __init__(self, contents: bytearray) -> None:
        self._contents = contents

    def number(self, at: int | None, kind: str = "<i") -> int:
        """A field that is left out is 0."""
        if at is not None and at < 0:
            raise ValueError("an offset leads outside the file")
        return 0 if at is None else struct.unpack_from(kind, self._contents, at)[0]

    def follow(self, at: int) -> int:
        return at + self.number(at, "<I")

    def table(self, reference: int) -> list[int | None]:
        """Where each field is."""
        start = self.follow(reference)
        layout = start - self.number(start)
        listed = self.number(layout, "<H") // 2 - 2
        offsets = [self.number(layout + 4 + 2 * i, "<H") * (i < listed) for i in range(_FIELDS)]
        return [start + offset if offset else None for offset in offsets]

    def vector(self, reference: int | None, dtype: str) -> NDArray[Any]:
        if reference is None:
            return np.empty(0, dtype)
        start = self.follow(reference)
        return np.frombuffer(self._contents, dtype, self.number(start, "<I"), start + 4)

    def parameters(self, reference: int | None) -> dict[str, OrtValue]:
        found = {}
        first = 0 if reference is None else self.follow(reference) + 4
        for index in range(len(self.vector(reference, "<u4"))):
            name, dims, element_type, data = self.table(first + 4 * index)
            elements = self.vector(data, "u1").view(_plain_type(self.number(element_type)))
            array = np.require(elements.reshape(self.vector(dims, "<i8").tolist()), None, "A")
            found[self.vector(name, "u1").tobytes().decode()] = OrtValue(array)
        return found


class _Writer:
    """Writes front to back: whatever a table refers to comes after it."""

    def __init__(self) -> None:
        # The reference to the root, and one layout for every table: four fields of four bytes.
        self.contents = bytearray(struct.pack("<I4s6H", 0, _IDENTIFIER, 12, 20, 4, 8, 12, 16))

    def _start(self, reference: int) -> None:
        """Aligns what follows the next word to 8 bytes, and points `reference` at that word."""
        self.contents += bytes((4 - len(self.contents)) % 8)
        struct.pack_into("<I", self.contents, reference, len(self.contents) - reference)

    def table(self, reference: int, *numbers: int) -> range:
        """Returns where the fields are."""
        self._start(reference)
        self.contents += struct.pack("<5i", len(self.contents) - 8, *numbers)
        return range(len(self.contents) - 4 * _FIELDS, len(self.contents), 4)

    def vector(self, reference: int, count: int, elements: bytes) -> int:
        """Returns where the elements are."""
        self._start(reference)
        self.contents += struct.pack("<I", count) + elements
        return len(self.contents) - len(elements)

    def parameters(self, reference: int, values: dict[str, OrtValue]) -> None:
        first = self.vector(reference, len(values), bytes(4 * len(values)))
        for index, (name, value) in enumerate(sorted(values.items())):
            array, text = value._tensor(), name.encode()
            _plain_type(value.element_type())
            fields = self.table(first + 4 * index, 0, 0, value.element_type(), 0)
            self.vector(fields[0], len(text), text + b"\0")
            self.vector(fields[1], array.ndim, np.array(array.shape, "<i8").tobytes())
            self.vector(fields[3], array.nbytes, array.tobytes())


def _plain_type(element_type: int) -> np.dtype[Any]:
    dtype = _core.numpy_type(element_type)
    if dtype.hasobject or _core.element_bits(element_type) < 8:
        raise _errors.InvalidArgument(f"an adapter cannot hold {_core.type_name(element_type)}")
    return dtype


class AdapterFormat:
    """The contents of an .onnx_adapter file."""

    def __init__(self, adapter: None = None) -> None:
        self._adapter_version = self._model_version = 0
        self._parameters: dict[str, OrtValue] = {}

    @staticmethod
    def read_adapter(file_path: str | os.PathLike[str]) -> "AdapterFormat":
        try:
            contents = bytearray(Path(file_path).read_bytes())
        except OSError as error:
            raise _errors.NoSuchFile(f"cannot open {file_path}: {error.strerror}") from error
        adapter, reader = AdapterFormat(), _Reader(contents)
        try:
            if contents[4:8] != _IDENTIFIER:
                raise ValueError("it is another kind of file")
            format_version, adapter_version, model_version, parameters = reader.table(0)
            if reader.number(format_version) != _FORMAT_VERSION:
                raise ValueError(f"its format has the version {reader.number(format_version)}")
            adapter._adapter_version = reader.number(adapter_version)
            adapter._model_version = reader.number(model_version)
            adapter._parameters = reader.parameters(parameters)
        except (ValueError, struct.error) as error:
            raise _errors.Fail(f"cannot read the adapter {file_path}: {error}") from error
        return adapter

    def export_adapter(self, file_path: str | os.PathLike[str]) -> None:
        writer = _Writer()
        fields = writer.table(0, _FORMAT_VERSION, self._adapter_version, self._model_version, 0)
        writer.parameters(fields[3], self._parameters)
        write_whole(Path(file_path), writer.contents)

    def get_format_version(self) -> int:
        return _FORMAT_VERSION

    def get_adapter_version(self) -> int:
        return self._adapter_version

    def set_adapter_version(self, adapter_version: int) -> None:
        self._adapter_version = adapter_version

    def get_model_version(self) -> int:
        return self._model_version

    def set_model_version(self, model_version: int) -> None:
        self._model_version = model_version

    def get_parameters(self) -> dict[str, OrtValue]:
        return dict(self._parameters)

    def set_parameters(self, params: dict[str, OrtValue]) -> None:
        self._parameters = dict(params)


class LoraAdapter:
    """For RunOptions.add_active_adapter."""

    def __init__(self) -> None:
        self._parameters: dict[str, OrtValue] = {}

    def Load(self, file_path: str | os.PathLike[str]) -> None:
        self._parameters = AdapterFormat.read_adapter(file_path).get_parameters()
