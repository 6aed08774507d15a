#!/bin/bash
# Makes the .deb, installs it on this system, builds a program against it, and removes it again.
source "$(dirname "$0")/common.bash"
need_packages dpkg-dev file
if dpkg -s onnxrun &>/dev/null; then
  echo "This check would replace the onnxrun package that is installed." >&2
  exit 1
fi

cpack --config build/CPackConfig.cmake -B "$scratch"
dpkg-deb --info "$scratch"/onnxrun_*.deb
trap 'as_root dpkg --purge onnxrun; rm -rf "$scratch"' EXIT
as_root dpkg --install "$scratch"/onnxrun_*.deb

cp -r examples "$scratch"
cd "$scratch/examples"
cmake -S . -B build --log-level=WARNING
cmake --build build --target run_model
expect $'4\n-2' build/run_model neg.onnx
cc run_model_c.c -o run_model_c $(pkg-config --cflags --libs onnxrun)
expect $'4\n-2' ./run_model_c neg.onnx
/usr/bin/onnx-run test "$onnx_folder/backend/test/data/simple" --filter strnorm
