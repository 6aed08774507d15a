#include "ops/kernels/reduction/reduction.hpp"

#include <algorithm>

#include "ops/kernels/copy/plane_copy.hpp"

namespace onnxrun {
namespace {

// Either chunk adds up at most a few hundred numbers in sequence.
constexpr int64_t kRowChunk = 8192;
constexpr int64_t kColumnChunk = 512;
// The results of a band of columns stay in the first cache.
constexpr int64_t kBandBytes = 4096;
// Folding the lanes of a vector takes longer than turning so short a row into a column.
constexpr int64_t kShortRow = 12;
constexpr int64_t kManyRows = 16;
constexpr double kByteCost = 0.012;

}  // namespace

Reduction::Reduction(DType dtype, Fold fold, const Shape& shape, uint32_t axes)
    : dtype_(dtype), width_(static_cast<int64_t>(size_of(dtype))) {
  Shape left = shape;
  const auto folded = [&](size_t axis) { return (axes >> axis & 1) != 0; };
  if (shape.elements() == 0) {
    for (size_t axis = 0; axis < left.size(); ++axis) left[axis] = folded(axis) ? 1 : left[axis];
    add_stages(fold, left.elements(), 0, 1);
    return;
  }
  // The longest stretch of neighbouring axes goes first, as that leaves the least for the others.
  while (true) {
    size_t best_first = 0;
    size_t best_last = 0;
    for (size_t first = 0, last = 0; first < left.size(); first = ++last) {
      while (last < left.size() && (folded(last) || left[last] == 1)) ++last;
      if (left.elements(first, last) > left.elements(best_first, best_last)) {
        best_first = first;
        best_last = last;
      }
    }
    if (best_first == best_last) break;
    add_stages(fold, left.elements(0, best_first), left.elements(best_first, best_last),
               left.elements(best_last));
    std::fill(left.begin() + best_first, left.begin() + best_last, 1);
  }
  if (stages_.empty()) add_stages(fold, 1, 1, left.elements());
}

void Reduction::add_stages(Fold& fold, int64_t outer, int64_t length, int64_t inner) {
  do {
    if (!stages_.empty()) {
      scratch_bytes_ += round_up<size_t>(outer * length * inner * width_, kAlignment);
    }
    const int64_t chunk = inner == 1 ? kRowChunk : kColumnChunk;
    const int64_t chunks = std::max<int64_t>(ceil_div(length, chunk), 1);
    stages_.push_back(
        {choose_fold(dtype_, fold), outer, length, inner, chunk, chunks, scratch_bytes_});
    if (fold == Fold::sum_magnitudes || fold == Fold::sum_squares) fold = Fold::sum;
    length = chunks;
  } while (length > 1);
}

void Reduction::fold_short_rows(const Stage& stage, const std::byte* x, std::byte* y,
                                int64_t count) const {
  constexpr int64_t kTileBytes = 512;
  alignas(kAlignment) std::byte tile[kShortRow * kTileBytes];
  const int64_t most = kTileBytes / width_;
  Plane plane = {{stage.length, width_, kTileBytes}, {most, stage.length * width_, width_}, width_};
  const PlaneCopy transpose = choose_plane_copy(dtype_, plane);
  for (int64_t row = 0; row < count; row += most) {
    plane.columns.count = std::min(most, count - row);
    transpose(plane, x + row * stage.length * width_, tile);
    stage.loops.columns(tile, y + row * width_, plane.columns.count, stage.length, most);
  }
}

void Reduction::fold_rows(const Stage& stage, const std::byte* x, std::byte* y,
                          ThreadPool& pool) const {
  const auto fold_range = [&](int64_t first, int64_t last, size_t) {
    if (stage.chunks > 1) {
      for (; first < last; ++first) {
        const int64_t start = first % stage.chunks * stage.chunk;
        stage.loops.rows(x + (first / stage.chunks * stage.length + start) * width_,
                         y + first * width_, 1, std::min(stage.chunk, stage.length - start), 0);
      }
      return;
    }
    const std::byte* from = x + first * stage.length * width_;
    if (stage.length > 1 && stage.length <= kShortRow && stage.outer >= kManyRows) {
      return fold_short_rows(stage, from, y + first * width_, last - first);
    }
    stage.loops.rows(from, y + first * width_, last - first, stage.length, stage.length);
  };
  const double cost = 0.5 + kByteCost * width_ * std::min(stage.chunk, stage.length);
  pool.for_ranges(stage.outer * stage.chunks, cost, fold_range);
}

void Reduction::fold_columns(const Stage& stage, const std::byte* x, std::byte* y,
                             ThreadPool& pool) const {
  const int64_t band = kBandBytes / width_;
  const int64_t bands = ceil_div(stage.inner, band);
  const auto fold_range = [&](int64_t task, int64_t last, size_t) {
    for (; task < last; ++task) {
      const int64_t result = task / bands;
      const int64_t column = task % bands * band;
      const int64_t start = result % stage.chunks * stage.chunk;
      const int64_t row = result / stage.chunks * stage.length + start;
      stage.loops.columns(x + (row * stage.inner + column) * width_,
                          y + (result * stage.inner + column) * width_,
                          std::min(band, stage.inner - column),
                          std::min(stage.chunk, stage.length - start), stage.inner);
    }
  };
  const double row_cost = 0.3 + kByteCost * width_ * std::min(band, stage.inner);
  pool.for_ranges(stage.outer * stage.chunks * bands,
                  5 + row_cost * std::min(stage.chunk, stage.length), fold_range);
}

void Reduction::operator()(const void* source, void* target, std::byte* scratch,
                           ThreadPool& pool) const {
  const auto* x = static_cast<const std::byte*>(source);
  for (const Stage& stage : stages_) {
    std::byte* y = &stage == &stages_.back() ? static_cast<std::byte*>(target)
                                             : scratch + stage.scratch_offset;
    stage.inner == 1 ? fold_rows(stage, x, y, pool) : fold_columns(stage, x, y, pool);
    x = y;
  }
}

}  // namespace onnxrun
