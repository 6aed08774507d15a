import copyreg
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from numpy.typing import DTypeLike

from . import _core
from ._binding import IOBinding
from ._devices import (
    CPU_PROVIDER,
    OrtDevice,
    OrtEpDevice,
    OrtMemoryInfo,
    Providers,
    warn_of_other_providers,
)
from ._errors import ModelLoadCanceled
from ._files import ProfileFile, save_model
from ._options import RunOptions, SessionOptions
from ._value import OrtValue, OrtValueVector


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
        **kwargs: Any,
    ) -> None:
        source = path_or_bytes if isinstance(path_or_bytes, bytes) else os.fspath(path_or_bytes)
        given = sess_options or SessionOptions()
        self._sess_options = options = given._copy()
        self._source = source if isinstance(source, bytes) else str(Path(source).absolute())
        # ONNX Runtime has these private names too, and its clients read them.
        self._model_path = None if isinstance(source, bytes) else source
        self._model_bytes = source if isinstance(source, bytes) else None
        self._providers = [CPU_PROVIDER]
        self._provider_options: dict[str, dict[str, str]] = {CPU_PROVIDER: {}}
        self._fallback_providers = [CPU_PROVIDER]
        self._enable_fallback = True
        warn_of_other_providers(providers)

        if not given._load_cancelled:
            self._model = _core.Model.load(source, options._for_loading())
        if given._load_cancelled:
            raise ModelLoadCanceled("loading the model was cancelled")
        self._profile = ProfileFile(options.profile_file_prefix) if given.enable_profiling else None
        trace = self._profile.trace if self._profile else None
        super().__init__(self._model, options._for_running(), trace)
        save_model(source, options)

    # A subclass may have a state of its own.
    def __reduce__(self) -> tuple[Any, ...]:
        return vars(copyreg)["__newobj__"], (type(self),), self.__getstate__()

    def __getstate__(self) -> Any:
        options = self._sess_options._copy()
        options.optimized_model_filepath = ""
        return self._source, options

    def __setstate__(self, state: Any) -> None:
        InferenceSession.__init__(self, *state)

    def get_inputs(self) -> list[NodeArg]:
        return [NodeArg(*entry[:3]) for entry in self._model.inputs() if not entry[3]]

    def get_overridable_initializers(self) -> list[NodeArg]:
        return [NodeArg(*entry[:3]) for entry in self._model.inputs() if entry[3]]

    def get_outputs(self) -> list[NodeArg]:
        return [NodeArg(*entry[:3]) for entry in self._model.outputs()]

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(**self._model.metadata())

    def get_session_options(self) -> SessionOptions:
        return self._sess_options._copy()

    _inputs_meta = property(get_inputs)
    _outputs_meta = property(get_outputs)
    _overridable_initializers = property(get_overridable_initializers)
    _model_meta = property(get_modelmeta)
    _sess = property(lambda self: self)

    @cached_property
    def _input_names(self) -> frozenset[str]:
        return frozenset(entry[0] for entry in self._model.inputs())

    def get_providers(self) -> list[str]:
        return self._providers

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return self._provider_options

    def set_providers(
        self,
        providers: Providers | None = None,
        provider_options: Sequence[dict[Any, Any]] | None = None,
    ) -> None:
        warn_of_other_providers(providers)

    def get_input_memory_infos(self) -> list[OrtMemoryInfo]:
        return [OrtMemoryInfo() for _ in self.get_inputs()]

    def get_output_memory_infos(self) -> list[OrtMemoryInfo]:
        return [OrtMemoryInfo() for _ in self.get_outputs()]

    def get_input_epdevices(self) -> list[OrtEpDevice]:
        return [OrtEpDevice() for _ in self.get_inputs()]

    def disable_fallback(self) -> None:
        """There is no other provider to fall back to."""

    def enable_fallback(self) -> None:
        """There is no other provider to fall back to."""

    def set_ep_dynamic_options(self, options: dict[str, str]) -> None:
        """The CPU has none."""

    def release_captured_graph(self, graph_annotation_id: int = 0) -> None:
        """Only GPUs capture graphs."""

    def get_tuning_results(self) -> list[dict[str, Any]]:
        """Only GPUs are tuned."""
        return []

    def set_tuning_results(self, results: Any, *, error_on_invalid: bool = False) -> None:
        """Only GPUs are tuned."""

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
        results = self.run(output_names, input_dict_ort_values, run_options)
        return [OrtValue(result) for result in results]

    def run_with_ortvaluevector(
        self,
        run_options: RunOptions | None,
        feed_names: Sequence[str],
        feeds: Sequence[OrtValue],
        fetch_names: Sequence[str],
        fetches: OrtValueVector,
        fetch_devices: Sequence[OrtDevice],
    ) -> None:
        """A tensor that is in `fetches` already is overwritten in place."""
        binding = IOBinding(self)
        for name, value in zip(feed_names, feeds, strict=True):
            binding.bind_ortvalue_input(name, value)
        for index, name in enumerate(fetch_names):
            binding.bind_ortvalue_output(name, fetches[index] if fetches else OrtValue(None))
        self.run_with_iobinding(binding, run_options)
        fetches[:] = binding.get_outputs()

    def create_ortvalue_from_shape_and_type(
        self,
        shape: Sequence[int],
        element_type: int | DTypeLike,
        device_type: str,
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> OrtValue:
        return OrtValue.ortvalue_from_shape_and_type(shape, element_type, device_type)

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        iobinding._run(self, run_options)

    def profile(self) -> list[_core.NodeProfile]:
        """Each node's totals since the last call. A file is then written only on request."""
        if self._profile:
            self._profile.only_on_request()
        return super().profile()

    def end_profiling(self) -> str:
        """Writes each call of each node as a trace for Perfetto, and returns the file's name."""
        return self._profile.write() if self._profile else ""

    def get_profiling_start_time_ns(self) -> int:
        return self._profile.trace.start_time_ns() if self._profile else 0
