#include "ops/kernels/attention/sequence_mixing.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/kernels/attention/sequence_mixing.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "ops/kernels/simd/register_tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE {
namespace {

HWY_INLINE void turn(FloatVector& a, FloatVector& b, FloatVector cos, FloatVector sin) {
  const FloatVector real = hn::Sub(hn::Mul(cos, a), hn::Mul(sin, b));
  b = hn::Add(hn::Mul(sin, a), hn::Mul(cos, b));
  a = real;
}

HWY_INLINE void turn_neighbours(int64_t pairs, const float* x, const float* cos, const float* sin,
                                float* y) {
  const Floats d;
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
}

using Halves = hn::Rebind<hwy::float16_t, Floats>;

template <class T>
HWY_INLINE FloatVector load(const T* source, size_t count) {
  if constexpr (std::is_same_v<T, float>) {
    return load_up_to(Floats(), source, count);
  } else {
    const auto bits = load_up_to(hn::RebindToUnsigned<Halves>(), source, count);
    return hn::PromoteTo(Floats(), hn::BitCast(Halves(), bits));
  }
}

template <class T>
HWY_INLINE void store(FloatVector vector, T* target, size_t count) {
  if constexpr (std::is_same_v<T, float>) {
    store_up_to(vector, Floats(), target, count);
  } else {
    const hn::RebindToUnsigned<Halves> bits;
    store_up_to(hn::BitCast(bits, hn::DemoteTo(Halves(), vector)), bits, target, count);
  }
}

template <class T>
HWY_INLINE void turn_apart(int64_t pairs, const T* x, const T* cos, const T* sin, T* y) {
  for_vectors(pairs, [=](size_t i, size_t lanes) HWY_ATTR {
    FloatVector a = load(x + i, lanes);
    FloatVector b = load(x + pairs + i, lanes);
    turn(a, b, load(cos + i, lanes), load(sin + i, lanes));
    store(a, y + i, lanes);
    store(b, y + pairs + i, lanes);
  });
}

template <class T>
void rotate(Rotation rotation, int64_t heads, const T* x, int64_t x_stride, const T* cos,
            const T* sin, T* y, int64_t y_stride) {
  const auto [depth, pairs, interleaved] = rotation;
  // The baseline never meets float16; see takes_float16().
  if constexpr (std::is_same_v<T, float> || HWY_TARGET <= HWY_AVX2) {
    for (; heads > 0; --heads, x += x_stride, y += y_stride) {
      if (!interleaved) {
        turn_apart(pairs, x, cos, sin, y);
      } else if constexpr (std::is_same_v<T, float>) {
        turn_neighbours(pairs, x, cos, sin, y);
      }
      if (x != y) std::copy(x + 2 * pairs, x + depth, y + 2 * pairs);
    }
  }
}

HWY_FLATTEN void weighted_rows(const float* vector, const float* matrix, int64_t rows,
                               int64_t columns, const float* start, float scale, float* out) {
  // Four sums side by side hide the latency of each.
  constexpr int kVectors = 4;
  const Floats d;
  int64_t done = 0;
  for (; done + kVectors * kFloatLanes <= columns; done += kVectors * kFloatLanes) {
    RegisterTile<float, 1, kVectors> tile;
    tile.each([&](FloatVector& sum, int, int64_t column) {
      sum = start ? hn::LoadU(d, start + done + column) : hn::Zero(d);
    });
    tile.add_product(vector, 1, 0, 1, matrix + done, columns, rows);
    tile.each([&](FloatVector& sum, int, int64_t column) {
      hn::StoreU(hn::Mul(sum, splat(scale)), d, out + done + column);
    });
  }
  Line<float>::row(columns - done).each([=](auto at) {
    FloatVector sum = start ? at.load(start + done) : hn::Zero(d);
    for (int64_t i = 0; i < rows; ++i) {
      sum = hn::MulAdd(splat(vector[i]), at.load(matrix + i * columns + done), sum);
    }
    at.store(hn::Mul(sum, splat(scale)), out + done);
  });
}

HWY_FLATTEN void outer_update(float* matrix, int64_t rows, int64_t columns, const float* keep,
                              const float* left, const float* right) {
  Line<float>::row(columns).each([=](auto at) {
    const FloatVector factors = at.load(right);
    for (int64_t i = 0; i < rows; ++i) {
      float* row = matrix + i * columns;
      at.store(hn::MulAdd(splat(left[i]), factors, hn::Mul(at.load(row), splat(keep[i]))), row);
    }
  });
}

}  // namespace
}  // namespace onnxrun::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxrun {

template <class T>
void Rotation::operator()(int64_t heads, const T* x, int64_t x_stride, const T* cos, const T* sin,
                          T* y, int64_t y_stride) const {
  ONNXRUN_DISPATCH(rotate<T>)(*this, heads, x, x_stride, cos, sin, y, y_stride);
}
template void Rotation::operator()(int64_t, const float*, int64_t, const float*, const float*,
                                   float*, int64_t) const;
template void Rotation::operator()(int64_t, const uint16_t*, int64_t, const uint16_t*,
                                   const uint16_t*, uint16_t*, int64_t) const;

bool Rotation::takes_float16(bool interleaved) {
  return !interleaved && simd_level() != SimdLevel::baseline;
}

void sum_weighted_rows(const float* vector, const float* matrix, int64_t rows, int64_t columns,
                       const float* start, float scale, float* out) {
  ONNXRUN_DISPATCH(weighted_rows)(vector, matrix, rows, columns, start, scale, out);
}

void decay_and_add_outer(float* matrix, int64_t rows, int64_t columns, const float* keep,
                         const float* left, const float* right) {
  ONNXRUN_DISPATCH(outer_update)(matrix, rows, columns, keep, left, right);
}

}  // namespace onnxrun
#endif
