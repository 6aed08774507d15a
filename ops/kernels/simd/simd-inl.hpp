// Included once for each instruction set, after <hwy/highway.h>.
#if defined(ONNXRUN_SIMD_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef ONNXRUN_SIMD_INL
#undef ONNXRUN_SIMD_INL
#else
#define ONNXRUN_SIMD_INL
#endif

#include <hwy/highway.h>

#include <cstring>

#include "ops/kernels/simd/targets.hpp"
#if HWY_ARCH_WASM
#include "ops/kernels/simd/wasm.hpp"
#endif

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using FloatVector = hn::Vec<Floats>;
/// Every target that we build has vectors of a fixed size.
inline constexpr size_t kFloatLanes = hn::MaxLanes(Floats());

/// Whether masked loads and stores of this lane type leave the other lanes' memory untouched.
template <class T>
inline constexpr bool kHasMasks = HWY_TARGET <= HWY_AVX3 ||
                                  (HWY_TARGET == HWY_AVX2 && sizeof(T) >= 4);
/// Without the hardware's help, Highway's float16 conversions neither round nor keep infinities.
inline constexpr bool kHasFloat16 = HWY_TARGET <= HWY_AVX2 || HWY_ARCH_ARM;
/// Whether Min and Max return their second operand if either is NaN.
inline constexpr bool kMinMaxPickSecond = HWY_ARCH_X86 || HWY_ARCH_WASM;

#if !HWY_ARCH_WASM
/// Loads the first `count` lanes, at most a vector's, and zeroes the rest.
template <class D>
HWY_INLINE hn::Vec<D> load_n(D d, const hn::TFromD<D>* source, size_t count) {
  using T = hn::TFromD<D>;
  if constexpr (kHasMasks<T>) {
    return hn::MaskedLoad(hn::FirstN(d, count), d, source);
  } else {
    HWY_ALIGN T lanes[hn::MaxLanes(d)] = {};
    std::memcpy(lanes, source, count * sizeof(T));
    return hn::Load(d, lanes);
  }
}

/// Stores the first `count` lanes, at most a vector's.
template <class D>
HWY_INLINE void store_n(hn::Vec<D> vector, D d, hn::TFromD<D>* target, size_t count) {
  using T = hn::TFromD<D>;
  if constexpr (kHasMasks<T>) {
    hn::BlendedStore(vector, hn::FirstN(d, count), d, target);
  } else {
    HWY_ALIGN T lanes[hn::MaxLanes(d)];
    hn::Store(vector, d, lanes);
    std::memcpy(target, lanes, count * sizeof(T));
  }
}
#endif

/// Like load_n and store_n, but without a mask where the vector is known to be whole.
template <class D>
HWY_INLINE hn::Vec<D> load_up_to(D d, const hn::TFromD<D>* source, size_t count) {
  return count >= hn::MaxLanes(d) ? hn::LoadU(d, source) : load_n(d, source, count);
}
template <class D>
HWY_INLINE void store_up_to(hn::Vec<D> vector, D d, hn::TFromD<D>* target, size_t count) {
  if (count >= hn::MaxLanes(d)) {
    hn::StoreU(vector, d, target);
  } else {
    store_n(vector, d, target, count);
  }
}

/// Calls step(first, lanes) over [0, count). `lanes` is a constant in all but the last call.
template <size_t kLanes = kFloatLanes, class Step>
HWY_INLINE void for_vectors(size_t count, const Step& step) {
  size_t first = 0;
  for (; first + kLanes <= count; first += kLanes) step(first, kLanes);
  if (first < count) step(first, count - first);
}

}  // namespace onnxrun::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

// A release has the kernels for SSSE3 compiled for size, as few processors since 2013 run them.
#if defined(ONNXRUN_SMALL_BASELINE) && HWY_TARGET == HWY_SSSE3
#undef HWY_BEFORE_NAMESPACE
#if HWY_COMPILER_CLANG
#define ONNXRUN_FOR_SIZE clang attribute(__attribute__((minsize)), apply_to = function)
#else
#define ONNXRUN_FOR_SIZE GCC optimize("Os")
#endif
#define ONNXRUN_PRAGMA(text) HWY_PRAGMA(text)
#define HWY_BEFORE_NAMESPACE() \
  HWY_PUSH_ATTRIBUTES(HWY_TARGET_STR) ONNXRUN_PRAGMA(ONNXRUN_FOR_SIZE) static_assert(true)
#endif

#endif
