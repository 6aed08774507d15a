#include "ops/kernels/quantized/compressed_gemm.hpp"

#include <algorithm>
#include <atomic>

#include "ops/kernels/gemm/gemm.hpp"
#include "ops/kernels/quantized/quantize.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/kernels/quantized/compressed_gemm.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "ops/kernels/quantized/compressed_digits-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE {
namespace {

/// Writes rows [first, first + count) of a panel as floats, and up to seven more. Returns where the
/// weights go on.
template <Element kElement, bool kByLevels = false>
const std::byte* expand(const CompressedProduct& product, size_t panel, size_t first, size_t count,
                        float* target) {
  WeightBlock block(product, panel, first);
  const std::byte* octet = nullptr;
  for (size_t done = 0; done < count;) {
    octet = block.open();
    const size_t end = std::min(count, done + product.format.block);
    for (; done < end; done += 8, octet += kOctetBytes<kElement>, target += 8 * kPanelWidth) {
      fetch_ahead<kOctetBytes<kElement>>(octet);
      for (size_t v = 0; v < kPanelVectors; ++v) {
        const FloatVector scale = block.scale(v);
        const IntVector zero = block.zero(v);
        ONNXRUN_UNROLLED
        for (size_t row = 0; row < 8; ++row) {
          const FloatVector weight = kByLevels ? look_up(product.levels, nibbles_of(octet, row, v))
                                               : decode<kElement>(octet, row, v, zero);
          hn::Store(hn::Mul(weight, scale), Floats(), target + row * kPanelWidth + v * kFloatLanes);
        }
      }
    }
  }
  return octet;
}

/// The rows of a panel that are expanded at a time: a multiple of every block.
constexpr size_t kStretch = 256;

void multiply_expanded(const CompressedProduct& product, size_t panel, size_t row, size_t rows,
                       float* expanded) {
  const CompressedFormat& format = product.format;
  const auto expand_part = product.levels != nullptr           ? expand<Element::nibble, true>
                           : format.element == Element::nibble ? expand<Element::nibble>
                                                               : expand<Element::byte>;
  const size_t column = panel * kPanelWidth;
  const size_t width = std::min(kPanelWidth, format.columns - column);
  float* c = product.c + row * format.columns + column;
  for (size_t first = 0; first < format.depth; first += kStretch) {
    const size_t count = std::min(kStretch, format.depth - first);
    const std::byte* next = expand_part(product, panel, first, count, expanded);
    const size_t ahead = std::min<size_t>(kStretch * kPanelWidth * format.bits() / 8,
                                          product.b + format.bytes() - next);
    multiply(Product{.rows = rows,
                     .a = product.a + row * format.depth + first,
                     .a_stride = format.depth,
                     .b = {expanded, count, width, kPanelWidth},
                     .c = c,
                     .c_stride = format.columns,
                     .bias = first == 0 && product.bias ? product.bias + column : nullptr,
                     .addend = first == 0 ? nullptr : c,
                     .addend_stride = format.columns,
                     .upcoming = {reinterpret_cast<const float*>(next), ahead / sizeof(float)}});
  }
}

HWY_NOINLINE void store_row(const CompressedProduct& product, size_t panel, size_t row,
                            const float* sums) {
  const Floats d;
  const size_t column = panel * kPanelWidth;
  float* c = product.c + row * product.format.columns + column;
  for_vectors(std::min(kPanelWidth, product.format.columns - column),
              [&](size_t i, size_t n) HWY_ATTR {
                FloatVector sum = hn::Load(d, sums + i);
                if (product.bias) sum = hn::Add(sum, load_up_to(d, product.bias + column + i, n));
                store_up_to(sum, d, c + i, n);
              });
}

/// The rows of A that share a decoded weight. With their sums they fill half the registers.
constexpr size_t kTileRows = 4;

/// Multiplies a panel of bytes by kRows rows of `a`, which are padded with zeros like the weights.
template <size_t kRows>
void multiply_rows(const CompressedProduct& product, size_t panel, const float* a, Fetcher fetcher,
                   float (*totals)[kPanelWidth]) {
  // A lone row has sums for the even and for the odd weights, to hide the latency of addition.
  constexpr size_t kSums = std::max<size_t>(kRows, 2);
  const Floats d;
  const size_t depth = product.format.padded_depth();
  clear<kRows>(totals);
  WeightBlock block(product, panel, 0);
  for (size_t k = 0; k < depth;) {
    const std::byte* weights = block.open();
    FloatVector sums[kSums][kPanelVectors];
    IntVector zeros[kPanelVectors];
    ONNXRUN_UNROLLED
    for (size_t v = 0; v < kPanelVectors; ++v) {
      zeros[v] = block.zero(v);
      ONNXRUN_UNROLLED
      for (size_t r = 0; r < kSums; ++r) sums[r][v] = hn::Zero(d);
    }
    for (const size_t end = std::min(depth, k + product.format.block); k < end;
         k += 4, weights += 4 * kPanelWidth) {
      fetcher.fetch<4 * kPanelWidth>(weights);
      ONNXRUN_UNROLLED
      for (size_t i = 0; i < 4 * kPanelVectors; ++i) {
        const size_t j = i / kPanelVectors;
        const size_t v = i % kPanelVectors;
        const FloatVector weight = decode<Element::byte>(weights, j, v, zeros[v]);
        ONNXRUN_UNROLLED
        for (size_t r = 0; r < kRows; ++r) {
          FloatVector& sum = sums[kRows == 1 ? j % 2 : r][v];
          sum = hn::MulAdd(hn::Set(d, a[r * depth + k + j]), weight, sum);
        }
      }
    }
    ONNXRUN_UNROLLED
    for (size_t i = 0; i < kRows * kPanelVectors; ++i) {
      const size_t r = i / kPanelVectors;
      const size_t v = i % kPanelVectors;
      float* total = totals[r] + v * kFloatLanes;
      const FloatVector sum = kRows == 1 ? hn::Add(sums[0][v], sums[1][v]) : sums[r][v];
      hn::Store(hn::MulAdd(sum, block.scale(v), hn::Load(d, total)), d, total);
    }
  }
}

/// Calls task(panel, thread) for each panel. `rows` tells the cost of one.
void for_panels(const CompressedFormat& format, size_t rows, ThreadPool& pool,
                FunctionRef<void(size_t, size_t)> task) {
  const double cost = 0.01 * (rows + 1) * format.depth * kPanelWidth;
  pool.for_ranges(ceil_div(format.columns, kPanelWidth), cost,
                  [&](size_t first, size_t last, size_t thread) {
                    for (size_t panel = first; panel < last; ++panel) task(panel, thread);
                  });
}

/// Returns false, with nothing computed, if A has no form in digits.
bool multiply_by_digits(const CompressedProduct& product, size_t first_row, size_t rows,
                        Workspace& workspace) {
  const CompressedFormat& format = product.format;
  const size_t chunk = format.chunk();
  const size_t chunks = ceil_div(format.depth, chunk);
  const size_t places = product.coarse ? 1 : kPlaces;
  // Without the instruction, half a tile costs more than two lone rows.
  const bool singly = !product.coarse || rows <= (has_native_dot() ? 1 : 2);
  const size_t tile_rows = singly ? 1 : kTileDigits;
  const size_t tile_size = chunks * kTileDigits;
  auto* digits = workspace.scratch.reserve<Digits>(ceil_div(rows, tile_rows) * tile_size);
  std::atomic<bool> formed = true;
  workspace.pool.for_ranges(rows, 0.2 * format.depth, [&](size_t row, size_t last, size_t) {
    for (; row < last; ++row) {
      const float* a = product.a + (first_row + row) * format.depth;
      Digits* target = digits + row / tile_rows * tile_size + row % tile_rows;
      for (size_t k = 0; k < format.depth; k += chunk, target += kTileDigits) {
        if (!to_digits(a + k, std::min(chunk, format.depth - k), places, target)) formed = false;
      }
    }
  });
  if (!formed) return false;

  // An unset scale might be subnormal, which is slow.
  for (size_t row = rows; row % tile_rows != 0; ++row) {
    Digits* unused = digits + row / tile_rows * tile_size + row % tile_rows;
    for (size_t i = 0; i < chunks; ++i) unused[i * kTileDigits] = {};
  }
  const auto single = product.coarse ? digits_kernel<1>() : digits_kernel<kPlaces>();
  const auto whole = digits_kernel<kTileDigits>();
  const size_t tiles = ceil_div(rows, tile_rows);
  for_panels(format, rows, workspace.pool, [&](size_t panel, size_t) HWY_ATTR {
    for (size_t tile = 0; tile < tiles; ++tile) {
      const size_t count = std::min(tile_rows, rows - tile * tile_rows);
      const auto kernel = count == 1 ? single : whole;
      HWY_ALIGN float totals[kTileDigits][kPanelWidth];
      kernel(product, panel, digits + tile * tile_size, {product, panel, tile, tiles}, totals);
      for (size_t r = 0; r < count; ++r) {
        store_row(product, panel, first_row + tile * tile_rows + r, totals[r]);
      }
    }
  });
  return true;
}

void multiply_by_rows(const CompressedProduct& product, Workspace& workspace) {
  const CompressedFormat& format = product.format;
  const size_t depth = format.padded_depth();
  const size_t tile_rows = product.rows == 1 ? 1 : kTileRows;
  const size_t tiles = ceil_div(product.rows, tile_rows);
  auto* a = workspace.scratch.reserve<float>(tiles * tile_rows * depth);
  std::fill_n(a, tiles * tile_rows * depth, 0.0f);
  for (size_t row = 0; row < product.rows; ++row) {
    std::copy_n(product.a + row * format.depth, format.depth, a + row * depth);
  }
  const auto kernel = tile_rows == 1 ? multiply_rows<1> : multiply_rows<kTileRows>;
  for_panels(format, product.rows, workspace.pool, [&](size_t panel, size_t) HWY_ATTR {
    for (size_t tile = 0; tile < tiles; ++tile) {
      const size_t first = tile * tile_rows;
      HWY_ALIGN float totals[kTileRows][kPanelWidth];
      kernel(product, panel, a + first * depth, {product, panel, tile, tiles}, totals);
      for (size_t row = first; row < std::min(first + tile_rows, product.rows); ++row) {
        store_row(product, panel, row, totals[row - first]);
      }
    }
  });
}

void multiply_compressed(const CompressedProduct& product, Workspace& workspace) {
  const CompressedFormat& format = product.format;
  const bool nibbles = format.element == Element::nibble;
  // Up to here, decoding the weights for each tile costs less than expanding them once.
  const size_t few_rows = nibbles && !has_native_dot() ? 4 : 16;
  // The rows of A that go by one expansion.
  constexpr size_t kBand = 384;
  const bool few = product.rows <= few_rows;
  const bool by_digits = product.levels == nullptr &&
                         (nibbles ? few || product.coarse : product.coarse && has_native_dot());
  if (few && !nibbles && !by_digits) {
    const ValueRange span = span_with_zero(product.a, product.rows * format.depth);
    if (span.high - span.low < kLargestUnscaled) return multiply_by_rows(product, workspace);
  }
  const size_t bands = ceil_div(product.rows, kBand);
  for (size_t band = 0; band < bands; ++band) {
    const size_t row = product.rows * band / bands;
    const size_t rows = product.rows * (band + 1) / bands - row;
    if (by_digits && multiply_by_digits(product, row, rows, workspace)) {
      continue;
    }
    constexpr size_t kShare = kStretch * kPanelWidth;
    auto* expanded = workspace.scratch.reserve<float>(workspace.pool.threads() * kShare);
    for_panels(format, rows, workspace.pool, [&](size_t panel, size_t thread) {
      multiply_expanded(product, panel, row, rows, expanded + thread * kShare);
    });
  }
}

}  // namespace
}  // namespace onnxrun::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxrun {

void multiply(const CompressedProduct& product, Workspace& workspace) {
  ONNXRUN_DISPATCH(multiply_compressed)(product, workspace);
}

}  // namespace onnxrun
#endif
