"""Times onnxrun beside ONNX Runtime and OpenVINO. Run it as `tools/dev bench`."""
