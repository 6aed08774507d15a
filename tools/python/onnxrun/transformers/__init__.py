"""Stands where ONNX Runtime has its transformer optimiser. Only TypeHelper can be used."""

from onnxrun._absent import absent_package

__getattr__ = absent_package(__name__)
