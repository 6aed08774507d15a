#!/bin/bash
# Under ThreadSanitizer: the C++ tests of threads, and eight Sessions on one Model for each official
# node test. The cases in the folder $ONNXRUN_CASES, if it is set, run too.
source "$(dirname "$0")/common.bash"

cmake -S . -B build-threads -DONNXRUN_ONNX_DIR="$onnx_folder" -DONNXRUN_BUILD_TESTS=ON \
  -DCMAKE_BUILD_TYPE=Threads -DCMAKE_CXX_FLAGS="-O1 -g1 -fsanitize=thread" --log-level=WARNING
cmake --build build-threads --target eight_threads endurance_test runner_test thread_pool_test
"$python" tools/generate/official_cases.py "$scratch/cases"

# The sanitizer's memory map does not fit every randomised address space.
checked() { TSAN_OPTIONS=halt_on_error=1 setarch -R "build-threads/bin/$1" "${@:2}"; }
checked endurance_test --gtest_filter='*Thread*'
checked thread_pool_test --gtest_filter='-*Fork*'
checked runner_test --gtest_filter='-*Fork*'
checked eight_threads "$scratch"/cases/node/* ${ONNXRUN_CASES:+"$ONNXRUN_CASES"/*/}
