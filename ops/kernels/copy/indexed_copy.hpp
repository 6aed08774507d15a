#pragma once

// Copies between dense runs and runs at listed offsets.

#include <cstddef>
#include <cstdint>
#include <span>

#include "onnxrun/dtype.hpp"

namespace onnxrun {

/// Moves a run of `bytes` bytes for each offset. Offsets count runs.
using IndexedCopy = void (*)(const std::byte* source, std::byte* target,
                             std::span<const int64_t> offsets, size_t bytes);

/// Reads at the offsets and writes densely.
IndexedCopy choose_gather(DType dtype, size_t bytes);
/// Reads densely and writes at the offsets, first to last.
IndexedCopy choose_scatter(DType dtype, size_t bytes);

}  // namespace onnxrun
