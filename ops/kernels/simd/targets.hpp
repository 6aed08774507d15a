#pragma once

// Run-time choice among the instruction sets that Highway compiles for. Highway's own dispatch
// needs libhwy, which spends over 2 ms calibrating a timer whenever a process loads it.

#include <cstdint>
#include <type_traits>

namespace onnxrun {

/// The baseline is SSSE3, NEON or WebAssembly's SIMD.
enum class SimdLevel : uint8_t { baseline, avx2, avx512 };

/// The best that the CPU has, unless the environment variable ONNXRUN_SIMD names a lesser one.
SimdLevel simd_level();

template <class Function>
Function* for_simd_level(Function* baseline, std::type_identity_t<Function>* avx2,
                         std::type_identity_t<Function>* avx512) {
  const SimdLevel level = simd_level();
  if (level == SimdLevel::avx512 && avx512 != nullptr) return avx512;
  return level != SimdLevel::baseline && avx2 != nullptr ? avx2 : baseline;
}

}  // namespace onnxrun

/// The version for simd_level() of a function in HWY_NAMESPACE.
#define ONNXRUN_DISPATCH(function)                                          \
  for_simd_level(&HWY_STATIC_DISPATCH(function), HWY_CHOOSE_AVX2(function), \
                 HWY_CHOOSE_AVX3(function))
