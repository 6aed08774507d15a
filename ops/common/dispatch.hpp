#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "runtime/base/fail.hpp"

namespace onnxrun {

/// Returns body(T{}) for the one of the listed types that `dtype` stands for.
template <class T, class... Others, class Body>
decltype(auto) dispatch(DType dtype, const Body& body) {
  if constexpr (sizeof...(Others) > 0) {
    if (dtype != kDTypeOf<T>) return dispatch<Others...>(dtype, body);
  } else {
    require(dtype == kDTypeOf<T>, "{} is not supported here", dtype);
  }
  return body(T{});
}

/// Returns body(T{}) for a type that can be assigned to move one element of `dtype`.
template <class Body>
decltype(auto) dispatch_width(DType dtype, const Body& body) {
  if (dtype == DType::string) return body(std::string{});
  switch (size_of(dtype)) {
    case 1: return body(uint8_t{});
    case 2: return body(uint16_t{});
    case 4: return body(uint32_t{});
    case 8: return body(uint64_t{});
    default: return body(std::array<uint64_t, 2>{});
  }
}

}  // namespace onnxrun
