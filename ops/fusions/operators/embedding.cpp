// The lookups that ops/fusions/transformer/embeddings.cpp makes.

#include "ops/common/operator.hpp"
#include "ops/families/families.hpp"
#include "ops/families/linear/fused.hpp"
#include "ops/kernels/gemm/panels.hpp"

namespace onnxrun {
namespace {

/// The product of one-hot rows and a table, from the rows' indices [..., 1]. An index outside the
/// table matches no row, and yields zeros.
Kernel one_hot_product(Prepare& op) {
  const int64_t rows = op.shape(1)[0];
  const int64_t width = op.shape(1)[1];
  Shape shape = op.shape(0);
  shape.back() = width;
  op.output(0, DType::float32, shape);
  return dispatch<int32_t, int64_t>(op.dtype(0), [&]<class Index>(Index) -> Kernel {
    return [rows, width](Run& run) {
      float* out = run.out<float>(0);
      for (const Index index : run.input(0).data<Index>()) {
        out = index >= 0 && index < rows ? std::copy_n(run.in<float>(1) + index * width, width, out)
                                         : std::fill_n(out, width, 0.0F);
      }
    };
  });
}

/// Gather from a table whose rows are the columns of a packed matrix.
Kernel packed_embedding(Prepare& op) {
  const PackedMatrix matrix = packed_matrix(op, 1);
  Shape shape = op.shape(0);
  shape.push_back(static_cast<int64_t>(matrix.depth));
  op.output(0, DType::float32, shape);
  return dispatch<int32_t, int64_t>(op.dtype(0), [&]<class Index>(Index) -> Kernel {
    return [matrix, columns = static_cast<int64_t>(matrix.columns)](Run& run) {
      PackedMatrix table = matrix;
      table.data = run.in<float>(1);
      float* out = run.out<float>(0);
      for (const int64_t index : run.input(0).data<Index>()) {
        require(index >= -columns && index < columns, "index {} is outside an axis of size {}",
                index, columns);
        unpack_column(table, index < 0 ? index + columns : index, out);
        out += table.depth;
      }
    };
  });
}

constexpr OpRow kRows[] = {
    {"onnxrun:OneHotProduct", {1}, one_hot_product},
    {"onnxrun:PackedEmbedding", {1}, packed_embedding},
};

}  // namespace

std::span<const OpRow> embedding_ops() { return selected<kRows>(); }

}  // namespace onnxrun
