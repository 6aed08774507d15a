// The loops of a band's product, for either kind of numbers. Included once for each instruction
// set.
//
// Winograd's inner product (1968) gets two terms of a dot product from one multiplication:
//
//   a b + a' b' = (a + b') (a' + b) - a a' - b b'
//
// The last two are summed once for each row and each column. Where a CPU has as many vector adders
// as multipliers, all are busy if two of every three steps of the depth are paired so: three terms
// in the time of two.
#if defined(ONNXRUN_GEMM_BANDS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef ONNXRUN_GEMM_BANDS_INL
#undef ONNXRUN_GEMM_BANDS_INL
#else
#define ONNXRUN_GEMM_BANDS_INL
#endif

#include <algorithm>
#include <array>

#include "ops/kernels/gemm/bands.hpp"
#include "ops/kernels/gemm/narrow-inl.hpp"
#include "ops/kernels/gemm/output-inl.hpp"
#include "ops/kernels/simd/register_tile-inl.hpp"
#include "runtime/base/interruption.hpp"

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE {

/// A pair of steps holds two rows of B, two elements of A and their sums in registers as well.
inline constexpr size_t kPairedVectors = 2;
inline constexpr size_t kPairedWidth = kPairedVectors * kFloatLanes;
inline constexpr size_t kPairedRows = kHas32Registers ? 8 : 4;

/// A stretch of a band's rows, in words of one float or two int16. Those that are to be paired fill
/// the slots from the front, and the others from the back.
struct StagedRows {
  /// Returns the slot for the next row.
  size_t add(float scale, bool pairs) {
    const size_t slot = pairs ? paired++ : count - ++plain;
    rows[slot] = static_cast<uint16_t>(paired + plain - 1);
    scales[slot] = scale;
    return slot;
  }
  float* at(size_t slot) const { return words + slot * kStagedStride; }

  float* words = nullptr;
  size_t count = 0;
  size_t paired = 0;
  size_t plain = 0;
  /// By slot: which of the band's rows it is, what its sums are to be multiplied by, and minus the
  /// sum of its a a'.
  std::array<uint16_t, kMostBandRows> rows;
  std::array<float, kMostBandRows> scales;
  std::array<float, kMostBandRows> corrections;
};

/// Likewise a stretch of a few vectors of B's columns.
struct StagedColumns {
  const float* words;
  size_t stride;
  const float* scales;
  const float* corrections;
};

struct BandSweep {
  const StagedRows& a;
  StagedColumns b;
  /// In words.
  size_t depth;
  PanelOutput output;
  /// The next panel, which the tiles fetch between them: so many words with each step.
  const float* ahead;
  size_t fetch_step;
};

// The class Numbers has the arithmetic on vectors of its Words.
template <class Numbers>
using WordVector = hn::Vec<typename Numbers::Words>;

template <class Numbers>
HWY_INLINE WordVector<Numbers> as_words(FloatVector x) {
  return hn::BitCast(typename Numbers::Words(), x);
}

template <class Numbers>
HWY_INLINE WordVector<Numbers> broadcast(const float* word) {
  return hn::BitCast(typename Numbers::Words(), broadcast_word(word));
}

/// A few vectors of it, in registers.
template <class Numbers, size_t kVectors>
struct RowOfB {
  HWY_INLINE explicit RowOfB(const float* b) {
    ONNXRUN_UNROLLED
    for (size_t v = 0; v < kVectors; ++v)
      at[v] = as_words<Numbers>(AllLanes().load(b + v * kFloatLanes));
  }

  HWY_INLINE void add_product(const float* a, WordVector<Numbers> (&sums)[kVectors]) const {
    const auto left = broadcast<Numbers>(a);
    ONNXRUN_UNROLLED
    for (size_t v = 0; v < kVectors; ++v) sums[v] = Numbers::multiply_add(left, at[v], sums[v]);
  }

  WordVector<Numbers> at[kVectors];
};

/// Adds the products of a tile's rows with three rows of B, of which the first two are paired.
template <class Numbers, size_t kRows, size_t kVectors>
HWY_INLINE void add_three_steps(const float* a, const float* b, size_t stride,
                                WordVector<Numbers> (&sums)[kRows][kVectors]) {
  const RowOfB<Numbers, kVectors> third(b + 2 * stride);
  // With registers to spare, the plain steps go between the others and keep all units busy. They
  // come first in each row, so that its rounding does not depend on its slot.
  constexpr size_t kLead = kHas32Registers ? std::min<size_t>(kRows, 2) : kRows;
  ONNXRUN_UNROLLED
  for (size_t r = 0; r < kLead; ++r) third.add_product(a + r * kStagedStride + 2, sums[r]);
  const RowOfB<Numbers, kVectors> first(b);
  const RowOfB<Numbers, kVectors> second(b + stride);
  ONNXRUN_UNROLLED
  for (size_t r = 0; r < kRows; ++r) {
    if (const size_t later = r + kLead; later < kRows)
      third.add_product(a + later * kStagedStride + 2, sums[later]);
    const WordVector<Numbers> left[] = {broadcast<Numbers>(a + r * kStagedStride),
                                        broadcast<Numbers>(a + r * kStagedStride + 1)};
    ONNXRUN_UNROLLED
    for (size_t v = 0; v < kVectors; ++v) {
      sums[r][v] = Numbers::multiply_add(Numbers::add(left[0], second.at[v]),
                                         Numbers::add(left[1], first.at[v]), sums[r][v]);
    }
  }
}

/// Masks that keep the first of each three steps.
inline constexpr auto kIsFirst = [] {
  std::array<uint32_t, kFloatLanes + 2> masks{};
  for (size_t k = 0; k < masks.size(); k += 3) masks[k] = ~0U;
  return masks;
}();

/// Minus the sum of a staged row's a a'.
template <class Numbers>
HWY_INLINE float correction_of(const float* words, size_t depth) {
  const typename Numbers::Words d;
  auto sum = hn::Zero(d);
  for_each_vector(depth / 3 * 3 - 1, [&](size_t k, auto lanes) HWY_ATTR {
    const auto mask = hn::BitCast(Floats(), hn::LoadU(hn::RebindToUnsigned<Floats>(),
                                                      &kIsFirst[static_cast<uint32_t>(k) % 3]));
    sum = Numbers::multiply_add(as_words<Numbers>(hn::And(lanes.load(words + k), mask)),
                                as_words<Numbers>(lanes.load(words + k + 1)), sum);
  });
  return hn::GetLane(hn::BitCast(Floats(), hn::Neg(hn::SumOfLanes(d, sum))));
}

template <class Numbers, size_t kRows, size_t kVectors, bool kMayPair>
HWY_FLATTEN HWY_NOINLINE void multiply_slots(BandSweep& sweep, size_t first, size_t last) {
  const Floats d;
  const size_t depth = sweep.depth;
  const size_t paired_depth = kMayPair && first < sweep.a.paired ? depth / 3 * 3 : 0;
  const size_t stride = sweep.b.stride;
  const size_t fetch_step = sweep.fetch_step;
  for (size_t slot = first; slot < last; slot += kRows) {
    RegisterTile<hn::TFromD<typename Numbers::Words>, kRows, kVectors> tile;
    const uint16_t* rows = &sweep.a.rows[slot];
    // C's rows lie too far apart for the CPU to fetch them by itself.
    tile.each([&](auto&, int r, int64_t column) HWY_ATTR {
      if (column * sizeof(float) % kAlignment == 0) sweep.output.prefetch(rows[r], column);
    });
    const float* const row = sweep.a.at(slot);
    const float* a = row;
    const float* b = sweep.b.words;
    const float* ahead = sweep.ahead;
    tile.each([&](auto& sum, int, int64_t) HWY_ATTR { sum = as_words<Numbers>(hn::Zero(d)); });
    if (paired_depth > 0) {
      tile.each([&](auto& sum, int r, int64_t column) HWY_ATTR {
        sum = hn::Add(broadcast<Numbers>(&sweep.a.corrections[slot + r]),
                      as_words<Numbers>(hn::LoadU(d, sweep.b.corrections + column)));
      });
      for (; a != row + paired_depth; a += 3, b += 3 * stride, ahead += 3 * fetch_step) {
        fetch_share<kVectors>(ahead, 3 * fetch_step);
        add_three_steps<Numbers>(a, b, stride, tile.sums);
      }
    }
    for (; a != row + depth; ++a, b += stride, ahead += fetch_step) {
      if constexpr (kRows > 1) fetch_share<kVectors>(ahead, fetch_step);
      const RowOfB<Numbers, kVectors> right(b);
      ONNXRUN_UNROLLED
      for (size_t r = 0; r < kRows; ++r) right.add_product(a + r * kStagedStride, tile.sums[r]);
    }
    sweep.ahead = ahead;

    FloatVector results[kRows][kVectors];
    FloatVector biases[kVectors];
    ONNXRUN_UNROLLED
    for (size_t v = 0; v < kVectors; ++v) biases[v] = sweep.output.load_bias<kVectors>(v);
    tile.each([&](auto& sum, int r, int64_t column) HWY_ATTR {
      const size_t v = column / kFloatLanes;
      const FloatVector column_scale = hn::LoadU(d, sweep.b.scales + column);
      results[r][v] = hn::MulAdd(hn::Mul(Numbers::to_floats(sum), column_scale),
                                 hn::Set(d, sweep.a.scales[slot + r]), biases[v]);
    });
    sweep.output.store([rows](size_t r) { return rows[r]; }, results);
  }
}

/// Covers the slots with tiles of kRows, then of four fewer, and then of one.
template <class Numbers, size_t kRows, size_t kVectors, bool kMayPair>
void sweep_slots(BandSweep& sweep, size_t first, size_t last) {
  const size_t end = last - (last - first) % kRows;
  if (first < end) multiply_slots<Numbers, kRows, kVectors, kMayPair>(sweep, first, end);
  constexpr size_t kFewer = kRows > 4 ? kRows - 4 : kRows > 1 ? 1 : 0;
  if constexpr (kFewer > 0) sweep_slots<Numbers, kFewer, kVectors, kMayPair>(sweep, end, last);
}

using SlotSweep = void (*)(BandSweep&, size_t, size_t);

/// A family of tiles, by their vectors less one.
struct TileShapes {
  size_t rows;
  size_t vectors;
  std::array<SlotSweep, kPanelVectors> by_width;
};

template <class Numbers, size_t kRows, bool kMayPair, size_t... kIndex>
constexpr TileShapes tile_shapes(std::index_sequence<kIndex...> /*vectors*/) {
  return {kRows, sizeof...(kIndex), {&sweep_slots<Numbers, kRows, kIndex + 1, kMayPair>...}};
}

template <class Numbers>
constexpr TileShapes paired_tile_shapes() {
  return tile_shapes<Numbers, kPairedRows, true>(std::make_index_sequence<kPairedVectors>());
}

/// A stretch of the depth, in numbers.
struct Stretch {
  size_t index;
  size_t first;
  size_t length;
};

/// Where a stretch of B's columns from `column` on lies in its panel, which is `stride` words wide.
inline StagedColumns columns_in_panel(const PackedMatrix& b, const Stretch& stretch,
                                      size_t column) {
  const size_t first = column - column % kPanelWidth;
  const size_t width = std::min(kPanelWidth, round_up(b.columns - first, kFloatLanes));
  const size_t skipped = b.format == PanelFormat::float32 ? stretch.first : stretch.first / 2;
  return {.words = b.slice(first, width).data + skipped * width + (column - first),
          .stride = width};
}

/// stage_rows(stretch, a, a_stride, rows, staged) adds up to kStagedGroup rows.
/// stage_columns(stretch, column, vectors) returns StagedColumns.
template <class StageRows, class StageColumns>
HWY_INLINE void multiply_band(const Product& whole, const Block& band, size_t thread,
                              float* scratch, const TileShapes& tiles, const StageRows& stage_rows,
                              const StageColumns& stage_columns) {
  // What is finished is handed over before it leaves the second-level cache.
  constexpr size_t kFinishedFloats = 32 << 10;
  Product product = whole;
  product.c += band.row * product.c_stride;
  if (product.addend) product.addend += band.row * product.addend_stride;
  const PackedMatrix& b = product.b;
  const size_t end = band.column + band.columns;
  const size_t length = stretch_of(b.depth);
  float* gathered = scratch + kStagedColumnFloats;
  StagedRows a;  // NOLINT(cppcoreguidelines-pro-type-member-init): add() fills the slots
  a.words = scratch + kFloatsBeforeBand;
  a.count = band.rows;
  for (Stretch stretch{0, 0, length}; stretch.length > 0;) {
    a.paired = a.plain = 0;
    for (size_t row = band.row; row < band.row + band.rows; row += kStagedGroup) {
      const size_t rows = std::min(kStagedGroup, band.row + band.rows - row);
      if (product.gather)
        product.gather({row, rows, stretch.first, stretch.length}, gathered, kStagedStride);
      stage_rows(stretch,
                 product.gather ? gathered : product.a + row * product.a_stride + stretch.first,
                 product.gather ? kStagedStride : product.a_stride, rows, a);
    }

    const size_t done = stretch.first + stretch.length;
    const Stretch next{stretch.index + 1, done, std::min(length, b.depth - done)};
    const size_t words = stretch.length / (b.format == PanelFormat::int16 ? 2 : 1);
    const size_t fetched = tiles.vectors * kFloatLanes * b.column_words() / b.depth;
    const size_t fetch_step =
        ceil_div(fetched * (stretch.length / words), std::max<size_t>(band.rows / tiles.rows, 1));
    const float* ahead = nullptr;
    for (size_t column = band.column, unfinished = column; column < end;) {
      if (column % kPanelWidth == 0) {
        ahead = column + kPanelWidth < end
                    ? columns_in_panel(b, stretch, column + kPanelWidth).words
                    : columns_in_panel(b, next, next.length > 0 ? band.column : column).words;
      }
      const size_t width = std::min(tiles.vectors * kFloatLanes, end - column);
      const size_t vectors = ceil_div(width, kFloatLanes);
      BandSweep sweep{a,     stage_columns(stretch, column, vectors),
                      words, {product, column, width},
                      ahead, fetch_step};
      if (stretch.index > 0) sweep.output.accumulate();
      if (next.length == 0) sweep.output.finish(product);
      tiles.by_width[vectors - 1](sweep, 0, a.paired);
      tiles.by_width[vectors - 1](sweep, a.paired, a.count);
      ahead += fetched * stretch.length;
      column += width;
      if (column < end && (column - unfinished) * band.rows < kFinishedFloats) continue;
      if (product.finish && next.length == 0)
        product.finish({band.row, band.rows, unfinished, column - unfinished}, thread);
      unfinished = column;
      check_interruption();
    }
    stretch = next;
  }
}

}  // namespace onnxrun::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
