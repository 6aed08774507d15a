#include "runtime/passes/duplicates.hpp"

#include <algorithm>

#include "runtime/values/identical.hpp"

namespace onnxrun {
namespace {

// Exporters repeat axes, shapes and scalars. Weights are not worth comparing.
constexpr size_t kMaxMergedBytes = 128;

std::string_view bytes_of(const Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.bytes()), tensor.byte_size()};
}

size_t mix(uint64_t hash, size_t more) { return (hash ^ more) * 0x9E3779B97F4A7C15 + (hash >> 32); }

size_t hash_of(const Tensor& tensor) {
  const size_t kind = mix(static_cast<size_t>(tensor.dtype()), tensor.rank());
  if (tensor.dtype() == DType::string) return kind;
  return mix(kind, std::hash<std::string_view>()(bytes_of(tensor)));
}

bool same(const Node& a, const Node& b) {
  const auto in_b = [&](const Attribute& attribute) {
    const Attribute* other = b.attributes.find(attribute.name);
    return other != nullptr && attribute.value.dtype() != DType::undefined &&
           identical(attribute.value, other->value);
  };
  const auto both_or_neither = [](ValueId x, ValueId y) {
    return (x == kNoValue) == (y == kNoValue);
  };
  return a.op == b.op && a.version == b.version && a.inputs == b.inputs &&
         std::ranges::equal(a.outputs, b.outputs, both_or_neither) &&
         a.attributes.size() == b.attributes.size() && std::ranges::all_of(a.attributes, in_b);
}

}  // namespace

void Duplicates::merge_constant(Editor& editor, ValueId value) {
  const Tensor* tensor = editor.graph().peek(value);
  if (tensor == nullptr || tensor->byte_size() > kMaxMergedBytes) return;
  ValueId& first = constants_.try_emplace(hash_of(*tensor), value).first->second;
  const Tensor* earlier = editor.graph().peek(first);
  if (earlier != nullptr && identical(*earlier, *tensor)) {
    editor.redirect(value, first);
  } else {
    first = value;
  }
}

void Duplicates::merge(Editor& editor, Node& node) {
  if (node.op.empty() || node.row->purity == Purity::impure) return;
  size_t hash = std::hash<std::string>()(node.op);
  for (const ValueId& input : node.inputs) {
    merge_constant(editor, input);
    hash = mix(hash, input);
  }
  for (const Attribute& attribute : node.attributes) hash += hash_of(attribute.value);

  const Node*& earlier = nodes_[hash];
  if (earlier == nullptr || !same(*earlier, node)) {
    earlier = &node;
    return;
  }
  for (size_t i = 0; i < node.outputs.size(); ++i)
    editor.redirect(node.outputs[i], earlier->outputs[i]);
}

}  // namespace onnxrun
