#pragma once

// What the extra operators need from other libraries. Loading those takes longer than running a
// small model, so they sit behind a module that is opened on first use. The module needs no symbol
// of onnxrun's, and so serves a static, a shared and a Python build alike.

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "onnxrun/image.hpp"

namespace onnxrun {

using Matcher = std::function<bool(std::string_view text)>;

/// The bytes [first, last) of a text.
struct Match {
  size_t first;
  size_t last;
};
using Search = std::function<std::optional<Match>(std::string_view text, size_t from)>;

struct Libraries {
  DecodedImage (*decode_image)(std::span<const uint8_t> file, const DecodeOptions& options);
  std::string (*encode_png)(const Image& image);
  /// A test of whether a whole text matches. Throws for a malformed pattern.
  Matcher (*compile_regex)(const std::string& pattern);
  /// A search for the longest of the leftmost matches. Throws likewise.
  Search (*compile_search)(const std::string& pattern);
  /// Unicode's one-to-one case mapping. Throws for malformed UTF-8.
  std::string (*change_case)(std::string_view text, bool upper);
};

/// Opens the module the first time; throws if that fails.
const Libraries& libraries();

}  // namespace onnxrun
