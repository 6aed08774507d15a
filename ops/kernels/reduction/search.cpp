#include "ops/kernels/reduction/search.hpp"

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/kernels/reduction/search.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "ops/kernels/simd/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE {
namespace {

// A NaN among the elements makes their extreme NaN too, so it is always the one sought.
HWY_INLINE auto matches(FloatVector x, FloatVector value) {
  return hn::Or(hn::Eq(x, value), hn::IsNaN(x));
}

HWY_INLINE int64_t search_row(const float* row, int64_t length, float value, bool last) {
  const Floats d;
  constexpr auto kLanes = static_cast<int64_t>(kFloatLanes);
  const FloatVector sought = hn::Set(d, value);
  int64_t left = length;
  for (; left >= kLanes; left -= kLanes) {
    const FloatVector x = last ? hn::Reverse(d, hn::LoadU(d, row + left - kLanes))
                               : hn::LoadU(d, row + length - left);
    if (const auto lane = hn::FindFirstTrue(d, matches(x, sought)); lane >= 0) {
      return last ? left - 1 - lane : length - left + lane;
    }
  }
  if (!last) {
    const FloatVector x = load_n(d, row + length - left, left);
    return length - left + hn::FindFirstTrue(d, matches(x, sought));
  }
  while (left > 1 && row[left - 1] != value && !std::isnan(row[left - 1])) --left;
  return left - 1;
}

void search_rows(const float* source, const float* values, int64_t* positions, int64_t count,
                 int64_t length, bool last) {
  for (int64_t row = 0; row < count; ++row)
    positions[row] = search_row(source + row * length, length, values[row], last);
}

void search_columns(const float* source, const float* values, int64_t* positions, int64_t count,
                    int64_t length, int64_t stride, bool last) {
  const Floats d;
  const hn::RebindToSigned<Floats> integers;
  constexpr int64_t kBand = 256;
  HWY_ALIGN int32_t found[kBand];
  for (int64_t band = 0; band < count; band += kBand) {
    const auto width = static_cast<size_t>(std::min(kBand, count - band));
    std::fill_n(found, kBand, 0);
    // The match that should win is met last.
    for (int64_t step = 0; step < length; ++step) {
      const int64_t row = last ? step : length - 1 - step;
      const auto position = hn::Set(integers, static_cast<int32_t>(row));
      const auto note = [&](size_t i, FloatVector x, FloatVector value) HWY_ATTR {
        const auto hit = hn::RebindMask(integers, matches(x, value));
        hn::Store(hn::IfThenElse(hit, position, hn::Load(integers, found + i)), integers,
                  found + i);
      };
      const float* x = source + row * stride + band;
      size_t i = 0;
      for (; i + kFloatLanes <= width; i += kFloatLanes) {
        note(i, hn::LoadU(d, x + i), hn::LoadU(d, values + band + i));
      }
      if (i < width) note(i, load_n(d, x + i, width - i), load_n(d, values + band + i, width - i));
    }
    std::copy_n(found, width, positions + band);
  }
}

}  // namespace
}  // namespace onnxrun::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxrun {

void find_in_rows(const float* source, const float* values, int64_t* positions, int64_t count,
                  int64_t length, bool last) {
  ONNXRUN_DISPATCH(search_rows)(source, values, positions, count, length, last);
}

void find_in_columns(const float* source, const float* values, int64_t* positions, int64_t count,
                     int64_t length, int64_t stride, bool last) {
  ONNXRUN_DISPATCH(search_columns)(source, values, positions, count, length, stride, last);
}

}  // namespace onnxrun
#endif
