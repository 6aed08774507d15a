"""Settings that hold for the whole process."""

import platform
import sys
from collections.abc import Callable

import numpy as np

from . import _core, _errors

#: The release of ONNX Runtime whose interface this package has.
ORT_VERSION = "1.32.0"
STAND_IN_VERSION = f"{ORT_VERSION}+onnxrun"

LoggerCallback = Callable[[int, str, str, str, str], None]

_WARNING, _FATAL = 2, 4
_default_severity = 3
_logger_callback: LoggerCallback | None = None
_global_threads = _core.RunnerOptions()
_global_threads.make_pool()


def _checked_severity(severity: int) -> int:
    if not 0 <= severity <= _FATAL:
        raise _errors.InvalidArgument(f"a severity is between 0 and {_FATAL}, not {severity}")
    return severity


def set_default_logger_severity(severity: int) -> None:
    """For the sessions made from now on; see SessionOptions.log_severity_level."""
    global _default_severity
    _default_severity = severity


def set_default_logger_verbosity(verbosity: int) -> None:
    """There is one level of debug messages."""


def set_default_logger_callback(callback: LoggerCallback | None, severity: int = _WARNING) -> None:
    """Messages go to callback(severity, category, logid, code location, message) from now on."""
    global _logger_callback
    _checked_severity(severity)
    _logger_callback = callback
    if callback is not None:
        set_default_logger_severity(severity)


def direct_log(options: _core.LoadOptions, severity: int, logid: str) -> None:
    least = max(_default_severity, 0) if severity < 0 else severity
    callback = _logger_callback
    if least > _WARNING:
        return
    if callback is None:
        return options.log_to_stderr(least)

    def log(level: int, message: str) -> None:
        if level >= least:
            callback(level, "onnxrun", logid, "", message)

    options.log_to(log)


def set_global_thread_pool_sizes(
    intra_op_num_threads: int = 0, inter_op_num_threads: int = 0
) -> None:
    """For the sessions made from now on with SessionOptions.use_per_session_threads = False."""
    _global_threads.threads = intra_op_num_threads
    _global_threads.make_pool()


def use_global_threads(options: _core.RunnerOptions) -> None:
    options.share_pool(_global_threads)


def set_seed(seed: int) -> None:
    """Makes random operators that have no seed repeatable, in the sessions made from now on."""
    _core.set_default_seed(seed)


def get_build_info() -> str:
    return (
        f"onnxrun {_core.version()} on {_core.simd_target()}, "
        f"with the interface of ONNX Runtime {ORT_VERSION}"
    )


def print_debug_info() -> None:
    print(get_build_info())
    print(f"Python {sys.version.split()[0]}, NumPy {np.__version__}, {platform.platform()}")


def has_collective_ops() -> bool:
    return False


def preload_dlls(
    cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None
) -> None:
    """There is nothing to load."""


def disable_telemetry_events() -> None:
    """There is no telemetry."""


def enable_telemetry_events() -> None:
    """There is no telemetry."""
