#include <cmath>

#include "ops/common/operator.hpp"
#include "ops/families/families.hpp"
#include "ops/families/sorting/order_key.hpp"
#include "runtime/base/interruption.hpp"

namespace onnxrun {
namespace {

struct Box {
  Box(const float* given, bool centred) {
    for (const int axis : {0, 1}) {
      const float a = centred ? given[axis] - given[axis + 2] / 2 : given[axis];
      const float b = centred ? given[axis] + given[axis + 2] / 2 : given[axis + 2];
      low[axis] = std::min(a, b);
      high[axis] = std::max(a, b);
    }
    area = (high[0] - low[0]) * (high[1] - low[1]);
  }
  float low[2];
  float high[2];
  float area;
};

/// Kept boxes, side by side so that the compiler can test a candidate against all at once. A place
/// that is not yet taken holds an empty box.
struct BoxGroup {
  static constexpr size_t kSize = 16;

  void set(size_t i, const Box& box) {
    for (const int axis : {0, 1}) {
      low[axis][i] = box.low[axis];
      high[axis][i] = box.high[axis];
    }
    area[i] = box.area;
  }

  bool suppresses(const Box& box, float threshold) const {
    const auto overlap = [&](int axis, size_t i) {
      const float start = low[axis][i] > box.low[axis] ? low[axis][i] : box.low[axis];
      const float end = high[axis][i] < box.high[axis] ? high[axis][i] : box.high[axis];
      return end - start;
    };
    int found = 0;
    for (size_t i = 0; i < kSize; ++i) {
      const float height = overlap(0, i);
      const float width = overlap(1, i);
      const float common = height * width;
      found |= (height > 0) & (width > 0) & (common / (area[i] + box.area - common) > threshold);
    }
    return found != 0;
  }

  float low[2][kSize] = {};
  float high[2][kSize] = {};
  float area[kSize] = {};
};

/// What a node keeps between runs, so that it need not allocate.
struct Lists {
  /// A score's key above the complement of its box, so that the first of equals is the greatest.
  std::vector<uint64_t> candidates;
  std::vector<BoxGroup> kept;
  std::vector<int64_t> selected;
};

void suppress(Run& run, Lists& lists, bool centred) {
  const int64_t limit = run.has_input(2) ? to_integer(run.input(2)) : 0;
  const float overlap = run.has_input(3) ? to_real(run.input(3)) : 0;
  require(overlap >= 0 && overlap <= 1, "iou_threshold is {}, but must be in [0, 1]", overlap);
  const bool filters = run.has_input(4);
  const float lowest = filters ? to_real(run.input(4)) : 0;
  const Shape& shape = run.shape(1);
  std::vector<uint64_t>& heap = lists.candidates;

  lists.selected.clear();
  InterruptionMeter meter;
  const int64_t rows = limit > 0 && shape[2] > 0 ? shape[0] * shape[1] : 0;
  for (int64_t row = 0; row < rows; ++row) {
    const float* scores = run.in<float>(1) + row * shape[2];
    const float* boxes = run.in<float>(0) + row / shape[1] * shape[2] * 4;
    meter.spend(shape[2]);
    heap.clear();
    for (uint32_t i = 0, count = shape[2]; i < count; ++i) {
      if (filters ? scores[i] > lowest : !std::isnan(scores[i])) {
        heap.push_back(uint64_t{order_key(scores[i])} << 32 | ~i);
      }
    }
    std::make_heap(heap.begin(), heap.end());
    lists.kept.clear();
    for (int64_t count = 0; count < limit && !heap.empty(); heap.pop_back()) {
      meter.spend(50 + 10 * lists.kept.size());
      std::pop_heap(heap.begin(), heap.end());
      const int64_t best = ~static_cast<uint32_t>(heap.back());
      const Box box(boxes + 4 * best, centred);
      const auto suppresses = [&](const BoxGroup& group) { return group.suppresses(box, overlap); };
      if (std::ranges::any_of(lists.kept, suppresses)) continue;
      if (count % BoxGroup::kSize == 0) lists.kept.emplace_back();
      lists.kept.back().set(count++ % BoxGroup::kSize, box);
      for (const int64_t index : {row / shape[1], row % shape[1], best}) {
        lists.selected.push_back(index);
      }
    }
  }
  Tensor& y = run.allocate(0, DType::int64, {std::ssize(lists.selected) / 3, 3});
  std::ranges::copy(lists.selected, y.data<int64_t>().begin());
}

Kernel non_max_suppression(Prepare& op) {
  const Shape& scores = op.shape(1);
  require(
      scores.size() == 3 && op.shape(0) == Shape{scores[0], scores[2], 4} && scores[2] <= INT32_MAX,
      "the boxes {} do not fit the scores {}", op.shape(0), scores);
  const int64_t format = op.attributes().integer("center_point_box");
  require(format == 0 || format == 1, "center_point_box cannot be {}", format);
  return [format, lists = op.state([] { return Lists(); })](Run& run) {
    suppress(run, *lists, format == 1);
  };
}

void infer_selection(const Infer& op) { op.output(0, {kUnknown, 3}); }

constexpr OpRow kRows[] = {
    {"NonMaxSuppression",
     {10, 11},
     non_max_suppression,
     {.shape = infer_selection, .any_rank = true}},
};

}  // namespace

std::span<const OpRow> suppression_ops() { return selected<kRows>(); }

}  // namespace onnxrun
