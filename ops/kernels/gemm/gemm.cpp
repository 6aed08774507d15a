// The loops that feed a matrix product to the register tile.

#include "ops/kernels/gemm/gemm.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "ops/kernels/gemm/bands.hpp"
#include "ops/kernels/gemm/block_grid.hpp"
#include "runtime/base/system.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/kernels/gemm/gemm.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "ops/kernels/gemm/narrow-inl.hpp"
#include "ops/kernels/gemm/output-inl.hpp"
#include "ops/kernels/simd/register_tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE {
namespace {

// Narrower tiles take more rows, to have enough independent sums. Eight use up the pointers.
constexpr size_t kMaxRows = 8;
// V8 keeps one of 16 registers, and a multiplication that is not fused takes another.
constexpr size_t kPanelRows = HWY_ARCH_WASM && !kRelaxedSimd ? 4 : 6;
constexpr size_t rows_for(size_t vectors) {
  return vectors == kPanelVectors ? kPanelRows : kMaxRows;
}
// A single row spans several panels for the same reason.
constexpr size_t kSingleRowVectors = 8;
constexpr size_t kLineFloats = kAlignment / sizeof(float);

// A stretch of the depth of one panel, to be multiplied by some rows of A.
struct Sweep {
  const float* a;
  size_t a_stride;
  const size_t* row_offsets;
  std::span<const size_t> pieces;
  size_t piece_length;
  const float* b;
  size_t b_stride;
  size_t panel_stride;
  PanelOutput output;
  std::span<const float> upcoming;
  /// How much of that a step fetches, in a tile that may be one of very few.
  size_t fetch_step = kLineFloats;
};

HWY_INLINE const float* row_of(const Sweep& sweep, size_t row) {
  return sweep.a + (sweep.row_offsets ? sweep.row_offsets[row] : row * sweep.a_stride);
}

template <size_t kRows, size_t kVectors, PanelFormat kFormat>
HWY_INLINE void multiply_tile(Sweep& sweep, size_t row) {
  constexpr size_t kSteps = kFormat == PanelFormat::float32 ? 1 : 2;
  RegisterTile<float, kRows, kVectors> tile;
  ONNXRUN_UNROLLED
  for (size_t v = 0; v < kVectors; ++v) {
    const FloatVector bias = sweep.output.load_bias<kVectors>(v);
    ONNXRUN_UNROLLED
    for (size_t r = 0; r < kRows; ++r) tile.sums[r][v] = bias;
  }
  const float* a[kRows];
  ONNXRUN_UNROLLED
  for (size_t r = 0; r < kRows; ++r) a[r] = row_of(sweep, row + r);

  const float* b = sweep.b;
  const float* ahead = sweep.upcoming.empty() ? b : sweep.upcoming.data();
  // A short or 16-bit tile may be the only one to sweep its panel, and then must fetch it all.
  constexpr bool kMayBeAlone =
      kVectors == kPanelVectors && (kSteps == 2 || kRows < rows_for(kVectors));
  const size_t ahead_step = sweep.upcoming.empty() ? 0
                            : kMayBeAlone          ? sweep.fetch_step
                                                   : kLineFloats;
  const size_t b_stride = sweep.b_stride;
  const size_t panel_stride = sweep.panel_stride;
  for (const size_t piece : sweep.pieces) {
    const size_t end = piece + sweep.piece_length;
    for (size_t k = piece; k != end; k += kSteps, b += b_stride) {
      if constexpr (kRows > 1 && kVectors > 1) {
        fetch_share<kMayBeAlone ? kVectors : 1>(ahead, ahead_step);
        ahead += ahead_step;
      }
      ONNXRUN_UNROLLED
      for (size_t step = 0; step < kSteps; ++step) {
        const auto weights = [&](int v) HWY_ATTR {
          return load_row<kFormat>(
              b + v / kPanelVectors * panel_stride + v % kPanelVectors * kFloatLanes, step);
        };
        tile.add_step([&](int r) { return a[r][k + step]; }, weights);
      }
    }
  }
  const size_t fetched = sweep.pieces.size() * sweep.piece_length / kSteps * ahead_step;
  sweep.upcoming = sweep.upcoming.subspan(std::min(fetched, sweep.upcoming.size()));
  sweep.output.store([row](size_t r) { return row + r; }, tile.sums);
}

template <size_t kRows, size_t kVectors, PanelFormat kFormat = PanelFormat::float32>
HWY_FLATTEN void multiply_tiles(Sweep& sweep, size_t first_row, size_t last_row) {
  for (size_t row = first_row; row < last_row; row += kRows) {
    multiply_tile<kRows, kVectors, kFormat>(sweep, row);
  }
}

// Indexed by (vectors - 1) * kMaxRows + rows - 1.
template <size_t... kIndex>
constexpr auto tile_table(std::index_sequence<kIndex...>) {
  return std::array{
      &multiply_tiles<std::min(kIndex % kMaxRows + 1, rows_for(kIndex / kMaxRows + 1)),
                      kIndex / kMaxRows + 1>...};
}
constexpr auto kTiles = tile_table(std::make_index_sequence<kPanelVectors * kMaxRows>());

using Tiles = decltype(kTiles)::value_type;

// `tiles` are those of this width, by their height.
void sweep_rows(Sweep& sweep, const Tiles* tiles, size_t vectors, size_t row, size_t rows) {
  const size_t height = rows_for(vectors);
  sweep.fetch_step = std::max(kLineFloats, vectors * kFloatLanes / ceil_div(rows, height));
  if (rows <= height) return tiles[rows - 1](sweep, row, row + rows);
  // The last two tiles share what is left, because a tile of one or two rows is slow.
  const size_t odd = rows % height;
  const size_t rest = odd == 0 ? 0 : height + odd;
  const size_t end = row + rows;
  tiles[height - 1](sweep, row, end - rest);
  if (rest == 0) return;
  tiles[rest - rest / 2 - 1](sweep, end - rest, end - rest / 2);
  tiles[rest / 2 - 1](sweep, end - rest / 2, end);
}

void sweep_rows(Sweep& sweep, size_t vectors, size_t row, size_t rows) {
  if (vectors == kSingleRowVectors)
    return multiply_tiles<1, kSingleRowVectors>(sweep, row, row + 1);
  sweep_rows(sweep, &kTiles[(vectors - 1) * kMaxRows], vectors, row, rows);
}

// Up to four columns would waste most of a wide vector, so there the lanes hold four steps of the
// depth for each column, and are summed at the end.
constexpr size_t kFewColumns = kFloatLanes == 16 ? 4 : 0;

[[maybe_unused]] HWY_FLATTEN void sweep_few_columns(const Sweep& sweep, size_t column,
                                                    size_t first_row, size_t rows) {
  const Floats d;
  const hn::CappedTag<float, 4> four;
  HWY_ALIGN static constexpr int32_t kTransposed[16] = {0, 4, 8,  12, 1, 5, 9,  13,
                                                        2, 6, 10, 14, 3, 7, 11, 15};
  const auto transposed = hn::SetTableIndices(d, kTransposed);
  const size_t length = sweep.piece_length;
  const size_t columns = sweep.output.last_lanes;
  const size_t b_bytes = sweep.b_stride * sizeof(float);
  // The last step goes back to fit, and leaves out the lanes that it repeats.
  const auto steps =
      hn::And(hn::Iota(hn::RebindToSigned<Floats>(), 0), hn::Set(hn::RebindToSigned<Floats>(), 3));
  const auto unseen =
      hn::RebindMask(d, hn::Gt(steps, hn::Set(hn::RebindToSigned<Floats>(), 3 - length % 4)));
  const auto bias =
      sweep.output.bias ? load_n(four, sweep.output.bias + column, columns) : hn::Zero(four);
  const Clamp clamp = sweep.output.clamp ? *sweep.output.clamp : Clamp();

  for (size_t row = first_row, end = first_row + rows; row < end; row += kMaxRows) {
    const float* a[kMaxRows];
    FloatVector sums[kMaxRows];
    ONNXRUN_UNROLLED
    for (size_t r = 0; r < kMaxRows; ++r) {
      a[r] = row_of(sweep, std::min(row + r, end - 1));
      sums[r] = hn::Zero(d);
    }
    const auto* b = reinterpret_cast<const std::byte*>(sweep.b + column);
    for (const size_t piece : sweep.pieces) {
      const auto step = [&](size_t k, const auto& keep) HWY_ATTR {
        const FloatVector weights =
            keep(hn::TableLookupLanes(load_blocks(d, b + k * b_bytes, b_bytes), transposed));
        ONNXRUN_UNROLLED
        for (size_t r = 0; r < kMaxRows; ++r)
          sums[r] = hn::MulAdd(keep(hn::LoadDup128(d, a[r] + piece + k)), weights, sums[r]);
      };
      for (size_t k = 0; k + 4 <= length; k += 4) step(k, [](FloatVector x) HWY_ATTR { return x; });
      if (length % 4 != 0)
        step(length - 4, [&](FloatVector x) HWY_ATTR { return hn::IfThenElseZero(unseen, x); });
      b += length * b_bytes;
    }

    const auto fold = [&](FloatVector x, FloatVector y) HWY_ATTR {
      return hn::Add(hn::InterleaveLower(d, x, y), hn::InterleaveUpper(d, x, y));
    };
    HWY_ALIGN float totals[kMaxRows / 4 * kFloatLanes];
    ONNXRUN_UNROLLED
    for (size_t r = 0; r < kMaxRows; r += 4) {
      const FloatVector by_column =
          fold(fold(sums[r], sums[r + 2]), fold(sums[r + 1], sums[r + 3]));
      hn::Store(hn::TableLookupLanes(by_column, transposed), d, totals + 4 * r);
    }
    for (size_t r = row; r < std::min(row + kMaxRows, end); ++r) {
      auto y = hn::Add(hn::Load(four, totals + 4 * (r - row)), bias);
      if (sweep.output.addend)
        y = hn::Add(y, load_n(four, sweep.output.addend + r * sweep.output.addend_stride + column,
                              columns));
      y = at_most(at_least(y, hn::Set(four, clamp.low)), hn::Set(four, clamp.high));
      store_n(y, four, sweep.output.c + r * sweep.output.c_stride + column, columns);
    }
  }
}

void sweep_panel(Sweep& sweep, size_t vectors, size_t row, size_t rows) {
  constexpr size_t kLeastLength = 16;
  if constexpr (kFewColumns > 0) {
    if (sweep.output.last_lanes <= kFewColumns && sweep.piece_length >= kLeastLength) {
      const size_t few = std::exchange(sweep.output.last_lanes, kFloatLanes);
      if (vectors > 1) sweep_rows(sweep, vectors - 1, row, rows);
      sweep.output.last_lanes = few;
      return sweep_few_columns(sweep, (vectors - 1) * kFloatLanes, row, rows);
    }
  }
  sweep_rows(sweep, vectors, row, rows);
}

// A few rows convert 16-bit weights in their tiles, at the speed of memory. More share the work:
// the stretch is widened once, and then multiplied like any other.
template <PanelFormat kFormat>
void sweep_narrow_panel(Sweep& sweep, size_t vectors, const Block& block, float* scratch) {
  constexpr size_t kFewRows = 4 * rows_for(kPanelVectors);
  static constexpr auto kNarrowTiles = []<size_t... kRow>(std::index_sequence<kRow...>) {
    return std::array{&multiply_tiles<kRow + 1, kPanelVectors, kFormat>...};
  }
  (std::make_index_sequence<kPanelRows>());
  if (vectors == kSingleRowVectors) {
    return multiply_tiles<1, kSingleRowVectors, kFormat>(sweep, block.row, block.row + 1);
  }
  if (block.rows <= kFewRows && block.columns == kPanelWidth) {
    return sweep_rows(sweep, kNarrowTiles.data(), vectors, block.row, block.rows);
  }
  const float* words = sweep.b;
  const size_t width = sweep.b_stride;
  for (float* row = scratch; row < scratch + sweep.piece_length * width; row += 2 * width) {
    for (size_t column = 0; column < width; column += kFloatLanes, words += kFloatLanes) {
      hn::Store(load_row<kFormat>(words, 0), Floats(), row + column);
      hn::Store(load_row<kFormat>(words, 1), Floats(), row + width + column);
    }
  }
  Sweep widened = sweep;
  widened.b = scratch;
  sweep_panel(widened, vectors, block.row, block.rows);
}

// Computes a block that is one tile wide. `after` is what to fetch during its last sweep.
void multiply_panel(const Product& product, const Block& block, std::span<const float> after,
                    size_t thread) {
  static constexpr size_t kWhole[] = {0};
  const PackedMatrix& b = product.b;
  const size_t vectors = ceil_div(block.columns, kFloatLanes);
  const bool in_pieces = product.pieces.size() > 1;
  Sweep sweep{
      .a = product.a,
      .a_stride = product.a_stride,
      .row_offsets = product.row_offsets,
      .pieces = product.pieces.empty() ? kWhole : product.pieces,
      .b = b.slice(block.column, block.columns).data,
      .b_stride = b.stride != 0 ? b.stride : std::min(kPanelWidth, vectors * kFloatLanes),
      .panel_stride = kPanelWidth * (b.stride != 0 ? 1 : b.column_words()),
      .output = {product, block.column, block.columns},
  };
  // The depth is cut into even stretches, of whole pieces if there are several.
  const size_t unit = in_pieces ? b.depth / product.pieces.size() : 1;
  const size_t units = in_pieces ? product.pieces.size() : b.depth;
  const size_t step = in_pieces && b.depth > 0 ? ceil_div(units, ceil_div(b.depth, kMaxStretch))
                      : in_pieces              ? units
                                               : stretch_of(b.depth);
  for (size_t done = 0;; sweep.output.accumulate()) {
    const size_t count = std::min(step, units - done);
    if (in_pieces) sweep.pieces = product.pieces.subspan(done, count);
    sweep.piece_length = in_pieces ? unit : count;
    done += count;
    const size_t words = count * unit * sweep.b_stride / (b.format == PanelFormat::float32 ? 1 : 2);
    const bool last = done == units;
    sweep.upcoming = last ? after : std::span(sweep.b + words, b.stride == 0 ? words : 0);
    if (last) sweep.output.finish(product);
    if (b.format == PanelFormat::float32) {
      sweep_panel(sweep, vectors, block.row, block.rows);
    } else {
      constexpr auto kFloat16 = kConvertsFloat16 ? PanelFormat::float16 : PanelFormat::bfloat16;
      // NOLINTBEGIN(misc-redundant-expression): alike only for a target without float16
      const auto sweep_narrow = b.format == PanelFormat::float16
                                    ? sweep_narrow_panel<kFloat16>
                                    : sweep_narrow_panel<PanelFormat::bfloat16>;
      // NOLINTEND(misc-redundant-expression)
      sweep_narrow(sweep, vectors, block, product.scratch + thread * scratch_floats(b, 0));
    }
    if (last) return;
    if (!in_pieces) sweep.a += count;
    sweep.b += words;
  }
}

void multiply_block(const Product& product, const Block& block, size_t thread) {
  constexpr size_t kSingleRowWidth = kSingleRowVectors * kFloatLanes;
  // A matrix this small is taken to be in cache already.
  constexpr size_t kCachedFloats = 8 << 10;
  const PackedMatrix& b = product.b;
  const size_t end = block.column + block.columns;
  const bool fetch = b.stride == 0 && b.depth * b.columns > kCachedFloats;
  for (size_t column = block.column; column < end;) {
    const size_t width = block.rows == 1 && end - column >= kSingleRowWidth
                             ? kSingleRowWidth
                             : std::min(kPanelWidth, end - column);
    std::span<const float> after = product.upcoming;
    if (column + width < b.columns) {
      const PackedMatrix next{nullptr, std::min(b.depth, kMaxStretch), width, 0, b.format};
      after = {b.slice(column + width, 0).data, fetch ? next.column_words() * width : 0};
    }
    multiply_panel(product, {block.row, block.rows, column, width}, after, thread);
    column += width;
  }
  if (product.finish) product.finish(block, thread);
}

}  // namespace
}  // namespace onnxrun::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxrun {

namespace {

BlockGrid cache_sized_blocks(const Product& product, size_t at_least) {
  // A multiple of both tile heights.
  constexpr size_t kRowGroup = 24;
  // In floats: what may be read again and again from the second-level cache, and a block of C.
  // The rest of that cache holds two panels, and what streams through.
  const size_t resident = level2_cache_bytes() / sizeof(float) * 3 / 8;
  constexpr size_t kBlock = 16 << 10;
  // So many rows take six cycles for each weight, which hides its coming from memory.
  constexpr size_t kLeastRows = 192;

  const size_t rows = product.rows;
  const size_t columns = product.b.columns;
  const size_t depth = std::max<size_t>(product.b.depth, 1);
  BlockGrid grid{{rows, kRowGroup}, {columns, panel_width()}};
  const size_t groups = grid.rows.units();
  const size_t panels = grid.columns.units();
  size_t& down = grid.rows.parts;
  size_t& across = grid.columns.parts;
  // A small B stays in cache while the rows stream by. A large one streams by many rows.
  const bool small = depth * columns <= resident;
  const size_t height = small ? kBlock / columns : std::max(resident / depth, kLeastRows);
  down = std::min(groups, ceil_div(rows, std::max(height, kRowGroup)));
  // A callback is called for each row of a block, so it gets longer ones.
  const size_t area = product.finish ? 4 * kBlock : kBlock;
  across = small ? 1 : std::min(panels, ceil_div(rows / down * columns, area));
  if (grid.count() >= at_least) return grid;
  if (small) down = std::min(groups, at_least);
  across = std::min(panels, std::max(across, ceil_div(at_least, down)));
  down = std::min(groups, std::max(down, ceil_div(at_least / 2, across)));
  return grid;
}

void multiply_blocks(const Product& product, size_t at_least, ThreadPool* pool) {
  cache_sized_blocks(product, at_least).for_each(pool, [&](const Block& block, size_t thread) {
    ONNXRUN_DISPATCH(multiply_block)(product, block, thread);
  });
}

}  // namespace

size_t scratch_floats(const PackedMatrix& b, size_t rows) {
  if (b.is_banded()) return band_scratch_floats(b, rows);
  return b.format == PanelFormat::float32 ? 0 : stretch_of(b.depth) * kMaxPanelWidth;
}

void multiply(const Product& product) {
  constexpr size_t kOneBlock = 8 << 10;
  const size_t results = product.rows * product.b.columns;
  if (results == 0) return;
  if (results > kOneBlock) return multiply_blocks(product, 1, nullptr);
  ONNXRUN_DISPATCH(multiply_block)(product, {0, product.rows, 0, product.b.columns}, 0);
}

void multiply(const Product& product, ThreadPool& pool) {
  if (product.b.is_banded()) return multiply_in_bands(product, pool);
  // In multiply-adds: about four microseconds. A row or two take as long as four, to read B.
  constexpr size_t kTask = 400'000;
  constexpr size_t kTasksPerThread = 4;
  const uint64_t work = std::max<uint64_t>(product.rows, 4) * product.b.depth * product.b.columns;
  if (pool.threads() == 1 || work < 2 * kTask || product.rows == 0) return multiply(product);
  const size_t each = std::clamp<size_t>(work / kTask / pool.threads(), 1, kTasksPerThread);
  multiply_blocks(product, each * pool.threads(), &pool);
}

}  // namespace onnxrun
#endif
