#pragma once

// Sizes as they are known before a run. A Shape holds them like any others, so one shape rule
// serves both the passes and `prepare`, for which all are known.
//
// A size is a number, kUnknown, or a symbol: a size that is not known but is the same wherever the
// symbol stands. Only equality is tracked, so `batch + 1` is simply unknown.

#include <cstdint>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "onnxrun/value.hpp"

namespace onnxrun {

/// Symbols lie below this, and numbers above. A tensor has at most 2^56 elements.
inline constexpr int64_t kUnknown = -(int64_t{1} << 61);

constexpr bool is_known(int64_t size) { return size > kUnknown; }
bool is_known(const Shape& shape);

/// Whether two sizes are certain to be equal.
bool same_size(int64_t a, int64_t b);
bool same_shape(const Shape& a, const Shape& b);
/// False only if they are certain to differ. This is what a rule requires.
constexpr bool may_equal(int64_t a, int64_t b) { return a == b || !is_known(a) || !is_known(b); }
bool may_equal(const Shape& a, const Shape& b);
constexpr bool may_divide(int64_t size, int64_t by) { return !is_known(size) || size % by == 0; }

/// The better known of two sizes that have to be equal.
constexpr int64_t fuller(int64_t a, int64_t b) { return is_known(b) ? b : a; }
/// What is known of a size that may be either of two.
int64_t either(int64_t a, int64_t b);

/// `formula(sizes...)` if they are all known, as in computed(std::plus(), a, b).
template <class Formula, class... Sizes>
int64_t computed(const Formula& formula, Sizes... sizes) {
  return (is_known(sizes) && ...) ? static_cast<int64_t>(formula(sizes...)) : kUnknown;
}
/// Shape::elements, for sizes that may be unknown.
int64_t count_of(const Shape& shape, size_t first = 0, size_t last = kMaxRank);

/// Gives a new symbol to each size that is neither a number nor a symbol yet.
void assign_symbols(Shape& shape);

/// The names that a model gives its inputs' free axes. They are only labels: nothing checks that
/// two axes called "batch" are equally long, so each gets a symbol of its own.
class SizeNames {
 public:
  Shape shape_of(std::span<const Dimension> declared);
  std::vector<Dimension> dimensions_of(const Shape& shape) const;

 private:
  std::vector<std::string> names_{""};
  std::unordered_map<std::string, int64_t> labels_{{"", 0}};
};

}  // namespace onnxrun
