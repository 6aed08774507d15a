#pragma once

namespace onnxrun {

#ifdef __wasm_relaxed_simd__
inline constexpr bool kRelaxedSimd = true;
#else
inline constexpr bool kRelaxedSimd = false;
#endif

/// The instructions for dot products of bytes that kernels may use on this CPU. The environment
/// variable ONNXRUN_DOT=0 turns them off. So does ONNXRUN_SIMD=AVX2, unless ONNXRUN_DOT=1.
struct DotInstructions {
  /// AVX-512 VNNI, NEON's dot product, or relaxed SIMD's where it is exact.
  bool widest = false;
  bool avx_vnni = false;
  /// Whether relaxed SIMD's takes both factors as signed, as it does on an Arm host.
  bool is_signed = false;
};
const DotInstructions& dot_instructions();

}  // namespace onnxrun
