#include "ops/families/linear/batched_product.hpp"

#include <cstring>
#include "ops/common/axes.hpp"
#include "ops/kernels/copy/strided_copy.hpp"

#include "ops/kernels/gemm/gemm.hpp"
#include "runtime/graph/sizes.hpp"
#include "runtime/values/element_count.hpp"
#include "runtime/values/weight_pages.hpp"

namespace onnxrun {
namespace {

constexpr double kNanosecondsPerFlop = 0.005;

MatrixSource source_of(const float* b, size_t depth, size_t columns, bool transposed) {
  return {b, depth, columns, transposed ? 1 : columns, transposed ? depth : 1};
}

}  // namespace

Shape product_shape(const Shape& a, const Shape& b, bool transposed) {
  const int64_t b_depth = b[b.size() - (transposed ? 1 : 2)];
  require(may_equal(a.back(), b_depth),
          "cannot multiply {} by {}{}: the inner sizes {} and {} differ", a, b,
          transposed ? " transposed" : "", a.back(), b_depth);
  Shape shape = broadcast(a.slice(0, a.size() - 2), b.slice(0, b.size() - 2));
  shape.push_back(a[a.size() - 2]);
  shape.push_back(b[b.size() - (transposed ? 2 : 1)]);
  return shape;
}

Shape matmul_shape(Shape a, Shape b) {
  require(!a.empty() && !b.empty(), "cannot multiply {} by {}: both need an axis", a, b);
  const bool is_row = a.size() == 1;
  const bool is_column = b.size() == 1;
  if (is_row) a.insert(0, 1);
  if (is_column) b.push_back(1);
  Shape shape = product_shape(a, b, false);
  if (is_row) shape.erase(shape.size() - 2);
  if (is_column) shape.erase(shape.size() - 1);
  return shape;
}

BatchedProduct::BatchedProduct(DType dtype, const Shape& a, const Shape& b, bool transposed)
    : dtype_(dtype),
      transposed_(transposed),
      rows_(a[a.size() - 2]),
      depth_(a.back()),
      columns_(b[b.size() - (transposed ? 2 : 1)]) {
  const Shape a_batch = a.slice(0, a.size() - 2);
  const Shape b_batch = b.slice(0, b.size() - 2);
  shape_ = product_shape(a, b, transposed);
  batch_ = shape_.slice(0, shape_.size() - 2);
  if (b_batch.elements() == 1) {
    // All of A is then one tall matrix.
    rows_ = a.elements(0, a.size() - 1);
    batch_ = {};
  } else {
    a_strides_ = broadcast_strides(a_batch, batch_);
    b_strides_ = broadcast_strides(b_batch, batch_);
  }
  count_ = batch_.elements();

  if (dtype != DType::float32) return;
  // Packing does not pay for a matrix that is small, or that few rows meet.
  constexpr size_t kSmallMatrix = 8 << 10;
  constexpr size_t kFewRows = 8;
  if (columns_ == 1 || (transposed && rows_ == 1)) {
    path_ = Path::by_vector;
  } else if (!transposed &&
             (columns_ % float_lanes() == 0 ? rows_ <= kFewRows || depth_ * columns_ <= kSmallMatrix
                                            : rows_ <= kFewRows && columns_ > 2 * panel_width())) {
    path_ = Path::in_place;
  } else {
    path_ = Path::pack_each;
  }
}

void BatchedProduct::use_constant(Prepare& op, const Tensor& b) {
  if (path_ != Path::pack_each || b.size() == 0) return;
  const auto pack_all = [&] {
    const size_t matrices = b.size() / (depth_ * columns_);
    const size_t size = packed_size(depth_, columns_);
    Tensor packed = allocate_weights(DType::float32, matrices * size);
    for (size_t i = 0; i < matrices; ++i) {
      pack(source_of(&b.data<float>()[i * depth_ * columns_], depth_, columns_, transposed_),
           &packed.data<float>()[i * size]);
    }
    return packed;
  };
  const char* layout = transposed_ ? "GEMM panels of each transposed" : "GEMM panels of each";
  packed_ = op.packed({&b}, layout, pack_all).data<float>().data();
  path_ = Path::prepacked;
}

bool BatchedProduct::use_addend(size_t stride) {
  addend_stride_ = stride;
  return path_ != Path::by_vector;
}

// Many products are shared out whole; a few are each cut up.
bool BatchedProduct::shares_each_product(size_t threads) const {
  return count_ < 4 * threads && count_ % threads != 0;
}

size_t BatchedProduct::bytes_per_product() const {
  if (path_ == Path::pack_each)
    return round_up(checked_product(packed_size(depth_, columns_), sizeof(float)), kAlignment);
  if (path_ == Path::in_place)
    return round_up(checked_product(packed_size(depth_, columns_ % float_lanes()), sizeof(float)),
                    kAlignment);
  return path_ == Path::plain && transposed_ ? depth_ * columns_ * size_of(dtype_) : 0;
}

size_t BatchedProduct::scratch_bytes(size_t threads) const {
  return checked_product(bytes_per_product(), shares_each_product(threads) ? 1 : threads);
}

void BatchedProduct::multiply_floats(const float* a, const float* b, size_t matrix,
                                     const float* addend, float* c, float* scratch,
                                     ThreadPool* pool) const {
  Product product{.rows = rows_,
                  .a = a,
                  .a_stride = depth_,
                  .c = c,
                  .c_stride = columns_,
                  .addend = addend,
                  .addend_stride = addend_stride_};
  if (path_ == Path::by_vector) {
    const bool is_column = columns_ == 1;
    ThreadPool alone(1);
    return multiply_by_vector(is_column ? rows_ : columns_, depth_, is_column ? a : b,
                              is_column ? b : a, c, pool ? *pool : alone);
  }
  if (path_ == Path::prepacked) {
    product.b = {packed_ + matrix * packed_size(depth_, columns_), depth_, columns_};
  } else if (path_ == Path::in_place) {
    // Columns that do not fill a vector cannot be read where they lie.
    const size_t rest = columns_ % float_lanes();
    product.b = {b, depth_, columns_ - rest, columns_};
    if (rest > 0) {
      Product tail = product;
      tail.b = pack({b + product.b.columns, depth_, rest, columns_}, scratch);
      tail.c += product.b.columns;
      if (addend) tail.addend += product.b.columns;
      multiply(tail);
    }
  } else {
    const MatrixSource source = source_of(b, depth_, columns_, transposed_);
    product.b = pool ? pack(source, scratch, *pool) : pack(source, scratch);
  }
  pool ? multiply(product, *pool) : multiply(product);
}

template <class T>
void BatchedProduct::multiply_others(const T* a, const T* b, const T* addend, T* c, T* scratch,
                                     ThreadPool* pool) const {
  if (transposed_) {
    const Shape stored{static_cast<int64_t>(columns_), static_cast<int64_t>(depth_)};
    StridedCopy::transpose(dtype_, stored, Shape{1, 0})(b, scratch);
    b = scratch;
  }
  // Each call copies all of B, so it gets many rows.
  constexpr size_t kRows = 96;
  // A lone row is summed in another order, so it is never a band of its own.
  const size_t bands = ceil_div(rows_ - (rows_ > 1 ? 1 : 0), kRows);
  const auto multiply_bands = [&](size_t first, size_t last, size_t) {
    const size_t row = first * kRows;
    const size_t end = last == bands ? rows_ : last * kRows;
    if (addend == nullptr) std::memset(c + row * columns_, 0, (end - row) * columns_ * sizeof(T));
    for (size_t i = row; addend != nullptr && i < end; ++i)
      std::copy_n(addend + i * addend_stride_, columns_, c + i * columns_);
    multiply_plain(end - row, depth_, columns_, a + row * depth_, b, c + row * columns_);
  };
  if (pool == nullptr) return multiply_bands(0, bands, 0);
  pool->for_ranges(bands, 4 * kNanosecondsPerFlop * kRows * depth_ * columns_, multiply_bands);
}

void BatchedProduct::operator()(const std::byte* a, const std::byte* b, std::byte* c,
                                std::byte* scratch, ThreadPool& pool,
                                const std::byte* addend) const {
  const auto multiply_range = [&](size_t first, size_t last, size_t thread, ThreadPool* helpers) {
    const auto each = [&]<class T>(T) {
      for (size_t index = first; index < last; ++index) {
        const size_t matrix = offset_of(index, batch_, b_strides_);
        const T* left =
            reinterpret_cast<const T*>(a) + offset_of(index, batch_, a_strides_) * rows_ * depth_;
        const T* right = reinterpret_cast<const T*>(b) + matrix * depth_ * columns_;
        T* result = reinterpret_cast<T*>(c) + index * rows_ * columns_;
        const T* added = reinterpret_cast<const T*>(addend);
        T* memory = reinterpret_cast<T*>(scratch + thread * bytes_per_product());
        if constexpr (std::is_same_v<T, float>) {
          multiply_floats(left, right, matrix, added, result, memory, helpers);
        } else {
          multiply_others(left, right, added, result, memory, helpers);
        }
      }
    };
    if (dtype_ == DType::float32) return each(float{});
    if (dtype_ == DType::float64) return each(double{});
    // Signed integers wrap as unsigned ones do.
    size_of(dtype_) == sizeof(uint32_t) ? each(uint32_t{}) : each(uint64_t{});
  };
  if (count_ == 1 || shares_each_product(pool.threads()))
    return multiply_range(0, count_, 0, &pool);
  pool.for_ranges(count_, 30 + kNanosecondsPerFlop * flops() / count_,
                  [&](size_t first, size_t last, size_t thread) {
                    multiply_range(first, last, thread, nullptr);
                  });
}

}  // namespace onnxrun
