#include "ops/kernels/similarity.hpp"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/kernels/similarity.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "ops/kernels/simd/math-inl.hpp"
#include "ops/kernels/simd/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE {
namespace {

template <class Function>
HWY_INLINE void map_in_place(std::span<float> values, const Function& function) {
  const Floats d;
  for (size_t i = 0; i < values.size(); i += kFloatLanes) {
    const size_t count = std::min(kFloatLanes, values.size() - i);
    store_n(function(load_n(d, &values[i], count)), d, &values[i], count);
  }
}

/// Squared distances to one vector of columns. They are summed from differences: expanding the
/// square into a matrix product would cancel badly on features that are not centred.
template <size_t kRows>
HWY_INLINE void distances(const float* x, size_t depth, const float* columns, size_t width,
                          float* y, size_t y_stride) {
  const Floats d;
  FloatVector sums[kRows];
  std::fill_n(sums, kRows, hn::Zero(d));
  for (size_t k = 0; k < depth; ++k) {
    const FloatVector column = hn::LoadU(d, columns + k * width);
#pragma GCC unroll 4
    for (size_t row = 0; row < kRows; ++row) {
      const FloatVector difference = hn::Sub(column, hn::Set(d, x[row * depth + k]));
      sums[row] = hn::MulAdd(difference, difference, sums[row]);
    }
  }
#pragma GCC unroll 4
  for (size_t row = 0; row < kRows; ++row) hn::StoreU(sums[row], d, y + row * y_stride);
}

void compare(const Similarity& similarity, const float* x, size_t rows, const PackedMatrix& vectors,
             float* y) {
  using Kind = Similarity::Kind;
  const Floats d;
  const size_t depth = vectors.depth;
  const size_t stride = round_up(vectors.columns, kFloatLanes);
  const std::span<float> all(y, rows * stride);
  const FloatVector gamma = hn::Set(d, similarity.gamma);
  const FloatVector offset = hn::Set(d, similarity.offset);

  if (similarity.kind == Kind::gaussian) {
    const size_t panel = panel_width();
    for (size_t column = 0; column < stride; column += kFloatLanes) {
      const size_t start = column / panel * panel;
      const size_t width = std::min(panel, stride - start);
      const float* columns = vectors.data + start * depth + (column - start);
      size_t row = 0;
      for (; row + 4 <= rows; row += 4) {
        distances<4>(x + row * depth, depth, columns, width, y + row * stride + column, stride);
      }
      for (; row < rows; ++row) {
        distances<1>(x + row * depth, depth, columns, width, y + row * stride + column, stride);
      }
    }
    map_in_place(all, [&](FloatVector v) HWY_ATTR { return exp(d, hn::Neg(hn::Mul(gamma, v))); });
    return;
  }

  // The padding's zeros are multiplied too, so that all of `y` is defined.
  multiply({rows, x, depth, {vectors.data, depth, stride}, y, stride});
  if (similarity.kind == Kind::sigmoid) {
    map_in_place(all,
                 [&](FloatVector v) HWY_ATTR { return tanh(d, hn::MulAdd(gamma, v, offset)); });
  } else if (similarity.kind == Kind::polynomial) {
    const float degree = similarity.degree;
    if (degree >= 0 && degree <= 16 && degree == std::floor(degree)) {
      map_in_place(all, [&](FloatVector v) HWY_ATTR {
        FloatVector power = hn::Set(d, 1.0F);
        for (int i = 0; i < degree; ++i) power = hn::Mul(power, hn::MulAdd(gamma, v, offset));
        return power;
      });
    } else {
      for (float& v : all) v = std::pow(similarity.gamma * v + similarity.offset, degree);
    }
  }
}

void squash(std::span<float> values) {
  map_in_place(values, [](FloatVector v) HWY_ATTR { return sigmoid(Floats(), v); });
}

}  // namespace
}  // namespace onnxrun::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxrun {

void similarities(const Similarity& similarity, const float* x, size_t rows,
                  const PackedMatrix& vectors, float* y) {
  ONNXRUN_DISPATCH(compare)(similarity, x, rows, vectors, y);
}

void logistic_in_place(std::span<float> values) { ONNXRUN_DISPATCH(squash)(values); }

}  // namespace onnxrun
#endif
