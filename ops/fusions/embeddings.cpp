#include <algorithm>
#include <cmath>

#include "ops/fusions/spelling.hpp"
#include "ops/fusions/transformer.hpp"
#include "runtime/values/convert.hpp"

namespace onnxrun {
namespace {

constexpr std::string_view kFused = "onnxrun:OneHotProduct";

/// Whether a tensor holds 0, 1, ..., count - 1 along its last axis, and nothing else.
bool counts_to(const Tensor* tensor, int64_t count) {
  if (!tensor || (tensor->dtype() != DType::int32 && tensor->dtype() != DType::int64) ||
      tensor->rank() == 0 || tensor->size() != count || tensor->shape().back() != count) {
    return false;
  }
  int64_t next = 0;
  return std::ranges::all_of(to_integers(*tensor), [&](int64_t value) { return value == next++; });
}

void match_embedding(Editor& editor, const Node& product) {
  const Spelling spelling(editor);
  const Node* cast = spelling.inner(product.inputs[0], "Cast");
  const Node* equal = cast ? spelling.inner(cast->inputs[0], "Equal") : nullptr;
  const Tensor* table = equal ? editor.graph().constant(product.inputs[1]) : nullptr;
  // A row that is not picked is multiplied by 0, which must leave nothing of it.
  if (!table || table->rank() != 2 || table->dtype() != DType::float32 ||
      !std::ranges::all_of(table->data<float>(), [](float x) { return std::isfinite(x); })) {
    return;
  }
  for (const ValueId operand : equal->inputs) {
    const Tensor* classes = editor.graph().constant(operand);
    if (!counts_to(classes, table->shape()[0])) continue;
    editor.fuse(product.outputs, kFused, {other_operand(*equal, operand), product.inputs[1]},
                {{"least_rank", static_cast<int64_t>(classes->rank())}});
    return;
  }
}

}  // namespace

void recognize_embeddings(Graph& graph, const Registry& registry) {
  if (!registry.has(kFused)) return;
  Editor::sweep(graph, registry, [](Editor& editor, Node& node) {
    if (node.op == "MatMul") match_embedding(editor, node);
  });
}

}  // namespace onnxrun
