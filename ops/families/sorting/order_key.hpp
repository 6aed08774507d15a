#pragma once

#include <bit>
#include <cstdint>
#include <limits>
#include <type_traits>

namespace onnxrun {

template <class T>
using OrderKey = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;

/// An unsigned integer that compares as `x` does. Both zeros are equal, and so are all NaNs, which
/// come after infinity.
template <class T>
OrderKey<T> order_key(T x) {
  using Key = OrderKey<T>;
  constexpr int kSignBit = std::numeric_limits<Key>::digits - 1;
  constexpr Key kSign = Key{1} << kSignBit;
  if constexpr (std::is_floating_point_v<T>) {
    const auto bits = std::bit_cast<Key>(x + T{0});
    const Key is_nan = x == x ? 0 : ~Key{0};  // NOLINT(misc-redundant-expression): it vectorises
    return (bits ^ (-(bits >> kSignBit) | kSign)) | is_nan;
  } else {
    return static_cast<Key>(x) ^ (std::is_signed_v<T> ? kSign : 0);
  }
}

}  // namespace onnxrun
