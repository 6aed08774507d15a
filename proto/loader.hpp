#pragma once

#include <filesystem>
#include <span>

#include "runtime/api/compiled_model.hpp"
#include "runtime/base/function_ref.hpp"

namespace onnxrun {

/// Parses a model and hands it to `use`, during which its file is still open. An error from either
/// gets the file's name in front. If `unreadable` is given, an initializer whose external data
/// cannot be read gets no elements, and the first such error goes there.
void with_parsed_model(const std::filesystem::path& path, const LoadOptions& options,
                       FunctionRef<void(ParsedModel&)> use,
                       std::vector<std::string>* unreadable = nullptr);
void with_parsed_model(std::span<const std::byte> bytes, const LoadOptions& options,
                       FunctionRef<void(ParsedModel&)> use,
                       std::vector<std::string>* unreadable = nullptr);

}  // namespace onnxrun
