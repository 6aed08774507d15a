// Lays out 8-bit weights for integer_gemm.cpp.

#include <algorithm>

#include "ops/kernels/quantized/integer_gemm.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/kernels/quantized/integer_pack.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "ops/kernels/quantized/integer_panel-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE {
namespace {

bool needs_spills() { return kDotMaySaturate && !has_native_dot(); }

/// Reads columns [column, column + width) of the rows from `depth` on, shifted to be signed.
void read_step(const QuantizedMatrix& matrix, size_t depth, size_t column, size_t width,
               Step& step) {
  const Ints d;
  const size_t rows = std::min(kStepDepth, matrix.depth - depth);
  const size_t channels = matrix.depth / matrix.taps;
  const uint8_t flip = matrix.is_signed ? 0 : 0x80;
  step = {};
  for (size_t row = 0; row < rows; ++row) {
    const size_t k = depth + row;
    const size_t source = matrix.taps == 1 ? k : k % channels * matrix.taps + k / channels;
    const uint8_t* quants =
        matrix.data + source * matrix.depth_stride + column * matrix.column_stride;
    size_t done = 0;
    for (; matrix.column_stride == 1 && done + kFloatLanes <= width; done += kFloatLanes) {
      const IntVector bytes =
          hn::Xor(hn::PromoteTo(d, hn::LoadU(QuantizedBytes(), quants + done)), hn::Set(d, flip));
      int32_t* words = step.words + done;
      hn::StoreU(hn::Or(hn::LoadU(d, words), hn::ShiftLeftSame(bytes, 8 * row)), d, words);
    }
    uint8_t* target = reinterpret_cast<uint8_t*>(step.words) + row;
    const size_t stride = matrix.column_stride;
    for (; done < width; ++done) target[done * kStepDepth] = quants[done * stride] ^ flip;
  }
}

/// The sum of the two signed bytes at the top of each lane.
HWY_INLINE IntVector top_pair(IntVector words) {
  return hn::Add(hn::ShiftRight<24>(words), hn::ShiftRight<24>(hn::ShiftLeft<8>(words)));
}

void add_column_sums(const Step& step, int32_t* sums) {
  const Ints d;
  for (size_t i = 0; i < kPanelWidth; i += kFloatLanes) {
    const IntVector words = hn::LoadU(d, step.words + i);
    const IntVector sum = hn::Add(top_pair(words), top_pair(hn::ShiftLeft<16>(words)));
    hn::StoreU(hn::Add(hn::LoadU(d, sums + i), sum), d, sums + i);
  }
}

/// Moves the weights that could saturate a pair to `spill`, and returns whether there were any.
bool split_step(Step& step, Step& spill) {
  const Ints d;
  // 255 * 128 fits int16. A pair of opposite signs is safer than either weight alone.
  const auto second_if_unsafe = [&](IntVector pair, uint32_t second) HWY_ATTR {
    return hn::IfThenElseZero(hn::Gt(hn::Abs(pair), hn::Set(d, 128)),
                              hn::Set(d, static_cast<int32_t>(second)));
  };
  bool any = false;
  for (size_t i = 0; i < kPanelWidth; i += kFloatLanes) {
    const IntVector words = hn::LoadU(d, step.words + i);
    const IntVector moved = hn::Or(second_if_unsafe(top_pair(hn::ShiftLeft<16>(words)), 0xff00),
                                   second_if_unsafe(top_pair(words), 0xff000000));
    hn::StoreU(hn::AndNot(moved, words), d, step.words + i);
    hn::StoreU(hn::And(moved, words), d, spill.words + i);
    any = any || !hn::AllTrue(d, hn::Eq(moved, hn::Zero(d)));
  }
  return any;
}

size_t pack_integer_weights(const QuantizedMatrix& matrix, std::byte* target) {
  const PanelLayout layout(matrix.depth, matrix.columns);
  auto* header = reinterpret_cast<PanelHeader*>(target);
  auto* step = reinterpret_cast<Step*>(target + layout.steps_offset);
  auto* spills = reinterpret_cast<Spill*>(target + layout.spills_offset);
  const bool split = needs_spills();
  size_t spilled = 0;
  for (size_t column = 0; column < matrix.columns; column += kPanelWidth, ++header) {
    *header = {.first_spill = spilled};
    for (size_t depth = 0; depth < matrix.depth; depth += kStepDepth, ++step) {
      read_step(matrix, depth, column, std::min(kPanelWidth, matrix.columns - column), *step);
      add_column_sums(*step, header->column_sums);
      if (split && split_step(*step, spills[spilled].step)) spills[spilled++].depth = depth;
    }
    header->last_spill = spilled;
  }
  return layout.size_with(spilled);
}

void unpack_integer_weights(const std::byte* packed, size_t depth, size_t columns, int8_t* target) {
  const PanelLayout layout(depth, columns);
  const auto* header = reinterpret_cast<const PanelHeader*>(packed);
  const auto* step = reinterpret_cast<const Step*>(packed + layout.steps_offset);
  const auto* spills = reinterpret_cast<const Spill*>(packed + layout.spills_offset);
  for (size_t column = 0; column < columns; column += kPanelWidth, ++header) {
    for (size_t first = 0, spill = header->first_spill; first < depth;
         first += kStepDepth, ++step) {
      const bool is_split = spill < header->last_spill && spills[spill].depth == first;
      const Step& rest = is_split ? spills[spill++].step : *step;
      for (size_t i = 0; i < std::min(kPanelWidth, columns - column); ++i) {
        int32_t word = step->words[i] | rest.words[i];
        for (size_t k = first; k < std::min(depth, first + kStepDepth); ++k, word >>= 8) {
          target[k * columns + column + i] = static_cast<int8_t>(word);
        }
      }
    }
  }
}

/// With no matrix, the most that one of this shape takes.
size_t packed_bytes(const std::byte* packed, size_t depth, size_t columns) {
  const PanelLayout layout(depth, columns);
  if (!needs_spills() || columns == 0) return layout.size_with(0);
  if (packed == nullptr) return layout.size_with(layout.panels * layout.steps);
  const auto* headers = reinterpret_cast<const PanelHeader*>(packed);
  return layout.size_with(headers[layout.panels - 1].last_spill);
}

}  // namespace
}  // namespace onnxrun::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxrun {

size_t pack(const QuantizedMatrix& matrix, std::byte* target) {
  return ONNXRUN_DISPATCH(pack_integer_weights)(matrix, target);
}

void unpack(const std::byte* packed, size_t depth, size_t columns, int8_t* target) {
  ONNXRUN_DISPATCH(unpack_integer_weights)(packed, depth, columns, target);
}

size_t packed_quantized_size(const std::byte* packed, size_t depth, size_t columns) {
  return ONNXRUN_DISPATCH(packed_bytes)(packed, depth, columns);
}

size_t packed_quantized_bound(size_t depth, size_t columns) {
  return packed_quantized_size(nullptr, depth, columns);
}

}  // namespace onnxrun
#endif
