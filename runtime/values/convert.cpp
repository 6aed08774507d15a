#include "runtime/values/convert.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <functional>
#include <limits>

#include "runtime/base/fail.hpp"
#include "runtime/values/minifloat.hpp"

namespace onnxrun {
namespace {

// Every conversion goes through one of three wide types, which holds its source exactly.
constexpr size_t kBlock = 256;

template <class From, class To, class Function = std::identity>
void map(const void* source, void* target, size_t count, Function function = {}) {
  const auto* from = static_cast<const From*>(source);
  auto* to = static_cast<To*>(target);
  for (size_t i = 0; i < count; ++i) to[i] = static_cast<To>(function(from[i]));
}

void widen(DType dtype, const void* source, double* wide, size_t count) {
  if (dtype == DType::float32) return map<float, double>(source, wide, count);
  if (dtype == DType::float64) return map<double, double>(source, wide, count);
  const auto decode = [format = Minifloat(dtype)](uint32_t bits) { return format.decode(bits); };
  if (size_of(dtype) == 2) return map<uint16_t, double>(source, wide, count, decode);
  map<uint8_t, double>(source, wide, count, decode);
}

void widen(DType /*dtype*/, const void* source, uint64_t* wide, size_t count) {
  map<uint64_t, uint64_t>(source, wide, count);
}

void widen(DType dtype, const void* source, int64_t* wide, size_t count) {
  switch (dtype) {
    case DType::int16: return map<int16_t, int64_t>(source, wide, count);
    case DType::int32: return map<int32_t, int64_t>(source, wide, count);
    case DType::int64: return map<int64_t, int64_t>(source, wide, count);
    case DType::uint16: return map<uint16_t, int64_t>(source, wide, count);
    case DType::uint32: return map<uint32_t, int64_t>(source, wide, count);
    case DType::boolean:
      return map<uint8_t, int64_t>(source, wide, count, [](uint8_t x) { return x != 0; });
    default: break;
  }
  const int mask = (1 << bits_of(dtype)) - 1;
  const int sign = is_signed_integer(dtype) ? (mask + 1) / 2 : 0;
  map<uint8_t, int64_t>(source, wide, count, [=](int x) { return ((x & mask) ^ sign) - sign; });
}

template <class Wide>
uint64_t integer_bits(Wide value, bool is_uint64) {
  if constexpr (std::is_integral_v<Wide>) {
    return value;
  } else {
    if (std::abs(value) < 0x1p63) return static_cast<int64_t>(value);
    if (std::isnan(value)) return 0;
    if (value < 0) return std::numeric_limits<int64_t>::min();
    if (!is_uint64) return std::numeric_limits<int64_t>::max();
    return value < 0x1p64 ? static_cast<uint64_t>(value) : std::numeric_limits<uint64_t>::max();
  }
}

template <class Wide>
void narrow(const Wide* wide, DType dtype, void* target, size_t count, Rounding rounding) {
  if (dtype == DType::float32) return map<Wide, float>(wide, target, count);
  if (dtype == DType::float64) return map<Wide, double>(wide, target, count);
  if (dtype == DType::boolean) return map<Wide, bool>(wide, target, count);
  if (is_float(dtype)) {
    const auto encode = [format = Minifloat(dtype, rounding)](Wide x) {
      return format.encode(static_cast<double>(x));
    };
    if (size_of(dtype) == 2) return map<Wide, uint16_t>(wide, target, count, encode);
    return map<Wide, uint8_t>(wide, target, count, encode);
  }
  const uint64_t mask = ~uint64_t{0} >> (64 - bits_of(dtype));
  const auto wrap = [=](Wide x) { return integer_bits(x, dtype == DType::uint64) & mask; };
  switch (size_of(dtype)) {
    case 1: return map<Wide, uint8_t>(wide, target, count, wrap);
    case 2: return map<Wide, uint16_t>(wide, target, count, wrap);
    case 4: return map<Wide, uint32_t>(wide, target, count, wrap);
    default: return map<Wide, uint64_t>(wide, target, count, wrap);
  }
}

template <class Wide>
void convert_through(DType from, const void* source, DType to, void* target, size_t count,
                     Rounding rounding) {
  std::array<Wide, kBlock> wide;
  for (size_t first = 0; first < count; first += kBlock) {
    const size_t length = std::min(kBlock, count - first);
    widen(from, static_cast<const std::byte*>(source) + first * size_of(from), wide.data(), length);
    narrow(wide.data(), to, static_cast<std::byte*>(target) + first * size_of(to), length,
           rounding);
  }
}

bool is_real(DType dtype) {
  return is_float(dtype) || is_integer(dtype) || dtype == DType::boolean;
}

template <class T>
std::vector<T> to_list(const Tensor& tensor) {
  std::vector<T> list(tensor.size());
  convert(tensor.dtype(), tensor.bytes(), kDTypeOf<T>, list.data(), list.size());
  return list;
}

template <class T>
T to_scalar(const Tensor& tensor) {
  require(tensor.size() == 1, "expected a single number, but got a tensor of shape {}",
          tensor.shape());
  T value{};
  convert(tensor.dtype(), tensor.bytes(), kDTypeOf<T>, &value, 1);
  return value;
}

}  // namespace

void convert(DType from, const void* source, DType to, void* target, size_t count,
             Rounding rounding) {
  if (from == to) return copy_elements(from, source, target, count);
  if (from == DType::float32 && to == DType::float64) {
    std::copy_n(static_cast<const float*>(source), count, static_cast<double*>(target));
    return;
  }
  if (from == DType::float64 && to == DType::float32) {
    std::copy_n(static_cast<const double*>(source), count, static_cast<float*>(target));
    return;
  }
  require(is_real(from) && is_real(to), "cannot convert {} to {}", from, to);
  if (is_float(from)) return convert_through<double>(from, source, to, target, count, rounding);
  if (from == DType::uint64) {
    return convert_through<uint64_t>(from, source, to, target, count, rounding);
  }
  convert_through<int64_t>(from, source, to, target, count, rounding);
}

void copy_elements(DType dtype, const void* source, void* target, size_t count) {
  if (source == target || count == 0) return;
  if (dtype == DType::string) {
    std::copy_n(static_cast<const std::string*>(source), count, static_cast<std::string*>(target));
  } else {
    std::memcpy(target, source, count * size_of(dtype));
  }
}

std::vector<int64_t> to_integers(const Tensor& tensor) { return to_list<int64_t>(tensor); }
std::vector<double> to_reals(const Tensor& tensor) { return to_list<double>(tensor); }
int64_t to_integer(const Tensor& tensor) { return to_scalar<int64_t>(tensor); }
double to_real(const Tensor& tensor) { return to_scalar<double>(tensor); }

}  // namespace onnxrun
