#pragma once

#include <vector>

#include "onnxrun/custom_operator.hpp"

namespace onnxrun {

/// ImageDecoder, RegexFullMatch, StringNormalizer and com.microsoft's Tokenizer, for
/// LoadOptions::custom_operators. They need the image codecs, RE2 and utf8proc, which are loaded
/// when one of them first runs, through the module libonnxrun_extras.so. That is looked for beside
/// the calling binary, in the library folder next to the binary's, and then on the system's library
/// path.
std::vector<CustomOperator> extra_operators();

}  // namespace onnxrun
