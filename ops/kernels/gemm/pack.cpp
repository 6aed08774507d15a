// Packs the right-hand matrix of a product into panels.

#include <algorithm>
#include <cstring>

#include "ops/kernels/gemm/gemm.hpp"
#include "runtime/values/element_count.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/kernels/gemm/pack.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "ops/kernels/simd/tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE {
namespace {

// Reads four floats from each of a vector's worth of columns, `stride` bytes apart, as four rows.
HWY_INLINE void load_transposed(const std::byte* source, size_t stride, FloatVector (&rows)[4]) {
  const Floats d;
  FloatVector in[4];
  ONNXRUN_UNROLLED
  for (size_t i = 0; i < 4; ++i) in[i] = load_blocks(d, source + i * stride, 4 * stride);
  const FloatVector even_low = hn::InterleaveLower(d, in[0], in[2]);
  const FloatVector odd_low = hn::InterleaveLower(d, in[1], in[3]);
  const FloatVector even_high = hn::InterleaveUpper(d, in[0], in[2]);
  const FloatVector odd_high = hn::InterleaveUpper(d, in[1], in[3]);
  rows[0] = hn::InterleaveLower(d, even_low, odd_low);
  rows[1] = hn::InterleaveUpper(d, even_low, odd_low);
  rows[2] = hn::InterleaveLower(d, even_high, odd_high);
  rows[3] = hn::InterleaveUpper(d, even_high, odd_high);
}

// Packs rows [first, last) of the vector of columns that starts at `column`.
void pack_strip(const MatrixSource& source, size_t column, size_t first, size_t last,
                float* packed) {
  const Floats d;
  const size_t panel = column / kPanelWidth * kPanelWidth;
  const size_t width = std::min(kPanelWidth, round_up(source.columns - panel, kFloatLanes));
  const size_t count = std::min(kFloatLanes, source.columns - column);
  const size_t down = source.depth_stride * sizeof(float);
  const size_t across = source.column_stride * sizeof(float);
  const std::byte* from = static_cast<const std::byte*>(source.data) + column * across;
  FloatVector scale = hn::IfThenElseZero(hn::FirstN(d, count), hn::Set(d, source.scale));
  if (source.column_scales) scale = hn::Mul(scale, load_n(d, source.column_scales + column, count));

  const size_t taps = source.taps;
  const size_t tap_stride = taps == 1 ? 0 : source.depth / taps * width;
  size_t tap = taps == 1 ? 0 : first % taps;
  float* to = packed + panel * source.depth + (column - panel) + first / taps * width;
  const auto append = [&](FloatVector row) HWY_ATTR {
    hn::StoreU(hn::Mul(row, scale), d, to + tap * tap_stride);
    if (++tap == taps) {
      tap = 0;
      to += width;
    }
  };

  size_t k = first;
  if (count == kFloatLanes && source.column_stride == 1) {
    for (; k < last; ++k) append(load_bytes(d, from + k * down));
  } else if (count == kFloatLanes && source.depth_stride == 1) {
    for (; k + 4 <= last; k += 4) {
      FloatVector rows[4];
      load_transposed(from + k * down, across, rows);
      ONNXRUN_UNROLLED
      for (const FloatVector& row : rows) append(row);
    }
  }
  // Several rows at a time, because a load right after the narrow stores would stall.
  constexpr size_t kRows = 8;
  for (; k < last; k += kRows) {
    HWY_ALIGN float lanes[kRows][kFloatLanes] = {};
    const size_t rows = std::min(kRows, last - k);
    for (size_t row = 0; row < rows; ++row) {
      for (size_t lane = 0; lane < count; ++lane) {
        std::memcpy(&lanes[row][lane], from + (k + row) * down + lane * across, sizeof(float));
      }
    }
    for (size_t row = 0; row < rows; ++row) append(hn::Load(d, lanes[row]));
  }
}

void pack_columns(const MatrixSource& source, size_t first, size_t last, float* packed) {
  // Either order reads the source in long runs, and finishes the lines that it begins.
  const bool by_rows = source.column_stride == 1;
  const size_t rows = by_rows ? 32 : 1024;
  const size_t columns = by_rows ? 1024 : kPanelWidth;
  for (size_t left = first; left < last; left += columns) {
    for (size_t k = 0; k < source.depth; k += rows) {
      for (size_t column = left; column < std::min(last, left + columns); column += kFloatLanes) {
        pack_strip(source, column, k, std::min(source.depth, k + rows), packed);
      }
    }
  }
}

size_t lanes_of_target() { return kFloatLanes; }
size_t panel_width_of_target() { return kPanelWidth; }

}  // namespace
}  // namespace onnxrun::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxrun {

size_t float_lanes() { return ONNXRUN_DISPATCH(lanes_of_target)(); }
size_t panel_width() { return ONNXRUN_DISPATCH(panel_width_of_target)(); }

size_t packed_size(size_t depth, size_t columns) {
  return checked_product(depth, round_up(columns, float_lanes()));
}

PackedMatrix pack(const MatrixSource& source, float* target) {
  ONNXRUN_DISPATCH(pack_columns)(source, 0, source.columns, target);
  return {target, source.depth, source.columns};
}

PackedMatrix pack(const MatrixSource& source, float* target, ThreadPool& pool) {
  constexpr double kNanosecondsPerFloat = 0.1;
  const size_t width = panel_width();
  pool.for_ranges(ceil_div(source.columns, width), kNanosecondsPerFloat * source.depth * width,
                  [&](size_t first, size_t last, size_t) {
                    const size_t end = std::min(source.columns, last * width);
                    ONNXRUN_DISPATCH(pack_columns)(source, first * width, end, target);
                  });
  return {target, source.depth, source.columns};
}

}  // namespace onnxrun
#endif
