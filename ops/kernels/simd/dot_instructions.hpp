#pragma once

namespace onnxrun {

/// The instructions for dot products of bytes that kernels may use on this CPU. The environment
/// variable ONNXRUN_DOT=0 turns them off. So does ONNXRUN_SIMD=AVX2, unless ONNXRUN_DOT=1.
struct DotInstructions {
  /// AVX-512 VNNI, or NEON's dot product.
  bool widest = false;
  bool avx_vnni = false;
};
const DotInstructions& dot_instructions();

}  // namespace onnxrun
