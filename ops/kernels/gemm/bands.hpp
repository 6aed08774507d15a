#pragma once

// Products whose A is scaled and copied on the way in, a band of rows and a stretch of the depth at
// a time: those in int16, and those of floats by Winograd's inner product.

#include "ops/kernels/gemm/gemm.hpp"

namespace onnxrun {

inline constexpr size_t kMostBandRows = 384;
/// The floats from one copied row to the next: an odd number of cache lines, so that the rows of a
/// tile do not compete for the same sets.
inline constexpr size_t kStagedStride = kMaxStretch + 16;
/// So many rows are gathered and measured at a time.
inline constexpr size_t kStagedGroup = 16;
/// A thread's scratch has room for a stretch of some columns of B, then for a gathered group, then
/// for the band.
inline constexpr size_t kStagedColumnFloats = kMaxStretch * kMaxPanelWidth / 2;
inline constexpr size_t kFloatsBeforeBand = kStagedColumnFloats + kStagedGroup * kStagedStride;

/// The estimated time of a product in int16, or of paired floats, over that of a plain one. It is 1
/// where this CPU cannot gain so. `gathered` is whether it has Product::gather.
double banded_time(PanelFormat format, size_t rows, size_t depth, size_t columns, bool gathered);

size_t band_scratch_floats(const PackedMatrix& b, size_t rows);
void multiply_in_bands(const Product& product, ThreadPool& pool);

void multiply_int16_band(const Product& product, const Block& band, size_t thread, float* scratch);
void multiply_paired_band(const Product& product, const Block& band, size_t thread, float* scratch);

}  // namespace onnxrun
