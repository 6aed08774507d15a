#!/bin/bash
# Builds with Clang against conda-forge's newest protobuf, spdlog and Highway. Needs micromamba.
source "$(dirname "$0")/common.bash"
# Clang 14 and 16 cannot compile the newest Abseil and protobuf.
need_packages clang-19

# Without a bound, the solver takes an old spdlog for the sake of a newer fmt.
prefix=$root/build-clang-conda/conda
conda_environment "$prefix" libprotobuf "spdlog>=1.17" libhwy xxhash
micromamba list -p "$prefix" | grep -E 'protobuf|spdlog|hwy'

# Those libraries need the newer libstdc++ that lies beside them.
export LDFLAGS="-L$prefix/lib -Wl,-rpath,$prefix/lib"
CC=clang-19 CXX=clang++-19 build_onnx_run build-clang-conda -DCMAKE_PREFIX_PATH="$prefix"
official_suite "" "$root/build-clang-conda/bin/onnx-run"
