#include "ops/fusions/float_node.hpp"

#include <utility>

#include "ops/common/channels_last.hpp"

namespace onnxrun {
namespace {

Attributes cast_to(DType dtype) { return {{"to", static_cast<int>(dtype)}}; }

}  // namespace

bool computes_in_float(const Editor& editor, const Node& node) {
  const DType dtype = editor.dtype(node.inputs[0]);
  return dtype == DType::float32 ||
         ((dtype == DType::float16 || dtype == DType::bfloat16) && editor.registry().has("Cast"));
}

void replace_in_float(Editor& editor, const Node& original, ValueId output, std::string_view op,
                      std::vector<ValueId> inputs, Attributes attributes) {
  const DType dtype = editor.dtype(inputs[0]);
  const bool narrow = dtype != DType::float32;
  if (narrow) inputs[0] = editor.add("Cast", {inputs[0]}, cast_to(DType::float32));
  const ValueId result = narrow ? editor.add_value(DType::float32) : output;
  editor.replace({result}, op, std::move(inputs), std::move(attributes)).name = original.name;
  if (narrow) editor.replace({output}, "Cast", {result}, cast_to(dtype));
}

void replace_channels_last(Editor& editor, const Node& original, ValueId output, size_t rank,
                           std::string_view op, std::vector<ValueId> inputs,
                           Attributes attributes) {
  inputs[0] = editor.add("Transpose", {inputs[0]}, to_channels_last(rank));
  editor.producer(inputs[0])->name = original.name;
  const ValueId result = editor.add_value(editor.dtype(inputs[0]));
  replace_in_float(editor, original, result, op, std::move(inputs), std::move(attributes));
  editor.replace({output}, "Transpose", {result}, to_channels_first(rank));
}

}  // namespace onnxrun
