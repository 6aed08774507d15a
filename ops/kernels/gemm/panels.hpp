#pragma once

// Reads and writes parts of a PackedMatrix, for callers that do not know its layout.

#include "ops/kernels/gemm/gemm.hpp"

namespace onnxrun {

/// Like pack(), for a dense matrix. It reads a large one from start to end, and tells `done_with`
/// of every few megabytes that it will not read again.
void pack_in_pieces(const MatrixSource& source, float* target,
                    FunctionRef<void(std::span<const std::byte>)> done_with);

/// Writes matrix.depth floats.
void unpack_column(const PackedMatrix& matrix, size_t column, float* target);

}  // namespace onnxrun
