#include "ops/kernels/attention/sequence_mixing.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/kernels/attention/sequence_mixing.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "ops/kernels/simd/line-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE {
namespace {

HWY_INLINE void turn(FloatVector& a, FloatVector& b, FloatVector cos, FloatVector sin) {
  const FloatVector real = hn::Sub(hn::Mul(cos, a), hn::Mul(sin, b));
  b = hn::Add(hn::Mul(sin, a), hn::Mul(cos, b));
  a = real;
}

HWY_INLINE void rotate_head(const Rotation& rotation, const float* x, const float* cos,
                            const float* sin, float* y) {
  const Floats d;
  const int64_t pairs = rotation.pairs;
  if (rotation.interleaved) {
    int64_t i = 0;
    for (; i + kFloatLanes <= pairs; i += kFloatLanes) {
      FloatVector a;
      FloatVector b;
      hn::LoadInterleaved2(d, x + 2 * i, a, b);
      turn(a, b, hn::LoadU(d, cos + i), hn::LoadU(d, sin + i));
      hn::StoreInterleaved2(a, b, d, y + 2 * i);
    }
    for (; i < pairs; ++i) {
      const float a = x[2 * i];
      const float b = x[2 * i + 1];
      y[2 * i] = cos[i] * a - sin[i] * b;
      y[2 * i + 1] = sin[i] * a + cos[i] * b;
    }
  } else {
    Line<float>::row(pairs).each([=](auto at) {
      FloatVector a = at.load(x);
      FloatVector b = at.load(x + pairs);
      turn(a, b, at.load(cos), at.load(sin));
      at.store(a, y);
      at.store(b, y + pairs);
    });
  }
  if (x != y) std::copy(x + 2 * pairs, x + rotation.depth, y + 2 * pairs);
}

void rotate(Rotation rotation, int64_t heads, const float* x, int64_t x_stride, const float* cos,
            const float* sin, float* y, int64_t y_stride) {
  for (; heads > 0; --heads, x += x_stride, y += y_stride) rotate_head(rotation, x, cos, sin, y);
}

void weighted_rows(const float* vector, const float* matrix, int64_t rows, int64_t columns,
                   float* out) {
  Line<float>::row(columns).each([=](auto at) {
    FloatVector sum = at.load(out);
    for (int64_t i = 0; i < rows; ++i) {
      sum = hn::MulAdd(splat(vector[i]), at.load(matrix + i * columns), sum);
    }
    at.store(sum, out);
  });
}

void outer_update(float* matrix, int64_t rows, int64_t columns, const float* keep,
                  const float* left, const float* right) {
  for (int64_t i = 0; i < rows; ++i, matrix += columns) {
    const FloatVector kept = splat(keep[i]);
    const FloatVector factor = splat(left[i]);
    Line<float>::row(columns).each([=](auto at) {
      at.store(hn::MulAdd(factor, at.load(right), hn::Mul(at.load(matrix), kept)), matrix);
    });
  }
}

}  // namespace
}  // namespace onnxrun::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxrun {

void Rotation::operator()(int64_t heads, const float* x, int64_t x_stride, const float* cos,
                          const float* sin, float* y, int64_t y_stride) const {
  ONNXRUN_DISPATCH(rotate)(*this, heads, x, x_stride, cos, sin, y, y_stride);
}

void add_weighted_rows(const float* vector, const float* matrix, int64_t rows, int64_t columns,
                       float* out) {
  ONNXRUN_DISPATCH(weighted_rows)(vector, matrix, rows, columns, out);
}

void decay_and_add_outer(float* matrix, int64_t rows, int64_t columns, const float* keep,
                         const float* left, const float* right) {
  ONNXRUN_DISPATCH(outer_update)(matrix, rows, columns, keep, left, right);
}

}  // namespace onnxrun
#endif
