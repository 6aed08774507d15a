// How a register tile's sums reach C. Included once for each instruction set.
#if defined(ONNXRUN_GEMM_OUTPUT_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef ONNXRUN_GEMM_OUTPUT_INL
#undef ONNXRUN_GEMM_OUTPUT_INL
#else
#define ONNXRUN_GEMM_OUTPUT_INL
#endif

#include "ops/kernels/gemm/gemm.hpp"
#include "ops/kernels/simd/tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE {

/// The columns of C that one panel makes, a stretch of the depth after another.
struct PanelOutput {
  PanelOutput(const Product& product, size_t column, size_t columns)
      : c(product.c + column),
        c_stride(product.c_stride),
        last_lanes((columns - 1) % kFloatLanes + 1),
        bias(product.bias ? product.bias + column : nullptr),
        addend(product.addend ? product.addend + column : nullptr),
        addend_stride(product.addend_stride) {}

  /// Call before the last stretch.
  void finish(const Product& product) {
    clamp = product.clamp != Clamp{} ? &product.clamp : nullptr;
  }
  /// Call after any other, so that the next adds to it.
  void accumulate() {
    bias = nullptr;
    addend = c;
    addend_stride = c_stride;
  }

  template <size_t kVectors>
  HWY_INLINE FloatVector load_bias(size_t vector) const {
    if (!bias) return hn::Zero(Floats());
    return load_up_to(bias + vector * kFloatLanes,
                      vector + 1 < kVectors ? kFloatLanes : last_lanes);
  }

  HWY_INLINE void prefetch(size_t row, size_t column) const {
    __builtin_prefetch((addend ? addend + row * addend_stride : c + row * c_stride) + column);
  }

  /// row_of(r) is the row of C for sums[r].
  template <class RowOf, size_t kRows, size_t kVectors>
  HWY_INLINE void store(const RowOf& row_of, FloatVector (&sums)[kRows][kVectors]) const {
    const Floats d;
    // Copies, since for all the compiler knows a store to C might change the members.
    const size_t lanes = std::min(last_lanes, kFloatLanes);
    const size_t stride = c_stride;
    if (addend) {
      ONNXRUN_UNROLLED
      for (size_t r = 0; r < kRows; ++r) {
        ONNXRUN_UNROLLED
        for (size_t v = 0; v < kVectors; ++v) {
          const float* at = addend + row_of(r) * addend_stride + v * kFloatLanes;
          sums[r][v] =
              hn::Add(sums[r][v], v + 1 < kVectors ? hn::LoadU(d, at) : load_up_to(at, lanes));
        }
      }
    }
    if (clamp) {
      const FloatVector low = hn::Set(d, clamp->low);
      const FloatVector high = hn::Set(d, clamp->high);
      ONNXRUN_UNROLLED
      for (size_t r = 0; r < kRows; ++r) {
        ONNXRUN_UNROLLED
        for (size_t v = 0; v < kVectors; ++v) sums[r][v] = clamped(sums[r][v], low, high);
      }
    }
    float* const first = c;
    ONNXRUN_UNROLLED
    for (size_t r = 0; r < kRows; ++r) {
      float* to = first + row_of(r) * stride;
      ONNXRUN_UNROLLED
      for (size_t v = 0; v + 1 < kVectors; ++v) hn::StoreU(sums[r][v], d, to + v * kFloatLanes);
      store_up_to(sums[r][kVectors - 1], to + (kVectors - 1) * kFloatLanes, lanes);
    }
  }

  float* c;
  size_t c_stride;
  /// How many lanes of the last vector exist.
  size_t last_lanes;
  const float* bias;
  const float* addend;
  size_t addend_stride;
  const Clamp* clamp = nullptr;
};

}  // namespace onnxrun::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
