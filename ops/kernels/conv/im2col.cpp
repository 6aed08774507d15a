#include "ops/kernels/conv/im2col.hpp"

#include <algorithm>
#include <array>

#include "ops/kernels/conv/lines.hpp"

namespace onnxrun {
namespace {

constexpr int64_t kMostLines = 64;

// Writes a block of the matrix that has a row for each output pixel, with its window's inputs.
void gather_windows(const Window& window, int64_t channels, const float* x, const Block& block,
                    float* target, size_t stride) {
  const size_t inner = window.rank() - 1;
  const int64_t line_floats = window.input[inner] * channels;
  // The taps of a line are one piece if nothing lies between them.
  const int64_t pieces = window.dilations[inner] == 1 ? 1 : window.kernel[inner];
  const int64_t length = window.kernel[inner] / pieces * channels;
  const int64_t step = window.dilations[inner] * channels;
  const auto first = static_cast<int64_t>(block.column);
  const auto last = static_cast<int64_t>(block.column + block.columns);
  std::array<SourceLine, kMostLines> lines;
  size_t count = 0;
  int64_t line = block.row / window.output[inner];
  int64_t column = block.row % window.output[inner];
  for (size_t row = 0; row < block.rows; ++row, target += stride) {
    if (row == 0 || column == 0) count = source_lines(window, line, lines.data());
    const int64_t start = window.source(inner, column) * channels;
    int64_t written = first;
    for (const SourceLine& source : std::span(lines.data(), count)) {
      for (int64_t piece = 0; piece < pieces; ++piece) {
        const int64_t depth = (source.tap * pieces + piece) * length;
        const int64_t at = start + piece * step;
        const int64_t from = std::max({int64_t{0}, -at, first - depth});
        const int64_t to = std::min({length, line_floats - at, last - depth});
        if (from >= to) continue;
        std::fill(target + (written - first), target + (depth + from - first), 0.0F);
        std::copy_n(x + source.line * line_floats + (at + from), to - from,
                    target + (depth + from - first));
        written = depth + to;
      }
    }
    std::fill(target + (written - first), target + block.columns, 0.0F);
    if (++column == window.output[inner]) {
      column = 0;
      ++line;
    }
  }
}

}  // namespace

bool fits_bands(const Filters& filters, const Window& window) {
  return filters.groups == 1 && window.kernel.elements(0, window.rank() - 1) <= kMostLines;
}

void convolve_in_bands(const PackedMatrix& filters, const Window& window, size_t pixels,
                       const ConvOperands& operands, float* scratch, ThreadPool& pool) {
  const size_t channels = filters.depth / window.kernel.elements();
  Product product = group_product({.inputs = filters.depth, .outputs = filters.columns}, operands,
                                  0, 0, pixels, operands.x, channels);
  const auto gather = [&](const Block& block, float* target, size_t stride) {
    gather_windows(window, channels, operands.x, block, target, stride);
  };
  if (!is_pointwise(window)) product.gather = gather;
  product.b = filters;
  product.finish = operands.finish;
  product.scratch = scratch;
  multiply(product, pool);
}

}  // namespace onnxrun
