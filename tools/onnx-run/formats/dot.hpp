#pragma once

#include <string>

#include "onnxrun/outline.hpp"

namespace onnxrun::cli {

/// The graph in Graphviz's language. A node lists its constants, and a body is a box of its own.
std::string to_dot(const ModelOutline& model);

}  // namespace onnxrun::cli
