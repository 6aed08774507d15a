#include "runtime/values/minifloat.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace onnxrun {
namespace {

constexpr int kDoubleMantissaBits = 52;
constexpr int kDoubleBias = 1023;

double power_of_two(int exponent) {
  return std::bit_cast<double>(static_cast<uint64_t>(exponent + kDoubleBias)
                               << kDoubleMantissaBits);
}

int exponent_of(double magnitude) {
  return static_cast<int>(std::bit_cast<uint64_t>(magnitude) >> kDoubleMantissaBits) - kDoubleBias;
}

}  // namespace

Minifloat::Minifloat(DType dtype, Rounding rounding)
    : sign_(1U << (bits_of(dtype) - 1)), rounding_(rounding) {
  const auto set = [&](int mantissa_bits, int bias, Specials specials, uint32_t largest,
                       uint32_t nan) {
    mantissa_bits_ = mantissa_bits;
    bias_ = bias;
    specials_ = specials;
    largest_ = largest;
    nan_ = nan;
  };
  switch (dtype) {
    case DType::float16: set(10, 15, Specials::ieee, 0x7BFF, 0x7E00); break;
    case DType::bfloat16: set(7, 127, Specials::ieee, 0x7F7F, 0x7FC0); break;
    case DType::float8e5m2: set(2, 15, Specials::ieee, 0x7B, 0x7E); break;
    case DType::float8e4m3fn: set(3, 7, Specials::top_is_nan, 0x7E, 0x7F); break;
    case DType::float8e4m3fnuz: set(3, 8, Specials::minus_zero_is_nan, 0x7F, 0x80); break;
    case DType::float8e5m2fnuz: set(2, 16, Specials::minus_zero_is_nan, 0x7F, 0x80); break;
    case DType::float8e8m0: set(0, 127, Specials::exponent_only, 0xFE, 0xFF); break;
    case DType::float6e2m3: set(3, 1, Specials::none, 0x1F, 0); break;
    case DType::float6e3m2: set(2, 3, Specials::none, 0x1F, 0); break;
    default: set(1, 1, Specials::none, 0x7, 0); break;
  }
  if (bits_of(dtype) != 8) rounding_.saturate = specials_ == Specials::none;
}

double Minifloat::decode(uint32_t bits) const {
  constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
  if (specials_ == Specials::exponent_only) {
    return bits == nan_ ? kNan : power_of_two(static_cast<int>(bits) - bias_);
  }
  if (specials_ == Specials::minus_zero_is_nan && bits == nan_) return kNan;
  const uint32_t magnitude = bits & (sign_ - 1);
  double value = kNan;
  if (magnitude <= largest_) {
    const int exponent = std::max(static_cast<int>(magnitude >> mantissa_bits_), 1);
    const uint32_t steps = magnitude - ((exponent - 1) << mantissa_bits_);
    value = steps * power_of_two(exponent - bias_ - mantissa_bits_);
  } else if (specials_ == Specials::ieee && magnitude == largest_ + 1) {
    value = std::numeric_limits<double>::infinity();
  }
  return (bits & sign_) != 0 ? -value : value;
}

uint32_t Minifloat::encode(double value) const {
  if (specials_ == Specials::exponent_only) return encode_exponent(value);
  const uint32_t sign = std::signbit(value) ? sign_ : 0;
  if (std::isnan(value)) return specials_ == Specials::none ? sign ^ sign_ : sign | nan_;

  // Counts the value in steps of its binade. A count that rounds up carries into the exponent.
  constexpr double kAboveAllFormats = 0x1p130;
  constexpr double kRounder = 0x1p52;
  const double clamped = std::min(std::abs(value), kAboveAllFormats);
  const int exponent = std::max(exponent_of(clamped), 1 - bias_);
  const double steps = (clamped * power_of_two(mantissa_bits_ - exponent) + kRounder) - kRounder;
  const uint32_t magnitude = ((exponent + bias_ - 1) << mantissa_bits_) + static_cast<int>(steps);

  if (magnitude == 0 && specials_ == Specials::minus_zero_is_nan) return 0;
  if (magnitude <= largest_) return sign | magnitude;
  // The pattern after the largest is infinity, or NaN in the formats without one.
  return sign | (rounding_.saturate ? largest_ : largest_ + 1);
}

uint32_t Minifloat::encode_exponent(double value) const {
  if (std::isnan(value)) return nan_;
  const double magnitude = std::abs(value);
  int exponent = exponent_of(magnitude);
  const double below = power_of_two(exponent);
  if (rounding_.e8m0_mode == Rounding::Mode::up) exponent += magnitude > below ? 1 : 0;
  if (rounding_.e8m0_mode == Rounding::Mode::nearest) exponent += magnitude >= 1.5 * below ? 1 : 0;
  const int biased = exponent + bias_;
  const int clamped = std::clamp<int>(biased, 0, static_cast<int>(largest_));
  return biased == clamped || rounding_.saturate ? clamped : nan_;
}

}  // namespace onnxrun
