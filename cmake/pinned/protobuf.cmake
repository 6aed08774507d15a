set(protobuf_SOURCE_DIR ${source})
file(STRINGS ${source}/cmake/libprotobuf-lite.cmake sources REGEX "\\.cc$")
list(TRANSFORM sources REPLACE ".*/src/" ${source}/src/)
onnxrun_add_dependency(protobuf SOURCES ${sources} INCLUDE ${source}/src LINK Threads::Threads)

# The classes must come from a protoc of the same release, which runs on the build machine.
function(onnxrun_is_pinned_protoc result program)
  execute_process(COMMAND ${program} --version OUTPUT_VARIABLE version ERROR_QUIET)
  if(NOT version MATCHES " 3\\.21\\.")
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()
find_program(ONNXRUN_PROTOC protoc VALIDATOR onnxrun_is_pinned_protoc NO_CMAKE_FIND_ROOT_PATH)

if(NOT TARGET protobuf::protoc)
  add_executable(protobuf::protoc IMPORTED)
endif()
if(NOT ONNXRUN_PROTOC)
  if(CMAKE_HOST_WIN32)
    set(suffix .exe)
  endif()
  if(NOT CMAKE_CROSSCOMPILING)
    set(compilers -DCMAKE_C_COMPILER=${CMAKE_C_COMPILER} -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER})
  endif()
  set(ONNXRUN_PROTOC ${generated}/protoc${suffix})
  include(ExternalProject)
  ExternalProject_Add(onnxrun_protoc SOURCE_DIR ${source} BINARY_DIR ${generated}
    CMAKE_ARGS ${compilers} -Dprotobuf_BUILD_TESTS=OFF -Dprotobuf_WITH_ZLIB=OFF -DCMAKE_CXX_FLAGS=-w
    BUILD_COMMAND ${CMAKE_COMMAND} --build . --target protoc INSTALL_COMMAND ""
    BUILD_BYPRODUCTS ${ONNXRUN_PROTOC})
  add_dependencies(protobuf::protoc onnxrun_protoc)
endif()
set_property(TARGET protobuf::protoc PROPERTY IMPORTED_LOCATION ${ONNXRUN_PROTOC})
