#include <algorithm>
#include <cstring>
#include <map>

#include "ops/families/linear/fused.hpp"
#include "ops/fusions/linear/passes.hpp"
#include "ops/fusions/pattern.hpp"
#include "ops/fusions/transformer/passes.hpp"
#include "ops/kernels/conv/leaks.hpp"
#include "runtime/values/convert.hpp"
#include "runtime/values/file_view.hpp"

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

// A row that is not picked is multiplied by 0, which must leave nothing of it.
bool is_finite_table(const Tensor& table) {
  return table.rank() == 2 && table.dtype() == DType::float32 &&
         all_finite(table.bytes(), table.size());
}

constexpr std::string_view kLookUp = "onnxrun:PackedEmbedding";

/// The one node besides `transpose` that reads `value` as its `input`, if it is of this operator.
const Node* sole_user(const Editor& editor, ValueId value, const Node& transpose,
                      std::string_view op, size_t input) {
  const auto readers = editor.readers(value);
  if (editor.is_output(value) || readers.size() != (value == transpose.inputs[0] ? 2 : 1))
    return nullptr;
  const Node* user = readers[0] == &transpose ? readers[1] : readers[0];
  return user->op == op && user->inputs[input] == value && user->outputs[0] != kNoValue ? user
                                                                                        : nullptr;
}

void match_tied(Editor& editor, const Node& transpose) {
  const Tensor* weights = editor.graph().peek(transpose.inputs[0]);
  const std::span<const int64_t> order = transpose.attributes.integers("perm");
  if (!weights || weights->dtype() != DType::float32 || weights->rank() != 2 ||
      weights->size() == 0 || transpose.outputs[0] == kNoValue ||
      !(order.empty() || std::ranges::equal(order, Shape{1, 0}))) {
    return;
  }
  // The file holds either the table or the matrix.
  const bool holds_table =
      sole_user(editor, transpose.inputs[0], transpose, "Gather", 0) != nullptr;
  const ValueId table = holds_table ? transpose.inputs[0] : transpose.outputs[0];
  const ValueId matrix = holds_table ? transpose.outputs[0] : transpose.inputs[0];
  const Node* gather = sole_user(editor, table, transpose, "Gather", 0);
  const Node* product = sole_user(editor, matrix, transpose, "MatMul", 1);
  if (!gather || !product || gather->attributes.integer("axis") != 0 ||
      editor.dtype(product->inputs[0]) != DType::float32 ||
      !is_integer(editor.dtype(gather->inputs[1]))) {
    return;
  }

  const size_t columns = weights->shape()[holds_table ? 0 : 1];
  const size_t depth = weights->size() / columns;
  const ValueId packed = pack_matrix(editor, transpose.inputs[0], holds_table);
  Attributes attributes{{"depth", static_cast<int64_t>(depth)},
                        {"columns", static_cast<int64_t>(columns)}};
  editor.replace(gather->outputs, kLookUp, {gather->inputs[1], packed}, attributes);
  editor.replace(product->outputs, kFusedMatMul, {product->inputs[0], packed, kNoValue},
                 attributes);
}

/// A float32 matrix that is worth comparing with another, or null.
const Tensor* large_matrix(const Graph& graph, ValueId value) {
  const Tensor* tensor = graph.peek(value);
  const bool is_matrix = tensor && tensor->dtype() == DType::float32 && tensor->rank() == 2;
  return is_matrix && tensor->size() >= 64 << 10 ? tensor : nullptr;
}

bool is_transpose(const Tensor& table, const Tensor& matrix) {
  // So many rows of the table stay in the level 2 cache while a band of the matrix goes by.
  constexpr size_t kBand = 128;
  const size_t rows = table.shape()[0];
  const size_t row_bytes = table.shape()[1] * sizeof(float);
  for (size_t first = 0; first < rows; first += kBand) {
    const size_t count = std::min(kBand, rows - first);
    const std::span band(table.bytes() + first * row_bytes, count * row_bytes);
    for (size_t offset = 0; offset < row_bytes; offset += sizeof(float)) {
      const std::byte* column = matrix.bytes() + offset * rows + first * sizeof(float);
      for (size_t i = 0; i < count; ++i, column += sizeof(float)) {
        if (std::memcmp(&band[i * row_bytes + offset], column, sizeof(float)) != 0) return false;
      }
    }
    evict_from_memory(table, band);
  }
  return true;
}

/// By its depth and columns, the last constant that a graph multiplies by.
using Matrices = std::map<std::pair<int64_t, int64_t>, ValueId>;

/// PyTorch's exporter folds the Transpose, so that the file holds the weights twice. The product
/// will find them packed in the store.
void match_repeated(Editor& editor, const Node& gather, const Matrices& matrices) {
  const Tensor* table = large_matrix(editor.graph(), gather.inputs[0]);
  if (!table || gather.attributes.integer("axis") != 0 || gather.outputs[0] == kNoValue ||
      !is_integer(editor.dtype(gather.inputs[1])) || editor.is_output(gather.inputs[0]) ||
      editor.readers(gather.inputs[0]).size() != 1) {
    return;
  }
  const int64_t columns = table->shape()[0];
  const int64_t depth = table->shape()[1];
  const auto found = matrices.find({depth, columns});
  const Tensor* matrix = found != matrices.end() ? editor.graph().peek(found->second) : nullptr;
  if (!matrix || !is_transpose(*table, *matrix)) return;
  editor.replace(gather.outputs, kLookUp,
                 {gather.inputs[1], pack_matrix(editor, found->second, false)},
                 {{"depth", depth}, {"columns", columns}});
}

}  // namespace

void share_tied_embeddings(Graph& graph, const Registry& registry) {
  if (!registry.has(kLookUp) || !registry.has(kFusedMatMul)) return;
  Matrices matrices;
  for (const Node& node : graph.nodes) {
    const Tensor* matrix = node.op == "MatMul" ? large_matrix(graph, node.inputs[1]) : nullptr;
    if (matrix) matrices[{matrix->shape()[0], matrix->shape()[1]}] = node.inputs[1];
  }
  Editor::sweep(graph, registry, [&](Editor& editor, Node& node) {
    if (node.op == "Transpose") match_tied(editor, node);
    if (node.op == "Gather") match_repeated(editor, node, matrices);
  });
}

void recognize_embeddings(Graph& graph, const Registry& registry) {
  if (!registry.has(kFused)) return;
  using namespace pattern;
  const Pattern ids = any(), classes = any(), table = any();
  const Pattern look_up = op("MatMul", {op("Cast", {op("Equal", {ids, classes})}), table});
  Editor::sweep(graph, registry, [&](Editor& editor, Node& node) {
    Match match(editor);
    const auto fits = [&] {
      const Tensor* rows = graph.peek(match[table]);
      const Tensor* range = graph.constant(match[classes]);
      const Shape* shape = graph.shape(match[ids]);
      return rows && is_finite_table(*rows) && counts_to(range, rows->shape()[0]) && shape &&
             shape->size() >= range->rank() && shape->back() == 1;
    };
    if (node.op == "MatMul" && match.at(node.outputs[0], look_up, fits)) {
      editor.replace(node.outputs, kFused, {match[ids], match[table]});
    }
  });
}

}  // namespace onnxrun
