#include "runtime/api/signature.hpp"

#include "runtime/graph/infer.hpp"

namespace onnxrun {

Signature::Signature(std::span<const ValueInfo> inputs) {
  for (const ValueInfo& input : inputs) {
    const ValueType& type = input.type;
    has_defaults_ |= input.has_default;
    if (input.has_default) continue;
    const bool is_shaped =
        type.kind == ValueType::Kind::tensor && type.shape && type.shape->size() <= kMaxRank;
    shapes_.push_back(is_shaped ? std::optional(names_.shape_of(*type.shape)) : std::nullopt);
  }
}

void Signature::declare(Graph& graph) const {
  for (size_t input = 0; input < shapes_.size(); ++input) {
    if (const auto& shape = shapes_[input]) graph.set_shape(graph.inputs[input], *shape);
  }
}

void Signature::infer(Graph& graph) const {
  declare(graph);
  // A mismatch with a default proves nothing, since every run may override it.
  infer_facts(graph, !has_defaults_);
}

void Signature::infer_leniently(Graph& graph) const {
  declare(graph);
  infer_facts(graph);
}

ValueType Signature::type_of(const Graph& graph, ValueId value, DType declared) const {
  const DType inferred = graph.values[value].dtype;
  const DType dtype = inferred != DType::undefined ? inferred : declared;
  if (dtype == DType::undefined) return {};
  ValueType type{ValueType::Kind::tensor, dtype};
  if (const Shape* shape = graph.shape(value)) type.shape = names_.dimensions_of(*shape);
  return type;
}

void Signature::complete(const Graph& graph, const Metadata& metadata,
                         std::span<ValueInfo> outputs) const {
  // The facts hold only for the defaults. Before IR version 4 those are just the weights.
  if (has_defaults_ && metadata.ir_version >= 4) return;
  for (size_t output = 0; output < outputs.size(); ++output) {
    ValueType& declared = outputs[output].type;
    ValueType inferred = type_of(graph, graph.outputs[output], declared.dtype);
    const bool is_tensor = declared.kind == ValueType::Kind::tensor;
    if (!inferred.shape || (!is_tensor && declared.kind != ValueType::Kind::unknown)) continue;
    if (declared.shape && declared.shape->size() == inferred.shape->size()) {
      for (size_t axis = 0; axis < declared.shape->size(); ++axis) {
        const Dimension& written = (*declared.shape)[axis];
        Dimension& found = (*inferred.shape)[axis];
        if (found.size < 0 && (written.size >= 0 || !written.name.empty())) found = written;
      }
    }
    declared = std::move(inferred);
  }
}

}  // namespace onnxrun
