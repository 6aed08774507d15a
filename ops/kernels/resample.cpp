#include "ops/kernels/resample.hpp"

#include <algorithm>

#include "ops/kernels/gemm.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/kernels/resample.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "ops/kernels/simd-inl.hpp"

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
    const int32_t start = taps.windows == nullptr ? -1 : taps.windows[i / kFloatLanes];
    FloatVector result;
    if (start < 0) {
      result =
          sum_taps(taps, i, [&](auto index) HWY_ATTR { return hn::GatherIndex(d, source, index); });
    } else {
      const FloatVector window = taps.source_size >= kFloatLanes
                                     ? hn::LoadU(d, source + start)
                                     : load_n(d, source, taps.source_size);
      result = sum_taps(taps, i, [&](auto index) HWY_ATTR {
        return hn::TableLookupLanes(window,
                                    hn::IndicesFromVec(d, hn::Sub(index, hn::Set(di, start))));
      });
    }
    if (i + kFloatLanes <= taps.count) {
      hn::StoreU(result, d, target + i);
    } else {
      store_n(result, d, target + i, taps.count - i);
    }
  }
}

template <class T>
HWY_INLINE void blend(const T* rows, RowBlend<T> table, size_t count, T* target) {
  const hn::ScalableTag<T> d;
  constexpr size_t kLanes = hn::MaxLanes(d);
  const size_t length = table.length;
  for (size_t row = 0; row < count; ++row, target += length) {
    size_t i = 0;
    if (table.taps == 2) {
      const T* a = rows + table.index[row] * length;
      const T* b = rows + table.index[row + table.stride] * length;
      const auto a_weight = hn::Set(d, table.weight[row]);
      const auto b_weight = hn::Set(d, table.weight[row + table.stride]);
      for (; i + kLanes <= length; i += kLanes) {
        const auto part = hn::Mul(a_weight, hn::LoadU(d, a + i));
        hn::StoreU(hn::MulAdd(b_weight, hn::LoadU(d, b + i), part), d, target + i);
      }
    }
    const auto sum_rows = [&](const auto& load) HWY_ATTR {
      auto sum = hn::Zero(d);
      for (size_t tap = 0, at = row; tap < table.taps; ++tap, at += table.stride) {
        sum = hn::MulAdd(hn::Set(d, table.weight[at]), load(rows + table.index[at] * length + i),
                         sum);
      }
      return sum;
    };
    for (; i + kLanes <= length; i += kLanes) {
      hn::StoreU(sum_rows([&](const T* at) HWY_ATTR { return hn::LoadU(d, at); }), d, target + i);
    }
    if (const size_t rest = length - i; rest > 0) {
      store_n(sum_rows([&](const T* at) HWY_ATTR { return load_n(d, at, rest); }), d, target + i,
              rest);
    }
  }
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

std::vector<int32_t> find_windows(const Taps<float>& taps) {
  const auto lanes = static_cast<int32_t>(float_lanes());
  const int32_t last_start = std::max(static_cast<int32_t>(taps.source_size) - lanes, 0);
  std::vector<int32_t> windows;
  for (size_t first = 0; first < taps.count; first += lanes) {
    int32_t low = INT32_MAX;
    int32_t high = 0;
    for (size_t tap = 0; tap < taps.taps; ++tap) {
      const int32_t* index = taps.index + tap * taps.stride + first;
      low = std::min(low, *std::min_element(index, index + lanes));
      high = std::max(high, *std::max_element(index, index + lanes));
    }
    windows.push_back(high - low < lanes ? std::min(low, last_start) : -1);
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

}  // namespace onnxrun
#endif
