#!/bin/bash
# The Linux release is as fast as the development build, and a whole process takes under 5 ms.
# Give it a quiet machine. The arguments are the models; by default, ONNX's light ones.
source "$(dirname "$0")/common.bash"

tools/dev dist linux
cmake --build build-dist/linux-x86_64 --target onnx-run-shared -- --quiet
(($#)) || set -- "$onnx_folder"/backend/test/data/light/light_{squeezenet,shufflenet,resnet50,densenet121}.onnx
LD_LIBRARY_PATH=dist/linux "$python" tests/slow/release_speed.py build/bin/onnx-run \
  dist/linux/onnx-run build-dist/linux-x86_64/bin/onnx-run-shared "$@"
