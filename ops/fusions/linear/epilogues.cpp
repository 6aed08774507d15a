// Has convolutions and matrix products do the work of their neighbours while the data is at hand.

#include <algorithm>
#include <optional>
#include <vector>

#include "ops/families/convolution/weights.hpp"
#include "ops/families/elementwise/chain.hpp"
#include "ops/families/elementwise/emitter.hpp"
#include "ops/families/linear/fused.hpp"
#include "ops/fusions/linear/passes.hpp"
#include "ops/fusions/operands.hpp"

namespace onnxrun {
namespace {

bool is_packed(const Node& node) { return node.op == kFusedConv || node.op == kFusedMatMul; }

ConvWeights weights_of(const Node& node) {
  return {node.attributes, Shape(node.attributes.integers("filter_shape")),
          node.attributes.integer("transposed") != 0};
}

// A convolution with several taps copies its input anyway, and can apply the slope on the way.
void absorb_slope(Editor& editor, Node& conv) {
  const Node* leaky = editor.producer(conv.inputs[kData], "LeakyRelu");
  if (leaky == nullptr) return;
  const float slope = leaky->attributes.real("alpha");
  const Filters filters = weights_of(conv).filters;
  if (!(slope > 0 && slope <= 1) || filters.is_depthwise() || filters.taps == 1) return;
  conv.attributes.set({"slope", slope});
  editor.set_input(conv, kData, leaky->inputs[0]);
}

// The tensor that a node adds to `value`, or kNoValue. A constant is likely to broadcast.
ValueId addend_of(Editor& editor, const Node* node, ValueId value) {
  if (node == nullptr || (node->op != "Add" && node->op != "Sum") || node->inputs.size() != 2)
    return kNoValue;
  const ValueId other = other_operand(*node, value);
  const bool fits = other != value && editor.graph().peek(other) == nullptr &&
                    editor.dtype(other) == DType::float32;
  return fits ? other : kNoValue;
}

void absorb_tail(Editor& editor, const Node& node) {
  std::vector<ValueId> inputs = node.inputs;
  Attributes attributes = node.attributes;
  ValueId result = node.outputs[0];
  const Node* reader = editor.only_reader(result);
  const ValueId addend = addend_of(editor, reader, result);
  if (addend != kNoValue) {
    if (node.op == kFusedConv && weights_of(node).phases > 1) return;
    inputs.push_back(addend);
    result = reader->outputs[0];
    reader = editor.only_reader(result);
  }
  if (const auto clamp = reader != nullptr ? clamp_of(editor, *reader) : std::nullopt) {
    attributes.set({"low", clamp->low});
    attributes.set({"high", clamp->high});
    result = reader->outputs[0];
  }
  if (result == node.outputs[0]) return;
  const std::string op = node.op;
  if (addend == kNoValue) {
    editor.replace({result}, op, inputs, attributes);
  } else {
    editor.fuse({result}, op, inputs, attributes);
  }
}

void absorb_chain(Editor& editor, const Node& node) {
  const ValueId result = node.outputs[0];
  const Node* reader = editor.only_reader(result);
  if (reader == nullptr || reader->output(0) == kNoValue ||
      editor.dtype(reader->outputs[0]) != DType::float32)
    return;
  if (as_elementwise(*reader) != nullptr && reader->inputs.size() <= kMaxChainInputs) {
    std::vector<ValueId> operands = reader->inputs;
    std::erase(operands, kNoValue);
    reader = editor.fuse(reader->outputs, kFusedChain, operands);
  }
  if (reader == nullptr || reader->op != kFusedChain) return;

  // The result becomes the chain's first input. Its constants are inside it already.
  Graph chain = reader->attributes.graph("body");
  const std::vector<ValueId> inner = std::exchange(chain.inputs, {});
  chain.inputs.push_back(inner[std::ranges::find(reader->inputs, result) - reader->inputs.begin()]);
  std::vector<ValueId> inputs = node.inputs;
  inputs.resize(kFirstOperand, kNoValue);
  for (size_t i = 0; i < inner.size(); ++i) {
    const ValueId operand = reader->inputs[i];
    if (operand == result || editor.graph().peek(operand) != nullptr) continue;
    chain.inputs.push_back(inner[i]);
    inputs.push_back(operand);
  }
  Attributes attributes = node.attributes;
  attributes.set({"chain", std::move(chain)});
  const std::string op = node.op;
  editor.fuse(reader->outputs, op, inputs, attributes);
}

// Whether a convolution is sure to run fused, and never needs to know where in its output it is.
bool can_write_channels(const Node& conv) {
  if (conv.input(kAddend) != kNoValue || conv.inputs.size() > kFirstOperand ||
      conv.attributes.has("channels"))
    return false;
  if (!conv.attributes.has("chain")) return true;
  const size_t rank = conv.attributes.integers("filter_shape").size();
  return std::ranges::all_of(conv.attributes.graph("chain").values, [&](const ValueDef& value) {
    return !value.constant || (value.constant->size() == 1 && value.constant->rank() <= rank);
  });
}

void concatenate(Editor& editor, Node& concat) {
  if (concat.op != "Concat" || concat.inputs.size() < 2) return;
  const int64_t axis = concat.attributes.integer_or("axis", 1);
  std::vector<const Node*> parts;
  int64_t channels = 0;
  for (const ValueId input : concat.inputs) {
    const Node* conv = editor.producer(input, kFusedConv);
    if (conv == nullptr || editor.readers(input).size() != 1 || editor.is_output(input) ||
        !can_write_channels(*conv) ||
        (axis != -1 && axis + 1 != conv->attributes.integers("filter_shape").size())) {
      return;
    }
    parts.push_back(conv);
    channels += weights_of(*conv).results;
  }
  ValueId whole = kNoValue;
  int64_t offset = 0;
  for (const Node* conv : parts) {
    Attributes attributes = conv->attributes;
    attributes.erase("body");
    attributes.set({"channels", channels});
    attributes.set({"offset", offset});
    offset += weights_of(*conv).results;
    std::vector<ValueId> inputs = conv->inputs;
    inputs.resize(kFirstOperand, kNoValue);
    inputs[kWhole] = whole;
    whole = conv == parts.back() ? concat.outputs[0] : editor.add_value(DType::float32);
    editor.replace({whole}, kFusedConv, std::move(inputs), std::move(attributes)).name = conv->name;
  }
}

}  // namespace

void fuse_epilogues(Graph& graph, const Registry& registry) {
  Editor::sweep(graph, registry, [](Editor& editor, Node& node) {
    if (node.op == kFusedConv) absorb_slope(editor, node);
    if (is_packed(node)) absorb_tail(editor, node);
  });
}

void fuse_chain_epilogues(Graph& graph, const Registry& registry) {
  Editor::sweep(graph, registry, [](Editor& editor, Node& node) {
    if (is_packed(node)) absorb_chain(editor, node);
  });
}

void concatenate_in_place(Graph& graph, const Registry& registry) {
  Editor::sweep(graph, registry, &concatenate);
}

}  // namespace onnxrun
