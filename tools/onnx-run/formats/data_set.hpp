#pragma once

// The test_data_set_N folders of ONNX's test cases.

#include <filesystem>
#include <span>
#include <string_view>
#include <vector>

#include "onnxrun/model.hpp"

namespace onnxrun::cli {

/// The entries of `folder` that are named prefix, number, suffix, in the order of their numbers.
std::vector<std::pair<size_t, std::filesystem::path>> numbered_entries(
    const std::filesystem::path& folder, std::string_view prefix, std::string_view suffix);

/// Reads each input_N.pb, for the input that it names, or else for the Nth.
std::vector<NamedValue> read_data_set(const std::filesystem::path& folder,
                                      std::span<const ValueInfo> inputs);

/// Parses a .pb file for the input that it names, or else for `otherwise`, which may be null.
NamedValue parse_pb_input(const Tensor& file, std::span<const ValueInfo> inputs,
                          const ValueInfo* otherwise);

}  // namespace onnxrun::cli
