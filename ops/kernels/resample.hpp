#pragma once

// Weighted sums of chosen elements or rows: the arithmetic of every interpolation.

#include <cstddef>
#include <cstdint>
#include <vector>

namespace onnxrun {

/// A table's stride is a multiple of this, and its padding holds valid indices.
inline constexpr size_t kTapAlignment = 16;

struct SourceWindow {
  int32_t start = 0;
  int32_t vectors = 0;
};

/// For each of `count` results, the `taps` elements that it is made from. Tap t of result i is at
/// [t * stride + i].
template <class T>
struct Taps {
  size_t taps = 0;
  size_t count = 0;
  size_t stride = 0;
  const int32_t* index = nullptr;
  /// A tap of weight 0 adds nothing, even if its element is not finite. Null for a single tap of
  /// floats, whose bits are moved.
  const T* weight = nullptr;
  /// Optional, from find_windows(), with the number of elements in the source.
  const SourceWindow* windows = nullptr;
  size_t source_size = 0;
};

/// For each vector of results, the one or two vectors of the source that hold all its taps, if
/// there are such. Shuffling those is several times faster than gathering.
std::vector<SourceWindow> find_windows(const Taps<float>& taps);

void gather_taps(const float* source, const Taps<float>& taps, float* target);
void gather_taps(const double* source, const Taps<double>& taps, double* target);

/// Rows of `length` elements, of which `taps` are summed: row index[t * stride] with weight
/// weight[t * stride]. As in Taps, a row of weight 0 adds nothing.
template <class T>
struct RowBlend {
  size_t taps;
  size_t stride;
  const int32_t* index;
  const T* weight;
  size_t length;
  /// The distance between rows, in the source and the target.
  size_t pitch = length;
};

/// Makes `count` rows, each with the next column of the table.
void blend_rows(const float* rows, const RowBlend<float>& blend, size_t count, float* target);
void blend_rows(const double* rows, const RowBlend<double>& blend, size_t count, double* target);

/// target += row
void add_row(const float* row, size_t length, float* target);

}  // namespace onnxrun
