// JAX and TensorFlow spell an embedding as Cast(Equal(indices, [0, 1, ...])) times a matrix.

#include <algorithm>
#include <cmath>
#include <cstring>

#include "ops/common/composite.hpp"
#include "ops/common/operator.hpp"
#include "ops/families.hpp"
#include "ops/fusions/movement.hpp"
#include "ops/kernels/runs.hpp"
#include "runtime/passes/editor.hpp"

namespace onnxrun {
namespace {

constexpr std::string_view kLookUp = "onnxrun:LookUp";

// The rows of a matrix for each index, and zeros for an index that it has no row for.
Kernel look_up(Prepare& op) {
  Shape shape = op.shape(0);
  if (shape.empty() || shape.back() != 1 || shape.size() < op.attributes().integer("rank")) {
    return run_unfused(op);
  }
  const int64_t rows = op.shape(1)[0];
  shape.back() = op.shape(1)[1];
  op.output(0, DType::float32, shape);
  return [rows, bytes = shape.back() * sizeof(float)](Run& run) {
    auto* indices = run.scratch<int64_t>(run.size(0));
    convert(run.dtype(0), run.in(0), DType::int64, indices, run.size(0));
    run.pool().for_ranges(run.size(0), run_cost(bytes), [&](size_t i, size_t last, size_t) {
      for (std::byte* y = run.out(0) + i * bytes; i < last; ++i, y += bytes) {
        const bool hit = indices[i] >= 0 && indices[i] < rows;
        hit ? std::memcpy(y, run.in(1) + indices[i] * bytes, bytes) : std::memset(y, 0, bytes);
      }
    });
  };
}

constexpr OpRow kRows[] = {{kLookUp, {1}, look_up}};

// Whether a tensor counts from 0 to `rows` - 1 along its last axis, and has no other.
bool counts_rows(const Tensor* counter, int64_t rows) {
  if (counter == nullptr || !is_integer(counter->dtype()) || counter->rank() == 0) return false;
  if (counter->size() != rows || counter->shape().back() != rows) return false;
  int64_t expected = 0;
  return std::ranges::all_of(to_integers(*counter), [&](int64_t x) { return x == expected++; });
}

void match(Editor& editor, const Node& product) {
  const Node* cast = editor.producer(product.inputs[0], "Cast");
  const Node* equal = cast != nullptr ? editor.producer(cast->inputs[0], "Equal") : nullptr;
  if (equal == nullptr || equal->version < 7) return;
  Graph& graph = editor.graph();
  const Tensor* matrix = graph.constant(product.inputs[1]);
  // Zero times an infinity would spoil every other row.
  if (matrix == nullptr || matrix->rank() != 2 || matrix->dtype() != DType::float32 ||
      !std::ranges::all_of(matrix->data<float>(), [](float x) { return std::isfinite(x); })) {
    return;
  }
  const size_t side = graph.peek(equal->inputs[0]) != nullptr ? 0 : 1;
  const Tensor* counter = graph.constant(equal->inputs[side]);
  const ValueId indices = equal->inputs[1 - side];
  if (!counts_rows(counter, matrix->shape()[0]) || editor.dtype(indices) != counter->dtype())
    return;
  editor.fuse(product.outputs, kLookUp, {indices, product.inputs[1]},
              {{"rank", std::ssize(counter->shape())}});
}

}  // namespace

void look_up_one_hot(Graph& graph, const Registry& registry) {
  if (!registry.has(kLookUp)) return;
  Editor::sweep(graph, registry, [](Editor& editor, Node& node) {
    if (node.op == "MatMul") match(editor, node);
  });
}

std::span<const OpRow> one_hot_ops() { return selected<kRows>(); }

}  // namespace onnxrun
