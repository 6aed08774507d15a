#pragma once

// Matrix products C = A x B, with B packed beforehand. An element of C has the same bits however
// the rows and columns are split between calls or threads.

#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>

#include "runtime/base/function_ref.hpp"
#include "runtime/base/thread_pool.hpp"

namespace onnxrun {

/// The floats in a vector, and the columns in a panel, on this CPU.
size_t float_lanes();
size_t panel_width();
inline constexpr size_t kMaxPanelWidth = 64;

/// The depth is summed in stretches of this many rows, the last perhaps fewer. They are even, and
/// short enough for one of a panel, and the next being fetched, to stay in the second-level cache.
inline constexpr size_t kMaxStretch = 512;
inline size_t stretch_of(size_t depth) {
  return depth <= kMaxStretch ? depth
                              : round_up<size_t>(ceil_div(depth, ceil_div(depth, kMaxStretch)), 2);
}

/// What panels hold. The 16-bit floats give the bits that float32 would, from half the memory.
/// int16 also rounds A, to about float16's accuracy, and is twice as fast where it is offered.
enum class PanelFormat : uint8_t { float32, float16, bfloat16, int16 };

/// A [depth, columns] matrix as consecutive row-major panels of panel_width() columns. The last
/// panel is only as wide as it needs to be, rounded up with zeros to whole vectors.
struct PackedMatrix {
  const float* data = nullptr;
  size_t depth = 0;
  size_t columns = 0;
  /// If set, the matrix is not in panels but row-major with this stride, and each row must be
  /// readable up to a multiple of float_lanes(). Saves packing a small matrix that is used once.
  size_t stride = 0;
  /// The others need panels, an even depth, dense rows of A and Product::scratch.
  PanelFormat format = PanelFormat::float32;
  /// If set, products are paired (balance.hpp), which needs all that too but for the even depth.
  const float* balance = nullptr;

  /// Whether A is copied on the way in (bands.hpp).
  bool is_banded() const { return format == PanelFormat::int16 || balance != nullptr; }
  /// The room that a column takes, in floats.
  size_t column_words() const { return format == PanelFormat::float32 ? depth : depth / 2; }
  /// For int16, what the columns of a stretch are to be multiplied by, and what their paired sums
  /// start from. These follow the panels.
  const float* scales(size_t stretch) const {
    return data + (column_words() + 2 * stretch) * round_up(columns, float_lanes());
  }
  const float* corrections(size_t stretch) const {
    return scales(stretch) + round_up(columns, float_lanes());
  }
  /// Then comes what each row is to be multiplied by, and so each column of A.
  const float* row_scales() const { return scales(ceil_div(depth, stretch_of(depth))); }
  /// Columns [first, first + count). `first` is a multiple of panel_width(), and so is `count`
  /// unless it reaches the last column.
  PackedMatrix slice(size_t first, size_t count) const {
    return {data + first * (stride == 0 ? column_words() : 1), depth, count, stride, format};
  }
};

/// A [depth, columns] matrix of floats that may be unaligned. Strides count elements.
struct MatrixSource {
  const void* data = nullptr;
  size_t depth = 0;
  size_t columns = 0;
  size_t depth_stride = 0;
  size_t column_stride = 1;
  /// Multiplies every element.
  float scale = 1;
  /// If set, a further factor for each column.
  const float* column_scales = nullptr;
  /// Reorders the depth from [depth / taps, taps] to [taps, depth / taps], as filters need.
  size_t taps = 1;
};

/// The floats that pack() writes.
size_t packed_size(size_t depth, size_t columns);
/// `target` should be aligned to a cache line, for speed alone.
PackedMatrix pack(const MatrixSource& source, float* target);
PackedMatrix pack(const MatrixSource& source, float* target, ThreadPool& pool);

/// Bounds on a result. NaN passes through.
struct Clamp {
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();
  bool operator==(const Clamp&) const = default;
};

/// A rectangle of C.
struct Block {
  size_t row = 0;
  size_t rows = 0;
  size_t column = 0;
  size_t columns = 0;
};

/// C = clamp(A x B + bias + addend), where A is [rows, b.depth] and C is [rows, b.columns].
struct Product {
  size_t rows = 0;
  const float* a = nullptr;
  size_t a_stride = 0;
  PackedMatrix b;
  float* c = nullptr;
  size_t c_stride = 0;

  /// One value for each column, or null.
  const float* bias = nullptr;
  /// A matrix like C, or null. To accumulate, make it C itself.
  const float* addend = nullptr;
  size_t addend_stride = 0;
  Clamp clamp = {};
  /// Called on each finished part of C while it is in cache; `thread` is 0 in a serial product.
  FunctionRef<void(const Block& block, size_t thread)> finish = {};

  /// If set, row i of A starts at a + row_offsets[i] instead.
  const size_t* row_offsets = nullptr;
  /// If set, a row of A is not contiguous but made of equally long pieces at these offsets.
  std::span<const size_t> pieces = {};
  /// If set, a banded product has no `a` but calls this to write a block of it, in rows so far
  /// apart.
  FunctionRef<void(const Block& block, float* target, size_t stride)> gather = {};
  /// What the caller will read next from memory, to be fetched during the arithmetic.
  std::span<const float> upcoming = {};
  /// scratch_floats() for each thread, aligned.
  float* scratch = nullptr;
};

/// 0 for float32 that is not banded.
size_t scratch_floats(const PackedMatrix& b, size_t rows);

/// On the calling thread, without allocating, so it may be called from a pool's task. Not for
/// a banded B.
void multiply(const Product& product);
/// Shared between threads if that is worth it.
void multiply(const Product& product, ThreadPool& pool);

/// C += A x B on dense row-major matrices, with no packing, on the calling thread. For the types
/// whose products are rare: double, and uint32_t and uint64_t, which wrap.
template <class T>
void multiply_plain(size_t rows, size_t depth, size_t columns, const T* a, const T* b, T* c);

/// The dot product of `vector` with each row of a dense [rows, depth] matrix.
void multiply_by_vector(size_t rows, size_t depth, const float* matrix, const float* vector,
                        float* result, ThreadPool& pool);

}  // namespace onnxrun
