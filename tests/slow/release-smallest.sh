#!/bin/bash
# The library for Neg and BitwiseNot, built as a release is, with everything in it.
source "$(dirname "$0")/release.bash"
source tools/dist/common.bash

configure linux-x86_64-smallest -DONNXRUN_OPS="Neg;BitwiseNot" -DONNXRUN_BUILD_TOOLS=OFF
compile onnxrun
loads_on_old_linux "$tree/lib/libonnxrun.so"
cc examples/run_model_c.c -Iruntime/include -L"$tree/lib" -lonnxrun -o "$scratch/run_model"
expect $'4\n-2' env LD_LIBRARY_PATH="$tree/lib" "$scratch/run_model" examples/neg.onnx
at_most 700000 "$tree/lib/libonnxrun.so"
