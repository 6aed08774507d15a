# Writes the header that ops/common/selection.hpp reads: ONNXRUN_OPS and all that they need.
set(selected "")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS
  ops/needs.txt runtime/graph/schema_table.inc)
foreach(op IN LISTS ONNXRUN_OPS)
  file(STRINGS ops/needs.txt line REGEX "^${op}( |$)")
  if(NOT line AND NOT op MATCHES "^onnxrun:")
    message(FATAL_ERROR "ONNXRUN_OPS has the unknown operator \"${op}\"; `onnx-run ops` lists them")
  endif()
  string(REPLACE " " ";" needs "${line}")
  # An operator that is built from others may cast between them without saying so.
  if(line MATCHES " ")
    list(APPEND needs Cast)
  endif()
  # The loader makes Identity nodes, and chains are how elementwise operators become fast.
  list(APPEND selected ${op} ${needs} Identity onnxrun:Elementwise)
endforeach()
list(REMOVE_DUPLICATES selected)
list(SORT selected)

list(LENGTH selected count)
list(TRANSFORM selected REPLACE "(.+)" "\"\\1\"" OUTPUT_VARIABLE names)
list(JOIN names ", " names)
file(CONFIGURE OUTPUT ops/generated/selected_ops.hpp CONTENT [[
#pragma once
#include <array>
#include <string_view>
namespace onnxrun {
inline constexpr std::array<std::string_view, ${count}> kSelectedOps{${names}};
}
]])

if(NOT selected)
  return()
endif()

# The other operators keep only their names and versions, which is enough for an error message.
file(STRINGS runtime/graph/schema_table.inc lines REGEX "^\"")
set(table "")
foreach(line IN LISTS lines)
  string(REGEX MATCH "^\"([^ ]+) [^|]+" head "${line}")
  if(NOT CMAKE_MATCH_1 IN_LIST selected)
    set(line "${head}\\n\"")
  endif()
  string(APPEND table "${line}\n")
endforeach()
file(CONFIGURE OUTPUT selected/runtime/graph/schema_table.inc CONTENT "${table}" @ONLY)
set(selected_schemas ${PROJECT_BINARY_DIR}/selected)

# Most of what is compiled goes unused here, and most of the rest has one caller.
if(EMSCRIPTEN)
  # The linker does it unasked. Asking would have Emscripten build its C and C++ libraries again.
  add_compile_options(-flto)
  foreach(dependency onnxrun_fmt onnxrun_protobuf)
    target_compile_options(${dependency} PRIVATE -flto)
  endforeach()
  return()
endif()
include(CheckIPOSupported)
check_ipo_supported(RESULT CMAKE_INTERPROCEDURAL_OPTIMIZATION_RELEASE LANGUAGES CXX)
add_link_options($<$<CXX_COMPILER_ID:GNU>:-flto-partition=one>)
