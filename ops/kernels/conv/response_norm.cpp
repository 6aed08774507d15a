#include "ops/kernels/conv/response_norm.hpp"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/kernels/conv/response_norm.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "ops/kernels/simd/tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE {
namespace {

HWY_INLINE FloatVector raised(FloatVector base, float power) {
  const Floats d;
  // Nearly every model has this power.
  if (power == 0.75F) {
    const FloatVector root = hn::Sqrt(base);
    return hn::Mul(root, hn::Sqrt(root));
  }
  if (hn::AllTrue(d, hn::Gt(base, hn::Zero(d))))
    return exp(d, hn::Mul(log(d, base), hn::Set(d, power)));
  return per_lane(d, base, hn::Set(d, power), ::powf);
}

// `squares` has a row of `stride` floats for each pixel, with zeros around the channels.
void normalize_pixels(const ResponseNorm& norm, const float* x, float* y, size_t pixels,
                      float* squares, size_t stride) {
  const Floats d;
  const auto [unused, channels, before, after, bias, scale, power] = norm;
  for (size_t pixel = 0; pixel < pixels; ++pixel) {
    for (size_t at = 0; at < channels; at += kFloatLanes) {
      const FloatVector value =
          load_up_to(x + pixel * channels + at, std::min(kFloatLanes, channels - at));
      hn::StoreU(hn::Mul(value, value), d, squares + pixel * stride + before + at);
    }
  }
  for (size_t pixel = 0; pixel < pixels; ++pixel, x += channels, y += channels, squares += stride) {
    for (size_t at = 0; at < channels; at += kFloatLanes) {
      const size_t lanes = std::min(kFloatLanes, channels - at);
      FloatVector sum = hn::LoadU(d, squares + at);
      for (size_t i = 1; i <= before + after; ++i)
        sum = hn::Add(sum, hn::LoadU(d, squares + at + i));
      const FloatVector base = hn::MulAdd(sum, hn::Set(d, scale), hn::Set(d, bias));
      store_up_to(hn::Div(load_up_to(x + at, lanes), raised(base, power)), y + at, lanes);
    }
  }
}

}  // namespace
}  // namespace onnxrun::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxrun {

namespace {

// Squares are read a while after they are written, or the shifted loads would stall.
constexpr size_t kPixelsAtOnce = 16;

size_t row_stride(const ResponseNorm& norm) {
  constexpr size_t kLine = kAlignment / sizeof(float);
  return round_up(norm.channels, kLine) + round_up(norm.before + norm.after, kLine);
}

}  // namespace

size_t ResponseNorm::scratch_floats(size_t threads) const {
  return threads * kPixelsAtOnce * row_stride(*this);
}

void ResponseNorm::run(const float* x, float* y, float* scratch, ThreadPool& pool) const {
  pool.for_ranges(pixels, 0.4 * channels, [&](size_t first, size_t last, size_t thread) {
    float* squares = scratch + thread * scratch_floats(1);
    std::fill_n(squares, scratch_floats(1), 0.0F);
    for (size_t pixel = first; pixel < last; pixel += kPixelsAtOnce) {
      ONNXRUN_DISPATCH(normalize_pixels)
      (*this, x + pixel * channels, y + pixel * channels, std::min(kPixelsAtOnce, last - pixel),
       squares, row_stride(*this));
    }
  });
}

}  // namespace onnxrun
#endif
