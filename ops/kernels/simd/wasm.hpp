#pragma once

// What Highway lacks for WebAssembly, where a build has only one instruction set.

#include <hwy/highway.h>

#ifdef __wasm_relaxed_simd__
// These are more specialised than Highway's, which multiply and then add.
namespace hwy::HWY_NAMESPACE {

template <size_t N>
HWY_API Vec128<float, N> MulAdd(Vec128<float, N> a, Vec128<float, N> b, Vec128<float, N> sum) {
  return {wasm_f32x4_relaxed_madd(a.raw, b.raw, sum.raw)};
}

template <size_t N>
HWY_API Vec128<double, N> MulAdd(Vec128<double, N> a, Vec128<double, N> b, Vec128<double, N> sum) {
  return {wasm_f64x2_relaxed_madd(a.raw, b.raw, sum.raw)};
}

}  // namespace hwy::HWY_NAMESPACE
#endif

namespace onnxrun::HWY_NAMESPACE {

/// Loads the first `count` lanes, at most a vector's, and zeroes the rest. This goes lane by lane,
/// since a memcpy of unknown length would call out to the host.
template <class D>
HWY_NOINLINE auto load_n(D d, const hwy::HWY_NAMESPACE::TFromD<D>* source, size_t count) {
  return LoadN(d, source, count);
}

/// Stores the first `count` lanes, at most a vector's.
template <class D>
HWY_NOINLINE void store_n(hwy::HWY_NAMESPACE::Vec<D> vector, D d,
                          hwy::HWY_NAMESPACE::TFromD<D>* target, size_t count) {
  StoreN(vector, d, target, count);
}

/// Adds to each 32-bit lane its four products of bytes; see dot() in dot-inl.hpp.
HWY_INLINE v128_t add_byte_products(v128_t sum, v128_t first, v128_t second) {
#ifdef __wasm_relaxed_simd__
  return wasm_i32x4_relaxed_dot_i8x16_i7x16_add(second, first, sum);
#else
  // Shifts, since V8 would build a mask anew for each use.
  const v128_t even = wasm_i32x4_dot_i16x8(wasm_u16x8_shr(wasm_i16x8_shl(first, 8), 8),
                                           wasm_i16x8_shr(wasm_i16x8_shl(second, 8), 8));
  const v128_t odd = wasm_i32x4_dot_i16x8(wasm_u16x8_shr(first, 8), wasm_i16x8_shr(second, 8));
  return wasm_i32x4_add(sum, wasm_i32x4_add(even, odd));
#endif
}

}  // namespace onnxrun::HWY_NAMESPACE
