#!/bin/bash
# The release for aarch64 under qemu-user: the official suite, the library on glibc 2.28, the wheel.
source "$(dirname "$0")/release.bash"
need_packages qemu-user

tools/dev dist linux-aarch64
loads_on_old_linux dist/linux-aarch64/*.so
official_suite "default or unoptimised" qemu-aarch64 "$root/dist/linux-aarch64/onnx-run"

WHEEL_PLATFORMS=linux-aarch64 tools/dev dist wheels
at_most 4000000 dist/wheels/*aarch64.whl
prefix=$root/build-aarch64-python
conda_environment "$prefix" --platform linux-aarch64 --no-pyc python=3.12 libstdcxx
"$python" -m pip install -q --no-compile --target "$scratch/packages" --only-binary=:all: \
  --python-version 3.12 --platform=manylinux_2_2{7,8}_aarch64 --find-links dist/wheels onnxrun

emulated=(qemu-aarch64 -L "$root/build-dist/gcc-aarch64/aarch64-conda-linux-gnu/sysroot"
  -E LD_LIBRARY_PATH="$prefix/lib" -E PYTHONPATH="$scratch/packages")
expect "[ 4. -2. -1.]" "${emulated[@]}" "$prefix/bin/python3.12" examples/run_model.py examples/neg.onnx
official_suite default "${emulated[@]}" "$scratch/packages/onnxrun/onnx-run"
