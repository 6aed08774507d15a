"""Every public name of ONNX Runtime's package is ours too, and takes the same arguments."""

import ast
import inspect
import re
import subprocess
import sys

import onnxruntime
import pytest

import onnxrun

# Each pattern matches names such as "OrtValue" or "OrtValue.numpy".
LEFT_OUT = {
    "other providers": r"ModelCompiler|OrtCompileApiFlags|OrtExternalInitializerInfo|ModelPackage.*"
    r"|OrtEpContextData.*|.*_ep_context_data_read_func|.*_execution_provider_library"
    r"|OrtEpAssigned.*|.*\.get_provider_graph_assignment_info|OrtSyncStream|.*\.create_sync_stream",
    "sparse tensors": r"SparseTensor\..*|OrtSparseFormat|OrtValue\..*(as|from)_sparse_tensor",
    "left over from importing": r"contextlib|import_capi_exception|onnxruntime_validation",
    "about the distribution, so in the stand-in alone": r"package_name|cuda_version",
}


def parameters(function):
    """The name and the default of each, or None if it is overloaded or does not say."""
    if inspect.isfunction(function) or inspect.ismethod(function):
        found = inspect.signature(function).parameters.values()
        return [
            (None if p.kind == p.POSITIONAL_ONLY else p.name, p.default)
            for p in found
            if p.name != "self" and p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)
        ]
    # An extension's function has its signature at the top of its docstring.
    line = (function.__doc__ or "").partition("\n")[0]
    if not re.match(r"\w+\(", line) or "*args" in line:
        return None
    arguments = ast.parse(f"def {line}: ...".replace("::", ".")).body[0].args
    names = [
        None if re.fullmatch(r"arg\d", a.arg) else a.arg for a in arguments.args if a.arg != "self"
    ]
    defaults = [ast.literal_eval(default) for default in arguments.defaults]
    return list(
        zip(names, [inspect.Parameter.empty] * (len(names) - len(defaults)) + defaults, strict=True)
    )


def takes_the_same(ours, theirs):
    """Ours may name a positional parameter, give one a default, and add optional ones."""
    required = inspect.Parameter.empty
    return (
        len(ours) >= len(theirs)
        and all(default is not required for _, default in ours[len(theirs) :])
        and all(
            name in (None, our_name) and (default is required or default == our_default)
            for (our_name, our_default), (name, default) in zip(ours, theirs, strict=False)
        )
    )


def differences(ours, theirs, prefix=""):
    if hasattr(theirs, "__members__"):
        numbers = [
            {name: int(x) for name, x in kind.__members__.items()} for kind in (ours, theirs)
        ]
        yield from [f"{prefix}__members__"] * (numbers[0] != numbers[1])
        return
    fields = getattr(ours, "__dataclass_fields__", {})
    for name in dir(theirs):
        their = getattr(theirs, name)
        if name.startswith("_") and name not in ("__init__", "__array__", "__dlpack__"):
            continue
        if inspect.ismodule(their) and hasattr(their, "__path__") and name != "capi":
            continue  # Whichever subpackages other tests have imported.
        if name not in dir(ours) and name not in fields and (prefix or not hasattr(ours, name)):
            yield prefix + name
        elif inspect.isclass(their):
            yield from differences(getattr(ours, name), their, f"{name}.")
        elif callable(their) and (wanted := parameters(their)) is not None:
            offered = parameters(getattr(ours, name))
            if offered is None or not takes_the_same(offered, wanted):
                yield prefix + name


def test_names_and_signatures():
    found = set(differences(onnxrun, onnxruntime))
    for reason, patterns in LEFT_OUT.items():
        excused = {name for name in found if re.fullmatch(patterns, name)}
        assert excused, f"nothing is left out any more for: {reason}"
        found -= excused
    assert not found


def test_exception_classes():
    theirs = vars(onnxruntime.capi.onnxruntime_pybind11_state)
    names = [n for n, x in theirs.items() if inspect.isclass(x) and issubclass(x, Exception)]
    assert "InvalidArgument" in names
    for name in names:
        assert issubclass(getattr(onnxrun.capi.onnxruntime_pybind11_state, name), onnxrun.Error)


CLIENT = """
import importlib.util, pickle, onnxrun, onnxruntime as ort
from onnxruntime.capi import _pybind_state as C
from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession
from onnxruntime.capi.onnxruntime_pybind11_state import NoSuchFile
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_dynamic
from onnxruntime.quantization.calibrate import create_calibrator
from onnxruntime.transformers.io_binding_helper import TypeHelper
from onnxruntime.transformers.optimizer import optimize_model
import onnxruntime.backend, onnxruntime.tools.symbolic_shape_infer

assert ort.__version__ == "1.32.0+onnxrun" and ort.get_version_string() == "1.32.0"
assert InferenceSession is ort.InferenceSession is onnxrun.InferenceSession
assert importlib.util.find_spec("onnxruntime")
assert not importlib.util.find_spec("onnxruntime.training")
assert TypeHelper.ort_type_to_numpy_type("tensor(double)").__name__ == "float64"
try:
    InferenceSession("absent.onnx")
except NoSuchFile as error:
    assert type(pickle.loads(pickle.dumps(error))) is C.NoSuchFile
else:
    assert False

class Reader(CalibrationDataReader):
    weights: QuantType | None = QuantType.QInt8

assert QuantType.QInt8 == Reader.weights != QuantType.QUInt8
for tool in (quantize_dynamic, create_calibrator, optimize_model, Reader):
    try:
        tool("model.onnx")
    except onnxrun.Error as error:
        assert "pip install onnxruntime" in str(error)
    else:
        assert False
"""


@pytest.mark.parametrize(
    "route",
    [
        "sys.path.insert(0, 'tools/python/stand_in')",
        "import onnxrun; sys.modules['onnxruntime'] = onnxrun",
    ],
)
def test_what_clients_import(root, route):
    subprocess.run([sys.executable, "-c", f"import sys; {route}\n{CLIENT}"], cwd=root, check=True)


def test_the_stand_in_names_both_releases(root):
    project = (root / "tools/python/stand_in/pyproject.toml").read_text()
    assert f'version = "{onnxruntime.__version__}+onnxrun"' in project
    assert f'"onnxrun=={onnxrun.__version__}"' in project
