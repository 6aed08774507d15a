// The layout of packed 8-bit weights. Included once for each instruction set.
#if defined(ONNXRUN_INTEGER_PANEL_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef ONNXRUN_INTEGER_PANEL_INL
#undef ONNXRUN_INTEGER_PANEL_INL
#else
#define ONNXRUN_INTEGER_PANEL_INL
#endif

#include "ops/kernels/simd/dot-inl.hpp"
#include "runtime/base/buffer.hpp"

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE {

inline constexpr size_t kStepDepth = 4;

/// Four consecutive signed weights of each column of a panel.
struct Step {
  int32_t words[kPanelWidth];
};

/// Without VNNI, x86 adds neighbouring products in 16 bits and saturates. Where a pair of weights
/// could make it, the second is taken out of its step and put in a further one, at the same depth.
/// Trained weights need few of these, and the worst case doubles the work.
struct Spill {
  Step step;
  alignas(sizeof(IntVector)) size_t depth;
};

struct alignas(kAlignment) PanelHeader {
  int32_t column_sums[kPanelWidth];
  size_t first_spill;
  size_t last_spill;
};

/// All the headers, then each panel's steps, then all the spills. The offsets are in bytes.
struct PanelLayout {
  PanelLayout(size_t depth, size_t columns)
      : panels(ceil_div(columns, kPanelWidth)),
        steps(ceil_div(depth, kStepDepth)),
        steps_offset(panels * sizeof(PanelHeader)),
        spills_offset(steps_offset + panels * steps * sizeof(Step)) {}

  size_t size_with(size_t spills) const {
    return round_up(spills_offset + spills * sizeof(Spill), kAlignment);
  }

  size_t panels;
  size_t steps;
  size_t steps_offset;
  size_t spills_offset;
};

}  // namespace onnxrun::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
