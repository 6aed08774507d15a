"""ONNX Runtime's exception classes. Here they all derive from Error."""


class Error(RuntimeError):
    """What every failure of a model, an input or an option raises."""

    __module__ = "onnxrun"
    #: The kind of failure, as in C++'s ErrorCode: "timed_out", "out_of_memory" and so on.
    code = "failed"


class Fail(Error):
    """A run has failed, run out of time or memory, or been cancelled."""


class InvalidArgument(Error, ValueError):
    """Also a ValueError, which is what ONNX Runtime raises for a missing input."""

    code = "invalid_argument"


class NoSuchFile(Error):
    code = "no_such_file"


class InvalidProtobuf(Error):
    code = "invalid_protobuf"


class InvalidGraph(Error):
    code = "invalid_model"


class NotImplemented(Error):
    code = "not_implemented"


class ModelLoadCanceled(Error):
    code = "cancelled"


class UnsupportedModel(NotImplemented, InvalidGraph, Fail):
    """For an operator that it lacks, ONNX Runtime raises one of these three, by the domain."""


class MissingEntry(Error, KeyError):
    """No configuration entry has this key."""


# Programs name these in `except` clauses. Nothing raises them.
class DeviceReset(Error): ...


class EngineError(Error): ...


class EPFail(Error): ...


class ModelLoaded(Error): ...


class ModelRequiresCompilation(Error): ...


class NoModel(Error): ...


class NotFound(Error): ...


class RuntimeException(Error): ...


_BY_CODE = {
    kind.code: kind
    for kind in (InvalidArgument, NoSuchFile, InvalidProtobuf, InvalidGraph, UnsupportedModel)
}


def error_for(code: str, message: str) -> Error:
    """What the extension raises for one of the library's errors."""
    error = _BY_CODE.get(code, Fail)(message)
    error.code = code
    return error
