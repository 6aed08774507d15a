// Reading a panel of compressed weights. Included once for each instruction set.
#if defined(ONNXRUN_COMPRESSED_PANEL_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef ONNXRUN_COMPRESSED_PANEL_INL
#undef ONNXRUN_COMPRESSED_PANEL_INL
#else
#define ONNXRUN_COMPRESSED_PANEL_INL
#endif

#include "ops/kernels/quantized/compressed_gemm.hpp"
#include "ops/kernels/simd/dot-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE {

using Element = CompressedFormat::Element;

/// How far ahead of the weights in use to fetch, in bytes.
inline constexpr size_t kFetchDistance = 4 << 10;

template <size_t kBytes>
HWY_INLINE void fetch_ahead(const std::byte* weights) {
  ONNXRUN_UNROLLED
  for (size_t line = 0; line < kBytes; line += kAlignment) {
    __builtin_prefetch(weights + kFetchDistance + line);
  }
}

/// Fetches weights for one of several passes over a panel. Each pass takes its share of the next
/// panel, so that memory is busy during all of them and not only the first.
class Fetcher {
 public:
  Fetcher(const CompressedProduct& product, size_t panel, size_t pass, size_t passes)
      : pace_(kFullPace / passes) {
    const size_t panel_bytes = kPanelWidth * product.format.column_bytes();
    panel_ = product.b + panel * panel_bytes;
    share_ = panel_ + (passes == 1 ? 0 : panel_bytes + panel_bytes * pass / passes);
  }

  template <size_t kBytes>
  HWY_INLINE void fetch(const std::byte* weights) const {
    fetch_ahead<kBytes>(share_ + (weights - panel_) * pace_ / kFullPace);
  }

 private:
  static constexpr size_t kFullPace = 1 << 16;
  size_t pace_;
  const std::byte* panel_;
  const std::byte* share_;
};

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
constexpr size_t kOctetBytes = kPanelWidth*(kElement == Element::nibble ? 4 : 8);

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
  if constexpr (kElement == Element::nibble) {
    return hn::ConvertTo(d, hn::Sub(nibbles_of(octet, row, vector), zero));
  } else {
    const size_t at = row * kPanelWidth + vector * kFloatLanes;
    const auto quants = hn::LoadU(QuantizedBytes(), reinterpret_cast<const uint8_t*>(octet) + at);
    return hn::ConvertTo(d, hn::Sub(hn::PromoteTo(Ints(), quants), zero));
  }
}

}  // namespace onnxrun::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
