"""Times every operator beside ONNX Runtime, as a model of one node."""
