"""Stands where ONNX Runtime has its quantiser: any name imports, and using one is an error."""

from onnxrun._absent import absent_package

__getattr__ = absent_package(__name__)
