# A project of its own, on an installed onnxrun:
#   cmake -S examples -B build-examples -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build-examples
cmake_minimum_required(VERSION 3.25)
project(onnxrun_examples C CXX)

if(NOT TARGET onnxrun::onnxrun)
  find_package(onnxrun REQUIRED)
endif()

foreach(source run_model.cpp run_model_c.c streaming_audio.cpp custom_operator.cpp)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE onnxrun::onnxrun)
endforeach()
