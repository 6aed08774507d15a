"""ONNX Runtime's option classes. Settings that mean nothing here are accepted and ignored."""

from dataclasses import dataclass, field
from enum import IntEnum

from ._core import Terminator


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

    # Ignored.
    inter_op_num_threads: int = 0
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = True
    use_per_session_threads: bool = True
    optimized_model_filepath: str = ""
    log_verbosity_level: int = 0
    logid: str = ""

    _entries: dict[str, str] = field(default_factory=dict, repr=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        """Only session.model_external_initializers_file_folder_path has an effect."""
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return self._entries[key]

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """Not needed: a session specialises itself to the shapes that it is given."""

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        """Not needed: a session specialises itself to the shapes that it is given."""


class RunOptions(Terminator):
    """While `terminate` is true, the runs that were given these options fail."""

    # Ignored.
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    only_execute_path_to_fetches: bool = False

    def add_run_config_entry(self, key: str, value: str) -> None:
        """No entry has an effect."""
