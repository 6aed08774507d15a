#pragma once

#include <fmt/core.h>

#include <span>
#include <string>
#include <string_view>
#include <type_traits>

#include "onnxrun/dtype.hpp"
#include "onnxrun/shape.hpp"

namespace onnxrun {

[[noreturn]] void throw_error(const char* pattern, fmt::format_args arguments);
[[noreturn]] void throw_error(ErrorCode code, const char* pattern, fmt::format_args arguments);

/// Lets element types and lists of integers stand in a message.
template <class T>
auto printable(const T& value) {
  if constexpr (std::is_same_v<T, DType>) {
    return name_of(value);
  } else if constexpr (std::is_convertible_v<const T&, std::span<const int64_t>>) {
    return to_string(value);
  } else if constexpr (std::is_convertible_v<const T&, std::string_view>) {
    return std::string_view(value);
  } else {
    return value;
  }
}

/// Throws an Error with a fmt-style message. The executor adds the node's name in front.
template <class... Arguments>
[[noreturn, gnu::cold, gnu::noinline]] void fail(const char* pattern,
                                                 const Arguments&... arguments) {
  [pattern](const auto&... printed) {
    throw_error(pattern, fmt::make_format_args(printed...));
  }(printable(arguments)...);
  __builtin_unreachable();
}

/// The same with a code. To add context to an error that was caught, pass on its code:
/// fail(error.code(), "{}: {}", subject, error.what()).
template <class... Arguments>
[[noreturn, gnu::cold, gnu::noinline]] void fail(ErrorCode code, const char* pattern,
                                                 const Arguments&... arguments) {
  [code, pattern](const auto&... printed) {
    throw_error(code, pattern, fmt::make_format_args(printed...));
  }(printable(arguments)...);
  __builtin_unreachable();
}

template <class... Arguments>
inline void require(bool condition, ErrorCode code, const char* pattern,
                    const Arguments&... arguments) {
  if (!condition) [[unlikely]] {
    fail(code, pattern, arguments...);
  }
}

template <class... Arguments>
inline void require(bool condition, const char* pattern, const Arguments&... arguments) {
  if (!condition) [[unlikely]] {
    fail(pattern, arguments...);
  }
}

}  // namespace onnxrun
