"""A tiny ONNX runtime with ONNX Runtime's interface: `import onnxrun as ort`."""

import importlib
import sys
from typing import Any

from . import _core, _process
from ._adapters import AdapterFormat, LoraAdapter
from ._binding import IOBinding, SessionIOBinding
from ._core import NodeProfile, simd_target, simd_targets, supported_operators
from ._devices import (
    OrtAllocatorType,
    OrtArenaCfg,
    OrtDevice,
    OrtDeviceMemoryType,
    OrtDeviceVendorId,
    OrtEpDevice,
    OrtExecutionProviderDevicePolicy,
    OrtHardwareDevice,
    OrtHardwareDeviceType,
    OrtMemoryInfo,
    OrtMemoryInfoDeviceType,
    OrtMemType,
    create_and_register_allocator,
    create_and_register_allocator_v2,
    get_all_providers,
    get_available_providers,
    get_device,
    get_ep_devices,
)
from ._errors import Error
from ._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from ._process import (
    disable_telemetry_events,
    enable_telemetry_events,
    get_build_info,
    has_collective_ops,
    preload_dlls,
    print_debug_info,
    set_default_logger_callback,
    set_default_logger_severity,
    set_default_logger_verbosity,
    set_global_thread_pool_sizes,
    set_seed,
)
from ._session import InferenceSession, ModelMetadata, NodeArg
from ._value import OrtValue, SparseTensor, copy_tensors

__all__ = [
    "AdapterFormat",
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "LoraAdapter",
    "ModelMetadata",
    "NodeArg",
    "NodeProfile",
    "OrtAllocatorType",
    "OrtArenaCfg",
    "OrtDevice",
    "OrtDeviceMemoryType",
    "OrtDeviceVendorId",
    "OrtEpDevice",
    "OrtExecutionProviderDevicePolicy",
    "OrtHardwareDevice",
    "OrtHardwareDeviceType",
    "OrtMemType",
    "OrtMemoryInfo",
    "OrtMemoryInfoDeviceType",
    "OrtValue",
    "RunOptions",
    "SessionIOBinding",
    "SessionOptions",
    "SparseTensor",
    "copy_tensors",
    "create_and_register_allocator",
    "create_and_register_allocator_v2",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_ep_devices",
    "get_version_string",
    "has_collective_ops",
    "preload_dlls",
    "print_debug_info",
    "set_default_logger_callback",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_global_thread_pool_sizes",
    "set_seed",
    "simd_target",
    "simd_targets",
    "supported_operators",
]


def _stands_in() -> bool:
    """Clients test the version of `onnxruntime`, so under that name it is the interface's."""
    return sys.modules.get("onnxruntime") is sys.modules[__name__]


def get_version_string() -> str:
    return _process.ORT_VERSION if _stands_in() else _core.version()


def __getattr__(name: str) -> Any:
    if name in ("__version__", "version"):
        return _process.STAND_IN_VERSION if _stands_in() else _core.version()
    if name == "capi":
        return importlib.import_module(f"{__name__}.capi")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
