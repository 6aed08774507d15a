# The codebooks of DequantizePacked's IQ formats are part of its definition. Like the .proto files
# they are read from the onnx package. Without them, those seven formats are refused at run time.
set(source ${ONNXRUN_FOUND_ONNX_DIR}/reference/ops/_gguf_codebooks.py)
set(text "")
if(EXISTS ${source})
  file(READ ${source} text)
  string(REGEX REPLACE "[ \r\n\"]" "" text "${text}")
endif()

set(codebooks "")
foreach(name iq1s iq2xxs iq2xs iq2s iq3xxs iq3s)
  set(fields "")
  if(text MATCHES "${name}_grid:\\(([0-9]+),\\(([-0-9,]+)\\),([0-9]+),\\(([0-9a-f]+)\\)")
    set(fields "${CMAKE_MATCH_1}, {${CMAKE_MATCH_2}}, ${CMAKE_MATCH_3}, \"${CMAKE_MATCH_4}\"")
  endif()
  string(APPEND codebooks "inline constexpr GgufCodebook k_${name}_grid{${fields}};\n")
endforeach()

file(CONFIGURE OUTPUT generated/gguf_codebooks.hpp CONTENT [[
// The tables are copyright the ggml authors, under the MIT licence.
#pragma once
#include <string_view>
namespace onnxrun {
/// Rows of indices into `levels`, each of `bits` bits, as a little-endian stream.
struct GgufCodebook {
  int row_length = 1;
  signed char levels[8] = {};
  int bits = 1;
  std::string_view hexadecimal;
};
${codebooks}}
]])
