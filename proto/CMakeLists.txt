set(ONNXRUN_ONNX_DIR "" CACHE PATH
  "The folder with onnx-ml.proto and onnx-data.proto; empty fetches the onnx package with pip")

set(onnx_dir ${ONNXRUN_ONNX_DIR})
if(NOT onnx_dir AND SKBUILD)
  # pyproject.toml has asked for the package.
  execute_process(COMMAND ${Python_EXECUTABLE} -c "import onnx; print(*onnx.__path__, end='')"
    OUTPUT_VARIABLE onnx_dir COMMAND_ERROR_IS_FATAL ANY)
elseif(NOT onnx_dir)
  file(STRINGS ${PROJECT_SOURCE_DIR}/requirements-dev.txt pinned REGEX "^onnx==")
  string(REPLACE "==" "-" package ${CMAKE_CURRENT_BINARY_DIR}/${pinned})
  set(onnx_dir ${package}/onnx)
  if(NOT EXISTS ${onnx_dir})
    find_package(Python REQUIRED COMPONENTS Interpreter)
    execute_process(
      COMMAND ${Python_EXECUTABLE} -m pip install --quiet --no-deps --no-compile
              --target ${package} ${pinned}
      COMMAND_ERROR_IS_FATAL ANY)
  endif()
endif()

set(ONNXRUN_FOUND_ONNX_DIR ${onnx_dir} PARENT_SCOPE)

# Our own namespace keeps these classes apart from those of a program that also links ONNX.
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
foreach(name onnx-ml onnx-data)
  file(READ ${onnx_dir}/${name}.proto text)
  string(REPLACE "package onnx;" "package onnxrun.pb;" text "${text}")
  # Without the fields that running a model never reads, their classes are not linked.
  string(REGEX REPLACE "repeated (TrainingInfoProto|[A-Za-z]*ConfigurationProto|TensorAnnotation) [^;]*;"
    "" text "${text}")
  file(CONFIGURE OUTPUT ${generated}/onnx/${name}.proto CONTENT "${text}" @ONLY)
  list(APPEND definitions ${generated}/onnx/${name}.proto)
  list(APPEND classes ${generated}/onnx/${name}.pb.cc ${generated}/onnx/${name}.pb.h)
endforeach()
add_custom_command(OUTPUT ${classes} DEPENDS ${definitions} protobuf::protoc
  COMMAND protobuf::protoc -I${generated} --cpp_out=lite:${generated} ${definitions})

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(onnxrun_proto OBJECT ${sources} ${classes})
target_include_directories(onnxrun_proto SYSTEM PRIVATE ${generated})
target_link_libraries(onnxrun_proto PUBLIC onnxrun_runtime PRIVATE onnxrun_protobuf)
target_compile_options(onnxrun_proto PRIVATE ${onnxrun_size_options})
