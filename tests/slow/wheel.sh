#!/bin/bash
# Builds the self-contained wheel, and uses it in a fresh environment.
source "$(dirname "$0")/common.bash"

"$python" tools/python/build_wheel.py "$scratch/dist"
du -h "$scratch"/dist/*.whl
"$python" -m venv "$scratch/venv"
"$scratch/venv/bin/pip" install -q "$scratch"/dist/*.whl

# Only what every manylinux system has may come from outside the environment.
if ldd "$scratch"/venv/lib/*/site-packages/onnxrun/{*.so,onnx-run} | grep '=>' |
  grep -v "$scratch" | grep -vE 'lib(c|m|z|dl|pthread|gcc_s|stdc\+\+)\.so'; then
  exit 1
fi
check_python_environment "$scratch/venv"
