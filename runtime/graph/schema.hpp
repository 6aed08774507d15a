#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "runtime/graph/attributes.hpp"

namespace onnxrun {

/// The types that one type variable allows, as masks with a bit per DType.
struct TypeSet {
  uint32_t tensors = 0;
  uint32_t sequences = 0;
  /// Maps, or sequences of maps.
  bool maps = false;
  bool optionals = false;
};

struct Parameter {
  enum class Count : char { one, optional = '?', variadic = '*', mixed_variadic = '+' };
  /// An index into Schema::types. Parameters that share it have the same type.
  size_t type = 0;
  Count count = Count::one;
};

/// What ONNX says about one version of an operator.
struct Schema {
  std::string_view name;
  int version = 0;
  bool deprecated = false;
  std::vector<Parameter> inputs;
  std::vector<Parameter> outputs;
  size_t min_inputs = 0;
  size_t min_outputs = 0;
  std::vector<TypeSet> types;
  /// Every attribute, with its default as the value where it has one.
  Attributes attributes;
  std::vector<std::string_view> required_attributes;

  /// The parameter at a position; a variadic one covers all from its own on.
  const Parameter& input(size_t index) const { return inputs[std::min(index, inputs.size() - 1)]; }
  const Parameter& output(size_t index) const {
    return outputs[std::min(index, outputs.size() - 1)];
  }
};

/// Parses a line of a schema table; tools/generate/schema_table.py describes the format.
Schema parse_schema(std::string_view line);

/// The schemas of ONNX's own domains, a line each.
std::string_view onnx_schema_table();

}  // namespace onnxrun
