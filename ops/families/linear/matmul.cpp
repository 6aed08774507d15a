// Matrix products.

#include <cmath>

#include "ops/common/composite.hpp"
#include "ops/common/operator.hpp"
#include "ops/common/shape_rules.hpp"
#include "ops/common/widened.hpp"
#include "ops/families/families.hpp"
#include "ops/families/linear/batched_product.hpp"
#include "ops/families/linear/fused.hpp"
#include "ops/kernels/copy/strided_copy.hpp"
#include "ops/kernels/gemm/bands.hpp"

namespace onnxrun {
namespace {

BatchedProduct plan_product(Prepare& op, const Shape& a, const Shape& b, bool transposed) {
  BatchedProduct product(op.dtype(0), a, b, transposed);
  if (const Tensor* constant = op.constant(1)) product.use_constant(op, *constant);
  op.count_flops(product.flops());
  return product;
}

void infer_matmul(const Infer& op) {
  op.output(0, op.dtype(0), matmul_shape(op.shape(0), op.shape(1)));
}

Kernel matmul(Prepare& op) {
  infer_matmul(op);
  Shape a = op.shape(0);
  Shape b = op.shape(1);
  if (a.size() == 1) a.insert(0, 1);
  if (b.size() == 1) b.push_back(1);
  const BatchedProduct product = plan_product(op, a, b, false);
  return [product, bytes = product.scratch_bytes(op.threads())](Run& run) {
    product(run.in(0), run.in(1), run.out(0), run.scratch(bytes), run.pool());
  };
}

// Whole factors keep integers exact; others round towards zero.
template <class T>
T scaled_sum(float alpha, T product, float beta, T addend) {
  if constexpr (std::is_floating_point_v<T>) {
    return alpha * product + beta * addend;
  } else {
    const auto whole = [](float factor) {
      return std::abs(factor) < 0x1p62F && factor == std::trunc(factor);
    };
    if (whole(alpha) && whole(beta)) {
      return static_cast<T>(static_cast<int64_t>(alpha) * product +
                            static_cast<int64_t>(beta) * addend);
    }
    const double sum = double{alpha} * product + double{beta} * addend;
    T result;
    convert(DType::float64, &sum, kDTypeOf<T>, &result, 1);
    return result;
  }
}

// Y = alpha * Y + beta * C, a row at a time.
struct GemmTail {
  template <class T>
  void apply(Run& run) const {
    static constexpr T kZero{};
    run.pool().for_ranges(rows.elements(), 0.5 * columns, [&](size_t first, size_t last, size_t) {
      for (size_t row = first; row < last; ++row) {
        const T* c = beta != 0 ? run.in<T>(2) + offset_of(row, rows, c_strides) : &kZero;
        T* y = run.out<T>(0) + row * columns;
        const int64_t step = c_strides.back();
        for (int64_t j = 0; j < columns; ++j) y[j] = scaled_sum(alpha, y[j], beta, c[j * step]);
      }
    });
  }

  Shape rows;
  int64_t columns;
  float alpha;
  float beta = 0;
  Shape c_strides = {0};
};

// Gemm's operands, with A as the matrices that are multiplied, and its result.
struct GemmShapes {
  explicit GemmShapes(const Infer& op) : a(shape_or(op, 0, 2)), b(shape_or(op, 1, 2)) {
    const size_t rank = a.size();
    require((op.version() < 29 ? rank == 2 : rank > 0) && b.size() == 2,
            "cannot multiply {} by {}: the ranks do not fit", a, b);
    if (rank == 1) {
      a.insert(0, 1);
    } else if (op.attributes().integer("transA") != 0) {
      std::swap(a[rank - 2], a[rank - 1]);
    }
    shape = product_shape(a, b, op.attributes().integer("transB") != 0).slice(rank == 1 ? 1 : 0);
  }

  Shape a;
  Shape b;
  Shape shape;
};

void infer_gemm(const Infer& op) {
  if (op.has_rank(0) || op.version() < 29) op.output(0, GemmShapes(op).shape);
}

Kernel gemm(Prepare& op) {
  const Attributes& attributes = op.attributes();
  const DType dtype = op.dtype(0);
  const GemmShapes shapes(op);
  const Shape& shape = shapes.shape;
  op.output(0, dtype, shape);
  const size_t rank = op.rank(0);
  StridedCopy transpose;
  size_t a_bytes = 0;
  if (const Shape& a = op.shape(0); rank > 1 && attributes.integer("transA") != 0) {
    transpose = StridedCopy::transpose(dtype, {a.elements(0, rank - 2), a[rank - 2], a[rank - 1]},
                                       Shape{0, 2, 1});
    a_bytes = round_up(op.size(0) * size_of(dtype), kAlignment);
  }
  BatchedProduct product = plan_product(op, shapes.a, shapes.b, attributes.integer("transB") != 0);

  GemmTail tail{shape.slice(0, rank - 1), shape.back(), attributes.real("alpha")};
  if (op.has_input(2)) {
    require(broadcasts_to(op.shape(2), shape), "C is {}, which does not broadcast to {}",
            op.shape(2), shape);
    tail.beta = attributes.real("beta");
    if (tail.beta != 0) tail.c_strides = broadcast_strides(op.shape(2), shape);
  }
  const bool adds_c = rank == 2 && tail.alpha == 1 && tail.beta == 1 &&
                      tail.c_strides.back() == 1 && product.use_addend(tail.c_strides[0]);
  if (adds_c) tail.beta = 0;
  const auto apply_tail = dispatch<float, double, int32_t, int64_t, uint32_t, uint64_t>(
      dtype, []<class T>(T) { return &GemmTail::apply<T>; });
  return [=, bytes = a_bytes + product.scratch_bytes(op.threads())](Run& run) {
    std::byte* scratch = run.scratch(bytes);
    if (a_bytes > 0) transpose(run.in(0), scratch, run.pool());
    product(a_bytes > 0 ? scratch : run.in(0), run.in(1), run.out(0), scratch + a_bytes, run.pool(),
            adds_c ? run.in(2) : nullptr);
    if (tail.beta != 0 || tail.alpha != 1) (tail.*apply_tail)(run);
  };
}

Shape fused_shape(const Infer& op) {
  const Attributes& attributes = op.attributes();
  const Shape weights{attributes.integer("depth"), attributes.integer("columns")};
  Shape shape = op.shape(kData);
  require(!shape.empty() && may_equal(shape.back(), weights[0]) &&
              attributes.integer_or("rank", shape.size()) == shape.size(),
          "cannot multiply {} by {}", shape, weights);
  shape.back() = weights[1];
  return shape;
}

// An epilogue may broadcast the product to a larger shape.
void infer_fused(const Infer& op) {
  if (!op.attributes().has("body")) op.output(0, fused_shape(op));
}

Kernel fused_matmul(Prepare& op) {
  const int64_t depth = op.attributes().integer("depth");
  const int64_t columns = op.attributes().integer("columns");
  const Shape shape = fused_shape(op);
  const size_t rows = shape.elements(0, shape.size() - 1);
  std::optional<Epilogue> planned = Epilogue::plan(op, shape);
  if (!planned) return run_unfused(op);
  op.output(0, DType::float32, shape);
  op.allow_in_place(0, kAddend);
  op.count_flops(2.0 * rows * depth * columns);
  Product sizes{.rows = rows,
                .a_stride = static_cast<size_t>(depth),
                .b = packed_matrix(op, kWeights),
                .c_stride = static_cast<size_t>(columns),
                .addend_stride = static_cast<size_t>(columns)};
  const Tensor* panels = op.constant(kWeights);
  if (panels != nullptr && !sizes.b.is_banded() &&
      banded_time(sizes.b.format, rows, depth, columns, false) < 1) {
    sizes.b = with_balance(op, *panels, sizes.b);
  }
  const size_t scratch = scratch_floats(sizes.b, sizes.rows) * op.threads();
  return [sizes, scratch, epilogue = std::move(*planned)](Run& run) mutable {
    Product product = sizes;
    if (scratch > 0) product.scratch = run.scratch<float>(scratch);
    product.a = run.in<float>(kData);
    product.b.data = run.in<float>(kWeights);
    product.c = run.out<float>(0);
    product.bias = run.in<float>(kBias);
    product.addend = run.in<float>(kAddend);
    product.clamp = epilogue.clamp;
    product.finish = epilogue.begin(run);
    multiply(product, run.pool());
  };
}

constexpr OpRow kRows[] = {
    {"MatMul",
     {1, 9, 13},
     widened<matmul>,
     {.shape = infer_matmul, .role = Role::computes},
     kFusedMatMul},
    {"Gemm",
     {1, 6, 7, 9, 11, 13, 29},
     widened<gemm>,
     {.shape = infer_gemm, .role = Role::computes, .any_rank = true},
     kFusedMatMul},
    {kFusedMatMul, {1}, fused_matmul, {.shape = infer_fused, .role = Role::computes}},
};

}  // namespace

std::span<const OpRow> matmul_ops() { return selected<kRows>(); }

}  // namespace onnxrun
