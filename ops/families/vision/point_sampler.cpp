#include "ops/families/vision/point_sampler.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/families/vision/point_sampler.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "ops/kernels/simd/targets.hpp"

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE {
namespace {

// The compiler vectorises the loops over a tile.
HWY_FLATTEN Taps<float> locate_floats(const PointSampler<float>& sampler, size_t count,
                                      PointSampler<float>::Coordinates coordinates,
                                      const float* factors, std::byte* scratch) {
  return sampler.locate_inline(count, coordinates, factors, scratch);
}

}  // namespace
}  // namespace onnxrun::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxrun {
namespace {

/// Mirrors `x` into [low, low + span].
template <class T>
T reflect(T x, T low, T span) {
  T offset = std::abs(x - low);
  if (offset > 2 * span) offset = span > 0 ? std::fmod(offset, 2 * span) : 0;
  return low + std::min(offset, 2 * span - offset);
}

}  // namespace

template <class T>
PointSampler<T>::PointSampler(const Shape& image, Interpolation mode, SamplePadding padding,
                              bool align_corners)
    : image_(image),
      padding_(padding),
      align_corners_(align_corners),
      axis_taps_(size_t{1} << static_cast<int>(mode)) {
  require(image.elements() > 0 && image.elements() <= (1 << 30),
          "cannot sample an image of size {}", image);
  for (size_t axis = 0; axis < image.size(); ++axis) taps_ *= axis_taps_;
  require(taps_ <= (1 << 16), "cannot interpolate along {} axes at once", image.size());
}

/// Brings coordinates to where they can become integers. NaN counts as far before the image.
template <class T>
void PointSampler<T>::pad(T* x, size_t count, int32_t length) const {
  std::fill(x + count, x + kTile, T{0});
  const T last = length - 1;
  if (padding_ == SamplePadding::reflection) {
    const T margin = align_corners_ ? 0 : 0.5;
    for (size_t i = 0; i < count; ++i) {
      if (x[i] < -margin || x[i] > last + margin) x[i] = reflect(x[i], -margin, last + 2 * margin);
    }
  }
  const T low = -3;
  const T high = last + 3;
  for (size_t i = 0; i < kTile; ++i) {
    const T above = x[i] > low ? x[i] : low;
    x[i] = above < high ? above : high;
  }
}

template <class T>
void PointSampler<T>::weigh(const T* __restrict x, int32_t length, int32_t stride,
                            AxisTaps& __restrict taps) const {
  int32_t first[kTile];
  T fraction[kTile];
  for (size_t i = 0; i < kTile; ++i) {
    const auto truncated = static_cast<int32_t>(x[i]);
    first[i] = truncated - (x[i] < truncated);
    fraction[i] = x[i] - first[i];
  }
  if (axis_taps_ == 1) {
    for (size_t i = 0; i < kTile; ++i) {
      first[i] += (fraction[i] > T{0.5}) | ((fraction[i] == T{0.5}) & first[i]);
      taps.weight[0][i] = 1;
    }
  } else if (axis_taps_ == 2) {
    for (size_t i = 0; i < kTile; ++i) {
      taps.weight[0][i] = 1 - fraction[i];
      taps.weight[1][i] = fraction[i];
    }
  } else {
    for (size_t i = 0; i < kTile; ++i) {
      constexpr T kA = -0.75;
      --first[i];
      taps.weight[0][i] = cubic_far(1 + fraction[i], kA);
      taps.weight[1][i] = cubic_near(fraction[i], kA);
      taps.weight[2][i] = cubic_near(1 - fraction[i], kA);
      taps.weight[3][i] = cubic_far(2 - fraction[i], kA);
    }
  }

  const int32_t last = length - 1;
  const int32_t edge = align_corners_ ? 0 : 1;
  for (int32_t tap = 0; tap < axis_taps_; ++tap) {
    int32_t* index = taps.index[tap];
    for (size_t i = 0; i < kTile; ++i) index[i] = first[i] + tap;
    if (padding_ == SamplePadding::zeros) {
      for (size_t i = 0; i < kTile; ++i) {
        taps.weight[tap][i] *= static_cast<uint32_t>(index[i]) < static_cast<uint32_t>(length);
      }
    } else if (padding_ == SamplePadding::reflection) {
      for (size_t i = 0; i < kTile; ++i) {
        const int32_t inward = std::max(index[i], -edge - index[i]);
        index[i] = std::abs(std::min(inward, 2 * last + edge - inward));
      }
    }
    for (size_t i = 0; i < kTile; ++i) index[i] = std::min(std::max(index[i], 0), last) * stride;
  }
}

template <class T>
Taps<T> PointSampler<T>::locate_inline(size_t count, Coordinates coordinates, const T* factors,
                                       std::byte* scratch) const {
  T* weight = reinterpret_cast<T*>(scratch);
  auto* index = reinterpret_cast<int32_t*>(weight + taps_ * kTile);
  std::fill_n(index, kTile, 0);
  std::fill_n(weight, kTile, T{1});
  if (factors != nullptr) std::copy_n(factors, count, weight);

  size_t made = 1;
  int32_t stride = 1;
  for (size_t axis = image_.size(); axis-- > 0; made *= axis_taps_, stride *= image_[axis]) {
    T x[kTile];
    AxisTaps along;
    coordinates(axis, x);
    pad(x, count, image_[axis]);
    weigh(x, image_[axis], stride, along);
    // Every tap so far pairs with every tap along this axis; the first takes its place.
    for (size_t old = 0; old < made; ++old) {
      int32_t old_index[kTile];
      T old_weight[kTile];
      std::copy_n(index + old * kTile, kTile, old_index);
      std::copy_n(weight + old * kTile, kTile, old_weight);
      for (size_t tap = 0; tap < axis_taps_; ++tap) {
        const size_t at = (tap * made + old) * kTile;
        for (size_t i = 0; i < kTile; ++i) index[at + i] = old_index[i] + along.index[tap][i];
        for (size_t i = 0; i < kTile; ++i) weight[at + i] = old_weight[i] * along.weight[tap][i];
      }
    }
  }
  return {taps_, count, kTile, index, weight};
}

template <class T>
Taps<T> PointSampler<T>::locate(size_t count, Coordinates coordinates, const T* factors,
                                std::byte* scratch) const {
  if constexpr (std::is_same_v<T, float>) {
    return ONNXRUN_DISPATCH(locate_floats)(*this, count, coordinates, factors, scratch);
  } else {
    return locate_inline(count, coordinates, factors, scratch);
  }
}

template class PointSampler<float>;
template class PointSampler<double>;

}  // namespace onnxrun
#endif
