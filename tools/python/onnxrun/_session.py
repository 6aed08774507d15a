import copy
import json
import os
import threading
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import _core
from ._binding import IOBinding, OrtValue
from ._options import GraphOptimizationLevel, RunOptions, SessionOptions

CPU_PROVIDER = "CPUExecutionProvider"
_EXTERNAL_DATA_KEY = "session.model_external_initializers_file_folder_path"

Providers = Sequence[str | tuple[str, dict[Any, Any]]]

_default_severity = 3


def set_default_logger_severity(severity: int) -> None:
    """For the sessions made from now on; see SessionOptions.log_severity_level."""
    global _default_severity
    _default_severity = severity


@dataclass(frozen=True)
class NodeArg:
    """An input or an output. A free size is its name, or None."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    graph_description: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str]


class InferenceSession(_core.Runner):
    """A model that is ready to run, from a path or from its bytes.

    run(output_names, input_feed) releases the GIL, and several threads may call it at once.
    A pickle holds what the session was made from: the bytes, or else the absolute path.
    """

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[dict[Any, Any]] | None = None,
        **ignored: Any,
    ) -> None:
        source = path_or_bytes if isinstance(path_or_bytes, bytes) else os.fspath(path_or_bytes)
        self._source = source if isinstance(source, bytes) else str(Path(source).absolute())
        self._options = options = copy.deepcopy(sess_options or SessionOptions())
        self.set_providers(providers)
        severity = options.log_severity_level
        self._model = _core.Model.load(
            source,
            options.graph_optimization_level != GraphOptimizationLevel.ORT_DISABLE_ALL,
            options.outputs,
            options._entries.get(_EXTERNAL_DATA_KEY, ""),
            _default_severity if severity < 0 else severity,
            options.max_memory,
        )
        running = _core.RunnerOptions()
        running.threads = max(options.intra_op_num_threads, 0)
        running.profile = options.enable_profiling
        running.max_memory = options.max_memory
        running.timeout = float(options.timeout)
        for output, fed in options.state.items():
            running.add_state(output, fed)
        super().__init__(self._model, running)

    def __reduce__(self) -> tuple[Any, ...]:
        return InferenceSession, (self._source, self._options)

    def get_inputs(self) -> list[NodeArg]:
        return [NodeArg(*entry[:3]) for entry in self._model.inputs() if not entry[3]]

    def get_overridable_initializers(self) -> list[NodeArg]:
        return [NodeArg(*entry[:3]) for entry in self._model.inputs() if entry[3]]

    def get_outputs(self) -> list[NodeArg]:
        return [NodeArg(*entry[:3]) for entry in self._model.outputs()]

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(**self._model.metadata())

    def get_session_options(self) -> SessionOptions:
        return copy.deepcopy(self._options)

    def get_providers(self) -> list[str]:
        return [CPU_PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {CPU_PROVIDER: {}}

    def set_providers(
        self,
        providers: Providers | None = None,
        provider_options: Sequence[dict[Any, Any]] | None = None,
    ) -> None:
        for provider in providers or []:
            name = provider if isinstance(provider, str) else provider[0]
            if name != CPU_PROVIDER:
                warnings.warn(f"{name} is not available; running on the CPU", stacklevel=2)

    def disable_fallback(self) -> None:
        """There is no other provider to fall back to."""

    def enable_fallback(self) -> None:
        """There is no other provider to fall back to."""

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], None],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Runs in a thread, which then calls callback(outputs, user_data, error message)."""

        def work(feed: Mapping[str, Any]) -> None:
            try:
                outputs, message = self.run(output_names, feed, run_options), ""
            except Exception as error:
                outputs, message = [], str(error)
            callback(outputs, user_data, message)

        threading.Thread(target=work, args=(dict(input_feed),)).start()

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        feed = {name: value.numpy() for name, value in input_dict_ort_values.items()}
        return [OrtValue(value) for value in self.run(output_names, feed, run_options)]

    def io_binding(self) -> IOBinding:
        return IOBinding()

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        if not iobinding._targets:
            raise _core.Error("no output is bound")
        iobinding._store(self.run(list(iobinding._targets), iobinding._inputs, run_options))

    def end_profiling(self) -> str:
        """Writes each node's total time as a trace for Perfetto, and returns the file's name."""
        if not self._options.enable_profiling:
            return ""
        events, start = [], 0.0
        for node in self.profile():
            details = {"op_name": node.op, "shapes": node.shapes, "calls": node.calls}
            timing = {"ph": "X", "pid": 0, "tid": 0, "ts": start, "dur": node.seconds * 1e6}
            events.append({"cat": "Node", "name": node.name or node.op, **timing, "args": details})
            start += node.seconds * 1e6
        path = Path(f"{self._options.profile_file_prefix}_{time.time_ns()}.json")
        path.write_text(json.dumps(events))
        return str(path)
