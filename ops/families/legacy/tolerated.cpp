// What `onnx-run inspect` reports of nodes that break ONNX's rules and run all the same.

#include <fmt/core.h>

#include <algorithm>

#include "ops/common/selection.hpp"
#include "ops/families/legacy/schemas.hpp"
#include "runtime/api/compiled_model.hpp"
#include "runtime/values/convert.hpp"

namespace onnxrun {
namespace {

// The inputs that the specification calls scalars, as an operator and a position.
constexpr std::string_view kScalarInputs =
    "Clip1 Clip2 CumSum1 DFT1 DFT2 Dropout1 Dropout2 Loop0 Loop1 Pad2 Range0 Range1 Range2 STFT1 "
    "STFT3 SequenceAt1 SequenceErase1 SequenceInsert2 Trilu1";

bool is_legacy(const Schema& schema) {
  const std::string line = fmt::format("\n{} {}|", schema.name, schema.version);
  return legacy_schemas().find(line) != std::string_view::npos;
}

// As far as can be told without the input's rank.
bool repeats_an_axis(const Node& node, const Graph& graph) {
  if (node.op != "Squeeze" && !node.op.starts_with("Reduce")) return false;
  const Tensor* input = graph.peek(node.input(1));
  // Only a large constant is still in the file, and an unreadable one has no elements.
  if (input != nullptr && (input->size() > kMaxRank || input->bytes() == nullptr)) return false;
  const std::span<const int64_t> axes = input != nullptr && input->dtype() == DType::int64
                                            ? input->data<int64_t>()
                                            : node.attributes.integers("axes");
  return axes.size() <= kMaxRank && std::ranges::any_of(axes, [&](int64_t axis) {
           return std::ranges::count(axes, axis) > 1;
         });
}

void check_node(const Node& node, const Graph& graph, const Registry& registry,
                std::vector<std::string>& lines) {
  const auto note = [&](std::string_view what) {
    lines.push_back(node.op + " " + std::string(what));
  };
  const std::span<const Schema> versions = registry.schemas(node.op);
  if (is_legacy(*node.schema)) {
    note(versions.size() > 1 ? fmt::format("is used before opset {}", versions[1].version)
                             : "is not part of ONNX");
  }
  for (const Schema& schema : versions) {
    if (schema.deprecated && schema.version >= node.version && schema.version <= node.opset) {
      note(fmt::format("is deprecated in opset {}", schema.version));
    }
  }
  for (const std::string& name : ignored_attributes(node.attributes, *node.schema)) {
    note(fmt::format("has the unknown attribute \"{}\", which is ignored", name));
  }
  const Attribute* stash = node.attributes.find("stash_type");
  if (stash != nullptr && stash->kind == Attribute::Kind::integer) {
    const int64_t code = to_integer(stash->value);
    if (code <= 0 || code >= kDTypeCount || !is_float(static_cast<DType>(code))) {
      note(fmt::format("has the stash_type {}, which is ignored", code));
    }
  }
  const Attribute* axes = node.attributes.find("axes");
  if ((axes == nullptr || axes->kind == Attribute::Kind::integers) &&
      repeats_an_axis(node, graph)) {
    note("names an axis twice");
  }
  for (size_t input = 0; input + node.captures < node.inputs.size(); ++input) {
    const Tensor* constant = graph.peek(node.inputs[input]);
    if (constant == nullptr) continue;
    if (node.op == "Concat" && constant->size() == 0) note("has an empty input, which is ignored");
    if (constant->rank() > 0 && constant->size() == 1 &&
        lists(kScalarInputs, node.op + std::to_string(input))) {
      note(fmt::format("has {} for the scalar input {}", to_string(constant->shape()), input));
    }
  }
}

}  // namespace

void find_tolerated(const Graph& graph, const Registry& registry, std::vector<std::string>& lines) {
  for (const Node& node : graph.nodes) {
    if (node.schema != nullptr && node.row != nullptr) check_node(node, graph, registry, lines);
    for (const Attribute& attribute : node.attributes) {
      if (attribute.graph) find_tolerated(*attribute.graph, registry, lines);
    }
  }
}

}  // namespace onnxrun
