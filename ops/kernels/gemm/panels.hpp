#pragma once

// Reads and writes parts of a PackedMatrix, for callers that do not know its layout.

#include <algorithm>

#include "onnxrun/dtype.hpp"
#include "ops/kernels/gemm/gemm.hpp"

namespace onnxrun {

/// The floats in a row of the panel that starts at `first_column`.
inline size_t width_of_panel(size_t columns, size_t first_column) {
  return std::min(panel_width(), round_up(columns - first_column, float_lanes()));
}

/// Told of every few megabytes of a source that will not be read again.
using DoneWith = FunctionRef<void(std::span<const std::byte>)>;

/// Like pack(), for a dense matrix. It reads a large one from start to end.
void pack_in_pieces(const MatrixSource& source, float* target, DoneWith done_with);

/// Whether this CPU multiplies int16 faster than float32.
bool is_int16_faster();
/// The floats of room that pack_narrow() needs.
size_t narrow_size(PanelFormat format, size_t depth, size_t columns);
/// Like pack_in_pieces(), into a 16-bit format, from a matrix of `dtype` whose depth is even. Stops
/// and returns false at a number that is not finite there or, where `exact`, would change.
bool pack_narrow(const MatrixSource& source, DType dtype, PanelFormat format, bool exact,
                 float* target, DoneWith done_with);

/// Likewise into int16, from panels of float32.
bool round_panels(const PackedMatrix& floats, float* target);

/// Writes matrix.depth floats.
void unpack_column(const PackedMatrix& matrix, size_t column, float* target);

}  // namespace onnxrun
