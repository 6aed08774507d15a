from collections.abc import Mapping, Sequence
from typing import Any

class Error(RuntimeError): ...

# Name, type, shape, and whether it has a default.
_Declared = tuple[str, str, list[int | str | None], bool]

class Model:
    @staticmethod
    def load(
        source: str | bytes,
        optimize: bool,
        outputs: Sequence[str],
        external_data_folder: str,
        log_level: int,
        max_memory: int,
    ) -> Model: ...
    def inputs(self) -> list[_Declared]: ...
    def outputs(self) -> list[_Declared]: ...
    def metadata(self) -> dict[str, Any]: ...

class NodeProfile:
    name: str
    op: str
    shapes: str
    calls: int
    seconds: float
    flops: float

class RunnerOptions:
    threads: int
    profile: bool
    max_memory: int
    timeout: float
    def add_state(self, output: str, input: str, /) -> None: ...

class Terminator:
    terminate: bool

class Runner:
    def __init__(self, model: Model, options: RunnerOptions, /) -> None: ...
    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: Terminator | None = None,
    ) -> list[Any]: ...
    def reset_state(self) -> None: ...
    def profile(self) -> list[NodeProfile]: ...

def simd_target() -> str: ...
def simd_targets() -> list[str]: ...
def supported_operators() -> dict[tuple[str, str], list[int]]: ...
def version() -> str: ...
