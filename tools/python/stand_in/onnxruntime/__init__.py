"""Not ONNX Runtime: onnxrun under its name, so that its clients run unmodified."""

import onnxrun
from onnxrun import *  # noqa: F403
from onnxrun._process import ORT_VERSION, STAND_IN_VERSION

# onnxruntime.quantization and the like are onnxrun's.
__path__.extend(onnxrun.__path__)  # noqa: F405

from . import capi  # noqa: E402, F401

__version__ = version = STAND_IN_VERSION
package_name = "onnxruntime"
cuda_version = ""


def get_version_string() -> str:
    return ORT_VERSION
