#include "ops/kernels/conv/im2col.hpp"

#include <algorithm>
#include <array>

#include "ops/kernels/conv/lines.hpp"
#include "ops/kernels/conv/winograd.hpp"

namespace onnxrun {
namespace {

// The most input lines behind an output line of a banded product, which lists them on the stack.
constexpr int64_t kMostLines = 64;
// Two register tiles: enough to hide the fetching of the weights from cache.
constexpr size_t kRowsAtOnce = 12;

// One group's channels of channels-last images.
struct Channels {
  const float* first;
  int64_t count;
  int64_t pixel_stride;
};

// Writes a block of the matrix. `lines` has room for max_source_lines().
void gather_windows(const Window& window, Channels x, SourceLine* lines, const Block& block,
                    float* target, size_t stride) {
  const size_t inner = window.rank() - 1;
  const int64_t line_floats = window.input[inner] * x.pixel_stride;
  const int64_t step = window.dilations[inner] * x.pixel_stride;
  // The taps of a line are one piece if nothing lies between them.
  const int64_t pieces = step == x.count ? 1 : window.kernel[inner];
  const int64_t length = window.kernel[inner] / pieces * x.count;
  const auto first = static_cast<int64_t>(block.column);
  const auto last = static_cast<int64_t>(block.column + block.columns);
  size_t count = 0;
  int64_t line = block.row / window.output[inner];
  int64_t column = block.row % window.output[inner];
  for (size_t row = 0; row < block.rows; ++row, target += stride) {
    if (row == 0 || column == 0) count = source_lines(window, line, lines);
    const int64_t start = window.source(inner, column) * x.pixel_stride;
    int64_t written = first;
    for (const SourceLine& source : std::span(lines, count)) {
      for (int64_t piece = 0; piece < pieces; ++piece) {
        const int64_t depth = (source.tap * pieces + piece) * length;
        const int64_t at = start + piece * step;
        const int64_t from = std::max({int64_t{0}, -at, first - depth});
        const int64_t to = std::min({length, line_floats - at, last - depth});
        if (from >= to) continue;
        std::fill(target + (written - first), target + (depth + from - first), 0.0F);
        std::copy_n(x.first + source.line * line_floats + (at + from), to - from,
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

size_t im2col_size(const Filters& filters, const Window& window) {
  return max_source_lines(window) * sizeof(SourceLine) / sizeof(float) +
         kRowsAtOnce * filters.taps * filters.inputs;
}

void convolve_pixels(const Filters& filters, const Window& window, const ConvOperands& operands,
                     size_t first, size_t count, float* scratch) {
  const auto inputs = static_cast<int64_t>(filters.inputs);
  const size_t depth = filters.taps * filters.inputs;
  auto* lines = reinterpret_cast<SourceLine*>(scratch);
  auto* a = reinterpret_cast<float*>(lines + max_source_lines(window));
  for (size_t pixel = first; pixel < first + count; pixel += kRowsAtOnce) {
    const size_t rows = std::min(kRowsAtOnce, first + count - pixel);
    for (size_t group = 0; group < filters.groups; ++group) {
      const Channels x{operands.x + group * inputs, inputs,
                       static_cast<int64_t>(filters.groups) * inputs};
      gather_windows(window, x, lines, {pixel, rows, 0, depth}, a, depth);
      transform_input(
          1, {.sources = {a}, .target = a, .length = rows * depth, .slope = operands.slope});
      multiply(group_product(filters, operands, group, pixel, rows, a, depth));
    }
  }
}

bool fits_bands(const Filters& filters, const Window& window) {
  return filters.groups == 1 && window.kernel.elements(0, window.rank() - 1) <= kMostLines;
}

void convolve_in_bands(const PackedMatrix& filters, const Window& window, size_t pixels,
                       const ConvOperands& operands, float* scratch, ThreadPool& pool) {
  const int64_t channels = static_cast<int64_t>(filters.depth) / window.kernel.elements();
  Product product = group_product({.inputs = filters.depth, .outputs = filters.columns}, operands,
                                  0, 0, pixels, operands.x, channels);
  const auto gather = [&](const Block& block, float* target, size_t stride) {
    std::array<SourceLine, kMostLines> lines;
    gather_windows(window, {operands.x, channels, channels}, lines.data(), block, target, stride);
  };
  if (!is_pointwise(window)) product.gather = gather;
  product.b = filters;
  product.finish = operands.finish;
  product.scratch = scratch;
  multiply(product, pool);
}

}  // namespace onnxrun
