"""A tiny ONNX runtime with ONNX Runtime's interface: `import onnxrun as ort`."""

from . import _core
from ._binding import IOBinding, OrtValue
from ._core import Error, NodeProfile, simd_target, simd_targets, supported_operators
from ._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from ._session import (
    CPU_PROVIDER,
    InferenceSession,
    ModelMetadata,
    NodeArg,
    set_default_logger_severity,
)

__version__ = _core.version()
__all__ = [
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "NodeProfile",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "disable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "get_version_string",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "simd_target",
    "simd_targets",
    "supported_operators",
]


def get_available_providers() -> list[str]:
    return [CPU_PROVIDER]


get_all_providers = get_available_providers


def get_device() -> str:
    return "CPU"


def get_version_string() -> str:
    return __version__


def set_default_logger_verbosity(verbosity: int) -> None:
    """There is one level of debug messages."""


def disable_telemetry_events() -> None:
    """There is no telemetry."""
