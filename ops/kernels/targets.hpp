#pragma once

namespace onnxrun {

/// Applies the environment variable ONNXRUN_SIMD, once. Call it before any kernel is chosen.
void choose_simd_target();

}  // namespace onnxrun
