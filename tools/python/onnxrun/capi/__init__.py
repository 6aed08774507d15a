"""The modules in which ONNX Runtime defines its classes, for programs that import from them.

These may be loaded a second time, as onnxruntime.capi, so they define nothing themselves.
"""

from . import _pybind_state, onnxruntime_inference_collection, onnxruntime_pybind11_state

__all__ = ["_pybind_state", "onnxruntime_inference_collection", "onnxruntime_pybind11_state"]
