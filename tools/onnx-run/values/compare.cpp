#include "values/compare.hpp"

#include <cmath>
#include <limits>

#include "formats/files.hpp"
#include "text.hpp"
#include "values/elements.hpp"

namespace onnxrun::cli {
namespace {

// Counts the elements that differ and remembers the one that is furthest off.
struct Misses {
  void add(size_t index, double excess) {
    if (count == 0 || index != last) ++count;  // A complex number may miss in both parts.
    last = index;
    if (excess <= worst_excess) return;
    worst_excess = excess;
    worst = index;
  }

  size_t count = 0;
  size_t last = 0;
  size_t worst = 0;
  double worst_excess = -1;
};

// How far outside the tolerance a number is; zero or less if it is within.
double excess(double got, double expected, Tolerance tolerance) {
  if (got == expected || (std::isnan(got) && std::isnan(expected))) return 0;
  if (!std::isfinite(got) || !std::isfinite(expected)) {
    return std::numeric_limits<double>::infinity();
  }
  return std::abs(got - expected) - tolerance.absolute - tolerance.relative * std::abs(expected);
}

Misses find_misses(const Tensor& got, const Tensor& expected, Tolerance tolerance) {
  Misses misses;
  const DType dtype = got.dtype();
  if (dtype == DType::string) {
    for (size_t i = 0; i < got.size(); ++i) {
      if (got.data<std::string>()[i] != expected.data<std::string>()[i]) misses.add(i, 0);
    }
    return misses;
  }
  if (chars_of(got) == chars_of(expected)) return misses;

  const Tensor wide_got = as_float64(got);
  const Tensor wide_expected = as_float64(expected);
  const auto a = wide_got.data<double>();
  const auto b = wide_expected.data<double>();
  const bool exact = !is_float(part_type(dtype));
  const size_t width = size_of(dtype);
  const size_t parts = is_complex(dtype) ? 2 : 1;
  for (size_t i = 0; i < a.size(); ++i) {
    const double over = excess(a[i], b[i], exact ? Tolerance{} : tolerance);
    // Doubles cannot tell large integers apart.
    if (over > 0 || (exact && chars_of(got).substr(i * width, width) !=
                                  chars_of(expected).substr(i * width, width))) {
      misses.add(i / parts, over);
    }
  }
  return misses;
}

std::string position_text(size_t index, Shape shape) {
  for (size_t axis = shape.size(); axis-- > 0;) {
    const size_t size = shape[axis];
    shape[axis] = static_cast<int64_t>(index % size);
    index /= size;
  }
  return to_string(shape);
}

std::string kind_difference(const Value& got, const Value& expected) {
  return fmt::format("got {}, expected {}", describe(got), describe(expected));
}

std::string tensor_difference(const Tensor& got, const Tensor& expected, Tolerance tolerance) {
  if (got.dtype() != expected.dtype() || got.shape() != expected.shape()) {
    return kind_difference(got, expected);
  }
  const Misses misses = find_misses(got, expected, tolerance);
  if (misses.count == 0) return "";
  return fmt::format("{} of {} off; the worst, at {}, is {} instead of {}", misses.count,
                     counted(got.size(), "element"), position_text(misses.worst, got.shape()),
                     element_text(got, misses.worst), element_text(expected, misses.worst));
}

}  // namespace

std::string difference(const Value& got, const Value& expected, Tolerance tolerance) {
  if (got.kind() != expected.kind()) return kind_difference(got, expected);
  if (got.is_tensor()) return tensor_difference(got.tensor(), expected.tensor(), tolerance);
  if (got.kind() == Value::Kind::map) {
    const std::string keys = tensor_difference(got.keys(), expected.keys(), tolerance);
    return keys.empty() ? tensor_difference(got.values(), expected.values(), tolerance)
                        : "keys: " + keys;
  }
  if (got.kind() == Value::Kind::sequence) {
    if (got.items().size() != expected.items().size()) return kind_difference(got, expected);
    for (size_t i = 0; i < got.items().size(); ++i) {
      const std::string item = difference(got.items()[i], expected.items()[i], tolerance);
      if (!item.empty()) return fmt::format("item {}: {}", i, item);
    }
  }
  return "";
}

Deviation deviation(const Value& got, const Value& expected) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  Deviation found;
  if (got.kind() == Value::Kind::sequence && expected.kind() == got.kind() &&
      got.items().size() == expected.items().size()) {
    for (size_t i = 0; i < got.items().size(); ++i) {
      found.include(deviation(got.items()[i], expected.items()[i]));
    }
    return found;
  }
  if (got.kind() == Value::Kind::map && expected.kind() == got.kind()) {
    return deviation(got.values(), expected.values());
  }
  if (!got.is_tensor() || !expected.is_tensor() || got.dtype() == DType::string ||
      got.dtype() != expected.dtype() || got.shape() != expected.shape()) {
    return difference(got, expected, {}).empty() ? found : Deviation{kInfinity, kInfinity};
  }
  const Tensor wide_got = as_float64(got.tensor());
  const Tensor wide_expected = as_float64(expected.tensor());
  const auto a = wide_got.data<double>();
  const auto b = wide_expected.data<double>();
  double squares = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    found.absolute = std::max(found.absolute, excess(a[i], b[i], {}));
    if (std::isfinite(a[i]) && std::isfinite(b[i])) squares += std::max(a[i] * a[i], b[i] * b[i]);
  }
  if (found.absolute > 0) found.relative = found.absolute / std::sqrt(squares / a.size());
  return found;
}

}  // namespace onnxrun::cli
