#pragma once

#include <string>

#include "onnxrun/onnxrun.hpp"

namespace onnxrun {

using Names = std::initializer_list<std::string>;

// Just enough of protobuf's wire format to write models; the numbers are onnx.proto's fields.
inline std::string varint(uint64_t value) {
  const auto low = static_cast<char>(value & 127);
  return value < 128 ? std::string(1, low) : static_cast<char>(low | 128) + varint(value >> 7);
}
inline std::string number(int field, uint64_t value) { return varint(field << 3) + varint(value); }
inline std::string text(int field, const std::string& bytes) {
  return varint(field << 3 | 2) + varint(bytes.size()) + bytes;
}

inline std::string node(const std::string& op, Names inputs, const std::string& output,
                        const std::string& attributes = "") {
  std::string fields = text(2, output) + text(4, op) + attributes;
  for (const std::string& input : inputs) fields += text(1, input);
  return text(1, fields);
}
inline std::string input(const std::string& name) { return text(11, text(1, name)); }
inline std::string output(const std::string& name) { return text(12, text(1, name)); }
inline std::string initializer(const std::string& name, const Tensor& tensor) {
  return text(5, serialize_value({name, tensor}, {}));
}
inline std::string file_of(const std::string& graph) {
  return number(1, 10) + text(7, graph) + text(8, number(2, 21));
}
inline Model load(const std::string& graph, const LoadOptions& options = {}) {
  return Model::load(std::as_bytes(std::span<const char>(file_of(graph))), options);
}

}  // namespace onnxrun
