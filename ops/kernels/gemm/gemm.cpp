// The loops that feed a matrix product to the register tile.

#include "ops/kernels/gemm/gemm.hpp"
#include "runtime/base/interruption.hpp"
#include "runtime/base/system.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "runtime/base/interruption.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/kernels/gemm/gemm.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "ops/kernels/simd/register_tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE {
namespace {

// Narrower tiles take more rows, to have enough independent sums. Eight use up the pointers.
constexpr size_t kMaxRows = 8;
constexpr size_t rows_for(size_t vectors) { return vectors == kPanelVectors ? 6 : kMaxRows; }
// A single row spans several panels for the same reason.
constexpr size_t kSingleRowVectors = 8;
// A panel this deep, and the next one being fetched, stay in the second-level cache.
constexpr size_t kMaxDepth = 512;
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
  float* c;
  size_t c_stride;
  size_t last_lanes;
  const float* bias;
  const float* addend;
  size_t addend_stride;
  const Clamp* clamp;
  std::span<const float> upcoming;
};

HWY_INLINE const float* row_of(const Sweep& sweep, size_t row) {
  return sweep.a + (sweep.row_offsets ? sweep.row_offsets[row] : row * sweep.a_stride);
}

template <size_t kRows, size_t kVectors>
HWY_INLINE void store_tile(const Sweep& sweep, size_t row, FloatVector (&sums)[kRows][kVectors]) {
  const Floats d;
  const size_t last_lanes = sweep.last_lanes;
  const auto add = [&](FloatVector(&to)[kVectors], const float* from) HWY_ATTR {
    ONNXRUN_UNROLLED
    for (size_t v = 0; v < kVectors; ++v) {
      const float* at = from + v * kFloatLanes;
      to[v] = hn::Add(to[v], v + 1 < kVectors ? hn::LoadU(d, at) : load_up_to(at, last_lanes));
    }
  };
  if (sweep.addend) {
    ONNXRUN_UNROLLED
    for (size_t r = 0; r < kRows; ++r) add(sums[r], sweep.addend + (row + r) * sweep.addend_stride);
  }
  if (sweep.clamp) {
    const FloatVector low = hn::Set(d, sweep.clamp->low);
    const FloatVector high = hn::Set(d, sweep.clamp->high);
    ONNXRUN_UNROLLED
    for (size_t r = 0; r < kRows; ++r) {
      ONNXRUN_UNROLLED
      for (size_t v = 0; v < kVectors; ++v) sums[r][v] = clamped(sums[r][v], low, high);
    }
  }
  const size_t c_stride = sweep.c_stride;
  float* c = sweep.c + row * c_stride;
  ONNXRUN_UNROLLED
  for (size_t r = 0; r < kRows; ++r, c += c_stride) {
    ONNXRUN_UNROLLED
    for (size_t v = 0; v + 1 < kVectors; ++v) hn::StoreU(sums[r][v], d, c + v * kFloatLanes);
    store_up_to(sums[r][kVectors - 1], c + (kVectors - 1) * kFloatLanes, last_lanes);
  }
}

template <size_t kRows, size_t kVectors>
HWY_INLINE void multiply_tile(Sweep& sweep, size_t row) {
  const Floats d;
  RegisterTile<float, kRows, kVectors> tile;
  ONNXRUN_UNROLLED
  for (size_t v = 0; v < kVectors; ++v) {
    const size_t lanes = v + 1 < kVectors ? kFloatLanes : sweep.last_lanes;
    const FloatVector bias =
        sweep.bias ? load_up_to(sweep.bias + v * kFloatLanes, lanes) : hn::Zero(d);
    ONNXRUN_UNROLLED
    for (size_t r = 0; r < kRows; ++r) tile.sums[r][v] = bias;
  }
  const float* a[kRows];
  ONNXRUN_UNROLLED
  for (size_t r = 0; r < kRows; ++r) a[r] = row_of(sweep, row + r);

  // Each step also fetches a line of what comes next, so that memory works during the arithmetic.
  const float* b = sweep.b;
  const float* ahead = sweep.upcoming.empty() ? b : sweep.upcoming.data();
  const size_t ahead_step = sweep.upcoming.empty() ? 0 : kLineFloats;
  const size_t b_stride = sweep.b_stride;
  const size_t panel_stride = sweep.panel_stride;
  for (const size_t piece : sweep.pieces) {
    const size_t end = piece + sweep.piece_length;
    for (size_t k = piece; k != end; ++k, b += b_stride) {
      if constexpr (kRows > 2 && kVectors > 1) {
        __builtin_prefetch(ahead, 0, 2);
        ahead += ahead_step;
      }
      tile.add_step([&](int r) { return a[r][k]; },
                    [&](int v) {
                      return b + v / kPanelVectors * panel_stride + v % kPanelVectors * kFloatLanes;
                    });
    }
  }
  const size_t fetched = sweep.pieces.size() * sweep.piece_length * kLineFloats;
  sweep.upcoming = sweep.upcoming.subspan(std::min(fetched, sweep.upcoming.size()));
  store_tile(sweep, row, tile.sums);
}

template <size_t kRows, size_t kVectors>
HWY_FLATTEN void multiply_tiles(Sweep& sweep, size_t first_row, size_t last_row) {
  for (size_t row = first_row; row < last_row; row += kRows) {
    multiply_tile<kRows, kVectors>(sweep, row);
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

void sweep_rows(Sweep& sweep, size_t vectors, size_t row, size_t rows) {
  if (vectors == kSingleRowVectors)
    return multiply_tiles<1, kSingleRowVectors>(sweep, row, row + 1);
  const auto* tiles = &kTiles[(vectors - 1) * kMaxRows];
  const size_t height = rows_for(vectors);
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
  const size_t columns = sweep.last_lanes;
  const size_t b_bytes = sweep.b_stride * sizeof(float);
  // The last step goes back to fit, and leaves out the lanes that it repeats.
  const auto steps =
      hn::And(hn::Iota(hn::RebindToSigned<Floats>(), 0), hn::Set(hn::RebindToSigned<Floats>(), 3));
  const auto unseen =
      hn::RebindMask(d, hn::Gt(steps, hn::Set(hn::RebindToSigned<Floats>(), 3 - length % 4)));
  const auto bias = sweep.bias ? load_n(four, sweep.bias + column, columns) : hn::Zero(four);
  const Clamp clamp = sweep.clamp ? *sweep.clamp : Clamp();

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
      if (sweep.addend)
        y = hn::Add(y, load_n(four, sweep.addend + r * sweep.addend_stride + column, columns));
      y = at_most(at_least(y, hn::Set(four, clamp.low)), hn::Set(four, clamp.high));
      store_n(y, four, sweep.c + r * sweep.c_stride + column, columns);
    }
  }
}

void sweep_panel(Sweep& sweep, size_t vectors, size_t row, size_t rows) {
  constexpr size_t kLeastLength = 16;
  if constexpr (kFewColumns > 0) {
    if (sweep.last_lanes <= kFewColumns && sweep.piece_length >= kLeastLength) {
      const size_t few = std::exchange(sweep.last_lanes, kFloatLanes);
      if (vectors > 1) sweep_rows(sweep, vectors - 1, row, rows);
      sweep.last_lanes = few;
      return sweep_few_columns(sweep, (vectors - 1) * kFloatLanes, row, rows);
    }
  }
  sweep_rows(sweep, vectors, row, rows);
}

// Computes a block that is one tile wide. `after` is what to fetch during its last sweep.
void multiply_panel(const Product& product, const Block& block, std::span<const float> after) {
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
      .panel_stride = kPanelWidth * (b.stride != 0 ? 1 : b.depth),
      .c = product.c + block.column,
      .c_stride = product.c_stride,
      .last_lanes = block.columns - (vectors - 1) * kFloatLanes,
      .bias = product.bias ? product.bias + block.column : nullptr,
      .addend = product.addend ? product.addend + block.column : nullptr,
      .addend_stride = product.addend_stride,
  };
  // The depth is cut into even stretches, of whole pieces if there are several.
  const size_t unit = in_pieces ? b.depth / product.pieces.size() : 1;
  const size_t units = in_pieces ? product.pieces.size() : b.depth;
  const size_t step = b.depth <= kMaxDepth ? units : ceil_div(units, ceil_div(b.depth, kMaxDepth));
  for (size_t done = 0;;) {
    const size_t count = std::min(step, units - done);
    if (in_pieces) sweep.pieces = product.pieces.subspan(done, count);
    sweep.piece_length = in_pieces ? unit : count;
    done += count;
    const size_t floats = count * unit * sweep.b_stride;
    const bool last = done == units;
    sweep.upcoming = last ? after : std::span(sweep.b + floats, b.stride == 0 ? floats : 0);
    sweep.clamp = last && product.clamp != Clamp{} ? &product.clamp : nullptr;
    sweep_panel(sweep, vectors, block.row, block.rows);
    if (last) return;
    if (!in_pieces) sweep.a += count;
    sweep.b += floats;
    sweep.bias = nullptr;
    sweep.addend = sweep.c;
    sweep.addend_stride = sweep.c_stride;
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
      after = {b.slice(column + width, 0).data, fetch ? std::min(b.depth, kMaxDepth) * width : 0};
    }
    multiply_panel(product, {block.row, block.rows, column, width}, after);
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

// Cuts C into blocks, in row-major order.
class Blocks {
 public:
  Blocks(const Product& product, size_t at_least)
      : rows_(product.rows), columns_(product.b.columns), panel_(panel_width()) {
    // In floats: what may be read again and again from the second-level cache, and a block of C.
    // The rest of that cache holds two panels, and what streams through.
    const size_t resident = level2_cache_bytes() / sizeof(float) * 3 / 8;
    constexpr size_t kBlock = 16 << 10;
    // So many rows take six cycles for each weight, which hides its coming from memory.
    constexpr size_t kLeastRows = 192;
    const size_t depth = std::max<size_t>(product.b.depth, 1);
    const size_t panels = ceil_div(columns_, panel_);
    const size_t groups = ceil_div(rows_, kRowGroup);
    // A small B stays in cache while the rows stream by. A large one streams by many rows.
    const bool small = depth * columns_ <= resident;
    const size_t height =
        small ? kBlock / columns_ : std::max<size_t>(resident / depth, kLeastRows);
    down_ = std::min(groups, ceil_div(rows_, std::max(height, kRowGroup)));
    // A callback is called for each row of a block, so it gets longer ones.
    const size_t area = product.finish ? 4 * kBlock : kBlock;
    across_ = small ? 1 : std::min(panels, ceil_div(rows_ / down_ * columns_, area));
    if (count() >= at_least) return;
    if (small) down_ = std::min(groups, at_least);
    across_ = std::min(panels, std::max(across_, ceil_div(at_least, down_)));
    down_ = std::min(groups, std::max(down_, ceil_div(at_least / 2, across_)));
  }

  size_t count() const { return down_ * across_; }
  Block operator[](size_t index) const {
    const size_t row = bound(index / across_, down_, rows_, kRowGroup);
    const size_t column = bound(index % across_, across_, columns_, panel_);
    return {row, bound(index / across_ + 1, down_, rows_, kRowGroup) - row, column,
            bound(index % across_ + 1, across_, columns_, panel_) - column};
  }

 private:
  // A multiple of both tile heights.
  static constexpr size_t kRowGroup = 24;

  static size_t bound(size_t part, size_t parts, size_t length, size_t unit) {
    return std::min(length, ceil_div(ceil_div(length, unit) * part, parts) * unit);
  }

  size_t rows_;
  size_t columns_;
  size_t panel_;
  size_t down_;
  size_t across_;
};

}  // namespace

void multiply(const Product& product) {
  constexpr size_t kOneBlock = 8 << 10;
  const size_t results = product.rows * product.b.columns;
  if (results == 0) return;
  const auto multiply_block = ONNXRUN_DISPATCH(multiply_block);
  if (results <= kOneBlock)
    return multiply_block(product, {0, product.rows, 0, product.b.columns}, 0);
  const Blocks blocks(product, 1);
  for (size_t index = 0; index < blocks.count(); ++index) {
    if (index > 0) check_interruption();
    multiply_block(product, blocks[index], 0);
  }
}

void multiply(const Product& product, ThreadPool& pool) {
  // In multiply-adds: about four microseconds. A row or two take as long as four, to read B.
  constexpr size_t kTask = 400'000;
  constexpr size_t kTasksPerThread = 4;
  const size_t work = std::max<size_t>(product.rows, 4) * product.b.depth * product.b.columns;
  if (pool.threads() == 1 || work < 2 * kTask || product.rows == 0) return multiply(product);
  const size_t each = std::clamp<size_t>(work / kTask / pool.threads(), 1, kTasksPerThread);
  const Blocks blocks(product, each * pool.threads());
  pool.for_each(blocks.count(), [&](size_t index, size_t thread) {
    ONNXRUN_DISPATCH(multiply_block)(product, blocks[index], thread);
  });
}

}  // namespace onnxrun
#endif
