#include "ops/kernels/gemm/panels.hpp"

#include <algorithm>

namespace onnxrun {
namespace {

constexpr size_t kPieceFloats = 1 << 20;

// The floats in a row of the panel that starts at `first_column`.
size_t width_of_panel(size_t columns, size_t first_column) {
  return std::min(panel_width(), round_up(columns - first_column, float_lanes()));
}

MatrixSource part_of(const MatrixSource& whole, const Block& block) {
  MatrixSource part = whole;
  const size_t skipped = block.row * whole.depth_stride + block.column * whole.column_stride;
  part.data = static_cast<const std::byte*>(whole.data) + skipped * sizeof(float);
  part.depth = block.rows;
  part.columns = block.columns;
  if (whole.column_scales) part.column_scales += block.column;
  return part;
}

// A few rows of one panel are laid out like a whole matrix of that size.
void pack_rows(const MatrixSource& source, size_t first, size_t last, float* target) {
  // As many streams as the hardware's prefetcher follows.
  constexpr size_t kRows = 32;
  for (size_t row = first; row < last; row += kRows) {
    for (size_t column = 0; column < source.columns; column += panel_width()) {
      const Block block{row, std::min(kRows, last - row), column,
                        std::min(panel_width(), source.columns - column)};
      pack(part_of(source, block),
           target + column * source.depth + row * width_of_panel(source.columns, column));
    }
  }
}

}  // namespace

void pack_in_pieces(const MatrixSource& source, float* target,
                    FunctionRef<void(std::span<const std::byte>)> done_with) {
  if (source.depth * source.columns <= kPieceFloats) {
    pack(source, target);
    return;
  }
  // A line is a row or a column, whichever is contiguous.
  const bool by_rows = source.column_stride == 1;
  const size_t lines = by_rows ? source.depth : source.columns;
  const size_t length = by_rows ? source.columns : source.depth;
  const size_t step = round_up(ceil_div(kPieceFloats, length), by_rows ? 1 : panel_width());
  const auto* bytes = static_cast<const std::byte*>(source.data);
  for (size_t first = 0; first < lines; first += step) {
    const size_t count = std::min(step, lines - first);
    if (by_rows) {
      pack_rows(source, first, first + count, target);
    } else {
      pack(part_of(source, {0, source.depth, first, count}), target + first * source.depth);
    }
    done_with({bytes + first * length * sizeof(float), count * length * sizeof(float)});
  }
}

void unpack_column(const PackedMatrix& matrix, size_t column, float* target) {
  const size_t first = column / panel_width() * panel_width();
  const size_t width = width_of_panel(matrix.columns, first);
  const float* source = matrix.data + first * matrix.depth + (column - first);
  for (size_t row = 0; row < matrix.depth; ++row) target[row] = source[row * width];
}

}  // namespace onnxrun
