#pragma once

// Replacing a node by one of ours that takes float32 alone, and perhaps channels-last alone.

#include <string_view>
#include <vector>

#include "runtime/passes/editor.hpp"

namespace onnxrun {

/// Whether the node's first input is known to be float32, or a narrower float that can be cast.
bool computes_in_float(const Editor& editor, const Node& node);

/// Has a new node, named as `original` is, make `output`. Its first input and its result are cast
/// if they are not float32.
void replace_in_float(Editor& editor, const Node& original, ValueId output, std::string_view op,
                      std::vector<ValueId> inputs, Attributes attributes);
/// The same, with those two transposed as well.
void replace_channels_last(Editor& editor, const Node& original, ValueId output, size_t rank,
                           std::string_view op, std::vector<ValueId> inputs, Attributes attributes);

}  // namespace onnxrun
