#include "ops/kernels/quantized/compressed_gemm.hpp"

#include <algorithm>
#include <atomic>

#include "ops/kernels/gemm/gemm.hpp"
#include "ops/kernels/quantized/quantize.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/kernels/quantized/compressed_gemm.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "ops/kernels/simd/dot-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE {
namespace {

using Element = CompressedFormat::Element;

/// How far ahead of the weights in use to fetch, in bytes.
constexpr size_t kFetchDistance = 4 << 10;

/// Sums that are scaled only afterwards need elements of A under this, so as not to overflow.
constexpr float kLargestUnscaled = 1e30f;

template <size_t kBytes>
HWY_INLINE void fetch_ahead(const std::byte* weights) {
  ONNXRUN_UNROLLED
  for (size_t line = 0; line < kBytes; line += kAlignment) {
    __builtin_prefetch(weights + kFetchDistance + line);
  }
}

/// A block of a panel.
class WeightBlock {
 public:
  WeightBlock(const CompressedProduct& product, size_t panel, size_t first)
      : format_(product.format),
        header_(product.b + kPanelWidth * (panel * format_.column_bytes() +
                                           first / format_.block * format_.header_bytes() +
                                           first * format_.bits() / 8)) {}

  void advance() { header_ = rows() + kPanelWidth * format_.block * format_.bits() / 8; }

  const std::byte* rows() const { return header_ + kPanelWidth * format_.header_bytes(); }
  HWY_INLINE FloatVector scale(size_t vector) const {
    return hn::LoadU(Floats(), reinterpret_cast<const float*>(header_) + vector * kFloatLanes);
  }
  HWY_INLINE IntVector zero(size_t vector) const {
    if (!format_.has_zeros) return hn::Set(Ints(), format_.element == Element::nibble ? 8 : 128);
    const auto* zeros = reinterpret_cast<const uint8_t*>(header_) + kPanelWidth * sizeof(float);
    return hn::PromoteTo(Ints(), hn::LoadU(QuantizedBytes(), zeros + vector * kFloatLanes));
  }

 private:
  const CompressedFormat format_;
  const std::byte* header_;
};

template <Element kElement>
constexpr size_t kOctetBytes = kPanelWidth*(kElement == Element::nibble ? 4
                                            : kElement == Element::byte ? 8
                                                                        : 16);

HWY_INLINE IntVector nibbles_of(const std::byte* octet, size_t row, size_t vector) {
  const IntVector words =
      hn::LoadU(Ints(), reinterpret_cast<const int32_t*>(octet) + vector * kFloatLanes);
  return hn::And(hn::ShiftRightSame(words, row % 4 * 8 + row / 4 * 4), hn::Set(Ints(), 15));
}

HWY_INLINE FloatVector look_up(const float* levels, IntVector nibbles) {
  const Floats d;
  const auto indices = hn::IndicesFromVec(d, hn::And(nibbles, hn::Set(Ints(), kFloatLanes - 1)));
  FloatVector found = hn::TableLookupLanes(hn::LoadU(d, levels), indices);
  ONNXRUN_UNROLLED
  for (int first = kFloatLanes; first < 16; first += kFloatLanes) {
    const auto is_here = hn::RebindMask(d, hn::Gt(nibbles, hn::Set(Ints(), first - 1)));
    found =
        hn::IfThenElse(is_here, hn::TableLookupLanes(hn::LoadU(d, levels + first), indices), found);
  }
  return found;
}

/// A vector of row `row` of the eight at `octet`, before scaling.
template <Element kElement>
HWY_INLINE FloatVector decode(const std::byte* octet, size_t row, size_t vector, IntVector zero) {
  const Floats d;
  const size_t at = row * kPanelWidth + vector * kFloatLanes;
  if constexpr (kElement == Element::nibble) {
    return hn::ConvertTo(d, hn::Sub(nibbles_of(octet, row, vector), zero));
  } else if constexpr (kElement == Element::byte) {
    const auto quants = hn::LoadU(QuantizedBytes(), reinterpret_cast<const uint8_t*>(octet) + at);
    return hn::ConvertTo(d, hn::Sub(hn::PromoteTo(Ints(), quants), zero));
  } else if constexpr (kElement == Element::float16 && HWY_TARGET != HWY_SSSE3) {
    const hn::Rebind<hwy::float16_t, Floats> halves;
    return hn::PromoteTo(d, hn::LoadU(halves, reinterpret_cast<const hwy::float16_t*>(octet) + at));
  } else {
    const hn::Rebind<uint16_t, Floats> halves;
    const auto bits = hn::LoadU(halves, reinterpret_cast<const uint16_t*>(octet) + at);
    const IntVector top = hn::ShiftLeft<16>(hn::PromoteTo(Ints(), bits));
    if constexpr (kElement == Element::bfloat16) return hn::BitCast(d, top);
    // Highway's own emulation loses infinities. Move the fields, and correct the exponent's bias.
    const IntVector fields = hn::AndNot(hn::Set(Ints(), 0x70000000), hn::ShiftRight<3>(top));
    const FloatVector value = hn::Mul(hn::BitCast(d, fields), hn::Set(d, 0x1p112f));
    const FloatVector special = hn::BitCast(d, hn::Set(Ints(), 0x7f800000));
    return hn::Or(value, hn::IfThenElseZero(hn::Ge(hn::Abs(value), hn::Set(d, 65536)), special));
  }
}

/// Writes rows [first, first + count) of a panel as floats, and up to seven more. Returns where the
/// weights go on.
template <Element kElement, bool kByLevels = false>
const std::byte* expand(const CompressedProduct& product, size_t panel, size_t first, size_t count,
                        float* target) {
  constexpr bool kScaled = kElement <= Element::byte;
  WeightBlock block(product, panel, first);
  const std::byte* octet = nullptr;
  for (size_t done = 0; done < count; block.advance()) {
    octet = block.rows();
    const size_t end = std::min(count, done + product.format.block);
    for (; done < end; done += 8, octet += kOctetBytes<kElement>, target += 8 * kPanelWidth) {
      fetch_ahead<kOctetBytes<kElement>>(octet);
      for (size_t v = 0; v < kPanelVectors; ++v) {
        const FloatVector scale = kScaled ? block.scale(v) : hn::Zero(Floats());
        const IntVector zero = kScaled ? block.zero(v) : hn::Zero(Ints());
        ONNXRUN_UNROLLED
        for (size_t row = 0; row < 8; ++row) {
          const FloatVector weight = kByLevels ? look_up(product.levels, nibbles_of(octet, row, v))
                                               : decode<kElement>(octet, row, v, zero);
          hn::Store(kScaled ? hn::Mul(weight, scale) : weight, Floats(),
                    target + row * kPanelWidth + v * kFloatLanes);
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
  constexpr decltype(&expand<Element::nibble>) kExpand[] = {
      expand<Element::nibble>, expand<Element::byte>, expand<Element::float16>,
      expand<Element::bfloat16>};
  const CompressedFormat& format = product.format;
  const auto expand_part = product.levels != nullptr ? expand<Element::nibble, true>
                                                     : kExpand[static_cast<size_t>(format.element)];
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

/// `a` is padded with zeros like the weights.
template <Element kElement>
void multiply_row(const CompressedProduct& product, size_t panel, size_t row, const float* a) {
  constexpr bool kScaled = kElement <= Element::byte;
  const Floats d;
  const size_t depth = product.format.padded_depth();
  HWY_ALIGN float totals[kPanelWidth] = {};
  WeightBlock block(product, panel, 0);
  for (size_t k = 0; k < depth; block.advance()) {
    // Even and odd rows have their own sums, to hide the latency of addition.
    FloatVector sums[2][kPanelVectors];
    IntVector zeros[kPanelVectors];
    ONNXRUN_UNROLLED
    for (size_t v = 0; v < kPanelVectors; ++v) {
      sums[0][v] = sums[1][v] = hn::Zero(d);
      zeros[v] = kScaled ? block.zero(v) : hn::Zero(Ints());
    }
    const size_t end = std::min(depth, k + product.format.block);
    for (const std::byte* pair = block.rows(); k < end; k += 2, pair += kOctetBytes<kElement> / 4) {
      fetch_ahead<kOctetBytes<kElement> / 4>(pair);
      ONNXRUN_UNROLLED
      for (size_t j = 0; j < 2; ++j) {
        const FloatVector x = hn::Set(d, a[k + j]);
        ONNXRUN_UNROLLED
        for (size_t v = 0; v < kPanelVectors; ++v) {
          sums[j][v] = hn::MulAdd(x, decode<kElement>(pair, j, v, zeros[v]), sums[j][v]);
        }
      }
    }
    ONNXRUN_UNROLLED
    for (size_t v = 0; v < kPanelVectors; ++v) {
      float* total = totals + v * kFloatLanes;
      const FloatVector scale = kScaled ? block.scale(v) : hn::Set(d, 1);
      hn::Store(hn::MulAdd(hn::Add(sums[0][v], sums[1][v]), scale, hn::Load(d, total)), d, total);
    }
  }
  store_row(product, panel, row, totals);
}

/// A chunk of a row of A, as bytes to multiply nibbles by. At full precision it is three of these:
/// the digits in base 256 of a 24-bit fraction of its largest element.
struct Digits {
  int8_t quants[32];
  float scale;
  int32_t negated_sum;
};
/// A tile takes the three digits of one row, or three coarse rows.
constexpr size_t kTileDigits = 3;

/// Returns false for infinities, NaNs and the tiniest numbers, which have no such form.
bool to_digits(const float* a, size_t count, size_t places, Digits* digits) {
  const Floats d;
  const Ints ints;
  constexpr size_t kVectors = sizeof(Digits::quants) / kFloatLanes;
  FloatVector x[kVectors];
  IntVector largest = hn::Zero(ints);
  ONNXRUN_UNROLLED
  for (size_t v = 0; v < kVectors; ++v) {
    const size_t first = v * kFloatLanes;
    x[v] = first < count ? load_up_to(d, a + first, count - first) : hn::Zero(d);
    // As integers, NaNs are the largest magnitudes.
    largest = hn::Max(largest, hn::BitCast(ints, hn::Abs(x[v])));
  }
  const float bound = hn::GetLane(hn::BitCast(d, hn::MaxOfLanes(ints, largest)));
  if (bound != 0 && !(bound > 1e-24f && bound < kLargestUnscaled)) return false;
  const float top = places == 1 ? 127 : 127 << 16;
  const FloatVector factor = hn::Set(d, bound == 0 ? 0 : top / bound);
  IntVector rest[kVectors];
  ONNXRUN_UNROLLED
  for (size_t v = 0; v < kVectors; ++v) rest[v] = hn::NearestInt(hn::Mul(x[v], factor));
  float scale = bound / top;
  for (size_t place = 0; place < places; ++place, scale *= 256) {
    IntVector sum = hn::Zero(ints);
    ONNXRUN_UNROLLED
    for (size_t v = 0; v < kVectors; ++v) {
      const IntVector digit = hn::ShiftRight<24>(hn::ShiftLeft<24>(rest[v]));
      rest[v] = hn::ShiftRight<8>(hn::Sub(rest[v], digit));
      sum = hn::Sub(sum, digit);
      hn::StoreU(hn::TruncateTo(QuantizedBytes(), hn::BitCast(Words(), digit)), QuantizedBytes(),
                 reinterpret_cast<uint8_t*>(digits[place].quants) + v * kFloatLanes);
    }
    digits[place].scale = scale;
    digits[place].negated_sum = hn::GetLane(hn::SumOfLanes(ints, sum));
  }
  return true;
}

/// Multiplies a panel by the first kRows of each chunk's kTileDigits. A chunk's sums fit 16 bits.
template <bool kNative, size_t kRows>
void multiply_digits(const CompressedProduct& product, size_t panel, const Digits* digits,
                     float (*totals)[kPanelWidth]) {
  const Floats d;
  const IntVector low_nibbles = hn::Set(Ints(), 0x0f0f0f0f);
  const size_t depth = product.format.padded_depth();
  const size_t chunk = product.format.chunk();
  const size_t block_rows = product.format.block;
  WeightBlock block(product, panel, 0);
  for (size_t first = 0; first < depth; block.advance()) {
    const std::byte* octet = block.rows();
    fetch_ahead<kPanelWidth * 5>(octet - kPanelWidth * 5);
    for (const size_t end = std::min(depth, first + block_rows); first < end; first += chunk) {
      IntVector sums[kRows][kPanelVectors];
      ONNXRUN_UNROLLED
      for (size_t i = 0; i < kRows * kPanelVectors; ++i) {
        sums[i / kPanelVectors][i % kPanelVectors] = hn::Zero(Ints());
      }
      for (size_t k = 0; k < chunk; k += 8, octet += kOctetBytes<Element::nibble>) {
        fetch_ahead<kOctetBytes<Element::nibble>>(octet);
        ONNXRUN_UNROLLED
        for (size_t v = 0; v < kPanelVectors; ++v) {
          const IntVector words =
              hn::LoadU(Ints(), reinterpret_cast<const int32_t*>(octet) + v * kFloatLanes);
          const IntVector low = hn::And(words, low_nibbles);
          const IntVector high = hn::And(hn::ShiftRight<4>(words), low_nibbles);
          ONNXRUN_UNROLLED
          for (size_t r = 0; r < kRows; ++r) {
            const int8_t* quants = digits[r].quants + k;
            sums[r][v] = narrow_dot<kNative>(sums[r][v], low, broadcast_word(quants));
            sums[r][v] = narrow_dot<kNative>(sums[r][v], high, broadcast_word(quants + 4));
          }
        }
      }
      ONNXRUN_UNROLLED
      for (size_t v = 0; v < kPanelVectors; ++v) {
        const IntVector zero = block.zero(v);
        ONNXRUN_UNROLLED
        for (size_t r = 0; r < kRows; ++r) {
          const IntVector sum =
              hn::Add(widen_sum<kNative>(sums[r][v]),
                      multiply_small(zero, hn::Set(Ints(), digits[r].negated_sum)));
          const FloatVector scale = hn::Mul(block.scale(v), hn::Set(d, digits[r].scale));
          float* total = totals[r] + v * kFloatLanes;
          hn::Store(hn::MulAdd(hn::ConvertTo(d, sum), scale, hn::Load(d, total)), d, total);
        }
      }
      digits += kTileDigits;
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
  const size_t places = product.coarse ? 1 : kTileDigits;
  const size_t tile_rows = kTileDigits / places;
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

  const bool native = has_native_dot();
  // NOLINTBEGIN(misc-redundant-expression): alike only for a target without dot products
  const auto whole = native ? multiply_digits<kMayHaveNativeDot, kTileDigits>
                            : multiply_digits<false, kTileDigits>;
  const auto single = native ? multiply_digits<kMayHaveNativeDot, 1> : multiply_digits<false, 1>;
  // NOLINTEND(misc-redundant-expression)
  for_panels(format, rows, workspace.pool, [&](size_t panel, size_t) HWY_ATTR {
    for (size_t row = 0; row < rows; row += tile_rows) {
      const Digits* tile = digits + row / tile_rows * tile_size;
      const size_t count = std::min(tile_rows, rows - row);
      HWY_ALIGN float totals[kTileDigits][kPanelWidth] = {};
      if (count == tile_rows) whole(product, panel, tile, totals);
      for (size_t r = 0; r < count; ++r) {
        if (count < tile_rows) single(product, panel, tile + r, totals + r);
        for (size_t i = 0; places > 1 && i < kPanelWidth; ++i) {
          totals[0][i] = totals[0][i] + totals[1][i] + totals[2][i];
        }
        store_row(product, panel, first_row + row + r, totals[r]);
      }
    }
  });
  return true;
}

void multiply_by_rows(const CompressedProduct& product, Workspace& workspace) {
  const CompressedFormat& format = product.format;
  const size_t depth = format.padded_depth();
  auto* a = workspace.scratch.reserve<float>(product.rows * depth);
  for (size_t row = 0; row < product.rows; ++row) {
    float* end = std::copy_n(product.a + row * format.depth, format.depth, a + row * depth);
    std::fill_n(end, depth - format.depth, 0.0f);
  }
  const auto multiply = format.element == Element::byte      ? multiply_row<Element::byte>
                        : format.element == Element::float16 ? multiply_row<Element::float16>
                                                             : multiply_row<Element::bfloat16>;
  for_panels(format, product.rows, workspace.pool, [&](size_t panel, size_t) {
    for (size_t row = 0; row < product.rows; ++row) multiply(product, panel, row, a + row * depth);
  });
}

void multiply_compressed(const CompressedProduct& product, Workspace& workspace) {
  // Up to here, decoding the weights for each row costs less than expanding them once.
  constexpr size_t kFewRows = 2;
  // The rows of A that go by one expansion.
  constexpr size_t kBand = 384;
  const CompressedFormat& format = product.format;
  const bool nibbles = format.element == Element::nibble;
  const bool few = product.rows <= kFewRows;
  if (few && !nibbles) {
    const ValueRange span =
        format.has_scales() ? span_with_zero(product.a, product.rows * format.depth) : ValueRange{};
    if (span.high - span.low < kLargestUnscaled) return multiply_by_rows(product, workspace);
  }
  const bool by_digits = nibbles && product.levels == nullptr && (few || product.coarse);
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
