// Products that do without packing.

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "ops/kernels/gemm/gemm.hpp"
#include "runtime/base/interruption.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/kernels/gemm/plain.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "ops/kernels/simd/register_tile-inl.hpp"
#include "ops/kernels/simd/tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE {
namespace {

constexpr size_t kRows = 6;
// A strip of B this deep stays in the first-level cache.
constexpr size_t kDepth = 128;

template <class T>
void multiply_typed(size_t rows, size_t depth, size_t columns, const T* a, const T* b, T* c) {
  const hn::ScalableTag<T> d;
  constexpr size_t kLanes = hn::MaxLanes(d);
  constexpr size_t kWidth = kPanelVectors * kLanes;
  HWY_ALIGN T strip[kDepth * kWidth];
  if (columns == 1) {
    for (size_t row = 0; row < rows; ++row, a += depth) {
      auto sums = hn::Zero(d);
      size_t k = 0;
      for (; k + kLanes <= depth; k += kLanes)
        sums = multiply_add(hn::LoadU(d, a + k), hn::LoadU(d, b + k), sums);
      c[row] += hn::GetLane(hn::SumOfLanes(d, sums));
      for (; k < depth; ++k) c[row] += a[k] * b[k];
    }
    return;
  }
  if (rows == 1) {
    // Nothing in B is used twice, so it is read where it lies.
    for (size_t k = 0; k < depth; ++k, b += columns) {
      const auto factor = hn::Set(d, a[k]);
      for_vectors<kLanes>(columns, [&](size_t i, size_t n) HWY_ATTR {
        store_up_to(multiply_add(factor, load_up_to(d, b + i, n), load_up_to(d, c + i, n)), d,
                    c + i, n);
      });
    }
    return;
  }
  InterruptionMeter meter;
  for (size_t first = 0; first < depth; first += kDepth) {
    const size_t count = std::min(kDepth, depth - first);
    for (size_t column = 0; column < columns; column += kWidth) {
      const size_t width = std::min(kWidth, columns - column);
      meter.spend(rows * count);
      if (width < kWidth) std::fill_n(strip, count * kWidth, T{});
      for (size_t k = 0; k < count; ++k) {
        std::copy_n(b + (first + k) * columns + column, width, strip + k * kWidth);
      }
      for (size_t row = 0; row < rows; row += kRows) {
        const size_t height = std::min(kRows, rows - row);
        RegisterTile<T, kRows, kPanelVectors> sums;
        HWY_ALIGN T tile[kRows * kWidth];
        sums.each([&](auto& sum, int, int64_t) HWY_ATTR { sum = hn::Zero(d); });
        sums.add_product(a + row * depth + first, height, depth, 1, strip, kWidth, count);
        sums.each([&](auto& sum, int r, int64_t i)
                      HWY_ATTR { hn::Store(sum, d, tile + r * kWidth + i); });
        for (size_t r = 0; r < height; ++r) {
          T* to = c + (row + r) * columns + column;
          const T* from = tile + r * kWidth;
          for_vectors<kLanes>(width, [&](size_t i, size_t n) HWY_ATTR {
            store_up_to(hn::Add(load_up_to(d, to + i, n), hn::Load(d, from + i)), d, to + i, n);
          });
        }
      }
    }
  }
}

void multiply_doubles(size_t rows, size_t depth, size_t columns, const double* a, const double* b,
                      double* c) {
  multiply_typed(rows, depth, columns, a, b, c);
}
void multiply_words(size_t rows, size_t depth, size_t columns, const uint32_t* a, const uint32_t* b,
                    uint32_t* c) {
  multiply_typed(rows, depth, columns, a, b, c);
}
void multiply_longs(size_t rows, size_t depth, size_t columns, const uint64_t* a, const uint64_t* b,
                    uint64_t* c) {
  multiply_typed(rows, depth, columns, a, b, c);
}

void dot_rows(size_t rows, size_t depth, const float* matrix, const float* vector, float* result) {
  constexpr size_t kTogether = 4;
  const Floats d;
  for (size_t row = 0; row < rows; row += kTogether) {
    FloatVector sums[kTogether];
    const float* lines[kTogether];
    ONNXRUN_UNROLLED
    for (size_t r = 0; r < kTogether; ++r) {
      sums[r] = hn::Zero(d);
      lines[r] = matrix + std::min(row + r, rows - 1) * depth;
    }
    for_each_vector(depth, [&](size_t at, auto lanes) HWY_ATTR {
      const FloatVector x = lanes.load(vector + at);
      ONNXRUN_UNROLLED
      for (size_t r = 0; r < kTogether; ++r)
        sums[r] = hn::MulAdd(lanes.load(lines[r] + at), x, sums[r]);
    });
    ONNXRUN_UNROLLED
    for (size_t r = 0; r < kTogether; ++r) {
      if (row + r < rows) result[row + r] = hn::GetLane(hn::SumOfLanes(d, sums[r]));
    }
  }
}

}  // namespace
}  // namespace onnxrun::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxrun {

template <class T>
void multiply_plain(size_t rows, size_t depth, size_t columns, const T* a, const T* b, T* c) {
  if constexpr (std::is_same_v<T, double>) {
    ONNXRUN_DISPATCH(multiply_doubles)(rows, depth, columns, a, b, c);
  } else if constexpr (std::is_same_v<T, uint32_t>) {
    ONNXRUN_DISPATCH(multiply_words)(rows, depth, columns, a, b, c);
  } else {
    ONNXRUN_DISPATCH(multiply_longs)(rows, depth, columns, a, b, c);
  }
}

template void multiply_plain(size_t, size_t, size_t, const double*, const double*, double*);
template void multiply_plain(size_t, size_t, size_t, const uint32_t*, const uint32_t*, uint32_t*);
template void multiply_plain(size_t, size_t, size_t, const uint64_t*, const uint64_t*, uint64_t*);

void multiply_by_vector(size_t rows, size_t depth, const float* matrix, const float* vector,
                        float* result, ThreadPool& pool) {
  constexpr double kNanosecondsPerFloat = 0.04;
  pool.for_ranges(rows, 1 + kNanosecondsPerFloat * depth, [&](size_t first, size_t last, size_t) {
    ONNXRUN_DISPATCH(dot_rows)
    (last - first, depth, matrix + first * depth, vector, result + first);
  });
}

}  // namespace onnxrun
#endif
