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

/// Sums that are scaled only afterwards need elements of A under this, so as not to overflow.
inline constexpr float kLargestUnscaled = 1e30f;

/// How far ahead of the weights in use to fetch, in bytes.
inline constexpr size_t kFetchDistance = 4 << 10;
/// Translating the address of a small page takes several trips to memory, the more in a virtual
/// machine. So one line of each block is fetched earlier still.
inline constexpr size_t kTranslationDistance = 32 << 10;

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

/// Reads the blocks of a panel, from the one that starts at row `first`.
class WeightBlock {
 public:
  HWY_NOINLINE WeightBlock(const CompressedProduct& product, size_t panel, size_t first)
      : format_(product.format),
        bytes_(kPanelWidth * (format_.header_bytes() + format_.block * format_.bits() / 8)),
        next_(product.b + kPanelWidth * panel * format_.column_bytes() +
              first / format_.block * bytes_) {
    const IntVector midway = hn::Set(Ints(), 1 << (format_.bits() - 1));
    for (size_t i = 0; i < kPanelWidth; i += kFloatLanes) hn::Store(midway, Ints(), zeros_ + i);
  }

  /// Reads the next block's scales and zero points, and returns its rows.
  HWY_NOINLINE const std::byte* open() { return open_inline(); }
  /// For the kernels that do least with each block.
  HWY_INLINE const std::byte* open_inline() {
    const std::byte* header = next_;
    next_ += bytes_;
    __builtin_prefetch(next_ + kTranslationDistance, 0, 2);
    if (format_.scale_type == DType::bfloat16) return read_header<hwy::bfloat16_t>(header);
    if (format_.scale_type == DType::float16) return read_header<hwy::float16_t>(header);
    return read_header<float>(header);
  }

  HWY_INLINE FloatVector scale(size_t vector) const {
    return hn::Load(Floats(), scales_ + vector * kFloatLanes);
  }
  HWY_INLINE IntVector zero(size_t vector) const {
    return hn::Load(Ints(), zeros_ + vector * kFloatLanes);
  }

 private:
  template <class Scale>
  HWY_INLINE const std::byte* read_header(const std::byte* header) {
    const auto* given = reinterpret_cast<const Scale*>(header);
    ONNXRUN_UNROLLED
    for (size_t i = 0; i < kPanelWidth; i += kFloatLanes) {
      const auto scales = hn::LoadU(hn::Rebind<Scale, Floats>(), given + i);
      if constexpr (std::is_same_v<Scale, float>) {
        hn::Store(scales, Floats(), scales_ + i);
      } else {
        hn::Store(hn::PromoteTo(Floats(), scales), Floats(), scales_ + i);
      }
    }
    header += kPanelWidth * sizeof(Scale);
    if (!format_.has_zeros) return header;
    for (size_t i = 0; i < kPanelWidth; i += kFloatLanes) {
      const auto zeros = load_bytes(QuantizedBytes(), header + i);
      hn::Store(hn::PromoteTo(Ints(), zeros), Ints(), zeros_ + i);
    }
    return header + kPanelWidth;
  }

  HWY_ALIGN float scales_[kPanelWidth];
  HWY_ALIGN int32_t zeros_[kPanelWidth];
  const CompressedFormat& format_;
  const size_t bytes_;
  const std::byte* next_;
};

template <Element kElement>
constexpr size_t kOctetBytes = kPanelWidth*(kElement == Element::nibble ? 4 : 8);

HWY_INLINE IntVector words_of(const std::byte* weights, size_t vector) {
  return hn::LoadU(Ints(), reinterpret_cast<const int32_t*>(weights) + vector * kFloatLanes);
}

HWY_INLINE IntVector nibbles_of(const std::byte* octet, size_t row, size_t vector) {
  const IntVector shifted = hn::ShiftRightSame(words_of(octet, vector), row % 4 * 8 + row / 4 * 4);
  return hn::And(shifted, hn::Set(Ints(), 15));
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
  const IntVector quants =
      kElement == Element::nibble
          ? nibbles_of(octet, row, vector)
          : byte_of(words_of(octet + row / 4 * 4 * kPanelWidth, vector), row % 4);
  return hn::ConvertTo(Floats(), hn::Sub(quants, zero));
}

/// Zeroes a tile's totals. The compiler would do so with a string instruction, which is slow to
/// start.
template <size_t kRows>
HWY_INLINE void clear(float (*totals)[kPanelWidth]) {
  ONNXRUN_UNROLLED
  for (size_t i = 0; i < kRows * kPanelWidth; i += kFloatLanes) {
    hn::Store(hn::Zero(Floats()), Floats(), totals[i / kPanelWidth] + i % kPanelWidth);
  }
}

}  // namespace onnxrun::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
