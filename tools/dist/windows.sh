#!/bin/bash
# The DLLs, their import libraries and onnx-run.exe, for x86-64.
source "$(dirname "$0")/common.bash"

configure windows-x86_64
compile onnx-run onnxrun onnxrun_ort_abi
start_folder dist/windows
cp "$tree"/bin/{onnx-run.exe,onnxrun.dll,onnxruntime.dll} dist/windows
for name in onnxrun onnxruntime; do cp "$tree/lib/lib$name.dll.a" "dist/windows/$name.lib"; done
