#include "runtime/graph/sizes.hpp"

#include <algorithm>
#include <atomic>

namespace onnxrun {
namespace {

// What is not known is kUnknown - (serial * kLabels + label). Serial 0 equals nothing, not even
// itself, and label 0 is no name.
constexpr int64_t kLabels = 1 << 16;

int64_t label_of(int64_t size) { return is_known(size) ? 0 : (kUnknown - size) % kLabels; }
bool is_determined(int64_t size) { return is_known(size) || size <= kUnknown - kLabels; }

}  // namespace

bool is_known(const Shape& shape) {
  return std::ranges::all_of(shape, [](int64_t size) { return is_known(size); });
}

bool same_size(int64_t a, int64_t b) { return a == b && is_determined(a); }

bool same_shape(const Shape& a, const Shape& b) { return std::ranges::equal(a, b, same_size); }

bool may_equal(const Shape& a, const Shape& b) {
  return std::ranges::equal(a, b, [](int64_t x, int64_t y) { return may_equal(x, y); });
}

int64_t either(int64_t a, int64_t b) {
  if (a == b) return a;
  return kUnknown - (label_of(a) == label_of(b) ? label_of(a) : 0);
}

int64_t count_of(const Shape& shape, size_t first, size_t last) {
  Shape known = shape.slice(first, last);
  int64_t unknown = 1;
  for (int64_t& size : known) {
    if (is_known(size)) continue;
    unknown = unknown == 1 ? size : kUnknown;
    size = 1;
  }
  const int64_t count = known.elements();
  return unknown == 1 || count == 0 ? count : count == 1 ? unknown : kUnknown;
}

void assign_symbols(Shape& shape) {
  // Bodies share their symbols with the graphs around them, so one count serves all.
  static std::atomic<int64_t> serial;
  for (int64_t& size : shape) {
    if (!is_determined(size)) size -= ++serial * kLabels;
  }
}

Shape SizeNames::shape_of(std::span<const Dimension> declared) {
  Shape shape;
  for (const Dimension& axis : declared) {
    const auto [entry, is_new] = labels_.try_emplace(axis.name, std::ssize(names_));
    if (is_new) names_.push_back(axis.name);
    const int64_t label = entry->second < kLabels ? entry->second : 0;
    shape.push_back(axis.size >= 0 ? axis.size : kUnknown - label);
  }
  return shape;
}

std::vector<Dimension> SizeNames::dimensions_of(const Shape& shape) const {
  std::vector<Dimension> dimensions;
  for (const int64_t size : shape) {
    // A hugely negative attribute passes for a symbol, with any label, until its node is prepared.
    const size_t label = label_of(size);
    dimensions.push_back({is_known(size) ? size : -1, names_[label < names_.size() ? label : 0]});
  }
  return dimensions;
}

}  // namespace onnxrun
