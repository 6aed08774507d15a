"""Usage: python run_model.py examples/neg.onnx"""

import sys

import numpy as np

import onnxrun as ort

session = ort.InferenceSession(sys.argv[1])
(y,) = session.run(None, {"x": np.array([[-4, 2, 1], [-3, 5, 8]], np.float32)})
print(y)
