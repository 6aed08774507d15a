"""ONNX Runtime's option classes. Settings that mean nothing here are accepted and ignored."""

import copy
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from enum import IntEnum
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from . import _core, _errors
from ._devices import CPU_PROVIDER, OrtEpDevice, OrtExecutionProviderDevicePolicy
from ._process import direct_log, use_global_threads
from ._value import OrtValue

if TYPE_CHECKING:
    from ._adapters import LoraAdapter

_EXTERNAL_DATA_KEY = "session.model_external_initializers_file_folder_path"


class GraphOptimizationLevel(IntEnum):
    """Every level but ORT_DISABLE_ALL turns on all the optimisations."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


@dataclass(slots=True)
class SessionOptions:
    #: Threads that share a run. 0 means as many as the CPUs that this process may use.
    intra_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    #: Times every node, for InferenceSession.profile() and end_profiling().
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxrun_profile"
    #: 0 to 2 write debug, info or warning messages to standard error. -1 takes the default.
    log_severity_level: int = -1

    # Beyond ONNX Runtime.
    #: The values to compute, intermediates included. Empty means the model's own outputs.
    outputs: list[str] = field(default_factory=list)
    #: Outputs that stay in the session, each with the input that it feeds on the next run.
    state: dict[str, str] = field(default_factory=dict)
    #: The most bytes that tensors may take, loading or running. 0 means the machine's memory.
    max_memory: int = 0
    #: A run that takes more seconds fails. 0 means no limit.
    timeout: float = 0

    # Ignored, but for the three with a comment.
    inter_op_num_threads: int = 0
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = True
    #: False shares one pool of threads; see set_global_thread_pool_sizes().
    use_per_session_threads: bool = True
    #: Receives the model as it was given, with a warning: our optimised form is no ONNX model.
    optimized_model_filepath: str = ""
    log_verbosity_level: int = 0
    #: Passed to the callback of set_default_logger_callback().
    logid: str = ""

    #: Beyond ONNX Runtime: a folder in which packed weights are kept for later loads.
    cache: str | os.PathLike[str] = ""
    #: Beyond ONNX Runtime: "exact" or "fast". Empty means ONNXRUN_PRECISION, or else exact.
    precision: str = ""

    _entries: dict[str, str] = field(default_factory=dict, repr=False)
    _dimensions: list[tuple[str, int, bool]] = field(default_factory=list, repr=False)
    _initializers: dict[str, NDArray[Any]] = field(default_factory=dict, repr=False)
    _external_files: dict[str, NDArray[np.uint8]] = field(default_factory=dict, repr=False)
    _has_providers: bool = field(default=False, repr=False)
    _load_cancelled: bool = field(default=False, repr=False)

    def __setstate__(self, state: tuple[None, dict[str, Any]]) -> None:
        """A pickle may be from a release with fewer fields."""
        SessionOptions.__init__(self, **state[1])

    def add_session_config_entry(self, key: str, value: str) -> None:
        """Only session.model_external_initializers_file_folder_path has an effect."""
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self._dimensions.append((name, size, False))

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        self._dimensions.append((denotation, size, True))

    def add_initializer(self, name: str, value: OrtValue) -> None:
        """Takes the place of the model's initializer of this name, type and shape."""
        if name in self._initializers:
            raise _errors.InvalidArgument(f'the initializer "{name}" has been added already')
        self._initializers[name] = value._tensor()

    def add_external_initializers(self, names: Sequence[str], values: Sequence[OrtValue]) -> None:
        for name, value in zip(names, values, strict=True):
            self.add_initializer(name, value)

    def add_external_initializers_from_files_in_memory(
        self, names: Sequence[str], buffers: Sequence[Any], lengths: Sequence[int]
    ) -> None:
        for name, buffer, length in zip(names, buffers, lengths, strict=True):
            contents = np.frombuffer(buffer, np.uint8)
            if not 0 <= length <= contents.size:
                raise _errors.InvalidArgument(f'"{name}" has {contents.size} bytes, not {length}')
            self._external_files[name] = contents[:length]

    def add_provider(self, name: str, options: Mapping[str, str]) -> None:
        if name != CPU_PROVIDER:
            raise _errors.InvalidArgument(f"{name} is not available, only {CPU_PROVIDER}")
        self._has_providers = True

    def add_provider_for_devices(
        self, devices: Sequence[OrtEpDevice], options: Mapping[str, str]
    ) -> None:
        for device in devices:
            self.add_provider(device.ep_name, options)

    def set_provider_selection_policy(self, policy: OrtExecutionProviderDevicePolicy) -> None:
        """Every policy ends at the CPU."""
        self._has_providers = True

    def set_provider_selection_policy_delegate(self, delegate: Callable[..., Any]) -> None:
        """It is never asked, as there is no choice."""
        self._has_providers = True

    def has_providers(self) -> bool:
        return self._has_providers

    def set_load_cancellation_flag(self, cancelled: bool) -> None:
        """A load that finds this set, as it starts or as it ends, raises ModelLoadCanceled."""
        self._load_cancelled = cancelled

    def register_custom_ops_library(self, path: str) -> None:
        raise _errors.UnsupportedModel(
            f"cannot load {path}: onnxrun takes custom operators in C++ only, not as libraries"
        )

    def _copy(self) -> "SessionOptions":
        """Later changes to either leave the other alone, but the arrays are not copied."""
        return SessionOptions(**{f.name: copy.copy(getattr(self, f.name)) for f in fields(self)})

    def _for_loading(self) -> _core.LoadOptions:
        options = _core.LoadOptions()
        options.optimize = self.graph_optimization_level != GraphOptimizationLevel.ORT_DISABLE_ALL
        options.outputs = self.outputs
        options.max_memory = self.max_memory
        options.set_folders(self._entries.get(_EXTERNAL_DATA_KEY, ""), os.fspath(self.cache))
        if self.precision:
            options.set_precision(self.precision)
        direct_log(options, self.log_severity_level, self.logid)
        for dimension in self._dimensions:
            options.add_dimension(*dimension)
        for name, array in self._initializers.items():
            options.add_initializer(name, array)
        for location, contents in self._external_files.items():
            options.add_external_file(location, contents)
        return options

    def _for_running(self) -> _core.RunnerOptions:
        options = _core.RunnerOptions()
        options.threads = max(self.intra_op_num_threads, 0)
        if not self.use_per_session_threads:
            use_global_threads(options)
        options.profile = self.enable_profiling
        options.max_memory = self.max_memory
        options.timeout = float(self.timeout)
        for output, fed in self.state.items():
            options.add_state(output, fed)
        return options


def get_default_session_options() -> SessionOptions:
    return SessionOptions()


def _entry(entries: Mapping[str, str], key: str) -> str:
    if key not in entries:
        raise _errors.MissingEntry(f"there is no configuration entry {key}")
    return entries[key]


class RunOptions(_core.CallOptions):
    """While `terminate` is true, the runs that were given these options fail."""

    # Ignored. A run always computes just what its outputs need.
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    only_execute_path_to_fetches: bool = False

    def __init__(self) -> None:
        super().__init__()
        self._entries: dict[str, str] = {}

    def add_active_adapter(self, adapter: "LoraAdapter") -> None:
        """Runs with these options feed the adapter's parameters to the inputs of those names."""
        self._added_inputs = {**self._added_inputs, **adapter._parameters}

    def add_run_config_entry(self, key: str, value: str) -> None:
        """No entry has an effect."""
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)
