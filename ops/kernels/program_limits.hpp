#pragma once

#include <cstddef>

namespace onnxrun {

/// A Program's tiles, on the stack. With the streams that pass through, they fit a level 1 cache.
inline constexpr size_t kProgramMemory = 24 << 10;
inline constexpr size_t kMaxProgramOperands = 384;

}  // namespace onnxrun
