#include "ops/kernels/gemm/bands.hpp"

#include <algorithm>

#include "ops/kernels/gemm/block_grid.hpp"
#include "ops/kernels/gemm/panels.hpp"
#include "ops/kernels/simd/adders.hpp"
#include "ops/kernels/simd/targets.hpp"
#include "runtime/base/system.hpp"

namespace onnxrun {
namespace {

// A multiple of the tiles' heights.
constexpr size_t kRowGroup = 24;

// A small B stays in the second-level cache while a few rows at a time stream by, and a large one
// streams by as many rows as half of that cache holds.
size_t most_band_rows(const PackedMatrix& b) {
  const size_t resident = level2_cache_bytes() / sizeof(float) / 2;
  const bool is_small = b.column_words() * b.columns <= resident / 2;
  const size_t stretch_words = stretch_of(b.depth) / (b.format == PanelFormat::int16 ? 2 : 1);
  const size_t rows = is_small ? resident / 4 / (b.columns + b.depth) : resident / stretch_words;
  // Floats copy B again for each band.
  const size_t least = !is_small ? 192 : b.format == PanelFormat::int16 ? 48 : 120;
  return round_up(std::clamp(rows, least, kMostBandRows), kRowGroup);
}

}  // namespace

double banded_time(PanelFormat format, size_t rows, size_t depth, size_t columns, bool gathered) {
  const bool is_int16 = format == PanelFormat::int16;
  if (is_int16 ? !is_int16_faster() || depth % 2 == 1 : !has_spare_adders()) return 1;
  if (depth < 32 || rows == 0) return 1;
  // Measured on Zen 5: copying a row of A costs as much as multiplying it by 16 columns and 600
  // weights besides, copying floats of B as much as 9 rows, and scaling C as 6 steps of the depth.
  const double copying_a = (gathered ? 1.4 : 1) * (16 + 600.0 / stretch_of(depth)) / columns;
  // The tile that 16 registers hold waits for its loads.
  const double paired = simd_level() == SimdLevel::avx512 ? 0.72 : is_int16 ? 1 : 0.82;
  const double arithmetic = (is_int16 ? 0.5 : 1) * (has_spare_adders() ? paired : 1);
  return std::min(arithmetic + copying_a + (is_int16 ? 0 : 9.0 / rows) + 6.0 / depth, 1.0);
}

size_t band_scratch_floats(const PackedMatrix& b, size_t rows) {
  return kFloatsBeforeBand + std::min(rows, most_band_rows(b)) * kStagedStride;
}

void multiply_in_bands(const Product& product, ThreadPool& pool) {
  // In multiply-adds: about four microseconds. A row or two take as long as eight, to read B.
  constexpr size_t kTask = 800'000;
  const PackedMatrix& b = product.b;
  const uint64_t work = std::max<uint64_t>(product.rows, 8) * b.depth * b.columns;
  const size_t threads = work < 2 * kTask ? 1 : pool.threads();
  BlockGrid grid{{product.rows, kRowGroup}, {b.columns, panel_width()}};
  // Each part of a band copies its rows again, so there are only as many as keep the threads busy.
  const size_t wanted = threads == 1 ? 1 : threads * (product.rows > kRowGroup ? 1 : 4);
  size_t& down = grid.rows.parts;
  down = ceil_div(product.rows, most_band_rows(b));
  if (product.rows > b.columns) down = std::min(round_up(down, threads), grid.rows.units());
  if (down % wanted != 0 && down <= 4 * wanted)
    grid.columns.parts = std::min(grid.columns.units(), wanted);
  const size_t share = band_scratch_floats(b, product.rows);
  const auto multiply_band =
      b.format == PanelFormat::int16 ? multiply_int16_band : multiply_paired_band;
  grid.for_each(threads > 1 ? &pool : nullptr, [&](const Block& band, size_t thread) {
    multiply_band(product, band, thread, product.scratch + thread * share);
  });
}

}  // namespace onnxrun
