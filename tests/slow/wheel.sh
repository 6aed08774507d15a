#!/bin/bash
# Builds the self-contained wheels, and uses them in a fresh environment.
source "$(dirname "$0")/common.bash"

"$python" tools/python/build_wheel.py "$scratch/dist"
du -h "$scratch"/dist/*.whl
"$python" -m venv "$scratch/venv"
"$scratch/venv/bin/pip" install -q "$scratch"/dist/*.whl

# Only what every manylinux system has may come from outside the environment.
if ldd "$scratch"/venv/lib/*/site-packages/{onnxrun/{*.so,onnx-run},onnxruntime/capi/*.so*} | grep '=>' |
  grep -v "$scratch" | grep -vE 'lib(c|m|z|dl|pthread|gcc_s|stdc\+\+)\.so'; then
  exit 1
fi
check_python_environment "$scratch/venv"
expect "+onnxrun" "$scratch/venv/bin/python" -I -c "import ctypes, glob, onnxruntime
(library,) = glob.glob(onnxruntime.__path__[0] + '/capi/libonnxruntime.so*')
assert ctypes.CDLL(library).OrtGetApiBase()
print(onnxruntime.__version__)"
