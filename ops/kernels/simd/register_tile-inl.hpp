// Included once for each instruction set, after <hwy/highway.h>.
#if defined(ONNXRUN_REGISTER_TILE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef ONNXRUN_REGISTER_TILE_INL
#undef ONNXRUN_REGISTER_TILE_INL
#else
#define ONNXRUN_REGISTER_TILE_INL
#endif

#include "ops/kernels/simd/line-inl.hpp"
#include "ops/kernels/simd/tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE {

struct MultiplyAdd {
  template <class V>
  HWY_INLINE V operator()(V a, V b, V sum) const {
    if constexpr (std::is_floating_point_v<hn::TFromV<V>>) {
      return hn::MulAdd(a, b, sum);
    } else {
      return hn::Add(hn::Mul(a, b), sum);
    }
  }
};
inline constexpr MultiplyAdd multiply_add;

/// Fetches `count` words, at most a row of kVectors, into the second-level cache. Each step of a
/// tile does so for the next panel, so that memory works during the arithmetic.
template <size_t kVectors>
HWY_INLINE void fetch_share(const float* words, size_t count) {
  constexpr size_t kLines = ceil_div(kVectors * kFloatLanes * sizeof(float), kAlignment);
  ONNXRUN_UNROLLED
  for (size_t line = 0; line < kLines; ++line)
    __builtin_prefetch(words + line * (count / kLines), 0, 2);
}

/// A small matrix product held in registers: the core of every product, convolution, attention and
/// recurrent layer. The left operand is broadcast from where it lies.
template <class T, int kRows, int kVectors>
struct RegisterTile {
  static constexpr hn::ScalableTag<T> d{};

  /// Calls visit(sum, row, the sum's first column).
  template <class Visit>
  HWY_INLINE void each(const Visit& visit) {
    ONNXRUN_UNROLLED
    for (int row = 0; row < kRows; ++row) {
      ONNXRUN_UNROLLED
      for (int v = 0; v < kVectors; ++v) visit(sums[row][v], row, v * kLanesOf<T>);
    }
  }

  /// One step of the depth: each sum becomes add(a(row), b(vector), sum).
  template <class Left, class Right, class Add = MultiplyAdd>
  HWY_INLINE void add_step(const Left& a, const Right& b, const Add& add = {}) {
    VectorOf<T> right[kVectors];
    ONNXRUN_UNROLLED
    for (int v = 0; v < kVectors; ++v) right[v] = b(v);
    ONNXRUN_UNROLLED
    for (int row = 0; row < kRows; ++row) {
      const VectorOf<T> left = splat<T>(a(row));
      ONNXRUN_UNROLLED
      for (int v = 0; v < kVectors; ++v) sums[row][v] = add(left, right[v], sums[row][v]);
    }
  }

  /// Adds a * b. Only `rows` rows of `a` exist: the sums for the others repeat the last one's.
  HWY_INLINE void add_product(const T* a, int64_t rows, int64_t a_row_stride,
                              int64_t a_depth_stride, const T* b, int64_t b_stride, int64_t depth) {
    const T* a_rows[kRows];
    ONNXRUN_UNROLLED
    for (int row = 0; row < kRows; ++row) {
      a_rows[row] = a + std::min<int64_t>(row, rows - 1) * a_row_stride;
    }
    for (int64_t at = 0; depth > 0; --depth, at += a_depth_stride, b += b_stride) {
      add_step([&](int row) { return a_rows[row][at]; },
               [&](int v) HWY_ATTR { return hn::LoadU(d, b + v * kLanesOf<T>); });
    }
  }

  VectorOf<T> sums[kRows][kVectors];
};

}  // namespace onnxrun::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
