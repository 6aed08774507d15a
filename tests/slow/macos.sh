#!/bin/bash
# The releases for macOS compile and link, and need the system's own libraries alone. Nothing runs.
source "$(dirname "$0")/release.bash"
need_packages llvm

tools/dev dist macos
for architecture in arm64 x86_64; do
  for file in dist/macos/$architecture/{onnx-run,libonnxrun.dylib,libonnxruntime.dylib}; do
    expect "${architecture^^}" llvm-objdump --macho --private-header "$file"
    if llvm-objdump --macho --dylibs-used "$file" | grep compatibility | grep -vE 'libSystem|@rpath/libonnxrun'; then
      exit 1
    fi
  done
  expect _onnxrun_session_run llvm-nm --extern-only "dist/macos/$architecture/libonnxrun.dylib"
  expect _OrtGetApiBase llvm-nm --extern-only "dist/macos/$architecture/libonnxruntime.dylib"
done
