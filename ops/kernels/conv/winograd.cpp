#include "ops/kernels/conv/winograd.hpp"

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/kernels/conv/winograd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "ops/kernels/simd/tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE {
namespace {

template <size_t kPoints>
struct Factors {
  static constexpr size_t kPairs = kPoints / 2 - 1;

  constexpr Factors() {
    for (size_t skipped = 0; skipped <= kPairs; ++skipped) {
      float* product = products[skipped];
      product[0] = 1;
      for (size_t pair = 0; pair < kPairs; ++pair) {
        if (pair == skipped) continue;
        const float root = kWinogradPairs[pair] * kWinogradPairs[pair];
        for (size_t k = kPairs; k > 0; --k) product[k] = product[k - 1] - root * product[k];
        product[0] *= -root;
      }
    }
    for (size_t pair = 0; pair < kPairs; ++pair) {
      powers[pair][0] = 1;
      for (size_t k = 1; k < kPoints; ++k) {
        powers[pair][k] = powers[pair][k - 1] * kWinogradPairs[pair];
      }
    }
  }

  // The coefficients in z of the product of (z - p * p) over all pairs but one, and lastly all.
  float products[kPairs + 1][kPairs + 1] = {};
  float powers[kPairs][kPoints] = {};
};

template <size_t kPoints>
constexpr Factors<kPoints> kFactors;

// The sum of coefficients[k] * x[2 * k] up to kDegree, whose coefficient is one.
template <size_t kDegree>
HWY_INLINE FloatVector combine_alternate(const float* coefficients, const FloatVector* x) {
  FloatVector sum = x[2 * kDegree];
  ONNXRUN_UNROLLED
  for (size_t k = 0; k != kDegree; ++k) {
    sum = hn::MulAdd(hn::Set(Floats(), coefficients[k]), x[2 * k], sum);
  }
  return sum;
}

template <size_t kPoints>
HWY_INLINE void to_points(const FloatVector* x, FloatVector* points) {
  if constexpr (kPoints == 1) {
    points[0] = x[0];
  } else {
    constexpr size_t kPairs = Factors<kPoints>::kPairs;
    const auto& products = kFactors<kPoints>.products;
    points[0] = combine_alternate<kPairs>(products[kPairs], x);
    points[kPoints - 1] = combine_alternate<kPairs>(products[kPairs], x + 1);
    ONNXRUN_UNROLLED
    for (size_t pair = 0; pair < kPairs; ++pair) {
      const FloatVector odd = combine_alternate<kPairs - 1>(products[pair], x + 1);
      const FloatVector even = combine_alternate<kPairs - 1>(products[pair], x + 2);
      const FloatVector p = hn::Set(Floats(), kWinogradPairs[pair]);
      points[2 * pair + 1] = pair == 0 ? hn::Add(even, odd) : hn::MulAdd(p, odd, even);
      points[2 * pair + 2] = pair == 0 ? hn::Sub(even, odd) : hn::NegMulAdd(p, odd, even);
    }
  }
}

template <size_t kPoints>
HWY_FLATTEN void input_rows(const InputTransform& transform) {
  const InputTransform t = transform;
  const FloatVector slope = hn::Set(Floats(), t.slope);
  const bool leaky = t.slope != 1;
  for (size_t repeat = 0; repeat < t.repeats; ++repeat) {
    float* target = t.target + repeat * t.target_step;
    for_each_vector(t.length, [&](size_t at, auto lanes) HWY_ATTR {
      FloatVector x[kPoints];
      FloatVector points[kPoints];
      const size_t from = repeat * t.source_step + at;
      ONNXRUN_UNROLLED
      for (size_t i = 0; i < kPoints; ++i) x[i] = lanes.load(t.sources[i] + from);
      if (leaky) {
        ONNXRUN_UNROLLED
        for (FloatVector& value : x) value = hn::Max(value, hn::Mul(value, slope));
      }
      to_points<kPoints>(x, points);
      float* to = target + at;
      ONNXRUN_UNROLLED
      for (size_t i = 0; i < kPoints; ++i, to += t.point_stride) lanes.store(points[i], to);
    });
  }
}

// Calls emit() on the first `kept` of `outputs` outputs. Spoils `points`.
template <size_t kPoints, class Emit>
HWY_INLINE void from_points(FloatVector* points, size_t outputs, size_t kept, const Emit& emit) {
  if constexpr (kPoints == 1) {
    emit(points[0]);
  } else {
    constexpr size_t kPairs = Factors<kPoints>::kPairs;
    // Even powers weigh the sum of a pair, and odd powers its difference.
    ONNXRUN_UNROLLED
    for (size_t plus = 1; plus + 1 < kPoints; plus += 2) {
      const FloatVector sum = hn::Add(points[plus], points[plus + 1]);
      points[plus + 1] = hn::Sub(points[plus], points[plus + 1]);
      points[plus] = sum;
    }
    ONNXRUN_UNROLLED
    for (size_t i = 0; i + 1 < kPoints; ++i) {
      if (i == kept) return;
      FloatVector y = i == 0 ? hn::Add(points[0], points[1]) : points[1 + i % 2];
      ONNXRUN_UNROLLED
      for (size_t pair = 1; pair < kPairs; ++pair) {
        const FloatVector power = hn::Set(Floats(), kFactors<kPoints>.powers[pair][i]);
        y = hn::MulAdd(power, points[2 * pair + 1 + i % 2], y);
      }
      emit(i + 1 == outputs ? hn::Add(y, points[kPoints - 1]) : y);
    }
  }
}

template <size_t kPoints>
HWY_FLATTEN void output_rows(const OutputTransform& transform) {
  const OutputTransform t = transform;
  const FloatVector low = hn::Set(Floats(), t.clamp.low);
  const FloatVector high = hn::Set(Floats(), t.clamp.high);
  for (size_t repeat = 0; repeat < t.repeats; ++repeat) {
    float* target = t.target + repeat * t.target_step;
    for_each_vector(t.length, [&](size_t at, auto lanes) HWY_ATTR {
      FloatVector points[kPoints];
      size_t from = repeat * t.source_step + at;
      const float* source = t.source + from;
      ONNXRUN_UNROLLED
      for (size_t i = 0; i < kPoints; ++i, source += t.point_stride) points[i] = lanes.load(source);
      float* to = target + at;
      from_points<kPoints>(points, t.outputs, t.kept, [&](FloatVector y) HWY_ATTR {
        if (t.addend) y = hn::Add(y, lanes.load(t.addend + from));
        lanes.store(clamped(y, low, high), to);
        from += t.addend_stride;
        to += t.output_stride;
      });
    });
  }
}

template <size_t kPoints>
void filter_rows(const FilterTransform& transform) {
  // Several vectors at a time share the loops and the factors.
  constexpr size_t kVectors = kHas32Registers && kPoints <= 6   ? 4
                              : kHas32Registers || kPoints <= 6 ? 2
                                                                : 1;
  const Floats d;
  const FilterTransform t = transform;
  for (size_t first = 0; first < t.length; first += kVectors * kFloatLanes) {
    size_t at[kVectors];
    FloatVector points[kPoints * kVectors];
    ONNXRUN_UNROLLED
    for (size_t v = 0; v < kVectors; ++v)
      at[v] = std::min(first + v * kFloatLanes, t.length - kFloatLanes);
    ONNXRUN_UNROLLED
    for (FloatVector& point : points) point = hn::Zero(d);
    for (size_t tap = 0; tap < t.taps; ++tap) {
      FloatVector mixed[kVectors];
      ONNXRUN_UNROLLED
      for (FloatVector& sum : mixed) sum = hn::Zero(d);
      const float* source = t.source + tap * t.tap_stride;
      for (const float factor : t.line_factors) {
        ONNXRUN_UNROLLED
        for (size_t v = 0; v < kVectors; ++v)
          mixed[v] = hn::MulAdd(hn::Set(d, factor), hn::LoadU(d, source + at[v]), mixed[v]);
        source += t.line_stride;
      }
      ONNXRUN_UNROLLED
      for (size_t i = 0; i < kPoints * kVectors; ++i) {
        const FloatVector factor = hn::Set(d, t.tap_factors[tap * kMaxPoints + i / kVectors]);
        points[i] = hn::MulAdd(factor, mixed[i % kVectors], points[i]);
      }
    }
    ONNXRUN_UNROLLED
    for (size_t i = 0; i < kPoints * kVectors; ++i) {
      hn::StoreU(points[i], d, t.target + i / kVectors * t.point_stride + at[i % kVectors]);
    }
  }
}

// The tables are indexed by half the number of points.
void transform_input(size_t points, const InputTransform& transform) {
  static constexpr std::array kRows = {input_rows<1>, input_rows<1>, input_rows<4>,
                                       input_rows<6>, input_rows<8>, input_rows<10>};
  kRows[points / 2](transform);
}

void transform_output(size_t points, const OutputTransform& transform) {
  static constexpr std::array kRows = {output_rows<1>, output_rows<1>, output_rows<4>,
                                       output_rows<6>, output_rows<8>, output_rows<10>};
  kRows[points / 2](transform);
}

void transform_filter(size_t points, const FilterTransform& transform) {
  static constexpr std::array kRows = {filter_rows<1>, filter_rows<1>, filter_rows<4>,
                                       filter_rows<6>, filter_rows<8>, filter_rows<10>};
  kRows[points / 2](transform);
}

}  // namespace
}  // namespace onnxrun::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxrun {

void transform_input(size_t points, const InputTransform& transform) {
  ONNXRUN_DISPATCH(transform_input)(points, transform);
}

void transform_output(size_t points, const OutputTransform& transform) {
  ONNXRUN_DISPATCH(transform_output)(points, transform);
}

void transform_filter(size_t points, const FilterTransform& transform) {
  ONNXRUN_DISPATCH(transform_filter)(points, transform);
}

float filter_factor(size_t points, size_t point, size_t taps, size_t tap) {
  if (point + 1 == points) return tap + 1 == taps ? 1 : 0;
  const auto value_of = [](size_t index) -> double {
    if (index == 0) return 0;
    return index % 2 == 1 ? kWinogradPairs[index / 2] : -kWinogradPairs[index / 2 - 1];
  };
  double factor = std::pow(value_of(point), tap);
  for (size_t other = 0; other + 1 < points; ++other) {
    if (other != point) factor /= value_of(point) - value_of(other);
  }
  return static_cast<float>(factor);
}

}  // namespace onnxrun
#endif
