// What the kernels that keep a tile of results in registers share. Included once for each
// instruction set.
#if defined(ONNXRUN_TILE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef ONNXRUN_TILE_INL
#undef ONNXRUN_TILE_INL
#else
#define ONNXRUN_TILE_INL
#endif

#include "ops/kernels/simd/math-inl.hpp"
#include "ops/kernels/simd/simd-inl.hpp"

// An array of vectors stays in registers only if every loop over it is unrolled.
#undef ONNXRUN_UNROLLED
#define ONNXRUN_UNROLLED _Pragma("GCC unroll 32")

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE {

/// WebAssembly must suit the least of its hosts.
inline constexpr bool kHas32Registers = HWY_TARGET <= HWY_AVX3 || HWY_ARCH_ARM;
/// Six rows of this many sums, a row of B and an element of A fill the registers.
inline constexpr size_t kPanelVectors = kHas32Registers ? 4 : 2;
inline constexpr size_t kPanelWidth = kPanelVectors * kFloatLanes;

// Without masks these go through memory, and are too long to repeat throughout an unrolled loop.
HWY_NOINLINE inline FloatVector load_few(const float* source, size_t count) {
  return load_n(Floats(), source, count);
}
HWY_NOINLINE inline void store_few(FloatVector vector, float* target, size_t count) {
  store_n(vector, Floats(), target, count);
}

/// Loads `count` floats, at most a vector's.
HWY_INLINE FloatVector load_up_to(const float* source, size_t count) {
  const Floats d;
  // Masks cost nothing on AVX-512 and much elsewhere.
  if (HWY_TARGET > HWY_AVX3 && HWY_LIKELY(count == kFloatLanes)) return hn::LoadU(d, source);
  if constexpr (kHasMasks<float>) return load_n(d, source, count);
  return load_few(source, count);
}

HWY_INLINE void store_up_to(FloatVector vector, float* target, size_t count) {
  const Floats d;
  if (HWY_TARGET > HWY_AVX3 && HWY_LIKELY(count == kFloatLanes)) {
    hn::StoreU(vector, d, target);
  } else if constexpr (kHasMasks<float>) {
    store_n(vector, d, target, count);
  } else {
    store_few(vector, target, count);
  }
}

struct AllLanes {
  HWY_INLINE FloatVector load(const float* source) const {
    FloatVector x = hn::LoadU(Floats(), source);
#if HWY_ARCH_X86 && !HWY_COMPILER_CLANG
    // GCC would rather load it again for each use.
    asm("" : "+v"(x.raw));
#endif
    return x;
  }
  HWY_INLINE void store(FloatVector x, float* target) const { hn::StoreU(x, Floats(), target); }
};

struct SomeLanes {
  HWY_INLINE FloatVector load(const float* source) const { return load_up_to(source, count); }
  HWY_INLINE void store(FloatVector x, float* target) const { store_up_to(x, target, count); }
  size_t count;
};

/// Covers [0, length) with calls of body(at, lanes), which loads and stores through `lanes`.
template <class Body>
HWY_INLINE void for_each_vector(size_t length, const Body& body) {
  size_t at = 0;
  // The oldest targets make do with one copy of the body.
  if constexpr (HWY_TARGET <= HWY_AVX2 || !HWY_ARCH_X86) {
    for (; at + kFloatLanes <= length; at += kFloatLanes) body(at, AllLanes());
    if (at < length) body(at, SomeLanes{length - at});
  } else {
    for (; at < length; at += kFloatLanes) body(at, SomeLanes{HWY_MIN(kFloatLanes, length - at)});
  }
}

/// Loads from an address that need not suit the lanes' type.
template <class D>
HWY_INLINE hn::Vec<D> load_bytes(D d, const std::byte* source) {
  return hn::BitCast(
      d, hn::LoadU(hn::Repartition<uint8_t, D>(), reinterpret_cast<const uint8_t*>(source)));
}

/// A vector whose 16-byte blocks lie `stride` bytes apart.
template <class D>
HWY_INLINE hn::Vec<D> load_blocks(D d, const std::byte* source, int64_t stride) {
  constexpr int64_t kBlocks = hn::MaxLanes(D()) * sizeof(hn::TFromD<D>) / 16;
  if constexpr (kBlocks == 1) {
    return load_bytes(d, source);
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, load_blocks(half, source + kBlocks / 2 * stride, stride),
                       load_blocks(half, source, stride));
  }
}

/// Keeps a NaN in `x`.
HWY_INLINE FloatVector clamped(FloatVector x, FloatVector low, FloatVector high) {
  return at_most(at_least(x, low), high);
}

}  // namespace onnxrun::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
