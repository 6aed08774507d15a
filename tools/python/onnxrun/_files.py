"""The files that a session's options ask for."""

import mmap
import os
import time
import warnings
import weakref
from contextlib import nullcontext, suppress
from pathlib import Path

from . import _core
from ._errors import Fail
from ._options import SessionOptions

# The entries with which ONNX Runtime writes further files.
_FILE_ENTRIES = (
    "ep.context_enable",
    "session.collect_node_memory_stats_to_file",
    "session.debug_layout_transformation",
    "session.optimized_model_external_initializers_file_name",
)
# How a tensor's reference to external data begins: field 1, of 8 bytes.
_EXTERNAL_DATA = b"\x0a\x08location"


def write_whole(target: Path, contents: bytes | bytearray | mmap.mmap) -> None:
    """Leaves all of it, or else what was there before."""
    partial = target.with_name(f"{target.name}.{os.urandom(4).hex()}.part")
    try:
        partial.write_bytes(contents)
        partial.replace(target)
    except OSError as error:
        with suppress(OSError):
            partial.unlink()
        raise Fail(f"cannot write {target}: {error.strerror}") from error


def _copy_model(source: str | bytes, target: Path) -> bool:
    """False if the copy would lose its external data."""
    beside = isinstance(source, str) and Path(source).parent.resolve() == target.parent.resolve()
    with nullcontext(source) if isinstance(source, bytes) else _mapped(source) as contents:
        if not beside and contents.find(_EXTERNAL_DATA) >= 0:
            return False
        write_whole(target, contents)
    return True


def _mapped(path: str) -> mmap.mmap:
    with open(path, "rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def save_model(source: str | bytes, options: SessionOptions) -> None:
    """Programs go on to load optimized_model_filepath, so it gets a model that runs the same."""
    for key in _FILE_ENTRIES:
        if options._entries.get(key, "0") not in ("", "0"):
            warnings.warn(f"onnxrun cannot write what {key} asks for", stacklevel=3)
    if not options.optimized_model_filepath:
        return
    target = Path(options.optimized_model_filepath)
    as_ort = target.suffix == ".ort" or options._entries.get("session.save_model_format") == "ORT"
    is_changed = options._initializers or options._external_files
    copied = not as_ort and not is_changed and _copy_model(source, target)
    warnings.warn(
        "onnxrun cannot save an optimised model, so optimized_model_filepath "
        f"{target} {'is a copy of the original' if copied else 'was not written'}; "
        "SessionOptions.cache is what shortens later loads",
        stacklevel=3,
    )


class ProfileFile:
    """Written when it is asked for, or else when the session or the process ends."""

    def __init__(self, prefix: str) -> None:
        self.trace = _core.Trace()
        self.is_written = False
        stamp = time.strftime("%Y-%m-%d_%H-%M-%S")
        self._name = f"{prefix}_{stamp}_{self.trace.start_time_ns() % 10**9:09}.json"
        self._at_end = weakref.finalize(self, self._write, self.trace, self._name, os.getpid())

    @staticmethod
    def _write(trace: _core.Trace, name: str, process: int) -> None:
        if os.getpid() == process:
            trace.write(name)

    def only_on_request(self) -> None:
        self._at_end.detach()

    def write(self) -> str:
        self.only_on_request()
        if self.is_written:
            return ""
        self.trace.write(self._name)
        self.is_written = True
        return self._name
