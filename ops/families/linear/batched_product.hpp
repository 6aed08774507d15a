#pragma once

#include <cstddef>

#include "runtime/executor/context.hpp"

namespace onnxrun {

/// The shape of what BatchedProduct gives; throws if the operands certainly do not fit.
Shape product_shape(const Shape& a, const Shape& b, bool transposed);
/// The same by MatMul's rule, where either operand may be a vector.
Shape matmul_shape(Shape a, Shape b);

/// The products of the matrices in two stacks whose leading axes broadcast.
class BatchedProduct {
 public:
  /// Shapes have at least two axes. If `transposed`, B's matrices are [columns, depth].
  BatchedProduct(DType dtype, const Shape& a, const Shape& b, bool transposed);

  /// The result's shape.
  const Shape& shape() const { return shape_; }
  double flops() const { return 2.0 * count_ * rows_ * depth_ * columns_; }
  /// Packs B once for all runs, where that helps.
  void use_constant(Prepare& op, const Tensor& b);

  /// Has each product add a matrix whose rows are `stride` apart. Returns false if it cannot.
  bool use_addend(size_t stride);

  size_t scratch_bytes(size_t threads) const;
  void operator()(const std::byte* a, const std::byte* b, std::byte* c, std::byte* scratch,
                  ThreadPool& pool, const std::byte* addend = nullptr) const;

 private:
  enum class Path : uint8_t { plain, by_vector, in_place, pack_each, prepacked };

  bool shares_each_product(size_t threads) const;
  size_t bytes_per_product() const;
  void multiply_floats(const float* a, const float* b, size_t matrix, const float* addend, float* c,
                       float* scratch, ThreadPool* pool) const;
  template <class T>
  void multiply_others(const T* a, const T* b, const T* addend, T* c, T* scratch,
                       ThreadPool* pool) const;

  DType dtype_;
  bool transposed_;
  Path path_ = Path::plain;
  size_t count_;
  size_t rows_;
  size_t depth_;
  size_t columns_;
  size_t addend_stride_ = 0;
  Shape shape_;
  Shape batch_;
  // In matrices.
  Shape a_strides_;
  Shape b_strides_;
  const float* packed_ = nullptr;
};

}  // namespace onnxrun
