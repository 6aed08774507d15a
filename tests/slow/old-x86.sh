#!/bin/bash
# Runs the official suite on emulated CPUs: a Core 2, which has no AVX, and one without AVX-512.
source "$(dirname "$0")/common.bash"
need_packages qemu-user

for cpu in core2duo Haswell; do
  official_suite default qemu-x86_64 -cpu "$cpu" "$root/build/bin/onnx-run"
done

# The AVX2 kernels may use any of these, so a CPU that lacks one must do without them.
# So must the C library, whose own routines for AVX2 take BMI1 for granted.
export GLIBC_TUNABLES=glibc.cpu.hwcaps=-AVX2
bench=("$root/build/bin/onnx-run" bench examples/classifier.onnx --seconds 0.01)
expect "on AVX2" qemu-x86_64 -cpu Haswell "${bench[@]}" 2>/dev/null
for feature in aes bmi1 bmi2 f16c fma pclmulqdq popcnt; do
  expect "on SSSE3" qemu-x86_64 -cpu "Haswell,-$feature" "${bench[@]}" 2> >(grep -v TCG >&2)
done
