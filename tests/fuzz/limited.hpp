#pragma once

#include "onnxrun/onnxrun.hpp"

namespace onnxrun::fuzz {

/// Small enough that no valid model is slow for its size alone.
inline constexpr size_t kMemoryLimit = size_t{1} << 20;

inline LoadOptions limited_load(bool optimize) {
  return {.optimize = optimize, .max_memory = kMemoryLimit};
}

inline SessionOptions limited_session() {
  return {.threads = 1, .max_memory = kMemoryLimit, .timeout = std::chrono::milliseconds(50)};
}

/// Refusing with an Error is right for any input. Any other exception is a finding.
template <class Work>
void allowing_errors(const Work& work) {
  try {
    work();
  } catch (const Error&) {
  }
}

}  // namespace onnxrun::fuzz
