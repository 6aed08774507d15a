#include "ops/kernels/gemm/panels.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <vector>

#include "ops/kernels/gemm/narrow.hpp"
#include "ops/kernels/program/conversion.hpp"

namespace onnxrun {
namespace {

constexpr size_t kPieceFloats = 1 << 20;

MatrixSource part_of(const MatrixSource& whole, const Block& block,
                     size_t element_bytes = sizeof(float)) {
  MatrixSource part = whole;
  const size_t skipped = block.row * whole.depth_stride + block.column * whole.column_stride;
  part.data = static_cast<const std::byte*>(whole.data) + skipped * element_bytes;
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

// A dense part of another type, as float32 in `room`.
MatrixSource widened(MatrixSource part, DType dtype, float* room) {
  const bool by_rows = part.column_stride == 1;
  size_t& stride = by_rows ? part.depth_stride : part.column_stride;
  const size_t length = by_rows ? part.columns : part.depth;
  for (size_t line = 0; line < (by_rows ? part.depth : part.columns); ++line) {
    const std::byte* from =
        static_cast<const std::byte*>(part.data) + line * stride * size_of(dtype);
    cast_elements(dtype, from, DType::float32, room + line * length, length);
  }
  part.data = room;
  stride = length;
  return part;
}

// Takes a stretch of a float32 panel, and returns whether to go on.
using StretchVisitor = FunctionRef<bool(const float* floats, const Block& block)>;

// `each_stretch` goes through the whole matrix, with blocks as wide as their panels.
bool narrow_stretches(const PackedMatrix& matrix, bool exact, float* target,
                      FunctionRef<bool(StretchVisitor)> each_stretch) {
  const auto writable = [&](const float* part) { return target + (part - matrix.data); };
  const auto words_of = [&](const Block& block) {
    return target + block.column * matrix.column_words() + block.row / 2 * block.columns;
  };
  if (matrix.format != PanelFormat::int16) {
    return each_stretch([&](const float* floats, const Block& block) {
      return narrow_to_floats(matrix.format, exact, floats, block.rows, block.columns,
                              words_of(block));
    });
  }

  const size_t lanes = float_lanes();
  std::vector<float> sums(matrix.depth * lanes);
  each_stretch([&](const float* floats, const Block& block) {
    measure_rows(floats, block.rows, block.columns, &sums[block.row * lanes]);
    return true;
  });
  // Scales of at most 1 overflow no input, and a floor keeps those of dead rows from underflowing.
  constexpr float kLeastScale = 0x1p-30F;
  const std::span<float> scales(writable(matrix.row_scales()), matrix.depth);
  for (size_t row = 0; row < matrix.depth; ++row)
    scales[row] = std::accumulate(&sums[row * lanes], &sums[row * lanes] + lanes, kLeastScale);
  const float largest = *std::ranges::max_element(scales);
  for (float& scale : scales) scale = std::max(scale / largest, kLeastScale);

  return each_stretch([&](const float* floats, const Block& block) {
    const size_t stretch = block.row / stretch_of(matrix.depth);
    return narrow_to_integers(
        floats, block.rows, block.columns,
        {words_of(block), writable(matrix.scales(stretch) + block.column),
         writable(matrix.corrections(stretch) + block.column), &scales[block.row]});
  });
}

}  // namespace

void pack_in_pieces(const MatrixSource& source, float* target, DoneWith done_with) {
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

size_t narrow_size(PanelFormat format, size_t depth, size_t columns) {
  if (format != PanelFormat::int16) return packed_size(depth / 2, columns);
  return packed_size(depth / 2 + 2 * ceil_div(depth, stretch_of(depth)), columns) + depth;
}

bool pack_narrow(const MatrixSource& source, DType dtype, PanelFormat format, bool exact,
                 float* target, DoneWith done_with) {
  const size_t stretch = stretch_of(source.depth);
  const size_t panel = panel_width();
  const Buffer room(2 * stretch * panel * sizeof(float));
  const auto pack_block = [&](size_t row, size_t column, StretchVisitor visit) {
    const Block block{row, std::min(stretch, source.depth - row), column,
                      std::min(panel, source.columns - column)};
    MatrixSource part = part_of(source, block, size_of(dtype));
    if (dtype != DType::float32) part = widened(part, dtype, room.data<float>() + stretch * panel);
    pack(part, room.data<float>());
    return visit(room.data<float>(),
                 {row, block.rows, column, width_of_panel(source.columns, column)});
  };

  // The source is read from start to end, a band of rows or of columns at a time.
  const auto each_stretch = [&](StretchVisitor visit) {
    const bool by_rows = source.column_stride == 1;
    const auto [lines, length] =
        by_rows ? std::pair(source.depth, source.columns) : std::pair(source.columns, source.depth);
    const auto [down, along] = by_rows ? std::pair(stretch, panel) : std::pair(panel, stretch);
    const auto* bytes = static_cast<const std::byte*>(source.data);
    for (size_t line = 0, reported = 0; line < lines; line += down) {
      for (size_t at = 0; at < length; at += along) {
        if (!pack_block(by_rows ? line : at, by_rows ? at : line, visit)) return false;
      }
      const size_t done = std::min(lines, line + down) * length;
      if (done - reported < kPieceFloats) continue;
      done_with({bytes + reported * size_of(dtype), (done - reported) * size_of(dtype)});
      reported = done;
    }
    return true;
  };
  return narrow_stretches({target, source.depth, source.columns, 0, format}, exact, target,
                          each_stretch);
}

bool round_panels(const PackedMatrix& floats, float* target) {
  const size_t stretch = stretch_of(floats.depth);
  const auto each_stretch = [&](StretchVisitor visit) {
    for (size_t column = 0; column < floats.columns; column += panel_width()) {
      const size_t width = width_of_panel(floats.columns, column);
      for (size_t row = 0; row < floats.depth; row += stretch) {
        const Block block{row, std::min(stretch, floats.depth - row), column, width};
        if (!visit(floats.slice(column, width).data + row * width, block)) return false;
      }
    }
    return true;
  };
  return narrow_stretches({target, floats.depth, floats.columns, 0, PanelFormat::int16}, false,
                          target, each_stretch);
}

void unpack_column(const PackedMatrix& matrix, size_t column, float* target) {
  const size_t first = column / panel_width() * panel_width();
  const size_t width = width_of_panel(matrix.columns, first);
  const float* source = matrix.slice(first, width).data + (column - first);
  if (matrix.format == PanelFormat::float32) {
    for (size_t row = 0; row < matrix.depth; ++row) target[row] = source[row * width];
    return;
  }
  // See narrow-inl.hpp for the layout.
  const bool is_float16 = matrix.format == PanelFormat::float16;
  const size_t second = is_float16 ? float_lanes() : 1;
  const auto* halves =
      reinterpret_cast<const uint16_t*>(source) - (is_float16 ? column % second : 0);
  const DType dtype = is_float16                            ? DType::float16
                      : matrix.format == PanelFormat::int16 ? DType::int16
                                                            : DType::bfloat16;
  const size_t stretch = stretch_of(matrix.depth);
  std::array<uint16_t, kMaxStretch> gathered;
  for (size_t row = 0; row < matrix.depth; row += stretch, target += stretch) {
    const size_t count = std::min(stretch, matrix.depth - row);
    for (size_t i = 0; i < count; ++i)
      gathered[i] = halves[(row + i) / 2 * 2 * width + i % 2 * second];
    cast_elements(dtype, gathered.data(), DType::float32, target, count);
    if (dtype != DType::int16) continue;
    const float scale = matrix.scales(row / stretch)[column];
    for (size_t i = 0; i < count; ++i) target[i] *= scale * matrix.row_scales()[row + i];
  }
}

}  // namespace onnxrun
