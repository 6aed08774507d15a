#pragma once

#include <cstdint>

#include "runtime/values/convert.hpp"

namespace onnxrun {

/// Reads and writes the floating-point types of 16 bits or fewer.
class Minifloat {
 public:
  explicit Minifloat(DType dtype, Rounding rounding = {});

  double decode(uint32_t bits) const;
  /// Rounds to nearest, ties to even.
  uint32_t encode(double value) const;

 private:
  /// Which bit patterns are not finite numbers.
  enum class Specials : uint8_t { ieee, top_is_nan, minus_zero_is_nan, none, exponent_only };
  uint32_t encode_exponent(double value) const;

  int mantissa_bits_ = 0;
  int bias_ = 0;
  Specials specials_ = Specials::none;
  uint32_t sign_ = 0;
  uint32_t largest_ = 0;
  uint32_t nan_ = 0;
  Rounding rounding_;
};

}  // namespace onnxrun
