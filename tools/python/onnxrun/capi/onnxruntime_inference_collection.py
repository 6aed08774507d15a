from onnxrun import *  # noqa: F403
from onnxrun import InferenceSession
from onnxrun._devices import get_ort_device_type  # noqa: F401

Session = InferenceSession
