#!/bin/bash
# Runs the official suite on emulated CPUs: a Core 2, which has no AVX, and one without AVX-512.
source "$(dirname "$0")/common.bash"
need_packages qemu-user

for cpu in core2duo Haswell; do
  official_suite default qemu-x86_64 -cpu "$cpu" "$root/build/bin/onnx-run"
done
