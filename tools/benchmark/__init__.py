"""Times onnxrun beside ONNX Runtime and OpenVINO. Run it as `tools/dev bench`."""

import os

# ONNX Runtime reports to its maker unless it is told not to. Child processes inherit this.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
