"""onnxrun.capi's modules, in the folder where onnxruntime-genai looks for libonnxruntime.so."""

import onnxrun.capi
from onnxrun.capi import *  # noqa: F403

__path__.extend(onnxrun.capi.__path__)  # noqa: F405
