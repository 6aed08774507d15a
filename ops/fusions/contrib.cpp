#include "ops/contrib/lowerings.hpp"
#include "ops/fusions/transformer.hpp"

namespace onnxrun {
namespace {

class EditorSink final : public NodeSink {
 public:
  explicit EditorSink(Editor& editor) : editor_(editor) {}

  std::vector<ValueId> add_many(size_t count, std::string_view op, std::vector<ValueId> inputs,
                                Attributes attributes) override {
    std::vector<ValueId> outputs(count);
    for (ValueId& output : outputs) output = editor_.add_value();
    return editor_.replace(outputs, op, std::move(inputs), std::move(attributes)).outputs;
  }
  ValueId constant(Tensor tensor) override { return editor_.add_constant(std::move(tensor)); }

 private:
  Editor& editor_;
};

}  // namespace

void lower_contrib_operators(Graph& graph, const Registry& registry) {
  Editor::sweep(graph, registry, [](Editor& editor, Node& node) {
    if (!has_lowering(node) || !is_float(editor.dtype(node.inputs[0]))) return;
    EditorSink sink(editor);
    const std::vector<ValueId> outputs = node.outputs;
    const auto lowered = lower_contrib(sink, node, node.inputs, editor.dtype(node.inputs[0]));
    for (size_t i = 0; i < lowered.size(); ++i) {
      if (outputs[i] == kNoValue) continue;
      ValueDef& value = editor.graph().values[lowered[i]];
      value.dtype = editor.dtype(outputs[i]);
      value.name = editor.graph().values[outputs[i]].name;
      editor.redirect(outputs[i], lowered[i]);
    }
  });
}

}  // namespace onnxrun
