#!/bin/bash
# Plain CMake on a system with none of the library's dependencies, not even protoc: two operators,
# installed, and linked statically by another project.
source "$(dirname "$0")/common.bash"
need_packages dpkg-dev

cmake -S . -B build-pinned --log-level=WARNING -DONNXRUN_ONNX_DIR="$onnx_folder" \
  -DONNXRUN_OPS="Neg;BitwiseNot" -DONNXRUN_BUILD_TOOLS=OFF -DCMAKE_BUILD_TYPE=None \
  -DCMAKE_DISABLE_FIND_PACKAGE_{Protobuf,fmt,hwy}=ON -DONNXRUN_{PROTOC,xxhash_INCLUDE_DIR}=OFF
cmake --build build-pinned
cmake --install build-pinned --prefix "$scratch/prefix" >/dev/null

cat >"$scratch/CMakeLists.txt" <<END
cmake_minimum_required(VERSION 3.25)
project(user CXX)
find_package(onnxrun REQUIRED COMPONENTS static)
add_executable(run_model $root/examples/run_model.cpp)
target_link_libraries(run_model PRIVATE onnxrun::onnxrun_static)
END
cmake -S "$scratch" -B "$scratch" -DCMAKE_PREFIX_PATH="$scratch/prefix" --log-level=WARNING
cmake --build "$scratch"
expect $'4\n-2' "$scratch/run_model" examples/neg.onnx
[[ $(ldd "$scratch/run_model") != *@(protobuf|fmt|hwy)* ]]
