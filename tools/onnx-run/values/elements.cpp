#include "values/elements.hpp"

#include <fmt/compile.h>

#include <array>
#include <cmath>

#include "formats/json.hpp"
#include "text.hpp"

namespace onnxrun::cli {
namespace {

// The shortest text that reads back as the same number.
template <class T>
void append_number(T number, std::string& text) {
  std::array<char, 32> digits{};
  // std::to_chars would bring 100 KB of tables into a static program.
  const char* end = fmt::format_to(digits.data(), FMT_COMPILE("{}"), number);
  const std::string_view written(digits.data(), end);
  text += written;
  if (std::is_floating_point_v<T> && written.find_first_of(".en") == written.npos) text += ".0";
}

template <class T>
void append_json(const T& element, std::string& json) {
  if constexpr (std::is_same_v<T, std::string>) {
    json += json_string(element);
  } else if constexpr (std::is_same_v<T, bool>) {
    json += element ? "true" : "false";
  } else if (std::isfinite(element)) {
    append_number(element, json);
  } else {
    json += std::isnan(element) ? "\"NaN\"" : element > 0 ? "\"Infinity\"" : "\"-Infinity\"";
  }
}

Tensor parts_of(const Tensor& tensor) {
  const auto count = static_cast<int64_t>(tensor.size()) * (is_complex(tensor.dtype()) ? 2 : 1);
  return Tensor::view(part_type(tensor.dtype()), {count}, tensor.bytes());
}

// Calls visit(span) with the real elements in a C++ type that holds them exactly.
template <class Visit>
void visit_elements(const Tensor& tensor, const Visit& visit) {
  const DType dtype = tensor.dtype();
  if (dtype == DType::string) return visit(tensor.data<std::string>());
  if (dtype == DType::boolean) return visit(tensor.data<bool>());
  if (dtype == DType::float64) return visit(tensor.data<double>());
  if (dtype == DType::uint64) return visit(tensor.data<uint64_t>());
  const Tensor wide = tensor.cast(is_float(dtype) ? DType::float32 : DType::int64);
  return is_float(dtype) ? visit(wide.data<float>()) : visit(wide.data<int64_t>());
}

}  // namespace

DType part_type(DType dtype) {
  if (!is_complex(dtype)) return dtype;
  return dtype == DType::complex64 ? DType::float32 : DType::float64;
}

Tensor stretch_of(const Tensor& tensor, size_t first, size_t count) {
  return Tensor::view(tensor.dtype(), {static_cast<int64_t>(count)},
                      tensor.bytes() + first * size_of(tensor.dtype()));
}

Tensor as_float64(const Tensor& tensor) {
  const Tensor parts = parts_of(tensor);
  return parts.dtype() == DType::float64 ? parts : parts.cast(DType::float64);
}

std::string element_text(const Tensor& tensor, size_t index) {
  const Tensor element = parts_of(stretch_of(tensor, index, 1));
  if (is_complex(tensor.dtype())) {
    const std::string imaginary = element_text(element, 1);
    return element_text(element, 0) + (imaginary[0] == '-' ? "" : "+") + imaginary + "j";
  }
  std::string text;
  visit_elements(element, [&]<class T>(std::span<const T> elements) {
    if constexpr (std::is_same_v<T, std::string>) {
      text = "'" + escaped(elements[0]) + "'";
    } else if constexpr (std::is_same_v<T, bool>) {
      text = elements[0] ? "True" : "False";
    } else if (std::isnan(elements[0])) {
      text = "nan";
    } else if (is_float(tensor.dtype()) && bits_of(tensor.dtype()) < 32) {
      // Five digits tell apart all numbers of 16 bits.
      append_number(std::stod(fmt::format("{:.5g}", static_cast<double>(elements[0]))), text);
    } else {
      append_number(elements[0], text);
    }
  });
  return text;
}

void append_json_elements(const Tensor& tensor, std::string& json) {
  const bool paired = is_complex(tensor.dtype());
  visit_elements(parts_of(tensor), [&](auto elements) {
    for (size_t i = 0; i < elements.size(); ++i) {
      if (i > 0) json += ", ";
      if (paired && i % 2 == 0) json += '[';
      append_json(elements[i], json);
      if (paired && i % 2 == 1) json += ']';
    }
  });
}

}  // namespace onnxrun::cli
