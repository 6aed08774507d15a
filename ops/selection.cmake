# Writes the header that ops/common/selection.hpp reads: ONNXRUN_OPS and all that they need.
set(selected "")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS needs.txt)
foreach(op IN LISTS ONNXRUN_OPS)
  file(STRINGS needs.txt line REGEX "^${op}( |$)")
  if(NOT line AND NOT op MATCHES "^onnxrun:")
    message(FATAL_ERROR "ONNXRUN_OPS has the unknown operator \"${op}\"; `onnx-run ops` lists them")
  endif()
  string(REPLACE " " ";" needs "${line}")
  # The loader makes Identity nodes, and chains are how elementwise operators become fast.
  list(APPEND selected ${op} ${needs} Identity onnxrun:Elementwise)
endforeach()
list(REMOVE_DUPLICATES selected)
list(SORT selected)

list(LENGTH selected count)
list(TRANSFORM selected REPLACE "(.+)" "\"\\1\"" OUTPUT_VARIABLE names)
list(JOIN names ", " names)
file(CONFIGURE OUTPUT generated/selected_ops.hpp CONTENT [[
#pragma once
#include <array>
#include <string_view>
namespace onnxrun {
inline constexpr std::array<std::string_view, ${count}> kSelectedOps{${names}};
}
]])
