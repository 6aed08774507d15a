#!/bin/bash
# The libraries and onnx-run, in a folder for each architecture.
source "$(dirname "$0")/common.bash"

for architecture in aarch64 x86_64; do
  configure "macos-$architecture"
  compile onnx-run onnxrun onnxrun_ort_abi
  folder=dist/macos/${architecture/aarch64/arm64}
  start_folder "$folder"
  cp -L "$tree"/{bin/onnx-run,lib/libonnxrun.dylib,lib/libonnxruntime.dylib} "$folder"
  ln -s libonnxruntime.dylib "$folder/libonnxruntime.1.dylib"
done
