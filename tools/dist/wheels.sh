#!/bin/bash
# The wheels of onnxrun, and of the stand-in for onnxruntime. WHEEL_PLATFORMS may name fewer.
source "$(dirname "$0")/common.bash"

declare -A tags=([linux-x86_64]=manylinux_2_28_x86_64 [linux-aarch64]=manylinux_2_28_aarch64
  [windows-x86_64]=win_amd64)
declare -A conda_platforms=([linux-x86_64]=linux-64 [linux-aarch64]=linux-aarch64 [windows-x86_64]=win-64)
python_packages "$work/wheel" wheel==0.45.1

for platform in ${WHEEL_PLATFORMS:-linux-x86_64 linux-aarch64 windows-x86_64}; do
  # nanobind can keep to the stable ABI from Python 3.12 on, so one wheel serves all of those.
  pythons=$work/python-$platform
  for version in 3.11 3.12; do
    conda_packages "$pythons/$version" --platform "${conda_platforms[$platform]}" --no-deps "python=$version"
  done
  python_packages "$pythons/packages" --platform "${tags[$platform]}" --python-version 3.12 \
    $(grep -E '^(nanobind|numpy)==' requirements-dev.txt)

  configure "$platform" -DONNXRUN_WHEEL_ABIS="cp311;abi3" \
    -DONNXRUN_WHEEL_PYTHONS="$pythons/3.11;$pythons/3.12" -DONNXRUN_WHEEL_PACKAGES="$pythons/packages"
  compile onnxrun_python_{cp311,abi3} onnx-run-shared onnxrun_ort_abi
  rm -f dist/wheels/*-"${tags[$platform]}".whl
  third_party_licenses >"$tree/THIRD_PARTY_LICENSES"
  PYTHONPATH=$work/wheel "$python" tools/dist/pack_wheels.py "$tree" "${tags[$platform]}" dist/wheels
done
