#pragma once

// What the operators on 8-bit quantised values share.

#include <cstdint>

#include "ops/kernels/quantized/quantize.hpp"
#include "runtime/executor/context.hpp"

namespace onnxrun {

inline bool is_8_bit(DType dtype) { return dtype == DType::uint8 || dtype == DType::int8; }

/// An element of an input of 8-bit quantised values; 0 if the input is left out.
inline int32_t quantized_at(const Run& run, size_t input, size_t index = 0) {
  if (!run.has_input(input)) return 0;
  return run.dtype(input) == DType::int8 ? run.in<int8_t>(input)[index]
                                         : run.in<uint8_t>(input)[index];
}

/// The quantisation of `dtype` by a float32 scale, at input `scale`, and the zero point after it.
inline Quantization quantization_at(const Run& run, size_t scale, DType dtype, size_t index = 0) {
  return {run.has_input(scale) ? run.in<float>(scale)[index] : 1.0f,
          quantized_at(run, scale + 1, index), dtype == DType::int8};
}

/// Whether an input is left out or has one element.
inline bool is_single(const NodeContext& op, size_t input) {
  return !op.has_input(input) || op.size(input) == 1;
}

}  // namespace onnxrun
