#include "ops/kernels/resample.hpp"

#include <algorithm>

#include "ops/kernels/gemm/gemm.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/kernels/resample.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "ops/kernels/simd/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE {
namespace {

/// The results from `first` on, where fetch(indices) reads a vector of elements.
template <class Fetch>
HWY_INLINE FloatVector sum_taps(const Taps<float>& taps, size_t first, const Fetch& fetch) {
  const Floats d;
  const hn::RebindToSigned<Floats> di;
  if (taps.weight == nullptr) return fetch(hn::LoadU(di, taps.index + first));
  FloatVector sum = hn::Zero(d);
  for (size_t tap = 0, at = first; tap < taps.taps; ++tap, at += taps.stride) {
    const FloatVector weight = hn::LoadU(d, taps.weight + at);
    const FloatVector element = fetch(hn::LoadU(di, taps.index + at));
    sum = hn::MulAdd(weight, hn::IfThenZeroElse(hn::Eq(weight, hn::Zero(d)), element), sum);
  }
  return sum;
}

void gather_floats(const float* source, const Taps<float>& table, float* target) {
  const Floats d;
  const hn::RebindToSigned<Floats> di;
  const Taps<float> taps = table;  // Stores could alias the original.
  for (size_t i = 0; i < taps.count; i += kFloatLanes) {
    const SourceWindow window =
        taps.windows == nullptr ? SourceWindow() : taps.windows[i / kFloatLanes];
    const auto start = hn::Set(di, window.start);
    FloatVector result;
    if (window.vectors == 0) {
      result =
          sum_taps(taps, i, [&](auto index) HWY_ATTR { return hn::GatherIndex(d, source, index); });
    } else if (window.vectors == 1) {
      const FloatVector all = load_up_to(d, source + window.start, taps.source_size);
      result = sum_taps(taps, i, [&](auto index) HWY_ATTR {
        return hn::TableLookupLanes(all, hn::IndicesFromVec(d, hn::Sub(index, start)));
      });
    } else {
      const FloatVector low = hn::LoadU(d, source + window.start);
      const FloatVector high = hn::LoadU(d, source + window.start + kFloatLanes);
      const auto last_lane = hn::Set(di, kFloatLanes - 1);
      result = sum_taps(taps, i, [&](auto index) HWY_ATTR {
        const auto offset = hn::Sub(index, start);
        const auto lanes = hn::IndicesFromVec(d, hn::And(offset, last_lane));
        return hn::IfThenElse(hn::RebindMask(d, hn::Gt(offset, last_lane)),
                              hn::TableLookupLanes(high, lanes), hn::TableLookupLanes(low, lanes));
      });
    }
    store_up_to(result, d, target + i, taps.count - i);
  }
}

/// Sums kVectors vectors' worth of the rows, which load(pointer) reads.
template <size_t kVectors, class T, class Load, class Store>
HWY_INLINE void sum_rows(const T* rows, const RowBlend<T>& table, const Load& load,
                         const Store& store, T* target) {
  const hn::ScalableTag<T> d;
  hn::Vec<decltype(d)> sums[kVectors];
#pragma GCC unroll 4
  for (size_t v = 0; v < kVectors; ++v) sums[v] = hn::Zero(d);
  for (size_t tap = 0, at = 0; tap < table.taps; ++tap, at += table.stride) {
    if (table.weight[at] == 0) continue;
    const T* row = rows + table.index[at] * table.pitch;
#pragma GCC unroll 4
    for (size_t v = 0; v < kVectors; ++v) {
      sums[v] = hn::MulAdd(hn::Set(d, table.weight[at]), load(row + v * hn::Lanes(d)), sums[v]);
    }
  }
#pragma GCC unroll 4
  for (size_t v = 0; v < kVectors; ++v) store(sums[v], target + v * hn::Lanes(d));
}

template <class T>
HWY_INLINE void blend(const T* rows, RowBlend<T> table, size_t count, T* target) {
  const hn::ScalableTag<T> d;
  constexpr size_t kLanes = hn::MaxLanes(d);
  const size_t rest = table.length % kLanes;
  const auto load = [&](const T* at) HWY_ATTR { return hn::LoadU(d, at); };
  const auto store = [&](auto sum, T* at) HWY_ATTR { hn::StoreU(sum, d, at); };
  const auto load_rest = [&](const T* at) HWY_ATTR { return load_n(d, at, rest); };
  const auto store_rest = [&](auto sum, T* at) HWY_ATTR { store_n(sum, d, at, rest); };
  for (; count > 0; --count, ++table.index, ++table.weight, target += table.pitch) {
    size_t i = 0;
    for (; i + 4 * kLanes <= table.length; i += 4 * kLanes) {
      sum_rows<4>(rows + i, table, load, store, target + i);
    }
    for (; i + kLanes <= table.length; i += kLanes) {
      sum_rows<1>(rows + i, table, load, store, target + i);
    }
    if (rest > 0) sum_rows<1>(rows + i, table, load_rest, store_rest, target + i);
  }
}

void add_floats(const float* row, size_t length, float* target) {
  const Floats d;
  for_vectors(length, [&](size_t i, size_t n) HWY_ATTR {
    hwy::Prefetch(row + i + 1024);
    store_up_to(hn::Add(load_up_to(d, target + i, n), load_up_to(d, row + i, n)), d, target + i, n);
  });
}

void blend_floats(const float* rows, const RowBlend<float>& table, size_t count, float* target) {
  blend(rows, table, count, target);
}
void blend_doubles(const double* rows, const RowBlend<double>& table, size_t count,
                   double* target) {
  blend(rows, table, count, target);
}

}  // namespace
}  // namespace onnxrun::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxrun {

std::vector<SourceWindow> find_windows(const Taps<float>& taps) {
  const auto lanes = static_cast<int32_t>(float_lanes());
  const auto size = static_cast<int32_t>(taps.source_size);
  std::vector<SourceWindow> windows;
  for (size_t first = 0; first < taps.count; first += lanes) {
    int32_t low = INT32_MAX;
    int32_t high = 0;
    for (size_t tap = 0; tap < taps.taps; ++tap) {
      const int32_t* index = taps.index + tap * taps.stride + first;
      low = std::min(low, *std::min_element(index, index + lanes));
      high = std::max(high, *std::max_element(index, index + lanes));
    }
    const int32_t vectors = (high - low) / lanes + 1;
    const bool fits = vectors == 1 || (vectors == 2 && size >= 2 * lanes);
    windows.push_back(
        fits ? SourceWindow{std::max(std::min(low, size - vectors * lanes), 0), vectors}
             : SourceWindow());
  }
  return windows;
}

void gather_taps(const float* source, const Taps<float>& taps, float* target) {
  ONNXRUN_DISPATCH(gather_floats)(source, taps, target);
}

void gather_taps(const double* source, const Taps<double>& taps, double* target) {
  for (size_t i = 0; i < taps.count; ++i) {
    double sum = 0;
    for (size_t tap = 0, at = i; tap < taps.taps; ++tap, at += taps.stride) {
      if (taps.weight[at] != 0) sum += taps.weight[at] * source[taps.index[at]];
    }
    target[i] = sum;
  }
}

void blend_rows(const float* rows, const RowBlend<float>& blend, size_t count, float* target) {
  ONNXRUN_DISPATCH(blend_floats)(rows, blend, count, target);
}

void blend_rows(const double* rows, const RowBlend<double>& blend, size_t count, double* target) {
  ONNXRUN_DISPATCH(blend_doubles)(rows, blend, count, target);
}

void add_row(const float* row, size_t length, float* target) {
  ONNXRUN_DISPATCH(add_floats)(row, length, target);
}

}  // namespace onnxrun
#endif
