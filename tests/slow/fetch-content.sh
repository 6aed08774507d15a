#!/bin/bash
# Builds a program that fetches the committed HEAD by its git URL, with two operators.
source "$(dirname "$0")/common.bash"

mkdir -p build-fetch-content
cd build-fetch-content
cp "$root/examples/run_model.cpp" .
cat >CMakeLists.txt <<END
cmake_minimum_required(VERSION 3.25)
project(user CXX)
include(FetchContent)
set(ONNXRUN_OPS "Neg;BitwiseNot")
FetchContent_Declare(onnxrun GIT_REPOSITORY file://$root GIT_TAG $(git rev-parse HEAD))
FetchContent_MakeAvailable(onnxrun)
foreach(unwanted onnx-run onnxrun_extras onnxrun_python)
  if(TARGET \${unwanted})
    message(FATAL_ERROR "\${unwanted} came along")
  endif()
endforeach()
add_executable(run_model run_model.cpp)
target_link_libraries(run_model PRIVATE onnxrun::onnxrun)
END
cmake -S . -B build -DONNXRUN_ONNX_DIR="$onnx_folder" --log-level=WARNING
cmake --build build --target run_model
expect $'4\n-2' build/run_model "$root/examples/neg.onnx"
