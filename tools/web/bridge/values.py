"""Values as JSON, for the tests and the benchmark to pass to node and back. See values.mjs."""

import base64
from typing import Any

import ml_dtypes  # noqa: F401  (lets NumPy know the narrow types by name)
import numpy as np

NUMPY_NAMES = {
    "float8e4m3fn": "float8_e4m3fn",
    "float8e4m3fnuz": "float8_e4m3fnuz",
    "float8e5m2": "float8_e5m2",
    "float8e5m2fnuz": "float8_e5m2fnuz",
    "float8e8m0": "float8_e8m0fnu",
    "float4e2m1": "float4_e2m1fn",
    "float6e2m3": "float6_e2m3fn",
    "float6e3m2": "float6_e3m2fn",
}
WEB_NAMES = {numpy: web for web, numpy in NUMPY_NAMES.items()}
PACKED = ("int4", "uint4")


def encode(value: Any) -> Any:
    if value is None or isinstance(value, list):
        return value and [encode(item) for item in value]
    if isinstance(value, dict):
        return {"entries": [[np.asarray(part).item() for part in pair] for pair in value.items()]}
    array = np.asarray(value)
    if array.dtype.kind in "OUST":
        strings = [x.decode() if isinstance(x, bytes) else str(x) for x in array.flat]
        return {"type": "string", "dims": array.shape, "data": strings}
    name, data = WEB_NAMES.get(array.dtype.name, array.dtype.name), array.tobytes()
    if name in PACKED:
        nibbles = np.frombuffer(data + bytes(len(data) % 2), np.uint8) & 15
        data = (nibbles[::2] | nibbles[1::2] << 4).tobytes()
    return {"type": name, "dims": array.shape, "data": base64.b64encode(data).decode()}


def decode(value: Any) -> Any:
    if value is None or isinstance(value, list):
        return value and [decode(item) for item in value]
    if "entries" in value:
        return dict(value["entries"])
    name, dims = value["type"], value["dims"]
    if name == "string":
        return np.array(value["data"], object).reshape(dims)
    data = np.frombuffer(base64.b64decode(value["data"]), np.uint8)
    if name in PACKED:
        data = np.stack([data & 15, data >> 4], 1).ravel()[: int(np.prod(dims))]
    return data.view(NUMPY_NAMES.get(name, name)).reshape(dims)
