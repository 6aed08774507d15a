#include "ops/families/elementwise/cast_text.hpp"

#include <cmath>

#include "runtime/base/fail.hpp"
#include "runtime/base/parse_number.hpp"

namespace onnxrun {
namespace {

template <class T>
std::string format_number(T value) {
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(value)) return "NaN";
    if (std::isinf(value)) return value < 0 ? "-INF" : "INF";
  }
  return fmt::format("{}", value);
}

template <class T>
void format_as(const Tensor& numbers, Tensor& strings) {
  const Tensor wide = numbers.cast(kDTypeOf<T>);
  std::ranges::transform(wide.data<T>(), strings.data<std::string>().begin(), format_number<T>);
}

// Stores the number and returns true if all of `text` is a T.
template <class T>
bool parse_as(std::string_view text, DType dtype, std::byte* target, Rounding rounding) {
  const std::optional<T> value = parse_number<T>(text);
  if (value) convert(kDTypeOf<T>, &*value, dtype, target, 1, rounding);
  return value.has_value();
}

std::string_view trimmed(std::string_view text) {
  text = text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
  return text.substr(std::min(text.find_first_not_of(" \t\r\n+"), text.size()));
}

}  // namespace

void format_numbers(const Tensor& numbers, Tensor& strings) {
  const DType dtype = numbers.dtype();
  if (dtype == DType::float64) return format_as<double>(numbers, strings);
  if (is_float(dtype)) return format_as<float>(numbers, strings);
  if (dtype == DType::uint64) return format_as<uint64_t>(numbers, strings);
  format_as<int64_t>(numbers, strings);
}

void parse_numbers(const Tensor& strings, Tensor& numbers, Rounding rounding) {
  const DType dtype = numbers.dtype();
  std::byte* target = numbers.bytes();
  for (const std::string& given : strings.data<std::string>()) {
    const std::string_view text = trimmed(given);
    const bool exact = !is_float(dtype) && (parse_as<int64_t>(text, dtype, target, rounding) ||
                                            parse_as<uint64_t>(text, dtype, target, rounding));
    require(exact || parse_as<double>(text, dtype, target, rounding),
            "cannot read \"{}\" as a number", given);
    target += size_of(dtype);
  }
}

}  // namespace onnxrun
