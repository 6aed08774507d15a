"""Parts of ONNX Runtime that onnxrun lacks. They can be imported, and say so when they are used.

Packages such as optimum import ONNX Runtime's quantiser even when they only run a model.
"""

import sys
from collections.abc import Callable
from functools import cache
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from . import _errors

_TOOL_ADVICE = (
    "It is one of ONNX Runtime's tools for preparing models. To use it, run `pip install "
    "onnxruntime` in an environment without onnxrun's stand-in. onnxrun runs the .onnx files "
    "that it writes"
)


class Absent(type):
    """A class that can be named, compared and derived from, like its attributes, but not called."""

    _refusal: str

    def __getattr__(cls, name: str) -> "Absent":
        if name.startswith("_"):
            raise AttributeError(name)
        member = Absent(name, (), {"__module__": cls.__module__, "_refusal": cls._refusal})
        setattr(cls, name, member)
        return member

    def __call__(cls, *arguments: Any, **keywords: Any) -> Any:
        raise _errors.NotImplemented(cls._refusal)

    def __getitem__(cls, key: Any) -> Any:
        return cls()

    def __iter__(cls) -> Any:
        return cls()


@cache
def absent(module: str, name: str, advice: str = _TOOL_ADVICE) -> Absent:
    refusal = f"onnxrun has no {'.'.join(['onnxruntime', *module.split('.')[1:], name])}. {advice}"
    return Absent(name, (), {"__module__": module, "_refusal": refusal})


def absent_names(module: str) -> Callable[[str], Absent]:
    """The __getattr__ of a module in which every public name is absent."""

    def find(name: str) -> Absent:
        if name.startswith("__"):
            raise AttributeError(name)
        return absent(module, name)

    return find


class _AbsentModules(MetaPathFinder, Loader):
    """Comes last, and supplies whatever module of one package has no file."""

    def __init__(self, package: str) -> None:
        self._prefix = f"{package}."

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if name.startswith(self._prefix) else None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = absent_names(module.__name__)


def absent_package(package: str) -> Callable[[str], Absent]:
    """Makes every module below a package importable, and returns the package's __getattr__."""
    sys.meta_path.append(_AbsentModules(package))
    return absent_names(package)
