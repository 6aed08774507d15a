#pragma once

// Failures: exceptions inside the adapter, and OrtStatus at its boundary.

#include <fmt/core.h>
#include <onnxruntime_c_api.h>

#include <span>
#include <string_view>

namespace onnxrun::ort_abi {

[[noreturn]] void vfail(OrtErrorCode code, fmt::string_view format, fmt::format_args args);

template <class... Args>
[[noreturn]] void fail(OrtErrorCode code, fmt::format_string<Args...> format, Args&&... args) {
  vfail(code, format, fmt::make_format_args(args...));
}

template <class... Args>
void require(bool condition, OrtErrorCode code, fmt::format_string<Args...> format,
             Args&&... args) {
  if (!condition) vfail(code, format, fmt::make_format_args(args...));
}

template <class T>
T* non_null(T* pointer, const char* what) {
  require(pointer != nullptr, ORT_INVALID_ARGUMENT, "{} is NULL", what);
  return pointer;
}

/// A caller's array, which may be NULL if it is empty.
template <class T>
std::span<T> array_of(T* first, size_t count) {
  return {count == 0 ? first : non_null(first, "an array"), count};
}

/// For the caller to release. The message begins with `function`, unless that is empty.
OrtStatus* make_status(OrtErrorCode code, std::string_view function,
                       std::string_view message) noexcept;

/// The status of the exception that is being handled.
OrtStatus* current_status(std::string_view function) noexcept;

/// Throws what a caller's callback has returned, if that is a failure.
void throw_if_failed(OrtStatus* status);

}  // namespace onnxrun::ort_abi
